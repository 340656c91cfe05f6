"""The distribution of returns in a fixed size: exact while they take few values, then in bins.

The bins are placed once, by the returns that have come until then, so they suit any scale and
offset. Each keeps its own least and greatest return, and so the error that it can make is known.
"""

from typing import NamedTuple

import numpy as np

from playout.core.arrays import Floats
from playout.core.jit import njit
from playout.core.storing import stored

MOST_VALUES = 4096
"""Up to this many different returns are each counted on their own. More get so many bins."""

_KNOTS = 512
"""Cuts are interpolated between this many quantiles, which are steadier than single returns."""
_OUTWARDS = 2.0 ** np.arange(-10, 30, 0.25)
"""How far beyond the returns so far there are cuts, in units of the width of that tail."""

# A bin's fields. Its returns are summed as excesses over the first, which keeps their digits.
_LOW, _HIGH, _COUNT, _FIRST, _EXCESS, _SQUARES, _FIELDS = range(7)


class Counted(NamedTuple):
    """Different returns in rising order, and how often each came."""

    values: Floats
    counts: Floats

    @classmethod
    def of(cls, returns: Floats) -> "Counted":
        values, counts = np.unique(returns, return_counts=True)
        return cls(values + 0.0, counts.astype(float))  # The two zeros are one value.


class Bins(NamedTuple):
    """Groups of returns, in rising order. None is empty, and no two overlap."""

    low: Floats
    high: Floats
    mean: Floats
    episodes: Floats


@stored("sketch", 1, values="_values", counts="_counts", cuts="_cuts", cells="_cells")
class Sketch:
    def __init__(self) -> None:
        self._values: Floats = np.zeros(0)
        self._counts: Floats = np.zeros(0)
        self._cuts: Floats = np.zeros(0)
        """Where each bin ends and the next begins. There are none while returns are few."""
        self._cells = np.zeros((0, _FIELDS))

    def add(self, more: Counted) -> None:
        if len(self._cuts):
            _fill(self._cells, self._cuts, *more)
            return
        places = np.searchsorted(self._values, more.values)
        known = places < len(self._values)
        known[known] = self._values[places[known]] == more.values[known]
        self._counts[places[known]] += more.counts[known]
        if not known.all():
            self._values = np.insert(self._values, places[~known], more.values[~known])
            self._counts = np.insert(self._counts, places[~known], more.counts[~known])
        if len(self._values) > MOST_VALUES:
            so_far = Counted(self._values, self._counts)
            self._values, self._counts, self._cuts = np.zeros(0), np.zeros(0), _cuts_for(so_far)
            self._cells = np.zeros((len(self._cuts) + 1, _FIELDS))
            self.add(so_far)

    def bins(self) -> Bins:
        if not len(self._cuts):
            return Bins(self._values, self._values, self._values, self._counts.copy())
        low, high, count, first, excess, _ = self._cells[self._cells[:, _COUNT] > 0].T
        return Bins(low, high, np.clip(first + excess / count, low, high), count)

    def std(self) -> float | None:
        """Give the standard deviation of the returns, if there are two or more."""
        _, _, means, counts = self.bins()
        if counts.sum() < 2:
            return None
        _, _, count, _, excess, squares = self._cells.T
        within = max((squares - excess**2 / np.maximum(count, 1)).sum(), 0)
        centred = means - means[len(means) // 2]
        centred -= np.average(centred, weights=counts)
        return float(np.sqrt((within + (counts * centred**2).sum()) / (counts.sum() - 1)))


def _cuts_for(seen: Counted) -> Floats:
    """Give the bin at the quantile q a share in proportion to the root of q (1 - q).

    The sampling error of that quantile's rank has the same form, so all lose the same precision.
    """
    values, counts = seen
    shares = counts / counts.sum()
    angles = np.arcsin(np.sqrt(np.clip(shares.cumsum() - shares / 2, 0, 1)))
    knots = np.linspace(0, np.pi / 2, _KNOTS + 1)
    at_knots = values[np.minimum(np.searchsorted(angles, knots), len(values) - 1)]
    inner = np.interp(np.linspace(0, np.pi / 2, MOST_VALUES + 1), knots, at_knots)
    tail = len(values) // 20
    below = values[0] - (values[tail] - values[0]) * _OUTWARDS
    above = values[-1] + (values[-1] - values[-1 - tail]) * _OUTWARDS
    atoms = values[(counts > 1) & (shares > 1 / MOST_VALUES)]  # Each gets a bin to itself.
    return np.unique(np.concatenate((below, inner, above, atoms, np.nextafter(atoms, np.inf))))


@njit(cache=True, nogil=True)
def _fill(cells: Floats, cuts: Floats, values: Floats, counts: Floats) -> None:
    """Put rising values into their bins."""
    place = 0
    for index in range(len(values)):
        value = values[index]
        while place < len(cuts) and cuts[place] <= value:
            place += 1
        if not cells[place, _COUNT]:
            cells[place, _LOW] = cells[place, _HIGH] = cells[place, _FIRST] = value
        cells[place, _LOW] = min(cells[place, _LOW], value)
        cells[place, _HIGH] = max(cells[place, _HIGH], value)
        cells[place, _COUNT] += counts[index]
        excess = value - cells[place, _FIRST]
        cells[place, _EXCESS] += counts[index] * excess
        cells[place, _SQUARES] += counts[index] * excess**2
