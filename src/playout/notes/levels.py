"""Notes on the levels of `--by`, and on methods that are compared over their training runs."""

from collections.abc import Sequence

from playout.notes.base import Assumption, Note, Weak


class LevelsDiffer(Note):
    column: str
    differ: bool | None
    """None if too few levels have an interval."""
    compares: bool

    is_prominent = is_root = True

    @property
    def code(self) -> str:
        return "levels_differ" if self.differ else "levels_alike"

    def __str__(self) -> str:
        what = "gap between the policies" if self.compares else "value"
        if self.differ is None:
            return f"The data cannot tell whether the {what} differs by {self.column}."
        if self.differ:
            return f"The {what} really differs by {self.column}."
        return f"The {what} differs by {self.column} no more than chance allows."


class OverRuns(Assumption):
    def __str__(self) -> str:
        return (
            "A method's interval is for the mean of all the training runs that it could have. It "
            "takes the given runs for a fair sample, with none left out for being poor."
        )


class RunsOverlap(Weak):
    advice = "Train each with more seeds."
    is_root = True

    def __str__(self) -> str:
        return "The training runs vary too much to tell which method is best."


class FewRuns(Weak):
    methods: Sequence[str]
    fewest: int

    advice = "Train it again with other seeds."
    is_root = True

    def __str__(self) -> str:
        names = " and ".join(f'"{name}"' for name in self.methods)
        return f"With under {self.fewest} training runs of {names}, a lucky seed may decide."
