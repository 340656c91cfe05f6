"""Notes on the tuning of a rule."""

from playout.notes.base import (
    MORE_EPISODES,
    Note,
    Severity,
    Weak,
    weak_if,
)
from playout.notes.numbers import counted, two_digits


class Raced(Note):
    settings: int
    every: bool
    tied: int
    nearest: str
    tolerance: float
    could_gain: float
    large: bool
    allowed: int | None = None
    """With requirements: how many of the settings were shown to meet them."""

    advice = MORE_EPISODES
    is_prominent = True

    @property
    def severity(self) -> Severity:
        return weak_if(self.large)

    def __str__(self) -> str:
        raced = counted(self.settings, "setting")
        raced = f"all {raced}" if self.every else f"the {raced} that a search found"
        if self.allowed is not None:
            raced = f"the {counted(self.allowed, 'setting')} that clearly kept the limits"
        said = f"Of {raced}, none did better."
        if self.could_gain:
            said = f"Of {raced}, another may be better by up to {two_digits(self.could_gain)}."
        if self.tied and not self.large:
            nearest = f"{'such as ' if self.tied > 1 else ''}{self.nearest}"
            said += (
                f" The winner is within {two_digits(self.tolerance)} of "
                f"{counted(self.tied, 'other')} ({nearest})."
            )
        return said


class AtEdge(Note):
    parameter: str
    end: float
    natural: bool
    """Whether it is a lower end of 0, below which most parameters cannot go."""

    advice = "Widen that range, if the rule allows (--param)."
    is_prominent = True

    @property
    def severity(self) -> Severity:
        return weak_if(not self.natural)

    def __str__(self) -> str:
        return (
            f"The winner's {self.parameter} is at the edge of its range, {self.end:g}, and a "
            "better value may lie beyond."
        )


class CutEpisodes(Weak):
    settings: int
    steps: int

    advice = "Set a time limit (--horizon)."

    def __str__(self) -> str:
        return (
            f"Under {counted(self.settings, 'setting')}, some episodes had not ended after "
            f"{self.steps:,} steps, so they could not be judged."
        )
