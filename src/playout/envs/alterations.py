"""Noticing that the code of an environment which Playout knows has been changed."""

import inspect
import sys
from collections.abc import Collection
from functools import partial
from types import ModuleType
from typing import Any

from gymnasium.envs.classic_control import utils

from playout.user_code.bytecode import is_users

TRIAL_STEPS = 100
"""So many real steps are held against what is expected of an environment, or of a copy of it."""
PLAYING_METHODS = ("step", "reset", "_get_obs", "_get_ob", "_terminal", "_dsdt")
"""Those of the known classes that shape their episodes."""


def altered_code(core: Any, kind: type, options: Collection[str]) -> str | None:
    """Say how an unwrapped environment's code is not that of `kind` with only these options."""
    if set(inspect.signature(kind).parameters) - {*options, "render_mode"}:
        return "this version of Gymnasium gives it options that Playout does not know"
    called = set[str]()
    for name in filter(partial(hasattr, kind), PLAYING_METHODS):
        method = getattr(core, name)
        is_bound = getattr(method, "__self__", None) is core and hasattr(method, "__code__")
        if not is_bound or _is_new(method):
            return f"its method {name} has been replaced"
        called.update(method.__code__.co_names)
    for name, function in (vars(utils) | vars(sys.modules[kind.__module__])).items():
        is_other = (
            name in called and callable(function) and getattr(function, "__name__", "") != name
        )
        if is_other or _is_new(function):
            return f"its module's {name} has been replaced"
    return None


def _is_new(function: Any) -> bool:
    """Go by where it was defined, since `functools.wraps` copies a function's module."""
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return False
    return is_users(ModuleType(getattr(function, "__globals__", {}).get("__name__", "")))
