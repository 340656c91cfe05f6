"""Two policies at one game's table, as a single policy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from playout.core.arrays import Floats
from playout.core.errors import naming
from playout.core.labels import Label
from playout.policies.acting import Wave
from playout.policies.base import Policy


@dataclass(frozen=True, eq=False, repr=False)
class Lineup(Policy):
    """Its `vector` has the seat, where the others' vector begins, and then the two vectors."""

    one: Policy
    seat: int
    others: Policy
    """It plays every other seat."""
    turn: Callable[[Any], int]

    reads_observations = draws = True
    tabular = False

    @classmethod
    def of(cls, one: Policy, seat: int, others: Policy, turn: Callable[[Any], int]) -> "Lineup":
        vector = np.concatenate(((seat, 2 + len(one.vector)), one.vector, others.vector))
        family = one.family or one, others.family or others
        spaces, name = (one.state_space, one.action_space), f"{one.name} against {others.name}"
        return cls(*spaces, one, seat, others, turn, name=name, family=family, vector=vector)

    @property
    def compiled_slowness(self) -> int:
        return max(self.one.compiled_slowness, self.others.compiled_slowness)

    @property
    def slowness(self) -> float:
        return (self.one.slowness + self.others.slowness) / 2

    @property
    def content(self) -> tuple[Any, ...]:
        return self.seat, *self.one.content, *self.others.content

    def answer(self, states: Sequence[Label]) -> Floats:
        raise TypeError("An observation need not tell whose turn it is.")

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        assert wave.state
        assert len(observations) == 1
        acting = self.one if self.turn(wave.state(wave, 0)[0]) == self.seat else self.others
        with naming(acting.name):
            return acting.act(observations, wave)
