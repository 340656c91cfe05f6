"""Tests of whether one thing in a log depends on another."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from playout.core.arrays import Bools, Floats, Ints
from playout.core.jit import njit
from playout.stats.intervals import ROUNDING

FALSE_ALARM = 0.005
"""How often a check may object to a sound log. Its tests share this out (Bonferroni)."""

_LEAST_EXPECTED = 5


def contingency_p_value(first: Ints, second: Ints) -> float:
    """Give the p-value of Pearson's chi-square test of independence, with rare codes pooled."""
    rows, columns = _pooled(first), _pooled(second)
    width = int(columns.max()) + 1
    counts = np.bincount(rows * width + columns, minlength=(rows.max() + 1) * width)
    table = counts.reshape(-1, width)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(rows)
    freedom = (len(table) - 1) * (width - 1)
    return float(chdtrc(freedom, ((table - expected) ** 2 / expected).sum())) if freedom else 1.0


def _pooled(codes: Ints) -> Ints:
    """Join neighbouring codes, until each has enough rows for every cell of a table."""
    fewest = np.sqrt(_LEAST_EXPECTED * len(codes))
    counts = np.bincount(codes)
    middles = np.cumsum(counts) - counts / 2
    groups = (middles * max(len(codes) // fewest, 1) // len(codes)).astype(np.int64)
    return np.unique(groups[codes], return_inverse=True)[1]


class Association(NamedTuple):
    """How a residual goes with a covariate in each of some cells, such as states."""

    products: Floats
    """The sum of their products, once both are centred in the cell."""
    variances: Floats
    """The variance of that sum if they are unrelated. It is infinite where nothing is tested."""
    effects: Floats
    """How far the residual moves with one standard deviation of the covariate."""

    @classmethod
    def of(cls, residuals: Floats, covariate: Floats, cells: Ints, fewest: int) -> "Association":
        """Steps in the cell -1 are left out, and so are cells with fewer steps than `fewest`."""
        counts, means, squares, shared = _moments(residuals, covariate, cells, cells.max() + 1)
        counts = np.maximum(counts, 1)
        tested = (counts >= fewest) & (squares > ROUNDING * counts * means**2).all(axis=0)
        # Either estimate of the variance alone is too small where events are rare.
        variances = np.maximum(shared[1], squares.prod(axis=0) / counts)
        effects = np.abs(shared[0]) / np.sqrt(np.where(tested, counts * squares[1], np.inf))
        return cls(shared[0], np.where(tested, variances, np.inf), effects)

    @property
    def statistics(self) -> Floats:
        """Each cell's chi-square statistic, with one degree of freedom."""
        return self.products**2 / self.variances

    def p_value(self, among: Bools | bool = True) -> float:
        """Test the cells for a shift that they all share, and for shifts of their own."""
        tested = among & np.isfinite(self.variances)
        if not tested.any():
            return 1.0
        shared = chdtrc(1, self.products[tested].sum() ** 2 / self.variances[tested].sum())
        return 2 * float(min(shared, chdtrc(tested.sum(), self.statistics[tested].sum())))


@njit(cache=True, nogil=True)
def _moments(
    first: Floats, second: Floats, cells: Ints, size: int
) -> tuple[Floats, Floats, Floats, Floats]:
    """Give the counts, both means, both centred squares, and the products and their squares."""
    counts, means = np.zeros(size), np.zeros((2, size))
    squares, shared = np.zeros((2, size)), np.zeros((2, size))
    for step, cell in enumerate(cells):
        if cell >= 0:
            counts[cell] += 1
            means[0, cell] += first[step]
            means[1, cell] += second[step]
    for cell in range(size):
        means[0, cell] /= max(counts[cell], 1.0)
        means[1, cell] /= max(counts[cell], 1.0)
    for step, cell in enumerate(cells):
        if cell >= 0:
            x, y = first[step] - means[0, cell], second[step] - means[1, cell]
            squares[0, cell] += x * x
            squares[1, cell] += y * y
            shared[0, cell] += x * y
            shared[1, cell] += (x * y) ** 2
    return counts, means, squares, shared
