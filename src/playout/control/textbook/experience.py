"""What the learner keeps of a batch of episodes, and of a round of batches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.core.episodes import CUT, Counts, Episodes
from playout.core.storing import stored
from playout.sources.starts import Pool
from playout.stats.returns import Visits
from playout.stats.tallies import VISITS, Averaging, Tally


@stored("textbook batch", 1, "rows", "returns", "lengths", "whole", "log_lengths", "pool")
class Experience(NamedTuple):
    rows: Ints
    returns: Floats
    lengths: Floats
    """Cells for the states in `rows`, as `ActionValues` keeps them."""
    whole: Floats
    """One cell, of the episodes' own returns."""
    log_lengths: float
    """Summed over the episodes that the limit did not cut."""
    pool: Pool | None

    @classmethod
    def of(
        cls, batch: Episodes, visits: Visits, returns: Floats, step: float | None, pool: Pool | None
    ) -> "Experience":
        """`step` is the constant step size, if there is one."""
        left = batch.bounds[1:][visits.owners] - np.arange(len(batch.states), dtype=float)
        lengths = Averaging(step_size=step).by_pair(visits, left)
        whole = Averaging().overall(visits.returns[batch.bounds[:-1]])
        by_length = np.bincount(np.diff(batch.bounds)[batch.endings != CUT])
        seen = np.flatnonzero(by_length)
        log_lengths = float(by_length[seen] @ np.log(seen))
        return cls(visits.rows, returns, lengths, whole, log_lengths, pool)

    def recoded(self, codes: Ints) -> "Experience":
        return self._replace(rows=codes[self.rows], pool=self.pool and self.pool.recoded(codes))


@stored("textbook round", 1, "counts", "keep", "parts")
class Round:
    """Holds batches as they come, so that a small round costs nothing for the states it missed."""

    def __init__(self, keep: float) -> None:
        self.counts, self.keep = Counts(), keep
        self.parts: list[Experience] = []

    def absorb(self, counts: Counts, part: Experience) -> None:
        self.counts += counts
        self.parts.append(part)
        states = 1 + max(int(one.rows.max(initial=0)) for one in self.parts)
        if sum(len(one.rows) for one in self.parts) > 2 * states:  # A whole table is smaller.
            self.parts = [_merged(self.parts, states, self.keep)]


def _merged(parts: Sequence[Experience], states: int, keep: float) -> Experience:
    actions = parts[0].returns.shape[1]
    returns, lengths, whole = Tally(actions, keep), Tally(actions, keep), Tally(1)
    for part in parts:
        returns.merge(part.rows, part.returns)
        lengths.merge(part.rows, part.lengths)
        whole.add(part.whole)
    rows = np.flatnonzero(lengths.cells(states)[..., VISITS].any(axis=1))
    cells = returns.cells(states)[rows], lengths.cells(states)[rows], whole.cells(1)
    pools, log_lengths = [one.pool for one in parts if one.pool], [one.log_lengths for one in parts]
    return Experience(rows, *cells, sum(log_lengths), Pool.joined(pools) if pools else None)
