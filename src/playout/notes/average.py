"""Notes on a long-run average."""

from typing import NamedTuple

from playout.notes.base import (
    Assumption,
    Note,
    Severity,
    Weak,
)
from playout.notes.numbers import counted, number


class Series(NamedTuple):
    """Something that is followed step by step."""

    measure: str | None
    """None for the reward."""
    policy: str | None
    """Its name in a comparison."""
    place: int
    is_gap: bool
    """Whether it is the policy's less the first policy's."""

    def __str__(self) -> str:
        name = "reward" if self.measure is None else f"measure {self.measure}"
        if self.is_gap:
            return f"The difference in the {name} between {self.policy} and the first policy"
        return f"The {name}" if self.policy is None else f"Under {self.policy}, the {name}"


class Unsettled(Weak):
    series: Series

    advice = "Check that the task is stable, and if so allow longer runs (--horizon)."


class Drifting(Unsettled):
    early: float
    late: float
    plain: bool

    @property
    def severity(self) -> Severity:
        decisive = self.plain and self.series.measure is None
        return Severity.UNANSWERABLE if decisive else Severity.WEAK

    def __str__(self) -> str:
        early, late = (number(x, abs(self.early - self.late)) for x in (self.early, self.late))
        return (
            f"{self.series} went from {early} per step to {late} later in the same runs, so it "
            "had not settled and may have no long-run average."
        )


class SlowMixing(Unsettled):
    def __str__(self) -> str:
        return (
            f"{self.series} stayed high in some runs and low in others, so the task mixes too "
            "slowly for runs of this length, or settles in different ways for good."
        )


class LongestRuns(Note):
    steps: int

    def __str__(self) -> str:
        return (
            f"The longest runs had {self.steps:,} steps, and what had not settled in them has no "
            "interval."
        )


class LongRun(Assumption):
    runs: int
    steps: int
    warm_up: int

    def __str__(self) -> str:
        return (
            f"The average is from {counted(self.runs, 'independent run')} of {self.steps:,} steps, "
            f"with any time limit lifted and at least the first {self.warm_up:,} of each left out. "
            "It assumes no change too slow to show in them."
        )
