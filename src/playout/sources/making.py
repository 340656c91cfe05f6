"""From whatever the user named to a Gymnasium environment or a simulator."""

import contextlib
import inspect
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from playout.core.errors import InputError, describe
from playout.simulators.model import Model
from playout.simulators.simulator import Simulator
from playout.sources.gym.vec_env import FromVecEnv
from playout.sources.gym.wrappers import Env
from playout.sources.petting_zoo import as_game, is_petting_zoo
from playout.user_code.digests import NamedDigests, snapshot
from playout.user_code.loading import attribute, load_module, name_of
from playout.user_code.networks import is_stable_baselines
from playout.user_code.seeding import seeded
from playout.user_code.walk import things_in

_ENVIRONMENTS = gym.Env | gym.vector.VectorEnv
_FORMS = "Give a Gymnasium id, file.py:name, module:name or a log's path"


class Made(NamedTuple):
    thing: Any
    """An environment, a simulator or a model."""
    name: str
    again: Callable[[], Any]
    """Pickled and called in a worker, this gives the same there."""
    drawn: bool = False
    """Whether another seed makes another problem."""


@contextlib.contextmanager
def made(source: Any, options: Mapping[str, Any], seed: int) -> Iterator[Made]:
    """Give what a source stands for. An environment that is made here is closed afterwards."""
    with _made(source, options, seed) as (found, drew):
        yield found._replace(drawn=drew and _is_drawn(found.thing, source, options, seed))


def _is_drawn(thing: Any, source: Any, options: Mapping[str, Any], seed: int) -> bool:
    """Say whether another seed makes something else, and not just another first state."""
    try:
        with _made(source, options, seed + 1, spared=thing) as (other, _):
            if snapshot(other.thing) == snapshot(thing):
                return False
            expected = _as_reset(other.thing)
        # The one that is to be played is not reset, as it may count its episodes.
        with _made(source, options, seed, spared=thing) as (twin, _):
            return _as_reset(twin.thing) != expected
    except Exception:  # There may be no room for two at once.
        return False


def _as_reset(thing: Any) -> NamedDigests:
    if isinstance(thing, _ENVIRONMENTS):
        with seeded(0, "comparing", thing):
            thing.reset(seed=0)
    return snapshot(thing)


@contextlib.contextmanager
def _made(
    source: Any, options: Mapping[str, Any], seed: int, spared: Any = None
) -> Iterator[tuple[Made, bool]]:
    """Also say whether anything was drawn at random meanwhile."""
    drew: list[bool] = []
    source = _adapted(source)
    if isinstance(source, str | os.PathLike):
        name = str(source)
        with _watched(seed, "loading", None, drew):
            source = _adapted(_find(name))
    elif isinstance(source, _ENVIRONMENTS):
        spec = source.unwrapped.spec
        name = spec.id if spec else name_of(source.unwrapped)
    else:
        name = name_of(source)
    if isinstance(source, _ENVIRONMENTS | Simulator | Model):
        if options:
            raise InputError(
                f"--set cannot change {name}, which is already made. Give an id or a function "
                "that makes it."
            )
        yield Made(source, name, lambda: source), any(drew)
        return
    thing = _make(source, name, options, seed, drew)
    if isinstance(thing, Simulator | Model):
        _check_switches(source, options)
        yield Made(thing, name, lambda: thing), any(drew)
        return
    try:
        _check_switches(type(thing.unwrapped), options)
        if isinstance(source, str):
            assert thing.unwrapped.spec
            source = _entry(thing.unwrapped.spec.id)  # The id may have been given with no version.
        entries = _entries_used(source, options)
        again = partial(_make_in_worker, entries, source, name, options, seed, [])
        yield Made(thing, name, again), any(drew)
    finally:
        with contextlib.suppress(Exception):  # A failure to tidy up must not lose the result.
            if thing.unwrapped is not getattr(spared, "unwrapped", None):
                thing.close()


@contextlib.contextmanager
def _watched(seed: int, purpose: str, user: Any, drew: list[bool]) -> Iterator[None]:
    with seeded(seed, purpose, user) as generators:
        before = generators.positions()
        yield
        drew.append(generators.positions() != before)


def _adapted(source: Any) -> Any:
    if is_petting_zoo(source):
        return as_game(source)
    return FromVecEnv(source) if is_stable_baselines(source, "VecEnv") else source


def _make_in_worker(entries: Mapping[str, EnvSpec], *arguments: Any) -> Env | Simulator | Model:
    gym.registry.update(entries)
    return _make(*arguments)


def _entries_used(source: Any, options: Mapping[str, Any]) -> dict[str, EnvSpec]:
    """Give the registry's entries that making a source may look up, as a worker may lack them."""
    entries, pending = dict[str, EnvSpec](), [source]
    for one in pending:  # It grows.
        code = (one.entry_point, one.kwargs) if isinstance(one, EnvSpec) else one
        texts = {text for text in things_in(code, dict(options)) if type(text) is str}
        for name in sorted(texts & gym.registry.keys() - set(entries)):
            entries[name] = _entry(name)
            pending.append(entries[name])
    return entries


def _entry(name: str) -> EnvSpec:
    """Give a registry's entry with its code, so that the code can travel with it."""
    spec = gym.registry[name]
    used = str(spec.entry_point).partition(":")[0] in sys.modules
    return replace(spec, entry_point=_creator(spec)) if used else spec


def _creator(source: str | EnvSpec) -> Any:
    spec = gym.registry.get(source) if isinstance(source, str) else source
    entry_point = spec and spec.entry_point
    return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point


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


def _make(
    source: Any, name: str, options: Mapping[str, Any], seed: int, drew: list[bool]
) -> Env | Simulator | Model:
    if not (isinstance(source, str | EnvSpec) or callable(source)):
        raise InputError(
            f"{name} is not a Gymnasium environment. Give an id, a gymnasium.Env, a "
            "playout.Simulator, Game or Model, or a function that makes one."
        )
    try:
        if isinstance(source, str | EnvSpec):
            with _watched(seed, "making", _creator(source), drew), warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*is out of date")  # The error says it better.
                env = gym.make(source, **{"disable_env_checker": True, **options})
        else:
            with _watched(seed, "making", source, drew):
                env = _adapted(source(**options))
    except InputError:
        raise
    except gym.error.Error as error:
        mend = f" {_FORMS}." if "Malformed" in str(error) or str(error).endswith("exist.") else ""
        raise InputError(f"Cannot make {name}: {error}{mend}") from error
    except Exception as error:
        # Gymnasium repeats all its arguments after the cause.
        cause = describe(error).split(" was raised from the environment creator")[0]
        mend = " Check the keywords of --set or --sweep." if options else ""
        if isinstance(error, TypeError) and "2 required positional arguments" in cause:
            mend += " If it is a model's run(policy, rng), give playout.Model(run)."
        raise InputError(f"Making {name} failed with {cause}.{mend}") from error
    if not isinstance(env, _ENVIRONMENTS | Simulator | Model):
        raise InputError(
            f"{name} gave a {type(env).__name__}. It must return a gymnasium.Env or a "
            "playout.Simulator, Game or Model."
        )
    return env


def _check_switches(maker: Any, options: Mapping[str, Any]) -> None:
    """Refuse text for an on/off option: any text would count as on, `flase` included."""
    for key, parameter in inspect.signature(maker).parameters.items():
        if isinstance(parameter.default, bool) and isinstance(options.get(key), str):
            raise InputError(f"--set {key} takes true or false, not {options[key]!r}.")
