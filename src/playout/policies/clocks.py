"""Policies that have no use for the step's number, which `--clock` adds as a state's last part."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from playout.core.arrays import Bools, Floats
from playout.core.errors import InputError
from playout.core.labels import Label
from playout.core.spaces import Space
from playout.policies.base import Policy


def without_clock(states: Space) -> Space:
    """Give the space of the other parts. They are flat, whatever the source's own nesting was."""
    if not states.clock:
        return states
    columns = states.columns[:-1]
    form = Space.open(columns).form
    return Space(columns, states.low[:-1], states.high[:-1], form, edges=states.edges[:-1])


@dataclass(frozen=True, eq=False)
class IgnoringClock(Policy):
    """A policy for states without a clock, used on states that have one."""

    inner: Policy

    @property
    def content(self) -> tuple[Any, ...]:
        return self.inner.content

    def answer(self, states: Sequence[Label]) -> Floats:
        return self.inner.answer([state[:-1] for state in states])

    def answer_among(self, states: Sequence[Label], legal: Bools | None) -> Floats:
        return self.inner.answer_among([state[:-1] for state in states], legal)

    def fault(self, state: Label) -> InputError:
        return self.inner.fault(state[:-1])

    def guessed(self, states: Sequence[Label]) -> Bools | None:
        return self.inner.guessed([state[:-1] for state in states])
