"""A policy as a table of states: what `learn` and `solve` return, and what files hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.core.cells import Label, as_label, label_array, label_order, spell
from playout.core.errors import InputError
from playout.core.frames import label_frame
from playout.core.neighbours import Neighbours
from playout.core.spaces import Space

if TYPE_CHECKING:
    import polars as pl

_VOTES = np.array([1.0, 0.9, 0.8])
"""The say of an unlisted state's nearest neighbours. One alone may have a chance action."""
_ESCAPE = 0.02
"""The chance of a random action in a copied choice, so that a bad copy cannot loop for ever."""


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Action probabilities for each listed state. Call it on an observation to get an action."""

    state_space: Space
    action_space: Space
    labels: Sequence[Label]
    table: Floats
    """A row for each of `labels` and a column for each action."""
    visits: Ints | None = None
    """How many returns each state's choice was learned from. With none, it is a guess."""
    elsewhere: Literal["random", "nearest"] | None = None
    """What it does in unlisted states, in place of an error."""
    settled: Bools | None = None
    """After `auto`: the states in which no action is better by more than the tolerance."""
    legal: Callable[[Any], Bools | None] | None = None
    """A simulator's rule, which keeps a random choice legal. It is not saved."""
    _rng: np.random.Generator = field(default_factory=np.random.default_rng, init=False)

    @cached_property
    def _rows(self) -> dict[Label, int]:
        return {label: row for row, label in enumerate(self.labels)}

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self.labels)

    @property
    def deterministic(self) -> bool:
        return bool((np.count_nonzero(self.table, axis=1) == 1).all())

    def probabilities(self, state: Any) -> Floats:
        """Give each action's probability in `state`, in the order of the action space."""
        return self.at(self._label(state))

    def lists(self, label: Label) -> bool:
        return label in self._rows

    def _label(self, state: Any) -> Label:
        try:
            return self.state_space.observed(state) if self.state_space.edges else as_label(state)
        except ValueError as error:
            raise InputError(f"{state!r} is not a state: {error}.") from None

    def at(self, label: Label) -> Floats:
        """Like `probabilities`, for a label. The two differ where observations are binned."""
        if label in self._rows:
            return np.array(self.table[self._rows[label]])
        if self.elsewhere and len(label) == len(self.state_space.columns):
            return np.array(self.guesses([label])[0])
        raise InputError(
            f"the policy has no entry for state {spell(label)}. Give it an action there."
        )

    def guesses(self, labels: Sequence[Label]) -> Floats:
        """Give action probabilities for unlisted states: the nearest states' vote, or uniform."""
        chances = np.full((len(labels), self.action_space.size), 1 / self.action_space.size)
        if self.elsewhere == "nearest" and len(labels):
            rows = self._neighbours.nearest(labels, min(len(_VOTES), len(self)))
            say = (rows >= 0) * _VOTES[: rows.shape[1]]
            votes = (self.table[rows] * say[..., None]).sum(axis=1)
            alike = np.flatnonzero(rows[:, 0] >= 0)
            chances[alike] *= _ESCAPE
            chances[alike, votes[alike].argmax(axis=1)] += 1 - _ESCAPE
        return chances

    def __call__(self, state: Any, rng: np.random.Generator | None = None, mask: Any = None) -> Any:
        """Choose an action that `env.step` accepts. `rng` makes a stochastic choice repeatable.

        `mask` marks the legal actions, which matters only in a state that is not listed.
        """
        probabilities = self.probabilities(state)
        if (self.legal or mask is not None) and state not in self:
            mask = self.legal(state) if self.legal and mask is None else mask
            probabilities *= np.asarray(mask, bool)
            probabilities /= probabilities.sum()
        code = int(probabilities.argmax())
        if probabilities[code] < 1:
            code = int((rng or self._rng).choice(len(probabilities), p=probabilities))
        return self.action_space.rebuild(self.action_space.members[code])

    def __contains__(self, state: Any) -> bool:
        return self._label(state) in self._rows

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        kind = "deterministic" if self.deterministic else "stochastic"
        return f"<Policy: {kind}, {len(self)} states>"

    def to_frame(self) -> "pl.DataFrame":
        """Give the policy table as a Polars data frame, sorted by state."""
        order = np.array(label_order(self.labels), dtype=np.int64)
        positions, actions = np.nonzero(self.table[order])
        rows = order[positions]
        extra: dict[str, Any] = {}
        if not self.deterministic:
            extra["probability"] = self.table[rows, actions]
        if self.visits is not None:
            extra["visits"] = self.visits[rows]
        if self.settled is not None:
            extra["settled"] = self.settled[rows]
        states = label_array(self.labels, len(self.state_space.columns))
        return label_frame(self.state_space, states[rows], self.action_space, actions, extra)
