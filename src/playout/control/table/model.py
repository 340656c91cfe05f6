"""The counted transitions as a model of the task, and planning on it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from playout.core.arrays import Bools, Floats, Ints, one_hot
from playout.core.episodes import ENDED, Episodes
from playout.core.table import END
from playout.exact.sweeps import Edges, sweep
from playout.stats.transitions import OUT_OF_TIME, TransitionCounts, Transitions

START = END
"""Stands for the pair before an episode's first state."""
_HASTE = 1e-12
"""A step costs this share of the least reward, so that of equal policies one that ends wins."""
_NEARBY = 0.99
"""The discount on the way to a state that is sought."""


def count_batch(
    batch: Episodes, actions: int, horizon: int | None, usual_start: bool
) -> TransitionCounts:
    """Count the transitions of a batch that has no run-on.

    At the batch's limit only endings would be seen, so a step there tells nothing of what follows.
    It counts for its reward if the task's time ran out there, and otherwise not at all.
    """
    lengths, lasts = np.diff(batch.bounds), batch.bounds[1:] - 1
    times = lengths + (0 if batch.began is None else batch.began)
    at_limit = lengths >= batch.window
    out_of_time = (times >= (horizon or np.inf)) | ((batch.endings != ENDED) & ~at_limit)
    following, weights = np.roll(batch.states, -1), np.ones(len(batch.states))
    following[lasts] = np.where(out_of_time, OUT_OF_TIME, END)
    weights[lasts[at_limit & ~out_of_time]] = 0
    pairs = batch.states * actions + batch.actions
    counts = TransitionCounts.of(pairs, following, batch.rewards, weights)
    if usual_start:
        firsts = batch.states[batch.bounds[:-1]]
        before, unpaid = np.full(len(batch), START), np.zeros(len(batch))
        counts.add(TransitionCounts.of(before, firsts, unpaid).rows)
    return counts


def recoded(rows: Transitions, codes: Ints, actions: int) -> Transitions:
    states, taken = np.divmod(rows.pairs, actions)
    pairs = np.where(rows.pairs == START, START, codes[states] * actions + taken)
    following = np.append(codes, [OUT_OF_TIME, END])[rows.following]
    return rows._replace(pairs=pairs, following=following)


class ActionValues(NamedTuple):
    """By state and action. One that is illegal or untried has the value minus infinity."""

    values: Floats
    errors: Floats
    """The standard error of one step's reward plus the value that follows."""


class CountedModel:
    """Each pair's outcomes have the frequencies with which they were seen."""

    def __init__(self, rows: Transitions, legal: Bools, work: int) -> None:
        """Each solution looks at about `work` transitions."""
        self.legal, is_start = legal, rows.pairs == START
        firsts = np.bincount(rows.following[is_start], rows.counts[is_start], len(legal))
        self.starts = firsts / max(firsts.sum(), 1)
        # A pair that was only ever taken as time ran out is taken to end the episode.
        is_late, went_on = rows.following == OUT_OF_TIME, np.zeros(legal.size, bool)
        went_on[rows.pairs[~is_start & ~is_late]] = True
        is_dropped = is_late & went_on[rows.pairs]
        self.hides_time = bool(is_dropped.any())
        """Whether time has run out in a state that does not show it."""
        counts = np.where(is_start | is_dropped, 0, rows.counts)
        self._rows = rows = rows._replace(
            pairs=np.maximum(rows.pairs, 0), counts=counts, squares=rows.squares * (counts > 0)
        )
        self.tries = self._summed(rows.counts)
        self.tried: Bools = legal & (self.tries > 0)
        self._shares = counts / np.maximum(self.tries, 1).ravel()[rows.pairs]
        self.rewards = self._summed(self._shares * rows.means)
        self.reward_width = float(rows.highs.max(initial=0) - rows.lows.min(initial=0))
        on = np.flatnonzero((rows.following >= 0) & ~is_start)
        bounds = np.append(0, np.bincount(rows.pairs[on], minlength=legal.size).cumsum())
        on = np.sort(rows.pairs[on] << 32 | on).astype(np.int32)  # As argsort, but quicker.
        self._edges = Edges(bounds, rows.following[on], self._shares[on])
        self.sweeps = 1 + work // int(bounds[-1] + legal.size)

    @cached_property
    def reward_ranges(self) -> Floats:
        lows, highs = np.full(self.legal.size, np.inf), np.full(self.legal.size, -np.inf)
        rows, seen = self._rows, self._rows.counts > 0
        np.minimum.at(lows, rows.pairs, np.where(seen, rows.lows, np.inf))
        np.maximum.at(highs, rows.pairs, np.where(seen, rows.highs, -np.inf))
        return np.asarray(np.maximum(highs - lows, 0).reshape(self.legal.shape))

    @property
    def reward_deviation(self) -> float:
        rows = self._rows
        mean = np.average(rows.means, weights=rows.counts)
        squares = rows.squares.sum() + rows.counts @ (rows.means - mean) ** 2
        return float(np.sqrt(squares / rows.counts.sum()))

    def plan(self, discount: float, values: Floats) -> ActionValues:
        """Bring the states' `values` nearer the best, in place, and give those of the actions."""
        known = self.tried.any(axis=1)
        values[~known] = values[known].min(initial=0)  # The unknown must not lure the policy.
        least = np.abs(self.rewards).min(where=self.rewards != 0, initial=self.reward_width or 1)
        rewards = np.where(self.tried, self.rewards - _HASTE * least, -np.inf)
        never = np.full(len(values), -np.inf)
        sweep(self._edges, rewards, never, discount, values, self.sweeps, discount < 1)
        if discount == 1:
            values -= values[self.starts.argmax()]
        rows = self._rows
        targets = rows.means + np.append(discount * values, (0, 0))[rows.following]
        means = self._summed(self._shares * targets)
        squares = rows.squares + rows.counts * (targets - means.ravel()[rows.pairs]) ** 2
        tries = np.maximum(self.tries, 1)
        variances, best = self._summed(squares) / tries, np.where(self.tried, means, -np.inf)
        return ActionValues(best, np.where(self.tried, np.sqrt(variances / tries), np.inf))

    def best_within(self, rewards: Floats, discount: float, steps: int) -> Floats:
        """Give the most that each state can gather of other rewards, in at most so many steps."""
        values, never = np.zeros(len(rewards)), np.full(len(rewards), -np.inf)
        sweep(self._edges, rewards, never, discount, values, min(steps, self.sweeps), False)
        return values

    def shifts(self, policy: Ints, gains: Floats, discount: float) -> Floats:
        """Give how far each state's advantages move, if the policy gains so much in each state."""
        is_taken = self.tried & (one_hot(policy, self.legal.shape[1]) > 0)
        later = self.best_within(np.where(is_taken, gains[:, None], -np.inf), discount, self.sweeps)
        ahead = self._ahead(later)
        least = ahead.min(axis=1, keepdims=True, where=self.tried, initial=later.max())
        return np.asarray((ahead - least).max(axis=1, where=self.tried, initial=0))

    def route(self, wanted: Floats) -> tuple[Floats, Bools, Floats]:
        """Give a policy that heads for the most wanted pairs, and the states at which it arrives.

        Also give how much each state is wanted, as a share of the most that it can lead to.
        """
        stops, values = wanted.max(axis=1), np.zeros(len(wanted))
        rewards = np.where(self.tried, 0, -np.inf)
        sweep(self._edges, rewards, stops, _NEARBY, values, self.sweeps, True)
        onward, arrived = rewards + self._ahead(values), values <= stops
        choices = np.where(arrived[:, None], np.where(self.legal, wanted, -np.inf), onward)
        best = self.legal & (choices >= choices.max(axis=1, keepdims=True))
        nearness = np.divide(stops, values, out=1.0 * (stops > 0), where=~arrived)
        return best / best.sum(axis=1, keepdims=True), arrived & (stops > 0), nearness

    def _ahead(self, values: Floats) -> Floats:
        """Give the mean value of the state that follows each pair."""
        return self._summed(self._shares * np.append(values, (0, 0))[self._rows.following])

    def _summed(self, by_row: Floats) -> Floats:
        sums = np.bincount(self._rows.pairs, by_row, self.legal.size)
        return sums.astype(float, copy=False).reshape(self.legal.shape)
