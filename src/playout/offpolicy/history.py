"""What had happened before each step of a log, for tests of dependence on the past."""

from collections.abc import Iterator

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.logs.log import Log

_RECENT_STEPS = 200


def previous(log: Log, values: Floats | Ints) -> Floats:
    """Give the value at the step before, and the mean value at an episode's first."""
    shifted = np.roll(values, 1).astype(float, copy=False)
    shifted[log.episodes.bounds[:-1]] = values.mean()
    return shifted


def earlier_sum(log: Log, values: Floats) -> Floats:
    """Give the sum over the episode's earlier steps."""
    before = _before(values)[:-1]
    before -= np.repeat(before[log.episodes.bounds[:-1]], log.lengths)
    return before


def within_episode(log: Log, residuals: Floats) -> Iterator[Floats]:
    """Yield summaries of each step's earlier steps, one at a time to save memory."""
    if log.longest > 1:
        batch = log.episodes
        yield earlier_sum(log, residuals)
        yield previous(log, batch.actions)
        yield previous(log, batch.rewards)
        yield 1 / (batch.times + 4.0)  # Early steps differ most.


def across_episodes(log: Log, residuals: Floats) -> Iterator[Floats]:
    """Yield the place in time of each step's episode, and the residuals that came just before."""
    if log.timed:
        yield np.repeat(np.arange(len(log), dtype=float), log.lengths)
        firsts, before = log.episodes.bounds[:-1], _before(residuals)
        recent = before[firsts] - before[np.maximum(firsts - _RECENT_STEPS, 0)]
        yield np.repeat(recent, log.lengths)


def _before(values: Floats) -> Floats:
    """Give the sum of the values before each step, and then of them all."""
    sums = np.zeros(len(values) + 1)
    np.cumsum(values, out=sums[1:])
    return sums
