"""A decision tree: a few nested questions about the state, and an action for each answer."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from playout.core.arrays import Bools, Floats


@dataclass(frozen=True)
class Question:
    """Is the column's number at most this? Or, without a number, is its name among these?"""

    column: int
    at_most: float | None
    among: list[int]
    missing: bool | None
    """The answer for a missing cell, if the log had any. Otherwise that is no."""

    def __call__(self, values: Floats) -> Bools:
        cells = values[:, self.column]
        yes = np.isin(cells, self.among) if self.at_most is None else cells <= self.at_most
        return yes | np.isnan(cells) if self.missing else yes


@dataclass(frozen=True)
class Leaf:
    scores: list[float]
    """For each action. The best legal one is taken."""
    share: float
    """Of the steps that the tree was learned from."""

    def __call__(self, values: Floats) -> Floats:
        return np.tile(self.scores, (len(values), 1))

    def leaves(self) -> Iterator["Leaf"]:
        yield self


@dataclass(frozen=True)
class Branch:
    question: Question
    yes: "Tree"
    no: "Tree"

    def __call__(self, values: Floats) -> Floats:
        return np.where(self.question(values)[:, None], self.yes(values), self.no(values))

    def leaves(self) -> Iterator[Leaf]:
        yield from self.yes.leaves()
        yield from self.no.leaves()


Tree = Leaf | Branch
