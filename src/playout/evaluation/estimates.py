"""From a tally of episodes' returns to an `Estimate`, and from two of those to their difference."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from playout.core.arrays import Floats
from playout.core.errors import InputError
from playout.notes.base import Note
from playout.notes.evaluation import AssumedRange, HeavyTail
from playout.results.labelling import four_figures
from playout.results.values import Estimate
from playout.stats.differences import allowed_range
from playout.stats.intervals import FEWEST_RETURNS, ReturnRange, estimate
from playout.stats.tails import Tails
from playout.stats.tallies import MEAN, VISITS


@dataclass(frozen=True)
class Intervals:
    """How intervals are made: at what confidence, and for returns in what range, if it is known."""

    confidence: float
    return_range: tuple[float, float] | None
    task_range: tuple[float, float] | None = None
    """A known task's range. It is often far wider than a policy's, so only equal returns use it."""

    def uses_task_range(self, observed: ReturnRange) -> bool:
        return self.return_range is None and self.task_range is not None and observed.is_point

    def estimate(self, cell: Floats, observed: ReturnRange, certain: bool = False) -> Estimate:
        """Give the estimate from one cell of whole episodes' returns."""
        figures = estimate(cell[None], self.episode_range(observed), self.confidence, certain)
        return Estimate.of(np.ravel(four_figures(figures)))

    def episode_range(self, observed: ReturnRange) -> ReturnRange:
        """Give the range to allow for: the one that was given, or else the observed one."""
        if self.task_range and self.uses_task_range(observed):
            return ReturnRange(*self.task_range, given=True).joined(observed)
        if self.return_range is None:
            return observed
        given = ReturnRange(*self.return_range, given=True)
        rounding = 1e-9 * max(abs(given.low), abs(given.high))
        if observed.low < given.low - rounding or observed.high > given.high + rounding:
            raise InputError(
                f"Episodes returned from {observed.low:g} to {observed.high:g}, which is outside "
                f"--return-range {given.low:g} {given.high:g}. Widen the range, or leave it out."
            )
        return given.joined(observed)


def paired_difference(
    cell: Floats,
    heaps: Floats | None,
    returns: ReturnRange,
    tails: tuple[Tails, Tails],
    confidence: float,
) -> Estimate:
    """Estimate one policy's mean less another's, from a tally of their differences by episode.

    `heaps` has the furthest differences, `returns` the range of both policies' returns, and `tails`
    each one's. A heavy tail withholds only the end that it can move.
    """
    mean, count = float(cell[MEAN]), int(cell[VISITS])
    if not returns.given and (returns.is_point or count < FEWEST_RETURNS):
        return Estimate(mean)
    own, other = tails
    both = own.joined(Tails(below=other.above, above=other.below))
    low, high = allowed_range(heaps, mean, count, returns, both)
    found = Intervals(confidence, (low, high)).estimate(cell, ReturnRange())
    return replace(
        found,
        stderr=None if both.unbounded else found.stderr,
        low=found.low if both.below < np.inf else None,
        high=found.high if both.above < np.inf else None,
    )


def difference(first: Estimate, second: Estimate, *, independent: bool) -> Estimate:
    """Subtract two estimates whose episodes cannot be paired.

    If they may be taken as independent, their errors add in squares. Otherwise the ends of their
    intervals are subtracted, and those must hold together.
    """
    figures = np.array([(e.mean, e.stderr, e.low, e.high) for e in (first, second)], float)
    mean, stderr, low, high = figures.T
    below, above, gap = mean - low, high - mean, mean[0] - mean[1]
    add = np.hypot if independent else np.add
    ends = gap - add(below[0], above[1]), gap + add(above[0], below[1])
    return Estimate.of(np.array([gap, np.hypot(*stderr) if independent else np.nan, *ends]))


def tail_notes(tails: Tails, subject: str = "the value") -> list[Note]:
    return [HeavyTail(tails.below, tails.above, subject)] if max(tails) > 1 else []


def assumed_range(span: ReturnRange) -> Note:
    return AssumedRange(span.low, span.high, span.given, max(span.tails) > 1)


def range_record(episodes: ReturnRange, states: ReturnRange) -> dict[str, Any]:
    return {
        "source": "given" if episodes.given else "observed",
        "episodes": [episodes.low, episodes.high],
        "states": [states.low, states.high],
    }
