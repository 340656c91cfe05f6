"""Notes on the tuning of a rule."""

from playout.notes.base import Note, Severity, Weak, weak_if
from playout.notes.numbers import counted


class Raced(Note):
    settings: int
    every: bool
    tied: int
    nearest: list[str]
    could_gain: float
    large: bool

    @property
    def severity(self) -> Severity:
        return weak_if(self.large)

    def __str__(self) -> str:
        raced = counted(self.settings, "setting")
        text = f"It raced all {raced}." if self.every else f"It searched, and raced {raced}."
        if not self.tied:
            return f"{text} The winner beat every other." if self.settings > 1 else text
        listed, others = "; ".join(self.nearest), self.tied - len(self.nearest)
        listed += f"; and {others:,} more" if others else ""
        text += f" These cannot be told from the winner: {listed}."
        mend = " Raise --episodes." if self.large else ""
        return f"{text} One may be better by up to {self.could_gain:.2g}.{mend}"


class AtEdge(Note):
    parameter: str
    end: float

    @property
    def severity(self) -> Severity:
        return weak_if(self.end != 0)  # Most parameters that stop at 0 can go no further.

    def __str__(self) -> str:
        return (
            f"The winner's {self.parameter} is at the edge of its range, {self.end:g}, and a "
            "better value may lie beyond. Widen the range, if the rule allows."
        )


class CutEpisodes(Weak):
    settings: int
    steps: int

    def __str__(self) -> str:
        return (
            f"Under {counted(self.settings, 'setting')}, some episodes had not ended after "
            f"{self.steps:,} steps, so they could not be judged. Set a --horizon."
        )
