"""What a learner knows about each state and action, and the policies that follow from it."""

from typing import NamedTuple

import numpy as np

from playout.core.arrays import Floats, Ints, with_room
from playout.stats.tallies import MEAN, VISITS, WEIGHT, Tally


class Experience(NamedTuple):
    """A batch's tallies, by state and action."""

    rows: Ints
    returns: Floats
    lengths: Floats
    """Steps from each visit to the end of its episode."""


class ActionValues:
    """Average returns, with the values that the current round's policy was made from."""

    def __init__(self, actions: int, keep: float, seed: int) -> None:
        self.returns, self._lengths = Tally(actions, keep), Tally(actions, keep)
        self._rng = np.random.default_rng(seed)
        self._states = 0
        self._touched: list[Ints] = []
        self._untried = 0.0
        self.values = np.zeros((0, actions))
        """Q as of the last improvement. An untried action counts as 0, as in the book."""
        self.weights = np.zeros((0, actions))
        self._preferences = np.zeros((0, actions))
        """Random numbers that break the ties left in a chosen policy."""

    def cover(self, states: int) -> None:
        """Make room for the states found so far."""
        if states > self._states:
            self.values, self.weights, self._preferences = (
                with_room(array, states) for array in (self.values, self.weights, self._preferences)
            )
            self.values[self._states : states] = self._untried
            self._rng.random(out=self._preferences[self._states : states])
            self._states = states

    def absorb(self, part: Experience) -> None:
        self.cover(int(part.rows[-1]) + 1)
        self._touched.append(part.rows)
        if len(self._touched) > 64:
            self._touched = [np.unique(np.concatenate(self._touched))]
        self.returns.merge(part.rows, part.returns)
        self._lengths.merge(part.rows, part.lengths)

    def forget(self, keep: float, *, shun_untried: bool) -> None:
        """Leave the returns so far `keep` of their weight, from the next improvement on."""
        self.returns.fade(keep)
        self._lengths.fade(keep)
        self._untried = -np.inf if shun_untried else 0.0
        self._touched = [np.arange(self._states)]

    def improve(self) -> tuple[Ints, Floats]:
        """End a round. Give the states that it touched and their greedy action probabilities.

        Tied actions share the probability, so each visit breaks the tie afresh.
        """
        touched, self._touched = self._touched, []
        rows = touched[0] if len(touched) == 1 else np.unique(np.concatenate(touched))
        cells = self.returns.cells(self._states)[rows]
        self.weights[rows] = weights = cells[..., WEIGHT]
        self.values[rows] = values = np.where(weights > 0, cells[..., MEAN], self._untried)
        best = values == values.max(axis=1, keepdims=True)
        return rows, best / best.sum(axis=1, keepdims=True)

    def choose(self, states: int) -> Ints:
        """Pick a tried action for each state: of those tied for best, the one that ends soonest."""
        self.cover(states)
        values = np.where(self.weights[:states] > 0, self.values[:states], -np.inf)
        best = values.max(axis=1, keepdims=True)
        tied = values >= best - 1e-12 * np.abs(best)
        cells = self._lengths.cells(states)
        lengths = np.where(tied & (cells[..., VISITS] > 0), cells[..., MEAN], np.inf)
        tied &= lengths == lengths.min(axis=1, keepdims=True)
        return np.asarray(np.where(tied, self._preferences[:states], -1).argmax(axis=1))
