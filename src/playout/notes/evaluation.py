"""Notes on a policy's own episodes, and on the intervals that they give."""

import math
from collections.abc import Sequence

from playout.notes.base import (
    MORE_EPISODES,
    NAME_RANGE,
    SET_LIMIT,
    Assumption,
    Note,
    Severity,
    Unanswerable,
    Weak,
    weak_if,
)
from playout.notes.numbers import percent

_MOST_GUESSING = 0.01
"""A policy that guesses on a larger share of its steps gets the verdict `weak`."""


class Endless(Unanswerable):
    steps: int
    which: str = "An episode"

    advice = SET_LIMIT
    is_root = True

    def __str__(self) -> str:
        return (
            f"{self.which} had not ended after {self.steps:,} steps, so the return is not known "
            "and may not exist."
        )


class Exact(Note):
    several: bool = False

    def __str__(self) -> str:
        if self.several:
            return "Nothing is random under these policies, so the values are exact."
        return "Nothing is random under this policy, so the value is exact."


class TooFewEpisodes(Weak):
    episodes: int

    advice = MORE_EPISODES

    def __str__(self) -> str:
        played = "one episode is" if self.episodes == 1 else f"{self.episodes} episodes are"
        return f"The value has no interval, because {played} too few."


class EqualReturns(Weak):
    episodes: int
    value: float

    advice = NAME_RANGE

    def __str__(self) -> str:
        return (
            f"The value has no interval, because all {self.episodes:,} episodes returned "
            f"{self.value:z.6g}, which says nothing of how far off a rare one may be."
        )


class ConstantStepSize(Weak):
    advice = "Use plain averages (leave out --step-size)."

    def __str__(self) -> str:
        return (
            "There are no intervals, because a constant step size forgets old returns and never "
            "settles."
        )


class StatesWithoutInterval(Note):
    visited: int
    too_few: int
    all_equal: int
    fewest: int

    def __str__(self) -> str:
        causes = []
        if self.too_few:
            needed = f"it takes about {self.fewest} episodes"
            causes.append(f"{self.too_few:,} had too few visits ({needed})")
        if self.all_equal:
            causes.append(f"{self.all_equal:,} had all returns equal")
        return f"States without an interval, of {self.visited:,} visited: {' and '.join(causes)}."


class HeavyTail(Note):
    below: float
    above: float
    """How many times further out than the furthest return each end allows for."""
    subject: str = "the value"

    advice = NAME_RANGE
    is_prominent = True

    @property
    def severity(self) -> Severity:
        return weak_if(math.inf in (self.below, self.above))

    def __str__(self) -> str:
        most = max(self.below, self.above)
        ends = [end for end, far in (("low", self.below), ("high", self.above)) if far == most]
        rare = f"A few episodes lie far out at the {' and '.join(ends)} end"
        if most == math.inf:
            return (
                f"{rare}, so there is no interval for {self.subject}: one too rare to have come "
                "may move the average by any amount."
            )
        return (
            f"{rare}, so the interval for {self.subject} allows for unseen ones {most:.3g} times "
            "as far out as the furthest seen."
        )


class AssumedRange(Assumption):
    low: float
    high: float
    given: bool
    heavy_tail: bool

    def __str__(self) -> str:
        ends = f"{self.low:z.6g} to {self.high:z.6g}"
        if self.given:
            return f"Intervals assume that episodes return from {ends}, as was stated."
        if self.heavy_tail:
            return (
                f"Intervals assume that the tail goes on as it does in the observed range, {ends}."
            )
        return f"Intervals assume no rare return far outside the observed range, {ends}."


class AssumedDifferences(Assumption):
    def __str__(self) -> str:
        return (
            "Where two policies often differ, their interval assumes no rare difference far beyond "
            "those seen."
        )


class CutByHorizon(Note):
    cut: int
    episodes: int
    horizon: int
    tells_time: bool

    def __str__(self) -> str:
        cut = (
            f"The horizon of {self.horizon:,} steps cut {self.cut:,} of {self.episodes:,} episodes."
        )
        if self.tells_time:
            return f"{cut} The state tells the time, so state values stop there too."
        return cut


class CutByDiscount(Note):
    cut: int
    episodes: int
    steps: int

    def __str__(self) -> str:
        return (
            f"{self.cut:,} of {self.episodes:,} episodes had not ended after {self.steps:,} steps, "
            "and were stopped where the discount leaves nothing that could matter."
        )


class CouldNotRunOn(Note):
    cut: int
    episodes: int

    def __str__(self) -> str:
        return (
            f"{self.cut:,} of {self.episodes:,} episodes were cut and could not run on, so state "
            "values cover only the time left in them. The value of a whole episode is not affected."
        )


class Guessed(Note):
    policy: str
    share: float

    advice = "Learn for longer, or give the policy actions in those states."
    is_prominent = True

    @property
    def severity(self) -> Severity:
        return weak_if(self.share > _MOST_GUESSING)

    def __str__(self) -> str:
        return (
            f'The policy "{self.policy}" guessed on {percent(self.share)} of its steps, in states '
            "that it does not list or has never visited."
        )


class PrecisionMissed(Weak):
    precision: float
    half_width: float
    capped: bool

    advice = "Allow more episodes (--episodes), or ask for less precision (--precision)."

    def __str__(self) -> str:
        cause = "there is no interval"
        if self.half_width < math.inf:
            end = "the episodes ran out" if self.capped else "a heavy tail kept it"
            cause = f"{end} at a half-width of {self.half_width:.2g}"
        return f"The precision {self.precision:g} was not reached: {cause}."


class Best(Note):
    policy: str
    among: int

    def __str__(self) -> str:
        others = "each of the others" if self.among > 2 else "the other"
        return f'The policy "{self.policy}" beats {others}.'


class Tied(Weak):
    policies: Sequence[str]
    exactly: bool
    """Whether that is known of all episodes, and not only of those that were played."""

    advice = "Choose between them on other grounds."

    def __str__(self) -> str:
        names = ", ".join(self.policies)
        if self.exactly:
            return f"Exactly as good as each other: {names}."
        return f"These policies acted alike, or at least earned alike, in every episode: {names}."


class NoClearBest(Note):
    policies: Sequence[str]
    estimated: bool
    """Whether any difference has at least an estimate."""

    advice = "Use more episodes, or take those policies as about equally good."

    @property
    def severity(self) -> Severity:
        return Severity.WEAK if self.estimated else Severity.UNANSWERABLE

    def __str__(self) -> str:
        *others, last = self.policies
        return f"This data cannot tell which is best: {', '.join(others)} or {last}."


class NoIntervals(Weak):
    advice = "Play more episodes (--episodes), or state the range of the returns (--return-range)."
    is_root = True

    def __str__(self) -> str:
        return "There are no intervals, because the returns are too few or all equal."


class JointIntervals(Assumption):
    comparisons: int

    def __str__(self) -> str:
        return (
            "The differences' intervals hold together, allowing for "
            f"{self.comparisons:,} comparisons."
        )
