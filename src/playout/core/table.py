"""A problem whose transitions are known."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.core.cells import Label

END = -1
"""The next state of a transition that ends the episode."""

Outcome = tuple[float, int, float]
"""A probability, a next state or END, and a reward."""


@dataclass(frozen=True)
class Table:
    """Every outcome of every action in every state.

    The table's states may hold more than the player sees: `shown` gives the code, in `labels`,
    of what is seen in each. The outcomes of action `a` in state `s` are rows `offsets[i]` to
    `offsets[i + 1]`, where `i = s * actions + a`.
    """

    labels: Sequence[Label]
    shown: Ints
    start: Floats
    actions: int
    offsets: Ints
    probabilities: Floats
    following: Ints
    rewards: Floats

    @classmethod
    def build(
        cls,
        shown: Sequence[Label],
        start: Floats,
        actions: int,
        outcomes: Callable[[int, int], Iterable[Outcome]],
    ) -> "Table":
        """Tabulate `outcomes(state, action)`, for states that show the given labels."""
        rows: list[Outcome] = []
        offsets = [0]
        for state in range(len(shown)):
            for action in range(actions):
                rows.extend(outcome for outcome in outcomes(state, action) if outcome[0] > 0)
                offsets.append(len(rows))
        labels = sorted(set(shown))
        codes = {label: code for code, label in enumerate(labels)}
        probabilities, following, rewards = np.array(rows, dtype=np.float64).T.copy()
        return cls(
            labels,
            np.array([codes[label] for label in shown], dtype=np.int32),
            start,
            actions,
            np.array(offsets, dtype=np.int64),
            probabilities,
            following.astype(np.int32),
            rewards,
        )

    @cached_property
    def pairs(self) -> Ints:
        """For each outcome, `state * actions + action`."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    @cached_property
    def entries(self) -> Ints:
        """For each label, where to begin: the likeliest start of the states that show it."""
        order = np.lexsort((-self.start, self.shown))
        return order[np.searchsorted(self.shown[order], np.arange(len(self.labels)))]

    def starting_in(self, label: Label) -> "Table":
        start = np.zeros(len(self.shown))
        start[self.entries[self.labels.index(label)]] = 1
        return replace(self, start=start)

    def reachable(self) -> Bools:
        """Mark the states in which some policy has to act."""
        bounds = self.offsets[:: self.actions].tolist()
        following = self.following.tolist()
        found = set(np.flatnonzero(self.start).tolist())
        pending = list(found)
        while pending:
            state = pending.pop()
            new = set(following[bounds[state] : bounds[state + 1]]) - found - {END}
            found |= new
            pending.extend(new)
        return np.isin(np.arange(len(self.shown)), list(found))
