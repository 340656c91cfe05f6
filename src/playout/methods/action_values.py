"""What a learner knows about each state and action, and the policies that follow from it."""

from typing import NamedTuple

import numpy as np

from playout.core.arrays import Floats, Ints, with_room
from playout.stats.intervals import standard_errors
from playout.stats.tallies import MEAN, VISITS, WEIGHT, Tally


class Experience(NamedTuple):
    """A batch's tallies, by state and action."""

    rows: Ints
    returns: Floats
    lengths: Floats
    """Steps from each visit to the end of its episode."""
    abandoned: Floats | None
    """The returns so far of episodes that were given up as endless."""


class ActionValues:
    """Average returns, with the values that the current round's policy was made from.

    An abandoned episode has no return, so it never enters the averages. What it had collected
    does count against its pairs, but only until the next round that visits them. That moves the
    learner off a loop, and leaves no trace once it is off.
    """

    def __init__(self, actions: int, keep: float, seed: int) -> None:
        self.returns, self._lengths = Tally(actions, keep), Tally(actions, keep)
        self._abandoned: Tally | None = None
        self._rng = np.random.default_rng(seed)
        self._states = 0
        self._touched: list[Ints] = []
        self._rounds = 1
        self._last_round = np.zeros((0, actions), np.int64)
        self.values = np.zeros((0, actions))
        """Q as of the last improvement. An untried action counts as 0, as in the book."""
        self.weights = np.zeros((0, actions))
        self.preferences = np.zeros((0, actions))
        """Random numbers that break ties, the same way every time."""

    def cover(self, states: int) -> None:
        """Make room for the states found so far."""
        if states > self._states:
            self.values, self.weights, self.preferences = (
                with_room(array, states) for array in (self.values, self.weights, self.preferences)
            )
            self._last_round = with_room(self._last_round, states)
            self._rng.random(out=self.preferences[self._states : states])
            self._states = states

    def absorb(self, part: Experience) -> None:
        self.cover(int(part.rows[-1]) + 1)
        self._touched.append(part.rows)
        if len(self._touched) > 64:
            self._touched = [np.unique(np.concatenate(self._touched))]
        self.returns.merge(part.rows, part.returns)
        self._lengths.merge(part.rows, part.lengths)
        if part.abandoned is not None and self._abandoned is None:
            self._abandoned = Tally(self.values.shape[1])
        if self._abandoned is not None:
            visited = part.lengths[..., VISITS] > 0
            rows, actions = np.nonzero(visited & (self._last_round[part.rows] < self._rounds))
            self._abandoned.cells(self._states)[part.rows[rows], actions] = 0
            self._last_round[part.rows[rows], actions] = self._rounds
            if part.abandoned is not None:
                self._abandoned.merge(part.rows, part.abandoned)

    def improve(self) -> tuple[Ints, Floats]:
        """End a round. Give the states that it touched and their greedy action probabilities.

        Tied actions share the probability, so each visit breaks the tie afresh.
        """
        touched, self._touched = self._touched, []
        rows = touched[0] if len(touched) == 1 else np.unique(np.concatenate(touched))
        cells = self.returns.cells(self._states)
        values, weights = cells[rows, :, MEAN], cells[rows, :, WEIGHT]
        if self._abandoned is not None:
            extra = self._abandoned.cells(self._states)[rows]
            weights = weights + extra[..., WEIGHT]
            values += (extra[..., MEAN] - values) * extra[..., WEIGHT] / np.maximum(weights, 1)
        self.values[rows], self.weights[rows] = values, weights
        self._rounds += 1
        best = values == values.max(axis=1, keepdims=True)
        return rows, best / best.sum(axis=1, keepdims=True)

    def choose(self, states: int, slack: float) -> Ints:
        """Pick a tried action for each state: of those tied for best, the one that ends soonest.

        Actions within `slack` standard errors of the best count as tied.
        """
        self.cover(states)
        values = np.where(self.weights[:states] > 0, self.values[:states], -np.inf)
        errors = np.nan_to_num(standard_errors(self.returns.cells(states))[0])
        top = values.argmax(axis=1, keepdims=True)
        best, best_error = (np.take_along_axis(array, top, 1) for array in (values, errors))
        tied = values >= best - slack * np.hypot(errors, best_error) - 1e-12 * np.abs(best)
        cells = self._lengths.cells(states)
        lengths = np.where(tied & (cells[..., VISITS] > 0), cells[..., MEAN], np.inf)
        tied &= lengths == lengths.min(axis=1, keepdims=True)
        return np.asarray(np.where(tied, self.preferences[:states], -1).argmax(axis=1))
