"""Whether anything is drawn at random along one path through an environment."""

import random
from types import BuiltinFunctionType, CodeType, FunctionType
from typing import Any

from playout.core.spaces import Space, with_time
from playout.sources.base import OnlyAction
from playout.user_code.digests import snapshot
from playout.user_code.seeding import OwnGenerators, seeded
from playout.user_code.walk import Visit, walk

_PURE = {
    *("", "abc", "bisect", "builtins", "collections", "copy", "copyreg", "dataclasses", "enum"),
    *("functools", "heapq", "itertools", "math", "operator", "random", "types", "typing"),
    *("fractions", "gymnasium", "hashlib", "logging", "numbers", "numpy", "string", "warnings"),
}
"""Packages that read no clock or file for a result, and draw only from generators that we watch."""


def is_deterministic(
    env: Any, states: Space, actions: Space, only_action: OnlyAction, steps: int
) -> bool:
    """Say whether every episode of an environment must be the same for up to `steps` steps.

    It must if an episode leaves the environment and every generator as the one before did, and its
    code uses no library that could draw elsewhere or read the clock.
    """

    def play(seed: int | None) -> bool:
        observation, _ = env.reset(seed=seed)
        for time in range(steps):
            shown = with_time(observation, time) if states.clock else observation
            if (action := only_action(states.observed(shown))) is None:
                return False
            concrete = actions.rebuild(actions.members[action])
            observation, _, terminated, truncated, _ = env.step(concrete)
            if terminated or truncated:
                break
        return True

    try:
        with seeded(0, "determinism", env):
            if not play(1) or not all(map(_is_pure, walk(env, stop=_only_draws_pictures))):
                return False
            generators = OwnGenerators(env, seeded_too=True)
            before = snapshot(env), generators.positions()
            return play(None) and (snapshot(env), generators.positions()) == before
    except Exception:  # Past the episodes that were asked for, nothing has promised to work.
        return False


def _only_draws_pictures(thing: Any) -> bool:
    return type(thing) is FunctionType and thing.__name__ in ("render", "close")


def _is_pure(visit: Visit) -> bool:
    thing, library = visit.thing, visit.library
    if type(thing) is CodeType:
        return {"open", "input", "SystemRandom"}.isdisjoint(thing.co_names)
    if type(thing) is BuiltinFunctionType:
        library = (thing.__module__ or "").partition(".")[0]
    return library.lstrip("_") in _PURE and type(thing) is not random.SystemRandom
