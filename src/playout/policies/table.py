"""A policy as a table of states: what `learn` and `solve` return, and what files hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from playout.core.arrays import CELLS_AT_ONCE, Bools, Floats, Ints
from playout.core.catalog import Labelled
from playout.core.errors import InputError
from playout.core.label_rows import labels_at
from playout.core.labels import Label, label_array, label_order, spell
from playout.core.spaces import Space
from playout.files.frames import label_frame
from playout.policies.base import Policy
from playout.policies.fitted import FittedPolicy, Rules
from playout.policies.neighbours import Neighbours

if TYPE_CHECKING:
    import polars as pl

NO_TABLE = (
    "This result holds no policy table: its policy acted on raw observations, or no state was "
    "listed. Use the function or model that it was given."
)


@dataclass(frozen=True, eq=False, repr=False)
class PolicyTable(Policy):
    """Action probabilities for each listed state."""

    labels: Sequence[Label]
    table: Floats
    """A row for each of `labels` and a column for each action."""
    visits: Ints | None = None
    """How many returns each state's choice was learned from. With none, it is a guess."""
    elsewhere: Literal["random", "nearest", "rules"] | None = None
    """What it does in unlisted states, in place of an error. Only old results have "nearest"."""
    settled: Bools | None = None
    """After `auto`: the states in which the data rule out a better action."""
    rules: Rules | None = None
    """After `learn` on a log: what it follows elsewhere. Unless they guess, they fill the table."""

    @classmethod
    def empty(cls, states: Space, actions: Space) -> "PolicyTable":
        return cls(states, actions, [], np.zeros((0, actions.size)))

    @classmethod
    def of(cls, source: Labelled, probabilities: Floats) -> "PolicyTable":
        """List those of a source's states that have action probabilities, given by code."""
        codes = np.flatnonzero(probabilities.any(axis=1))
        labels = labels_at(source.labels, codes)
        return cls(source.state_space, source.action_space, labels, probabilities[codes])

    @cached_property
    def _rows(self) -> dict[Label, int]:
        return {label: row for row, label in enumerate(self.labels)}

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self.labels)

    @cached_property
    def _fallback(self) -> FittedPolicy:
        assert self.rules is not None
        return FittedPolicy(self.state_space, self.action_space, self.rules)

    @property
    def follows_rules(self) -> bool:
        """Whether the rules are the policy, and the table only lists some of their choices."""
        return self.rules is not None and not self.rules.guesses

    @property
    def deterministic(self) -> bool:
        return bool((np.count_nonzero(self.table, axis=1) == 1).all())

    @property
    def is_blank(self) -> bool:
        """Whether it has no answer anywhere, as in the result of a policy that acted."""
        return not len(self) and not self.elsewhere

    @property
    def content(self) -> tuple[Any, ...]:
        own = list(self.labels), self.table, self.elsewhere
        return own if self.rules is None else (*own, *self._fallback.content)

    @property
    def states(self) -> Sequence[Label]:
        return self.labels

    def lists(self, state: Label) -> bool:
        return state in self._rows

    def answer(self, states: Sequence[Label]) -> Floats:
        return self.answer_among(states, None)

    def answer_among(self, states: Sequence[Label], legal: Bools | None) -> Floats:
        if self.follows_rules:
            return self._fallback.answer_among(states, legal)
        states = list(states)
        rows = self.rows_of(states)
        if (rows >= 0).all():
            return self.table[rows]
        answers = np.zeros((len(states), self.action_space.size))
        answers[rows >= 0] = self.table[rows[rows >= 0]]
        parts = len(self.state_space.columns)
        others = [n for n in np.flatnonzero(rows < 0).tolist() if len(states[n]) == parts]
        if self.elsewhere and others:
            unlisted = [states[place] for place in others]
            answers[others] = self._guesses(unlisted, None if legal is None else legal[others])
        return answers

    def at(self, state: Label) -> Floats:
        if self.lists(state):  # Users call a table at every step of their own loops.
            return np.array(self.table[self._rows[state]])
        if self.elsewhere and self.state_space.low and not self.state_space.clock:
            try:
                self.state_space.label(state)
            except ValueError:
                raise InputError(
                    f"{spell(state)} is not among the policy's states, {self.state_space}."
                ) from None
        return super().at(state)

    def fault(self, state: Label) -> InputError:
        return InputError(NO_TABLE) if self.is_blank else super().fault(state)

    def guessed(self, states: Sequence[Label]) -> Bools | None:
        if (not self.elsewhere and self.visits is None) or self.follows_rules:
            return None
        rows = self.rows_of(states)
        marks = rows < 0
        if self.visits is not None:
            marks[~marks] = self.visits[rows[~marks]] == 0
        return marks

    def rows_of(self, states: Sequence[Label]) -> Ints:
        """Give each state's row, or -1."""
        return np.array([self._rows.get(state, -1) for state in states], np.int64)

    def _guesses(self, states: Sequence[Label], legal: Bools | None) -> Floats:
        if self.elsewhere == "rules":
            return self._fallback.answer_among(states, legal)
        if self.elsewhere == "nearest":
            return self._neighbours.vote(states, self.table)
        return np.full((len(states), self.action_space.size), 1 / self.action_space.size)

    def _label(self, state: Any) -> Label:
        return super()._label(state if self.rules is None else self._fallback.parts(state))

    def _legal(self, state: Label, mask: Any) -> Bools | None:
        if mask is None and self.lists(state):  # A listed state has only legal actions.
            return None
        return super()._legal(self.state_space.rebuild(state) if self.legal else state, mask)

    def _exported(self) -> dict[str, Any]:
        if self.is_blank:
            raise InputError(NO_TABLE)
        if self.follows_rules:
            return self._fallback._exported()
        rows = [[(int(code), row[code]) for code in np.flatnonzero(row)] for row in self.table]
        table, actions = list(zip(self.labels, rows, strict=True)), self.action_space.members
        return {"kind": "table", "actions": actions, "table": table, "needs_mask": False}

    def __contains__(self, state: Any) -> bool:
        return self._label(state) in self._rows

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        if self.is_blank:
            return "<Policy: no table>"
        kind = "deterministic" if self.deterministic else "stochastic"
        return f"<Policy: {kind}, {len(self)} states>"

    def to_frame(self) -> "pl.DataFrame":
        """Give the policy table as a Polars data frame, sorted by state."""
        import polars as pl

        return pl.concat(self.blocks(), rechunk=True)

    def blocks(self) -> Iterator["pl.DataFrame"]:
        """Give `to_frame` in pieces, since a stochastic policy has a row for every pair."""
        order = label_order(self.labels)
        labels = label_array(self.labels, len(self.state_space.columns))
        states = label_frame(self.state_space, labels, self.action_space, None, {})
        stochastic, size = not self.deterministic, max(1, CELLS_AT_ONCE // self.action_space.size)
        for first in range(0, max(len(order), 1), size):
            positions, actions = np.nonzero(self.table[order[first : first + size]])
            rows = order[first + positions]
            extra: dict[str, Any] = {}
            if stochastic:
                extra["probability"] = self.table[rows, actions]
            if self.visits is not None:
                extra["visits"] = self.visits[rows]
            if self.settled is not None:
                extra["settled"] = self.settled[rows]
            if self.action_space.names:
                extra["action_name"] = np.array(self.action_space.names)[actions]
            rest = label_frame(Space.open(()), labels[:, :0], self.action_space, actions, extra)
            yield states[rows].hstack(rest)
