"""A problem whose transitions are known."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.core.catalog import masks_of
from playout.core.errors import InputError
from playout.core.label_rows import LabelRows
from playout.core.labels import Label
from playout.core.reward_bounds import RewardBounds

END = -1
"""The next state of a transition that ends the episode."""

MOST_CLOCKED_OUTCOMES = 5_000_000
_OUTCOMES_PER_STEP = 40
"""Each step counts as this many more towards that limit, which bounds the time to reach it."""

Outcome = tuple[float, int, float]
"""A probability, a next state or END, and a reward."""


def with_masks(labels: list[Label], masks: Bools | None) -> Sequence[Label]:
    if masks is None:
        return labels
    return LabelRows(np.array(labels, float), ((),) * len(labels[0]), masks)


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

    @cached_property
    def earliest(self) -> Floats:
        """For each state, the first step at which some policy can be there; or infinity."""
        bounds = self.offsets[:: self.actions].tolist()
        following = self.following.tolist()
        steps = dict.fromkeys(np.flatnonzero(self.start).tolist(), 0)
        queue = list(steps)
        for state in queue:
            for after in set(following[bounds[state] : bounds[state + 1]]) - {END}:
                if after not in steps:
                    steps[after] = steps[state] + 1
                    queue.append(after)
        found = np.full(len(self.shown), np.inf)
        found[list(steps)] = list(steps.values())
        return found

    def reward_bounds(self) -> RewardBounds:
        ends = self.following == END
        continuing, terminal = (
            (float(rewards.min()), float(rewards.max())) if len(rewards) else None
            for rewards in (self.rewards[~ends], self.rewards[ends])
        )
        return RewardBounds(continuing or (0, 0), terminal)

    def reachable(self) -> Bools:
        """Mark the states in which some policy has to act."""
        return np.isfinite(self.earliest)

    def earliest_by_label(self) -> Floats:
        found = np.full(len(self.labels), np.inf)
        np.minimum.at(found, self.shown, self.earliest)
        return found

    def tells_time(self, horizon: int) -> bool:
        """Say whether, within the horizon, each label can be seen at one step only."""
        now = self.earliest[self.pairs // self.actions]
        onward = (self.following != END) & (now < horizon - 1)
        after = self.earliest_by_label()[self.shown[self.following[onward]]]
        return bool((after == now[onward] + 1).all())

    def ending_at(self, horizon: int) -> "Table":
        """Of a table that tells the time, give the one whose episodes end at the horizon."""
        last = self.earliest[self.pairs // self.actions] >= horizon - 1
        return replace(self, following=np.where(last, np.int32(END), self.following))

    def with_clock(self, horizon: int | None) -> "Table":
        """Give the table whose states also hold the step's number.

        A transition from the last step stays where it is, since no episode follows it.
        """
        bounds, sizes = self.offsets[:: self.actions], np.diff(self.offsets)
        layers, outcomes, following = [np.flatnonzero(self.start)], [], []
        numbered = total = 0
        while len(here := layers[-1]):
            counts = bounds[here + 1] - bounds[here]
            rows = np.arange(counts.sum()) + np.repeat(bounds[here + 1] - counts.cumsum(), counts)
            total += len(rows) + _OUTCOMES_PER_STEP
            if total > MOST_CLOCKED_OUTCOMES:
                raise InputError(
                    f"With --clock the table would pass the limit of {MOST_CLOCKED_OUTCOMES:,} "
                    "outcomes. Give a shorter --horizon, or leave --clock out."
                )
            after = self.following[rows]
            if len(layers) == horizon:
                codes = np.repeat(numbered + np.arange(len(here)), counts)
                layers.append(here[:0])
            else:
                layers.append(np.unique(after[after != END]))
                codes = numbered + len(here) + np.searchsorted(layers[-1], after)
            outcomes.append(rows)
            following.append(np.where(after == END, END, codes))
            numbered += len(here)
        states, rows = np.concatenate(layers), np.concatenate(outcomes)
        steps = np.repeat(np.arange(len(layers)), list(map(len, layers)))
        timed = self.shown[states] * np.int64(len(layers)) + steps
        keys, shown = np.unique(timed, return_inverse=True)
        codes, times = np.divmod(keys, len(layers))
        labels = [(*self.labels[c], t) for c, t in zip(codes.tolist(), times.tolist(), strict=True)]
        masks = masks_of(self.labels)
        return Table(
            with_masks(labels, None if masks is None else masks[codes]),
            shown.astype(np.int32),
            np.where(steps == 0, self.start[states], 0.0),
            self.actions,
            np.append(0, sizes.reshape(-1, self.actions)[states].cumsum()),
            self.probabilities[rows],
            np.concatenate(following).astype(np.int32),
            self.rewards[rows],
        )
