"""From whatever the user named to a Gymnasium environment."""

import contextlib
import inspect
import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym

from playout.core.errors import InputError, describe
from playout.core.user_code import attribute, load_module, name_of
from playout.sources.wrappers import Env

_FORMS = "Give a Gymnasium id, file.py:name, module:name or a log's path"


@contextlib.contextmanager
def environment(source: Any, options: Mapping[str, Any]) -> Iterator[tuple[Env, str]]:
    """Give the environment and its name. One that is made here is closed afterwards."""
    if isinstance(source, str | os.PathLike):
        name = str(source)
        source = _find(name)
    elif isinstance(source, gym.Env):
        spec = source.unwrapped.spec
        name = spec.id if spec else name_of(source.unwrapped)
    else:
        name = name_of(source)
    if isinstance(source, gym.Env):
        if options:
            raise InputError(
                f"--set cannot change {name}, which is already made. Give an id or a function "
                "that makes the environment."
            )
        yield source, name
        return
    env = _make(source, name, options)
    try:
        _check_switches(env, options)
        yield env, name
    finally:
        with contextlib.suppress(Exception):  # A failure to tidy up must not lose the result.
            env.close()


def _find(text: str) -> Any:
    """Give a registered id, or the object that `where:name` names."""
    where, _, name = text.rpartition(":")
    if not where or os.path.exists(text):
        if text.lower().endswith(".py"):
            raise InputError(f"Name the environment in that file, as in {text}:make_env.")
        return text
    module = load_module(where)
    is_name = all(part.isidentifier() for part in name.split("."))
    if is_name and (hasattr(module, name) or name not in gym.registry):
        return attribute(module, where, name)
    return name


def _make(source: Any, name: str, options: Mapping[str, Any]) -> Env:
    if not (isinstance(source, str) or callable(source)):
        raise InputError(
            f"{name} is not a Gymnasium environment. Give an id, a single gymnasium.Env, or a "
            "function that makes one."
        )
    try:
        if isinstance(source, str):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*is out of date")  # The error says it better.
                env = gym.make(source, **{"disable_env_checker": True, **options})
        else:
            env = source(**options)
    except gym.error.Error as error:
        mend = f" {_FORMS}." if "Malformed" in str(error) or str(error).endswith("exist.") else ""
        raise InputError(f"Cannot make {name}: {error}{mend}") from error
    except Exception as error:
        # Gymnasium repeats all its arguments after the cause.
        cause = describe(error).split(" was raised from the environment creator")[0]
        mend = " Check the --set options." if options else ""
        raise InputError(f"Making {name} failed with {cause}.{mend}") from error
    if not isinstance(env, gym.Env):
        raise InputError(f"{name} gave a {type(env).__name__}. It must return a gymnasium.Env.")
    return env


def _check_switches(env: Env, options: Mapping[str, Any]) -> None:
    """Refuse text for an on/off option: any text would count as on, `flase` included."""
    for key, parameter in inspect.signature(type(env.unwrapped)).parameters.items():
        if isinstance(parameter.default, bool) and isinstance(options.get(key), str):
            raise InputError(f"--set {key} takes true or false, not {options[key]!r}.")
