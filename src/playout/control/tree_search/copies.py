"""Whether a planner may play on copies of an environment.

A copy must play as the original does, and must hold nothing that a player could not know. Such a
secret can come only from a random draw that the observation does not show.
"""

import copy
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from playout.control.tree_search.python_worlds import redrawn
from playout.core.arrays import Floats
from playout.core.errors import InputError, describe
from playout.core.spaces import Space, numbers_in
from playout.sources.gym.masks import OfferedMask, mask_method
from playout.user_code.seeding import seeded
from playout.user_code.walk import walk

_EPISODES, _STEPS = 4, 200
"""The trial plays so many at random, for at most so long."""
_GLANCES = 3
"""So many copies take each step, to see whether it draws anything."""
_DRAWS, _MOST_DRAWS, _REPEATS = 32, 512, 16
"""A step is drawn anew so often; or more, until whole observations have repeated enough."""
_MEND = "Write the task as a playout.Simulator, with `resample` for what is hidden."

Call = Callable[[Any, int], Any]


class Secrets:
    """Looks at every step that is really taken, in the trial and by the planner."""

    def __init__(self) -> None:
        self._steps, self._seen = 0, Counter[frozenset[str]]()

    def check(self, env: Any, action: Any) -> None:
        """A step that draws is examined each time that steps of its kind have doubled."""
        held, self._steps = [], self._steps + 1
        for number in range(_GLANCES * self._steps, _GLANCES * (self._steps + 1)):
            with seeded(number, "copies"):
                (one := redrawn(env, number)).step(action)
            held.append(_numbers_by_name(one, follows_code=False))
        drawn = frozenset(n for n in held[0] if len({repr(one.get(n)) for one in held}) > 1)
        self._seen[drawn] += 1
        if drawn and self._seen[drawn].bit_count() == 1:
            _refuse_secrets(env, partial(_step, action), "a step")


def check_copies(original: Any, actions: Space, masked: bool, secrets: Secrets) -> float:
    """Raise unless copies may be planned on. Give the mean length of a random episode."""
    rng, steps = np.random.default_rng(0), 0
    try:
        env = copy.deepcopy(original)
        _refuse_secrets(env, _reset, "reset", follows_code=True)
        for episode in range(_EPISODES):
            with seeded(episode, "copies"):
                seen, info = env.reset(seed=episode)
            for _ in range(_STEPS):
                legal: Any = actions.size
                if masked:
                    mask = OfferedMask.find(mask_method(env), info, seen).read(actions)
                    legal = np.flatnonzero(mask)
                action = actions.rebuild(actions.members[rng.choice(legal)])
                secrets.check(env, action)
                (seen, _, *over, info), steps = _stepped_alike(env, action), steps + 1
                if any(over):
                    break
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"A planner plays on copies of the environment, which failed with {describe(error)}. "
            f"{_MEND}"
        ) from error
    return steps / _EPISODES


def _reset(env: Any, number: int) -> Any:
    return env.reset(seed=number)[0]


def _step(action: Any, env: Any, number: int) -> Any:
    return env.step(action)[:4]


def _stepped_alike(env: Any, action: Any) -> Any:
    results = []
    for one in (copy.deepcopy(env), env):
        with seeded(0, "copies"):
            results.append(one.step(action))
    if len({repr(numbers_in(result[:4])) for result in results}) > 1:
        raise InputError(
            "A planner plays on copies of the environment, and a copy does not play as the "
            f"original does. {_MEND}"
        )
    return results[-1]


def _refuse_secrets(env: Any, call: Call, what: str, follows_code: bool = False) -> None:
    """Make one call on many copies, and see that what it shows tells all that it changes."""
    shown: list[tuple[float, ...]] = []
    held: list[dict[str, list[float]]] = []
    while len(shown) < _MOST_DRAWS:
        with seeded(len(shown), "copies"):
            shown.append(numbers_in(call(one := redrawn(env, len(shown)), len(shown))))
        held.append(_numbers_by_name(one, follows_code))
        repeats = len(shown) - len(set(shown))
        if len(shown) >= _DRAWS and (repeats >= _REPEATS or np.any(np.array(shown) % 1)):
            break
    seen = np.array(shown, float)
    # Where observations seldom repeat, a number is known if it rises or falls with one of theirs.
    groups = np.unique(seen, axis=0, return_inverse=True)[1].ravel()
    for name in held[0]:
        rows = [own.get(name, []) for own in held]
        if len(set(map(len, rows))) > 1:
            rows = [[zlib.crc32(repr(row).encode())] for row in rows]
        columns = np.nan_to_num(np.array(rows, float)).T
        for column in columns[np.ptp(columns, axis=1) > 0]:
            is_known = repeats >= _REPEATS and _follows(column, groups, in_order=False)
            if not (is_known or any(_follows(column, part, in_order=True) for part in seen.T)):
                raise InputError(
                    f"A planner plays on copies of the environment, and {name} may hold what the "
                    f"observation hides: {what} draws it at random. {_MEND}"
                )


def _follows(numbers: Floats, cause: Any, in_order: bool) -> bool:
    """Say whether some numbers are a function of others, and if asked a monotonic one."""
    order = np.argsort(cause)
    rises = np.diff(numbers[order])
    is_function = not rises[np.diff(cause[order]) == 0].any()
    return is_function and (not in_order or rises.min() >= 0 or rises.max() <= 0)


def _numbers_by_name(env: Any, follows_code: bool) -> dict[str, list[float]]:
    found: dict[str, list[float]] = defaultdict(list)
    passed = gym.Space if follows_code else (gym.Space, type)
    for name, thing, content, _ in walk(env, stop=lambda thing: isinstance(thing, passed)):
        is_numeric = isinstance(thing, np.ndarray | np.generic) and thing.dtype.kind in "biuf"
        is_numeric |= isinstance(thing, float)
        is_numeric |= isinstance(thing, int) and abs(thing) < 2**53
        found[name] += np.ravel(thing).tolist() if is_numeric else [zlib.crc32(content)]
    return {name: row for name, row in found.items() if not name.endswith("._np_random_seed")}
