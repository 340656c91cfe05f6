"""The range to allow for in the difference of two policies' returns, episode by episode.

On the same random numbers, returns often differ by far less than they vary. But two policies that
have seldom differed may yet do so by the whole width of the returns.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from playout.core.arrays import Floats
from playout.core.storing import stored
from playout.stats.extremes import keep_extremes, tails_of
from playout.stats.intervals import ROUNDING, ReturnRange
from playout.stats.tails import KEPT, Tails

_FEW_UNUSUAL, _MANY_UNUSUAL = 10, 50
"""Up to that many unusual episodes say nothing of the range. From this many, they set it."""


@stored("difference extremes", 1, "heaps")
@dataclass(frozen=True)
class DifferenceExtremes:
    heaps: Floats
    """For each pair of policies, the lowest and highest differences, as `Extremes` keeps them."""

    @classmethod
    def among(cls, policies: int) -> "DifferenceExtremes":
        return cls(np.full((policies * (policies - 1) // 2, 2, KEPT), -np.inf))

    def add(self, returns: Floats) -> None:
        """Take in more episodes, with a row of returns for each policy."""
        for earlier, later in itertools.combinations(range(len(returns)), 2):
            differences = returns[later] - returns[earlier]
            keep_extremes(self.of(later, earlier), differences, differences)

    def of(self, later: int, earlier: int) -> Floats:
        return np.asarray(self.heaps[later * (later - 1) // 2 + earlier])


def allowed_range(
    heaps: Floats | None, mean: float, count: int, returns: ReturnRange, tails: Tails
) -> Floats:
    """Give the ends to allow for in a difference, narrowed as far as its extremes justify.

    `returns` is the range of both policies' returns, and `tails` are those that they lend the
    difference. An episode is unusual if its difference is not the commonest one, which is often 0.
    """
    tails = Tails(*(one if one < np.inf else 1 for one in tails))  # The caller drops such an end.
    low, high = returns.stretched(returns.low, count)
    widest: Floats = (high - low) * np.array([-tails.below, tails.above])
    if heaps is None:
        return widest
    rounding = ROUNDING * max(abs(returns.low), abs(returns.high))
    lowest, highest = -heaps[0, heaps[0] > -np.inf], heaps[1, heaps[1] > -np.inf]
    usual = np.median(np.append(lowest, highest))
    unusual = (lowest < usual - rounding).sum() + (highest > usual + rounding).sum()
    if unusual <= _FEW_UNUSUAL:
        return widest
    grain = 100 * rounding  # Differences that only rounding tells apart are ties.
    tails = tails.joined(tails_of(np.round(heaps / grain) * grain))
    seen = ReturnRange(lowest.min(), highest.max(), tails=tails)
    own = np.clip(seen.stretched(mean, count), *widest)
    doubt = np.interp(unusual, (_FEW_UNUSUAL, _MANY_UNUSUAL), (1, 0))
    return np.asarray(own + doubt * (widest - own))
