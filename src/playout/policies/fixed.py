"""Policies that do the same in every state: `random` and `always:ACTION`."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from playout.core.arrays import Bools, Floats, one_hot
from playout.core.errors import InputError
from playout.core.labels import Label
from playout.core.spaces import Space
from playout.policies.acting import UNLISTED, Wave, drawn, is_listed
from playout.policies.answers import action_code
from playout.policies.base import Policy


@dataclass(frozen=True, eq=False)
class FixedPolicy(Policy):
    action: Label | None = None
    """The one action that it takes. With None, all are equally likely."""

    def __post_init__(self) -> None:
        ends = self.action_space.low + self.action_space.high
        if self.action is None and not all(map(math.isfinite, ends)):
            raise InputError("The policy `random` needs actions with bounds. Give a function.")

    @classmethod
    def always(cls, states: Space, actions: Space, text: str) -> "FixedPolicy":
        with contextlib.suppress(ValueError):
            if is_listed(actions):
                is_value = actions.has_values and text.lstrip("-").isdecimal()
                action = actions.as_meant(int(text)) if is_value else text
                return cls(states, actions, actions.members[action_code(action, actions)])
            numbers = tuple(map(float, text.strip("()[] ").split(",")))
            ends = zip(actions.low, numbers, actions.high, strict=True)
            if all(low <= number <= high for low, number, high in ends):
                return cls(states, actions, numbers)
        words = f" ({', '.join(actions.names[:10])})" if actions.names else ""
        raise InputError(
            f"always:ACTION takes one of the actions {actions}{words}, not {text!r:.60}."
        )

    @cached_property
    def everywhere(self) -> Floats:
        space = self.action_space
        if not is_listed(space):
            raise InputError(UNLISTED)
        if self.action is None:
            return np.full(space.size, 1 / space.size)
        return np.array([member == self.action for member in space.members], float)

    def answer(self, states: Sequence[Label]) -> Floats:
        return np.tile(self.everywhere, (len(states), 1))

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        space, rows = self.action_space, range(len(observations))
        is_plain = wave.masks is None and wave.probabilities is None
        if is_listed(space) and (not is_plain or space.size == 1):
            return [drawn(self.everywhere, space, wave, row) for row in rows]
        return [space.rebuild(self.action or self._random(wave.rng(row))) for row in rows]

    def _random(self, rng: np.random.Generator) -> Label:
        space = self.action_space
        if is_listed(space):
            return space.members[int(rng.random() * len(space.members))]
        return tuple(
            rng.uniform(low, high) if isinstance(low, float) else int(rng.integers(low, high + 1))
            for low, high in zip(space.low, space.high, strict=True)
        )


@dataclass(frozen=True, eq=False)
class ConstantPolicy(FixedPolicy):
    """Takes its action where that is legal, and elsewhere the legal one with the nearest code."""

    def answer_among(self, states: Sequence[Label], legal: Bools | None) -> Floats:
        if legal is None:
            return self.answer(states)
        distances = np.abs(np.arange(legal.shape[1]) - self.everywhere.argmax())
        return one_hot(np.where(legal, distances, np.inf).argmin(axis=1), legal.shape[1])
