"""Heavy tails, found from the largest returns of a sample.

Under a power law of shape s (a Pareto tail of index 1 / s), the returns beyond the largest one
seen lie on average 1 / (1 - s) times as far out as it does. An interval allows for them by
stretching the range by that factor. From s = 1 there is no mean.

The shape is that of a generalised Pareto law, fitted to the k largest returns for several k. A fit
counts only if it beats an exponential tail, and is not beaten by a light tail with a rare prize.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from playout.core.arrays import Floats
from playout.core.storing import stored

KEPT = 512
"""How many of the largest returns are kept."""
FEW_VALUES = 4
"""A tail is fitted only to more different values than this."""

_WINDOWS = (16, 32, 64, 128, 256, KEPT)
_MOST_OF_SAMPLE = 0.75
_FEWEST_RETURNS = 6
_ORIGINS = 2.0 ** np.arange(-4, 5.5, 0.5)[:, None]
"""How far below a window the power law may begin, in units of the window's median excess."""

# Log likelihood ratios.
_SLIGHT, _CLEAR = 1.5, 7.0
"""Against an exponential tail: to widen an interval, and to withhold it."""
_FOR_TWO_GAPS, _FOR_TWO_SCALES = 2.5, 5.0
"""The leads that these two light tails need over the power law, since they have more freedom."""

_LIGHTEST, _HEAVIEST = 0.4, 0.95
"""Shapes. Below the first an interval needs no stretch, and from the second none will do."""
_TOP, _TOP_LEVEL = 32, 1e-4


@stored("tails", 1, "below", "above")
class Tails(NamedTuple):
    """By how much each end of a range is stretched. It is infinite where nothing is enough."""

    below: float = 1.0
    above: float = 1.0

    def joined(self, other: "Tails") -> "Tails":
        return Tails(max(self.below, other.below), max(self.above, other.above))

    @property
    def unbounded(self) -> bool:
        return max(self) == math.inf

    @property
    def may_lack_variance(self) -> bool:
        """Whether the shape may be over a half, so that normal theory does not hold."""
        return max(self) > 2


class _Fit(NamedTuple):
    evidence: float
    """The log likelihood ratio against an exponential tail."""
    size: int
    shape: float

    @property
    def margin(self) -> float:
        """Two standard errors of the shape."""
        return 2 * (1 + self.shape) / math.sqrt(self.size)


def stretch(top: Floats, centre: float) -> float:
    """Give how many times as far out as the largest return the unseen ones may lie on average.

    `top` is the largest returns from the top down, and `centre` is a typical return. The answer is
    1 for a light tail, and infinite for one that may have no mean.
    """
    returns = _untied(top if len(top) == KEPT else top[: int(_MOST_OF_SAMPLE * len(top)) + 1])
    widest = len(returns) - 1
    if widest < _FEWEST_RETURNS:
        return 1.0
    fits = [_fit(returns[: size + 1], centre) for size in {min(k, widest) for k in _WINDOWS}]
    heavy = [fit for fit in fits if fit.evidence > _SLIGHT]
    if not heavy:
        return 1.0

    def limit(fit: _Fit) -> float:
        from_top = _limit_from_top(returns[: min(fit.size, _TOP) + 1] - centre)
        return min(fit.shape + fit.margin, from_top)

    clearest = max(heavy, key=lambda fit: fit.evidence)
    if clearest.evidence > _CLEAR and limit(clearest) >= _HEAVIEST:
        return math.inf
    # Ordinary returns in a wide window can hide part of the tail.
    shape = limit(max(heavy, key=lambda fit: fit.shape - fit.margin))
    if shape < _LIGHTEST:
        return 1.0
    # The stretch grows no faster than the evidence, so that a false alarm costs little.
    return min(1 / (1 - min(shape, _HEAVIEST)), 1 + clearest.evidence - _SLIGHT)


def _untied(top: Floats) -> Floats:
    """Spread each run of equal returns towards the next value, as if they had been rounded up.

    A gap far wider than those beside it is no rounding, and stays. The last run is cut to one
    return, since it may go on. With too few different values, nothing is given.
    """
    rounding = 1e-12 * np.abs(top[1:])
    starts = np.flatnonzero(np.append(True, top[:-1] - top[1:] > rounding))
    if len(starts) <= FEW_VALUES:
        return top[:0]
    gaps, sizes = -np.diff(top[starts]), np.diff(starts)
    beside = np.minimum(np.append(np.inf, gaps[:-1]), np.append(gaps[1:], np.inf))
    # They fall evenly with the log of their rank, as in an exponential tail.
    logs, firsts = np.log1p(np.arange(starts[-1] + 1)), np.repeat(starts[:-1], sizes)
    slopes = np.minimum(gaps, 4 * beside) / np.diff(logs[starts])
    spread = top[firsts] - (logs[:-1] - logs[firsts]) * np.repeat(slopes, sizes)
    return np.append(spread, top[starts[-1]])


def _fit(returns: Floats, centre: float) -> _Fit:
    """Fit the excesses over the last of these returns. The log likelihoods leave out a constant."""
    size = len(returns) - 1
    unit = returns[size // 2] - returns[-1]
    excesses = (returns - returns[-1]) / unit
    origins = _ORIGINS + max(returns[-1] - centre, 0) / unit / 4
    shapes = np.log1p(excesses[:-1] / origins).mean(axis=1)
    power_laws = -size * (np.log(shapes * origins[:, 0]) + shapes)
    power_law, shape = float(power_laws.max()), float(shapes[power_laws.argmax()])

    # In an exponential tail these are independent, and exponential with one mean (Renyi).
    spacings = np.arange(1, size + 1) * -np.diff(excesses)
    light = max(_two_gaps(spacings) - _FOR_TWO_GAPS, _two_scales(spacings) - _FOR_TWO_SCALES)
    evidence = power_law + size * float(np.log(spacings.mean())) if power_law > light else 0.0
    return _Fit(evidence, size, shape)


def _two_gaps(spacings: Floats) -> float:
    """Give the log likelihood of an exponential tail with up to two prizes beyond it."""
    ordered = np.sort(spacings)
    return float(-(len(ordered) - 2) * np.log(ordered[:-2].mean()) - np.log(ordered[-2:]).sum())


def _two_scales(spacings: Floats) -> float:
    """Give the log likelihood of an exponential tail with a prize of varying size beyond it."""
    above = np.arange(1, len(spacings) - 2)
    below = len(spacings) - above
    upper = spacings.cumsum()[above - 1] / above
    lower = spacings[::-1].cumsum()[below - 1] / below
    return float((-above * np.log(upper) - below * np.log(lower)).max())


def _limit_from_top(distances: Floats) -> float:
    """Bound the shape by Hill's estimates from the very largest returns, which may be bunched."""
    logs = np.log(distances[distances > 0])
    ranks = np.arange(1, len(logs))
    sums = (ranks * -np.diff(logs)).cumsum()
    return float((sums / gammaincinv(ranks, _TOP_LEVEL)).min(initial=np.inf))
