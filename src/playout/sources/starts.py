"""Exploring starts: where an episode takes the one action that is not its policy's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.core.episodes import Episodes
from playout.core.storing import stored

_MOST_PER_STATE = 256
_MOST_PER_BATCH = 8192


@stored("pool")
@dataclass(frozen=True)
class Pool:
    """Full states that episodes have reached, for a simulator to restart from."""

    rows: Ints
    """The code of what each full state shows."""
    states: Ints
    """A row of 8-byte words for each."""

    @classmethod
    def of(cls, batch: Episodes, known: int, *, renew: bool) -> "Pool | None":
        """Take a full state for each code from `known` on; and to `renew`, a sample of them all."""
        if batch.details is None or not len(batch):
            return None
        new = np.flatnonzero(batch.states >= known)
        steps = new[np.unique(batch.states[new], return_index=True)[1]]
        if renew:
            size = len(batch.states)
            sample = np.random.default_rng(size).choice(size, min(size, _MOST_PER_BATCH), False)
            steps = np.append(sample, steps)
        return cls(batch.states[steps].astype(np.int64), batch.details[steps])

    @classmethod
    def joined(cls, pools: "list[Pool]") -> "Pool":
        """Merge pools, oldest first, keeping each code's newest states. The rows come sorted."""
        rows = np.concatenate([pool.rows for pool in reversed(pools)])
        order = np.argsort(rows, kind="stable")
        rows = rows[order]
        kept = np.arange(len(rows)) - np.searchsorted(rows, rows) < _MOST_PER_STATE
        return cls(rows[kept], np.concatenate([p.states for p in reversed(pools)])[order[kept]])

    def recoded(self, codes: Ints) -> "Pool":
        return Pool(codes[self.rows], self.states)


@dataclass(frozen=True, eq=False)
class Starts:
    """Chances by state code and action.

    Where the state can be set, an episode begins with a pair drawn in proportion to them. With
    `walk`, it begins as usual instead, and they are the chances at each visit of taking that
    action and counting the episode from there. Only the walk in is ε-greedy.
    """

    chances: Floats
    walk: bool = False
    pool: Pool | None = None

    @cached_property
    def triggers(self) -> list[list[float]]:
        """Each state's cumulative chances."""
        return list(self.chances.cumsum(axis=1).tolist())

    @cached_property
    def _sums(self) -> Floats:
        return self.chances.cumsum()

    @cached_property
    def _bounds(self) -> Ints:
        assert self.pool
        return np.searchsorted(self.pool.rows, np.arange(len(self.chances) + 1))

    def draw(self, seed: int, first: int, count: int) -> tuple[Ints, Ints, Ints]:
        """Give the state code, the first action and a full state for each episode of a chunk."""
        assert self.pool
        rng = np.random.default_rng([seed, first])
        spots = np.sort(rng.random(count)) * self._sums[-1]  # Sorted ones are far quicker to find.
        pairs = rng.permutation(np.searchsorted(self._sums, spots, side="right"))
        codes, actions = np.divmod(pairs, self.chances.shape[1])
        low, high = self._bounds[codes], self._bounds[codes + 1]
        return (
            codes,
            actions,
            self.pool.states[low + (rng.random(count) * (high - low)).astype(int)],
        )


def reached(pool: Pool | None, states: int) -> Bools:
    """Mark the states that a pool can restart in."""
    marks = np.zeros(states, bool)
    if pool:
        marks[pool.rows] = True
    return marks
