"""Gymnasium's spaces as Playout's."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from playout.core.arrays import Floats
from playout.core.bins import read_bins
from playout.core.errors import InputError, describe
from playout.core.spaces import UNBOUNDED, Space, numbers_in
from playout.envs.known import named_spaces
from playout.files.frames import keyed_columns
from playout.policies.acting import is_listed
from playout.user_code.seeding import seeded

MOST_PARTS = 4096

_SAMPLE_STEPS = 2000
_ARRAYS = (spaces.MultiDiscrete, spaces.MultiBinary, spaces.Box)


def spaces_of(env: gym.Env[Any, Any], bins: Any = None) -> tuple[Space, Space]:
    """Give an environment's state space and action space."""
    states = _convert(getattr(env, "observation_space", None), "observation")
    actions = _convert(getattr(env, "action_space", None), "action")
    if bins is not None:
        states = binned(env, states, actions, bins)
    return named_spaces(env, states, actions) if actions.discrete else (states, actions)


def same_labels(outer: gym.Env[Any, Any], inner: gym.Env[Any, Any]) -> bool:
    """Say whether every state and action of `outer` has the label of one of `inner`'s, and back."""
    for role in ("observation", "action"):
        one, other = (_convert(getattr(env, f"{role}_space"), role) for env in (outer, inner))
        if (one.low, one.high) != (other.low, other.high):
            return False
    return True


def binned(env: gym.Env[Any, Any], raw: Space, actions: Space, bins: Any) -> Space:
    continuous = [isinstance(end, float) for end in raw.low]
    sample = cache(lambda: _sample(env, actions))

    def extent(part: int) -> tuple[float, float]:
        low, high = raw.low[part], raw.high[part] + (not continuous[part])
        if max(-low, high) >= UNBOUNDED:
            seen = np.nanquantile(sample()[:, part], [0.01, 0.99])
            low, high = (
                end if abs(end) < UNBOUNDED else x for end, x in zip((low, high), seen, strict=True)
            )
        return low, high if high > low else low + 1

    edges = read_bins(bins, raw.columns, continuous.__getitem__, extent)
    for name, cuts, needs in zip(raw.columns, edges, continuous, strict=True):
        if needs and not cuts:
            raise InputError(
                f"The observation space is continuous in {name}, and --bins leaves it uncut. Give "
                "it bins too, or give its Box an integer dtype if it holds whole numbers."
            )
    ends = [
        (0, len(c) - 2) if c else pair for c, *pair in zip(edges, raw.low, raw.high, strict=True)
    ]
    low, high = zip(*ends, strict=True)
    return replace(raw, low=low, high=high, edges=edges if any(edges) else ())


def _sample(env: gym.Env[Any, Any], actions: Space) -> Floats:
    """Give the observations of some random play, the same for any --seed."""
    rng, rows, over = np.random.default_rng(0), list[Any](), True
    try:
        with seeded(0, "bins", env):
            while len(rows) < _SAMPLE_STEPS:
                if over:
                    observation, over = env.reset(seed=len(rows))[0], False
                else:
                    action = _random_action(env, actions, rng)
                    observation, _, terminated, truncated, _ = env.step(action)
                    over = terminated or truncated
                rows.append(numbers_in(observation))
        return np.array(rows, float)
    except Exception as error:
        raise InputError(
            f"Random play, to find the range for --bins, failed with {describe(error)}. Give each "
            "part its range, as in -2:2:8."
        ) from error


def _random_action(env: gym.Env[Any, Any], actions: Space, rng: np.random.Generator) -> Any:
    if is_listed(actions):
        return actions.rebuild(actions.members[rng.integers(actions.size)])
    return env.action_space.sample()


def _convert(space: Any, role: str) -> Space:
    _check_kinds(space, role)
    form = _form(space)
    names, low, high = [], [], []
    for name, least, most in _parts(space, ()):
        names.append("_".join(name))
        low.append(least)
        high.append(most if isinstance(most, float) else min(most, np.iinfo(np.int64).max))
        if len(names) > MOST_PARTS:  # A picture, say, which no table could use.
            return Space(("state",), (-math.inf,), (math.inf,), form)
    if not names:
        raise InputError(f"The {role} space is empty. Use Discrete(1) where there is no choice.")
    return Space(_columns(space, names), tuple(low), tuple(high), form)


def _columns(space: Any, names: list[str]) -> tuple[str, ...]:
    if isinstance(space, spaces.Discrete):
        return ("state",)
    if isinstance(space, spaces.Dict):
        return keyed_columns(names)
    return tuple(f"state_{index}" for index in range(len(names)))


def _form(space: Any) -> list[Any]:
    if isinstance(space, spaces.Discrete):
        return ["int"]
    if isinstance(space, spaces.Tuple):
        return ["tuple", [_form(inner) for inner in space.spaces]]
    if isinstance(space, spaces.Dict):
        return ["dict", [[key, _form(space[key])] for key in sorted(space.spaces, key=str)]]
    return ["array", [int(size) for size in space.shape], np.dtype(space.dtype).name]


def _check_kinds(space: Any, role: str) -> None:
    if misfits := _misfits(space, ()):
        path, part = misfits[0]
        where = f"The {role}'s part {'.'.join(path)}" if path else f"The {role} space"
        mend = "Use Discrete, MultiDiscrete, MultiBinary, a Box, or a Tuple or Dict of these."
        if role == "observation" and isinstance(space, spaces.Dict):
            fitting = [str(key) for key, inner in space.items() if not _misfits(inner, ())]
            mend = f"Leave it out with --observe {','.join(fitting)}." if fitting else mend
        raise InputError(
            f"{where} is a {type(part).__name__}, which Playout cannot read as numbers. {mend}"
        )


def _misfits(space: Any, path: tuple[str, ...]) -> list[tuple[tuple[str, ...], Any]]:
    """List the parts that are of no kind that holds a fixed count of numbers."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        return [one for key, inner in parts for one in _misfits(inner, (*path, str(key)))]
    return [] if isinstance(space, (spaces.Discrete, *_ARRAYS)) else [(path, space)]


def _parts(space: Any, name: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """Give each number's name and range, in the order that `flatten` lists them."""
    if isinstance(space, spaces.Discrete):
        yield name, int(space.start), int(space.start) + int(space.n) - 1
    elif isinstance(space, spaces.Tuple):
        for index, inner in enumerate(space.spaces):
            yield from _parts(inner, (*name, str(index)))
    elif isinstance(space, spaces.Dict):
        for key in sorted(space.spaces, key=str):
            yield from _parts(space[key], (*name, str(key)))
    else:
        if isinstance(space, spaces.MultiDiscrete):
            low, high = space.start, space.start + (space.nvec - 1)
        elif isinstance(space, spaces.MultiBinary):
            low, high = np.zeros(space.shape, np.int8), np.ones(space.shape, np.int8)
        else:
            low, high = space.low, space.high
        kind = float if low.dtype.kind == "f" else int
        for index, (least, most) in enumerate(zip(low.flat, high.flat, strict=True)):
            yield (*name, str(index)) if low.size > 1 else name, kind(least), kind(most)
