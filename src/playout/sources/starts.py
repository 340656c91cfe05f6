"""Exploring starts: where an episode takes the one action that is not its policy's."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.core.episodes import LONGEST_EPISODE, Episodes, Limit
from playout.core.errors import InputError
from playout.core.labels import Label
from playout.core.spaces import Space
from playout.core.storing import stored
from playout.policies.coded import CodedPolicy

_MOST_PER_STATE = 256
_MOST_PER_BATCH = 8192


@stored("pool", 2, "rows", "states", "times")
@dataclass(frozen=True)
class Pool:
    """Full states that episodes have reached, and when, to restart from."""

    rows: Ints
    """The code of what each full state shows."""
    states: Ints
    """A row of 8-byte words for each. A table needs none."""
    times: Ints
    """The step at which each was reached. A restart has only the time that was then left."""

    @classmethod
    def joined(cls, pools: "list[Pool]") -> "Pool":
        """Merge pools, oldest first. Each code keeps its earliest entry and its newest ones.

        The rows come sorted.
        """
        pools = [pool for pool in reversed(pools) if len(pool.rows)] or pools[:1]
        whole = cls(*(np.concatenate(c) for c in zip(*map(_columns, pools), strict=True)))
        order = np.argsort(whole.rows, kind="stable")
        rows = whole.rows[order]
        kept = np.arange(len(rows)) - np.searchsorted(rows, rows) < _MOST_PER_STATE
        kept[_earliest_of_each(rows, whole.times[order])] = True
        return whole._only(order[kept])

    def earliest(self) -> "Pool":
        """Keep only each code's earliest entry."""
        return self._only(_earliest_of_each(self.rows, self.times))

    def recoded(self, codes: Ints) -> "Pool":
        return replace(self, rows=codes[self.rows])

    def _only(self, entries: Ints) -> "Pool":
        return Pool(*(column[entries] for column in _columns(self)))


def _columns(pool: Pool) -> tuple[Ints, Ints, Ints]:
    return pool.rows, pool.states, pool.times


def _earliest_of_each(codes: Ints, times: Ints) -> Ints:
    order = np.lexsort((times, codes))
    return order[np.diff(codes[order], prepend=-1) > 0]


@dataclass(frozen=True)
class PoolSampler:
    """Takes from a batch the steps that a pool should have."""

    earliest: Ints
    """For the states that the pool has: take a step only if it is earlier than this."""
    renews: bool
    """Whether also to take a sample of all the steps."""
    discount: float

    @classmethod
    def of(
        cls, pool: Pool | None, states: int, limit: Limit, discount: float, *, renews: bool
    ) -> "PoolSampler":
        """With no horizon, the time of a visit does not matter, and any one will do."""
        earliest = np.full(states if pool else 0, limit.horizon or LONGEST_EPISODE, np.int64)
        if pool:  # It may lack states that a trial or a checkpoint has made known.
            np.minimum.at(earliest, pool.rows, pool.times if limit.horizon else 0)
        return cls(earliest, renews, discount if limit.horizon else 1.0)

    def __call__(self, batch: Episodes) -> Pool:
        fresh = batch.states >= len(self.earliest)
        if self.earliest.any():
            fresh |= batch.times < self.earliest.take(batch.states, mode="clip")
        steps = np.flatnonzero(fresh)
        steps = steps[_earliest_of_each(batch.states[steps], batch.times_at(steps))]
        if self.renews:
            steps = np.append(self._sample(batch), steps)
        words = batch.full_states
        full = np.zeros((len(steps), 0), np.int64) if words is None else words[steps]
        return Pool(batch.states[steps].astype(np.int64), full, batch.times_at(steps))

    def _sample(self, batch: Episodes) -> Ints:
        """Draw visits in proportion to their discount, and so to their part in the value."""
        size = len(batch.states)
        rng = np.random.default_rng(size)
        steps = rng.choice(size, min(size, _MOST_PER_BATCH), replace=False)
        if self.discount == 1 or not len(self.earliest):
            return steps
        late = batch.times_at(steps) - self.earliest.take(batch.states[steps], mode="clip")
        return np.compress(rng.random(len(steps)) < self.discount ** np.maximum(late, 0), steps)


def replenished(pool: Pool | None, found: Pool | None, *, retimed: bool) -> Pool | None:
    """Add to a pool. If `found` has the times of a new policy's visits, the old ones go."""
    if not found or not len(found.rows):
        return pool
    if not pool:
        return Pool.joined([found])
    return Pool.joined([pool.earliest() if retimed else pool, found])


class Origins(NamedTuple):
    """Where each episode of a chunk begins."""

    codes: Ints
    actions: Ints
    times: Ints
    states: Ints
    streams: Ints
    """The episode, counted within the chunk, whose random numbers each one plays on."""

    @classmethod
    def none(cls) -> "Origins":
        empty = np.zeros(0, np.int64)
        return cls(empty, empty, empty, np.zeros((0, 0), np.int64), empty)


@dataclass(frozen=True, eq=False)
class Starts:
    """Probabilities by state code and action.

    Where the state can be set, an episode begins with a pair drawn in proportion to them. With a
    `walker`, it begins as usual instead, and they are those, at each visit, of taking that
    action and counting the episode from there.
    """

    probabilities: Floats
    pool: Pool | None = None
    horizon: int | None = None
    """The task's. No episode passes it, counting the steps before its exploring start."""
    walker: CodedPolicy | None = None
    """Who plays up to the exploring start. Only the Python loop can walk."""
    given: Origins | None = None
    """For a single chunk: its episodes' origins, so that none is drawn."""

    @property
    def restarts(self) -> bool:
        return self.pool is not None or self.given is not None

    @cached_property
    def triggers(self) -> list[list[float]]:
        """Each state's cumulative probabilities."""
        return list(self.probabilities.cumsum(axis=1).tolist())

    @cached_property
    def _sums(self) -> Floats:
        return self.probabilities.cumsum()

    @cached_property
    def _bounds(self) -> Ints:
        assert self.pool
        return np.searchsorted(self.pool.rows, np.arange(len(self.probabilities) + 1))

    def draw(self, seed: int, first: int, count: int) -> Origins:
        if self.given is not None:
            return self.given
        assert self.pool
        rng = np.random.default_rng([seed, first])
        spots = np.sort(rng.random(count)) * self._sums[-1]  # Sorted ones are far quicker to find.
        pairs = rng.permutation(np.searchsorted(self._sums, spots, side="right"))
        codes, actions = np.divmod(pairs, self.probabilities.shape[1])
        entries = self.entries(codes, rng)
        times, states = self.pool.times[entries], self.pool.states[entries]
        return Origins(codes, actions, times, states, np.arange(count))

    def entries(self, codes: Ints, rng: np.random.Generator) -> Ints:
        """Draw one of the pool's entries for each code."""
        low, high = self._bounds[codes], self._bounds[codes + 1]
        return np.asarray(low + (rng.random(len(codes)) * (high - low)).astype(int))


def reached(pool: Pool | None, states: int) -> Bools:
    """Mark the states that a pool can restart in."""
    marks = np.zeros(states, bool)
    if pool:
        marks[pool.rows] = True
    return marks


def start_label(given: object, states: Space) -> Label | None:
    """Read the state that `--start` names, if it was given."""
    if given is None:
        return None
    try:
        return states.label(given)
    except ValueError:
        raise InputError(
            f"--start {given} is not a state. Give {','.join(states.columns)} from {states}."
        ) from None
