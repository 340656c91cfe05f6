"""Notes on how a source was played."""

from playout.notes.base import Note, Severity, Weak, weak_if


class RanAsPlainPython(Note):
    cause: str
    """A sentence that says why compiled code could not be used."""

    def __str__(self) -> str:
        return f"The simulator ran as plain Python, which is far slower. {self.cause}"


class TrustedTable(Note):
    objection: str
    """A clause that says why the table may not be the real process."""

    def __str__(self) -> str:
        return f"The environment's table was trusted, although {self.objection}."


class ConstantSeed(Weak):
    place: str

    def __str__(self) -> str:
        return (
            f"Every episode seeds a generator with the same number ({self.place}), so the answer "
            "is only for that one set of draws. Take that seed out: Playout seeds each episode."
        )


class DependentEpisodes(Weak):
    def __str__(self) -> str:
        return (
            "Neighbouring episodes have similar returns, so they are not independent, and no "
            "interval holds. The simulator or the policy may keep something from one episode to "
            "the next, or a vector environment's copies may share their draws."
        )


class CrowdedBin(Note):
    share: float
    learning: bool

    @property
    def severity(self) -> Severity:
        return weak_if(self.learning)

    def __str__(self) -> str:
        return (
            f"The bins put {self.share:.0%} of the visits in one bin, so they hardly tell states "
            "apart. Give --bins the ranges that occur, as in -2:2:8."
        )


class TooManyForValues(Note):
    def __str__(self) -> str:
        return "There were too many states to keep a value for each, so none has one."
