"""Whether one policy is clearly better than another, from episodes on common random numbers.

Every learner decides by this one test: a paired t-test, whose margin is widened by what one more
extreme episode could change, since a sample may have missed a rare return. The intervals that a
result shows for differences are those of `intervals.py`, as for any other mean.
"""

import math

import numpy as np
from scipy.special import stdtrit

from playout.core.arrays import Floats, Ints
from playout.stats.intervals import standard_errors
from playout.stats.tallies import MEAN

RISK = 0.001
"""The chance that a lead which is not real passes for a clear one. Learners ask many times."""


def margin(
    error: Floats | float, samples: Ints | float, unseen: Floats | float = 0.0, risk: float = RISK
) -> Floats:
    """Give how much of a mean difference may be chance.

    `error` is its standard error, as estimated from so many `samples`. `unseen` is the width of
    the returns over the number of episodes.
    """
    return np.asarray(-stdtrit(np.maximum(samples - 1, 1), risk) * error + unseen)


def missed_chance(samples: Ints | float, risk: float = RISK) -> Floats:
    """Give the greatest chance that an event can have, if so many samples have not shown it."""
    return np.asarray(-math.log(risk) / samples)


def is_clear_lead(differences: Floats, width: float) -> bool:
    """Say whether a tally's cell of differences is clearly above 0, for returns of this width."""
    error, count = standard_errors(differences)
    return bool(count > 1 and differences[MEAN] > margin(error, float(count), width / count))
