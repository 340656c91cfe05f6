"""Gymnasium's spaces as Playout's."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text.blackjack import BlackjackEnv

from playout.core.errors import InputError
from playout.core.frames import state_column
from playout.core.spaces import MOST_ACTIONS, Space
from playout.envs import blackjack

MOST_PARTS = 4096

_ARRAYS = (spaces.MultiDiscrete, spaces.MultiBinary, spaces.Box)


def spaces_of(env: gym.Env[Any, Any]) -> tuple[Space, Space]:
    """Give an environment's state space and action space."""
    states = _convert(getattr(env, "observation_space", None), "observation")
    actions = _convert(getattr(env, "action_space", None), "action")
    if actions.size > MOST_ACTIONS:
        raise InputError(
            f"The environment has more than {MOST_ACTIONS:,} actions, which is the limit. "
            "Wrap it so that it offers fewer."
        )
    if isinstance(env.unwrapped, BlackjackEnv) and (
        (states.low, states.high, states.form, actions.members)
        == (
            blackjack.STATES.low,
            blackjack.STATES.high,
            blackjack.STATES.form,
            blackjack.ACTIONS.members,
        )
    ):
        return blackjack.STATES, blackjack.ACTIONS
    return states, actions


def _convert(space: Any, role: str) -> Space:
    form = _form(space, role)
    names, low, high = [], [], []
    for name, least, most in _parts(space, ()):
        names.append("_".join(name))
        low.append(least)
        high.append(min(most, np.iinfo(np.int64).max))
        if len(names) > MOST_PARTS:
            raise InputError(
                f"The {role} holds more than {MOST_PARTS:,} numbers, which is the limit. "
                "Wrap the environment so that it shows only what matters."
            )
    if not names:
        raise InputError(f"The {role} space is empty. Use Discrete(1) where there is no choice.")
    return Space(_columns(space, names), tuple(low), tuple(high), form)


def _columns(space: Any, names: list[str]) -> tuple[str, ...]:
    if isinstance(space, spaces.Discrete):
        return ("state",)
    if isinstance(space, spaces.Dict):
        # A key such as `action` would clash with a table's own column; `=total` would be a formula.
        plain = tuple(
            state_column(name) if name.isidentifier() else f"state_{name}" for name in names
        )
        if len({name.lower() for name in plain}) == len(plain):
            return plain
    return tuple(f"state_{index}" for index in range(len(names)))


def _form(space: Any, role: str) -> list[Any]:
    if isinstance(space, spaces.Discrete):
        return ["int"]
    if isinstance(space, spaces.Tuple):
        return ["tuple", [_form(inner, role) for inner in space.spaces]]
    if isinstance(space, spaces.Dict):
        return ["dict", [[key, _form(space[key], role)] for key in sorted(space.spaces, key=str)]]
    if isinstance(space, _ARRAYS):
        dtype = np.dtype(space.dtype)
        if dtype.kind in "iub":
            return ["array", [int(size) for size in space.shape], dtype.name]
        raise InputError(
            f"The {role} space is continuous (a Box of {dtype.name}), and Playout needs a discrete "
            f"one. Wrap the environment in gymnasium.wrappers.Discretize{role.title()}, or give "
            "the Box an integer dtype if it holds whole numbers."
        )
    raise InputError(
        f"The {role} space is {space!r}. Use Discrete, MultiDiscrete, MultiBinary, an integer "
        "Box, or a Tuple or Dict of these."
    )


def _parts(space: Any, name: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], int, int]]:
    """Give each whole number's name and range, in the order that `flatten` lists them."""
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
        for index, (least, most) in enumerate(zip(low.flat, high.flat, strict=True)):
            yield (*name, str(index)) if low.size > 1 else name, int(least), int(most)
