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

    is_prominent = True

    def __str__(self) -> str:
        return f"The environment's table was trusted, although {self.objection}."


class ConstantSeed(Weak):
    place: str

    advice = "Take that seed out, since Playout seeds each episode."
    is_root = True

    def __str__(self) -> str:
        return (
            f"Every episode seeds a generator with the same number ({self.place}), so the answer "
            "is only for that one set of draws."
        )


class ActionOutsideBox(Weak):
    policy: str
    bounds: str

    advice = "Clip the policy's actions, or widen the action space if the task allows them."
    is_root = True

    def __str__(self) -> str:
        who = f"The policy {self.policy}" if self.policy else "The policy"
        return (
            f"{who} took actions outside the action space, {self.bounds}, and the environment does "
            "not appear to clip them."
        )


class DrawnProblem(Note):
    is_prominent = True

    def __str__(self) -> str:
        return "The seed chose the problem itself, and another seed gives another problem."


class DependentEpisodes(Weak):
    advice = (
        "See that the simulator and the policy keep nothing from one episode to the next, and"
        " that a vector environment's copies do not share their draws."
    )
    is_root = True

    def __str__(self) -> str:
        return (
            "Neighbouring episodes have similar returns, so they are not independent, and no "
            "interval holds."
        )


class CrowdedBin(Note):
    share: float
    learning: bool

    advice = "Give the bins the ranges that occur (as in --bins -2:2:8)."
    is_root = True
    is_prominent = True

    @property
    def severity(self) -> Severity:
        return weak_if(self.learning)

    def __str__(self) -> str:
        return (
            f"The bins put {self.share:.0%} of the visits in one bin, so they hardly tell states "
            "apart."
        )


class TooManyForValues(Note):
    def __str__(self) -> str:
        return "There were too many states to keep a value for each, so none has one."
