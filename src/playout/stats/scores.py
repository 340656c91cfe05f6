"""An interval for the mean of per-episode scores, which may be skewed and may come in groups.

It is the beta bound of `intervals.py`. Scores have no known range, so each end imagines one more
score as far out as the furthest, or further if the caller knows that one could be.
"""

import numpy as np
from scipy.special import ndtri, stdtrit

from playout.core.arrays import Floats, Ints
from playout.stats.intervals import reach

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


def reaches(scores: Floats, groups: Ints | None, imagined: Floats, confidence: float) -> Floats:
    """Give how far the interval reaches below the mean, and above it.

    `imagined` has the distances from the mean of the two imagined scores.
    """
    pulls = group_scores(scores, groups)
    seen = extremes(pulls)
    if groups is not None:
        imagined = np.maximum(imagined * len(pulls) / len(scores), _IMAGINED_GROUP * seen)
    behind = np.maximum(seen, imagined)[::-1]
    # Where a model leaves no residuals, the scores' own variance shows how far they must reach.
    ahead = np.maximum(imagined, pulls.var() / np.maximum(behind, 1e-300))
    found = reach(pulls.var(), np.asarray(len(pulls)), behind, ahead, (1 + confidence) / 2)
    return np.asarray(found * student_factor(groups, confidence))


def extremes(scores: Floats) -> Floats:
    """Give how far the least score lies below the mean, and the greatest above it."""
    mean = scores.mean()
    return np.maximum([mean - scores.min(), scores.max() - mean], 0.0)
