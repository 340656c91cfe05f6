"""The average return of each state and action, and the policies that follow from them."""

import numpy as np

from playout.control.textbook.experience import Experience
from playout.core.arrays import Bools, Floats, Ints
from playout.core.storing import stored
from playout.stats.intervals import ROUNDING
from playout.stats.tallies import MEAN, VISITS, WEIGHT, Tally


@stored("average returns", 1, "returns", "lengths", "untried")
class ActionValues:
    def __init__(self, actions: int, keep: float) -> None:
        self.returns, self.lengths = Tally(actions, keep), Tally(actions, keep)
        """The second is of the steps from each visit to the end of its episode."""
        self.untried = 0.0
        """What an untried action counts as: at first 0, as in the book."""

    def absorb(self, part: Experience) -> None:
        self.returns.merge(part.rows, part.returns)
        self.lengths.merge(part.rows, part.lengths)

    def forget(self, keep: float) -> None:
        """Leave the returns so far `keep` of their weight."""
        self.returns.fade(keep)
        self.lengths.fade(keep)

    def estimates(self, states: int, rows: Ints | slice = slice(None)) -> tuple[Floats, Floats]:
        """Give Q, and the weight of the returns behind it."""
        cells = self.returns.cells(states)[rows]
        weights = cells[..., WEIGHT].copy()
        return np.where(weights > 0, cells[..., MEAN], self.untried), weights

    def greedy(self, legal: Bools, rows: Ints) -> Floats:
        """Give some states' greedy probabilities. Ties share them, so each visit breaks it anew."""
        values, allowed = self.estimates(len(legal), rows)[0], legal[rows]
        best = allowed & (values == np.where(allowed, values, -np.inf).max(axis=1, keepdims=True))
        return np.asarray(best / best.sum(axis=1, keepdims=True))

    def choose(self, legal: Bools) -> Ints:
        """Pick a tried action for each state: of those tied for best, the one that ends soonest."""
        values, weights = self.estimates(len(legal))
        values, cells = np.where(weights > 0, values, -np.inf), self.lengths.cells(len(legal))
        best = values.max(axis=1, keepdims=True)
        tied = legal & (values >= best - ROUNDING * np.abs(best))
        lengths = np.where(tied & (cells[..., VISITS] > 0), cells[..., MEAN], np.inf)
        return np.asarray((tied & (lengths == lengths.min(axis=1, keepdims=True))).argmax(axis=1))
