"""Notes on policy search."""

from playout.notes.base import Note, Severity, Weak, weak_if
from playout.notes.numbers import number


class Levelled(Note):
    early: bool

    def __str__(self) -> str:
        how = "had stopped improving" if self.early else "used its budget, and was gaining little"
        return f"The search {how}. It tries small networks, and a better policy may exist."


class StillImproving(Weak):
    gain: float

    def __str__(self) -> str:
        return (
            "The search was still improving when its budget ran out: its later half gained about "
            f"{self.gain:.2g}. Raise --episodes, or go on from this result with --policy."
        )


class MayBeImproving(Weak):
    def __str__(self) -> str:
        return (
            "The search used its budget, and its trials were too noisy to tell whether it was "
            "still improving. Raise --episodes."
        )


class Baseline(Note):
    name: str
    gain: float
    margin: float
    steps: int | None
    """For a long-run average, the length of the runs that were compared."""

    @property
    def severity(self) -> Severity:
        return weak_if(self.name == "random" and self.gain <= self.margin)

    def __str__(self) -> str:
        whom = "random play" if self.name == "random" else "the policy that it started from"
        gain = f"{number(self.gain, self.margin)} ± {number(self.margin, self.margin)}"
        gain += f" per step, in runs of {self.steps:,} steps" if self.steps else ""
        if self.gain > self.margin:
            return f"It beats {whom} by {gain}."
        text = f"It is not clearly better than {whom}: the difference is {gain}."
        if self.name == "random":
            text += " If rewards are rare, add some for progress, or give a --policy to start from."
        return text


class KeptStart(Note):
    def __str__(self) -> str:
        return "No network clearly beat the policy that was given, so that policy is the result."


class ShortRunsMisled(Weak):
    steps: int

    def __str__(self) -> str:
        return (
            f"Candidates were judged on runs of {self.steps:,} steps, which proved too short to "
            "show the long run. Another may be better there. Raise --episodes or any --horizon."
        )
