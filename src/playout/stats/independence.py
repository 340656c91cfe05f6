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
        sums = _moments(residuals, covariate, cells, cells.max() + 1).T
        counts, means, squares, shared = np.maximum(sums[0], 1), sums[1:3], sums[3:5], sums[5:]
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
def _moments(first: Floats, second: Floats, cells: Ints, size: int) -> Floats:
    """Give each cell's count, two means, and sums of the centred x², y², xy and (xy)²."""
    sums = np.zeros((size + 1, 7))  # The first row takes the steps that are left out.
    for step in range(len(cells)):
        row = np.uint32(cells[step] + 1)
        sums[row, 0] += 1
        sums[row, 1] += first[step]
        sums[row, 2] += second[step]
    for cell in range(len(sums)):
        sums[cell, 1] /= max(sums[cell, 0], 1.0)
        sums[cell, 2] /= max(sums[cell, 0], 1.0)
    for step in range(len(cells)):
        row = np.uint32(cells[step] + 1)
        x, y = first[step] - sums[row, 1], second[step] - sums[row, 2]
        sums[row, 3] += x * x
        sums[row, 4] += y * y
        sums[row, 5] += x * y
        sums[row, 6] += (x * y) ** 2
    return sums[1:]
