"""What is kept of a run to tell whether its tails are heavy. It has a fixed size, and merges."""

from dataclasses import dataclass, field

import numpy as np

from playout.core.arrays import Floats
from playout.core.episodes import Episodes
from playout.core.jit import njit
from playout.core.storing import stored
from playout.stats.intervals import ReturnRange
from playout.stats.returns import Visits
from playout.stats.tails import FEW_VALUES, KEPT, Tails, stretch

_FIRM_DISCOUNT = 0.99
"""Up to this, a discount bounds a return as a horizon does."""
_BLOCK = 256
"""A count, which has no branch, soon shows that so many values hold nothing new."""


def _empty_heaps() -> Floats:
    return np.full((2, KEPT), -np.inf)


@stored("extremes", 1, "episodes", "visits", "rewards", "limited")
@dataclass(frozen=True)
class Extremes:
    episodes: Floats = field(default_factory=_empty_heaps)
    """Two min-heaps: of the lowest returns, negated, and of the highest."""
    visits: Floats = field(default_factory=_empty_heaps)
    """The same, of each episode's lowest and highest return from any visit."""
    rewards: Floats = field(default_factory=lambda: np.full(FEW_VALUES + 1, np.nan))
    """The first different rewards, and then NaN."""
    limited: bool = False
    """Whether the time limit or the discount has put a bound on how many rewards count."""

    @classmethod
    def of(
        cls, batch: Episodes, discount: float, returns: Floats, visits: Visits | None = None
    ) -> "Extremes":
        """Take the returns of some or all of a batch's episodes, and its visits if they matter."""
        tallies, spans = batch.tallies, batch.tallies or visits
        is_cut = tallies.counts.cut > 0 if tallies else bool(batch.endings.any())
        found = cls(limited=discount <= _FIRM_DISCOUNT or is_cut)
        keep_extremes(found.episodes, returns, returns)
        if spans:
            keep_extremes(found.visits, spans.lows, spans.highs)
        _keep_different(found.rewards, (tallies or batch).rewards)
        return found

    @classmethod
    def of_values(cls, values: Floats) -> "Extremes":
        """Take one number for each episode, where nothing is known of the steps behind it."""
        found = cls()
        keep_extremes(found.episodes, values, values)
        return found

    def __add__(self, other: "Extremes") -> "Extremes":
        limited = self.limited or other.limited
        both = Extremes(self.episodes.copy(), self.visits.copy(), self.rewards.copy(), limited)
        keep_extremes(both.episodes, -other.episodes[0], other.episodes[1])
        keep_extremes(both.visits, -other.visits[0], other.visits[1])
        _keep_different(both.rewards, other.rewards[~np.isnan(other.rewards)])
        return both

    def ranges(self) -> tuple[ReturnRange, ReturnRange]:
        """Give the range of the episodes' returns, and of the visits'."""
        (low, high), (lowest, highest) = np.array([self.episodes, self.visits]).max(axis=2).tolist()
        return ReturnRange(-low, high), ReturnRange(-lowest, highest)

    def of_episodes(self) -> Tails:
        return self._tails(self.episodes)

    def of_visits(self) -> Tails:
        return self._tails(self.visits)

    def _tails(self, heaps: Floats) -> Tails:
        # A sum has a heavy tail only if its terms have, or their number has.
        return Tails() if self.limited and np.isnan(self.rewards[-1]) else tails_of(heaps)


def tails_of(heaps: Floats) -> Tails:
    lowest, highest = (np.sort(heap[heap > -np.inf])[::-1] for heap in heaps)
    if not len(highest):
        return Tails()
    centre = float(np.median(np.append(-lowest, highest)))
    return Tails(stretch(lowest, -centre), stretch(highest, centre))


@njit(cache=True, nogil=True)
def keep_extremes(heaps: Floats, lows: Floats, highs: Floats) -> None:
    floor, ceiling = -heaps[0, 0], heaps[1, 0]
    for first in range(0, len(lows), _BLOCK):
        some_lows, some_highs, beyond = lows[first : first + _BLOCK], highs[first:], 0
        for place in range(len(some_lows)):
            beyond += (some_lows[place] < floor) | (some_highs[place] > ceiling)
        for place in range(len(some_lows) if beyond else 0):
            if some_lows[place] < floor:
                _replace_least(heaps[0], -some_lows[place])
                floor = -heaps[0, 0]
            if some_highs[place] > ceiling:
                _replace_least(heaps[1], some_highs[place])
                ceiling = heaps[1, 0]


@njit(cache=True, nogil=True, inline="always")
def _replace_least(heap: Floats, value: float) -> None:
    place, child = 0, 1
    while child < len(heap):
        child += heap[min(child + 1, len(heap) - 1)] < heap[child]
        if heap[child] >= value:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = value


@njit(cache=True, nogil=True)
def _keep_different(kept: Floats, values: Floats) -> None:
    """Fill the NaN places of `kept` with values that it lacks."""
    for first in range(0, len(values), _BLOCK):
        if not np.isnan(kept[FEW_VALUES]):
            return
        block, known = values[first : first + _BLOCK], 0
        for place in range(len(block)):
            for earlier in range(FEW_VALUES):
                known += block[place] == kept[earlier]
        for value in block[: len(block) if known < len(block) else 0]:
            for earlier in range(len(kept)):
                if np.isnan(kept[earlier]) or kept[earlier] == value:
                    kept[earlier] = value
                    break
