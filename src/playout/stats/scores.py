"""An interval for the mean of per-episode scores, which may be skewed and may come in groups.

As in `intervals.py`, each end adds one imagined score on its side, and takes a quantile of the mean
under uniform Dirichlet weights. Scores have no known range, so the quantile is that of the gamma
distribution with the same three moments. For rare events this is the exact Poisson interval.
"""

import numpy as np
from scipy.special import gammaincinv, ndtri, stdtrit

from playout.core.arrays import Floats, Ints

FEWEST_GROUPS = 10
_IMAGINED_GROUP = 0.5
"""The imagined group lies this far towards the most extreme one."""


def group_scores(scores: Floats, groups: Ints | None) -> Floats:
    """Give each group's pull on the mean, scaled so that the groups count as single scores."""
    centred = scores - scores.mean()
    if groups is None:
        return np.asarray(centred)
    sums = np.bincount(groups, centred)[np.bincount(groups) > 0]
    return sums * len(sums) / len(scores)


def standard_error(scores: Floats, groups: Ints | None) -> float:
    pulls = group_scores(scores, groups)
    return float(np.sqrt(pulls @ pulls / max(len(pulls) * (len(pulls) - 1), 1)))


def design_effect(scores: Floats, groups: Ints | None) -> float:
    """Give the factor by which the groups raise the variance of the mean, and at least 1."""
    if groups is None or not np.ptp(scores):
        return 1.0
    return max((standard_error(scores, groups) / standard_error(scores, None)) ** 2, 1.0)


def student_factor(groups: Ints | None, confidence: float) -> float:
    """Give how much wider an interval must be because its variance rests on few groups."""
    if groups is None:
        return 1.0
    sizes, level = np.bincount(groups).astype(float), (1 + confidence) / 2
    effective = sizes.sum() ** 2 / (sizes @ sizes)
    return float(stdtrit(max(effective - 1, 1), level) / ndtri(level))


def reaches(
    scores: Floats, groups: Ints | None, imagined: tuple[float, float], confidence: float
) -> tuple[float, float]:
    """Give how far the interval reaches below the mean, and above it.

    `imagined` has the distances from the mean of the two imagined scores.
    """
    pulls, level = group_scores(scores, groups), (1 + confidence) / 2

    def reach(pulls: Floats, ahead: float) -> float:
        if groups is not None:
            ahead = max(ahead * len(pulls) / len(scores), _IMAGINED_GROUP * pulls.max())
        return _quantile(np.append(pulls, ahead), level) * student_factor(groups, confidence)

    return reach(-pulls, imagined[0]), reach(pulls, imagined[1])


def _quantile(values: Floats, level: float) -> float:
    count, mean, spread = len(values), values.mean(), values.std()
    if not spread:
        return float(mean)
    units = (values - mean) / spread
    skew = 2 * (units * units @ units) / count * np.sqrt(count + 1) / (count + 2)
    quantile = ndtri(level)
    if abs(skew) > 1e-4:
        shape = 4 / skew**2
        quantile = (gammaincinv(shape, level if skew > 0 else 1 - level) - shape) * skew / 2
    return float(mean + quantile * spread / np.sqrt(count + 1))
