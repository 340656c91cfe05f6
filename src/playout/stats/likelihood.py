"""Empirical likelihood for importance weights (Karampatziakis, Langford and Mineiro, 2019).

Weights average 1. Whatever part of that the episodes have not shown could carry any return in the
range, so the interval widens by itself as the weights degrade. It needs no Markov assumption.

The episodes are kept as a fixed-size histogram of their weights, with the mean and variance of the
returns in each bin. A bin stands in as the two returns with those moments that are worst for the
bound: one of them lies at the end of the range.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from playout.core.arrays import Floats
from playout.core.storing import stored
from playout.stats.returns import Visits
from playout.stats.tallies import FIELDS, MEAN, SQUARES, VISITS, WEIGHT, WEIGHT2, Tally, weighted

_OCTAVES = (-30, 50)
"""Powers of two. A smaller weight counts as zero, and a larger one as the largest."""
_BINS_PER_OCTAVE = 16
_BINS = (_OCTAVES[1] - _OCTAVES[0]) * _BINS_PER_OCTAVE + 1


class _Points(NamedTuple):
    counts: Floats
    weights: Floats
    gains: Floats
    """Returns, measured from the end of the range that is being bounded."""


@stored("histogram", 2, "episodes", "cells")
@dataclass
class Histogram:
    episodes: float = 0
    cells: Floats = field(default_factory=lambda: np.zeros((_BINS, 1, FIELDS)))

    @classmethod
    def of(cls, log_weights: Floats, returns: Floats) -> "Histogram":
        octaves, episodes = log_weights / np.log(2), len(returns)
        kept = np.flatnonzero(octaves >= _OCTAVES[0])
        octaves, returns = np.minimum(octaves[kept], _OCTAVES[1]), returns[kept]
        weights = np.exp2(octaves)
        bins = ((octaves - _OCTAVES[0]) * _BINS_PER_OCTAVE).astype(np.int32)
        owners = np.arange(len(bins), dtype=np.int32)
        visits = Visits(np.arange(_BINS), bins, bins, 1, returns, owners, returns, returns)
        return cls(episodes, weighted(visits, weights, 1))

    def __add__(self, other: "Histogram") -> "Histogram":
        tally = Tally(1)
        tally.add(self.cells)
        tally.add(other.cells)
        return Histogram(self.episodes + other.episodes, tally.cells(_BINS))

    @property
    def weighted_episodes(self) -> int:
        """Episodes with a weight above zero."""
        return int(self.cells[:, 0, VISITS].sum())

    def thinned(self, factor: float) -> "Histogram":
        """Count each episode as less than one, as where they are not independent."""
        cells = self.cells / factor
        cells[..., MEAN] = self.cells[..., MEAN]
        return Histogram(self.episodes / factor, cells)

    def concentration(self) -> list[list[float]]:
        """Give some numbers of the heaviest episodes, each with their share of the weight."""
        cells = self.cells[::-1, 0]
        cells = cells[cells[:, VISITS] > 0]
        if not len(cells):
            return []
        counts = cells[:, VISITS].cumsum()
        shares = cells[:, WEIGHT].cumsum() / cells[:, WEIGHT].sum()
        kept = np.unique(np.searchsorted(counts, np.geomspace(1, counts[-1], 30).round()))
        points = {int(counts[n]): round(float(shares[n]), 4) for n in kept}
        return list(map(list, (points | {int(self.episodes): 1.0}).items()))

    def excess(self) -> float:
        """Give the log likelihood ratio against the claim that the weights average at most 1."""
        counts, weights, _ = self._points(0.0, 0.0)
        return float(counts @ np.log1p(_tilt(counts, weights, 0.0) * (weights - 1)))

    def mean(self) -> float:
        """Give the likeliest value, with unseen weight given the return of what was seen."""
        counts, weights, _ = self._points(0.0, 0.0)
        cells = self.cells[self.cells[:, 0, VISITS] > 0, 0]
        tilt = _tilt(counts, weights, 0.0)
        shares = cells[:, WEIGHT] / (1 + tilt * (cells[:, WEIGHT] / cells[:, VISITS] - 1))
        if not len(cells):
            return np.nan
        return float(cells[0, MEAN] + shares @ (cells[:, MEAN] - cells[0, MEAN]) / shares.sum())

    def unseen(self, confidence: float) -> float:
        """Bound the share of the target's episodes whose like the log has not shown."""
        return 1 - _lower_bound(self._points(0.0, 0.0), confidence)

    def interval(self, low: float, high: float, confidence: float) -> tuple[float, float]:
        """Give the interval for the value, if returns lie from `low` to `high`."""
        width = high - low
        if not width:
            return low, high
        above_low = _lower_bound(self._points(low, 1 / width), confidence)
        below_high = _lower_bound(self._points(high, -1 / width), confidence)
        return low + width * above_low, high - width * below_high

    def _points(self, origin: float, factor: float) -> _Points:
        """Give points whose gains are (return - origin) * factor, or 1 if `factor` is 0."""
        cells = self.cells[self.cells[:, 0, VISITS] > 0, 0]
        counts, weights = cells[:, VISITS], cells[:, WEIGHT] / cells[:, VISITS]
        gains = (cells[:, MEAN] - origin) * factor if factor else 1.0
        means = np.maximum(gains, np.zeros(len(cells)))
        variances = np.maximum(cells[:, SQUARES], 0) / cells[:, WEIGHT2] * factor**2
        spread = means > 1e-100
        upper = means + np.divide(variances, means, out=np.zeros_like(means), where=spread)
        share = np.divide(means, upper, out=np.zeros_like(means), where=spread)
        points = (
            np.concatenate((counts * share, counts * (1 - share), [self.episodes - counts.sum()])),
            np.concatenate((weights, weights, [0.0])),
            np.concatenate((upper, np.zeros(len(upper) + 1))),
        )
        return _Points(*(column[points[0] > 0] for column in points))


def _tilt(counts: Floats, weights: Floats, extra: Floats | float) -> float:
    """Maximise the sum of log(1 + b (w - 1) + extra) over b in [0, 1]. It is concave."""
    from scipy.optimize import brentq  # It is slow to load.

    def slope(tilt: float) -> float:
        return float(counts @ ((weights - 1) / (1 + tilt * (weights - 1) + extra)))

    most = 1 - 1e-14
    if slope(0) <= 0:
        return 0.0
    return most if slope(most) >= 0 else float(brentq(slope, 0, most, xtol=1e-13, disp=False))


def _lower_bound(points: _Points, confidence: float) -> float:
    """Bound the mean of weight times gain from below, by the dual problem.

    Every dual point gives a valid bound, so an inexact search can only widen the interval. One
    imagined episode of gain 0 is added: without it the chi-square threshold fails for rare rewards.
    """
    from scipy.optimize import minimize_scalar

    counts, weights, gains = points
    if not (weights * gains).any():
        return 0.0
    typical = counts @ weights**2 / (counts @ weights)
    counts, weights, gains = np.append(counts, 1), np.append(weights, typical), np.append(gains, 0)
    likeliest = np.log1p(_tilt(counts, weights, 0.0) * (weights - 1))
    slack = ndtri((1 + confidence) / 2) ** 2 / 2

    def bound(log_size: float) -> float:
        extra = weights * gains / np.exp(log_size)
        logs = np.log1p(_tilt(counts, weights, extra) * (weights - 1) + extra) - likeliest
        return float(np.exp(log_size) * np.expm1((counts @ logs - slack) / counts.sum()))

    # The bound is concave in the size, and so has one peak.
    peak = minimize_scalar(lambda x: -bound(x), bounds=(-25, 20), options={"xatol": 1e-3})
    return max(-float(peak.fun), 0.0)
