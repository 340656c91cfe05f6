"""Policies that do the same in every state: `random` and `always:ACTION`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from playout.core.arrays import Bools, Floats, one_hot
from playout.core.errors import InputError
from playout.core.labels import Label
from playout.core.spaces import Space
from playout.policies.acting import Wave, drawn
from playout.policies.answers import action_code
from playout.policies.base import Policy


@dataclass(frozen=True, eq=False)
class FixedPolicy(Policy):
    action: int | None = None
    """The code of the one action that it takes. With None, all are equally likely."""

    @classmethod
    def always(cls, states: Space, actions: Space, action: str) -> "FixedPolicy":
        try:
            return cls(states, actions, action_code(action, actions))
        except ValueError:
            words = f" ({', '.join(actions.names[:10])})" if actions.names else ""
            raise InputError(
                f"always:ACTION takes one of the actions {actions}{words}, not {action!r:.60}."
            ) from None

    def answer(self, states: Sequence[Label]) -> Floats:
        size = self.action_space.size
        if self.action is None:
            return np.full((len(states), size), 1 / size)
        rows = np.zeros((len(states), size))
        rows[:, self.action] = 1
        return rows

    @property
    def everywhere(self) -> Floats:
        return np.asarray(self.answer([()])[0])

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        (row,), space, places = self.answer([()]), self.action_space, range(len(observations))
        if self.action is not None or wave.masks is not None or space.size == 1:
            return [drawn(row, space, wave, place) for place in places]
        if wave.chances is not None:
            wave.chances |= dict.fromkeys(places, row)
        codes = (int(wave.rng(place).random() * len(row)) for place in places)  # Without a sum.
        return [space.rebuild(space.members[code]) for code in codes]


@dataclass(frozen=True, eq=False)
class ConstantPolicy(FixedPolicy):
    """Takes its action where that is legal, and elsewhere the legal one with the nearest code."""

    def answer_among(self, states: Sequence[Label], legal: Bools | None) -> Floats:
        if legal is None:
            return self.answer(states)
        distances = np.abs(np.arange(legal.shape[1]) - self.everywhere.argmax())
        return one_hot(np.where(legal, distances, np.inf).argmin(axis=1), legal.shape[1])


@dataclass(frozen=True, eq=False)
class UnlistedFixedPolicy(Policy):
    """The same, for actions that are continuous or too many to list."""

    numbers: Label | None = None
    """The one action. With None, each part is uniform between its bounds."""

    @classmethod
    def of(cls, states: Space, actions: Space, action: str | None) -> "UnlistedFixedPolicy":
        if action is None:
            if not np.isfinite([actions.low, actions.high]).all():
                raise InputError("The policy `random` needs actions with bounds. Give a function.")
            return cls(states, actions)
        try:
            numbers = tuple(map(float, action.strip("()[] ").split(",")))
            ends = zip(actions.low, numbers, actions.high, strict=True)
            if not all(low <= number <= high for low, number, high in ends):
                raise ValueError(action)
        except ValueError:
            raise InputError(
                f"always:ACTION takes an action from {actions}, not {action!r:.60}."
            ) from None
        return cls(states, actions, numbers)

    def answer(self, states: Sequence[Label]) -> Floats:
        raise InputError("This needs discrete actions, few enough to have a probability each.")

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        rows = range(len(observations))
        return [
            self.action_space.rebuild(self.numbers or self._drawn(wave.rng(row))) for row in rows
        ]

    def _drawn(self, rng: np.random.Generator) -> Label:
        return tuple(
            rng.uniform(low, high) if isinstance(low, float) else int(rng.integers(low, high + 1))
            for low, high in zip(self.action_space.low, self.action_space.high, strict=True)
        )
