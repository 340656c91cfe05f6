"""Long runs of a task that never ends, each seen as one short episode that returns its average.

So the long-run average needs nothing of an engine, and is estimated and compared as any value is.
A replication is cut into blocks of equal length:

    | lead | offset | watched, watched | kept, kept, ... |

The lead, the offset and the watched blocks are the warm-up. The watched blocks are left out, and
yet must agree with those kept, so that the start is forgotten well before anything counts. The
offset is random, up to a block, so that a cycle's phase adds noise and not bias.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.core.episodes import CUT, Episodes
from playout.core.errors import InputError
from playout.policies.coded import CodedPolicy
from playout.run.jobs import Job, Played
from playout.sources.base import Play, Sampler

_LEAD, _WATCHED, _KEPT = 1, 2, 16
WARM_UP_BLOCKS = _LEAD + _WATCHED
BLOCKS = WARM_UP_BLOCKS + 1 + _KEPT
"""In a whole replication. One is shared between the offset and what is left over at the end."""

_SHARES = np.repeat([0, 1 / _KEPT], [_WATCHED, _KEPT])


@dataclass(frozen=True, kw_only=True)
class Replications(Episodes):
    """A row for each watched or kept block, whose reward is its share of the average."""

    reward_blocks: Floats
    """The mean reward by replication and block."""
    measure_blocks: Mapping[str, Floats]


def never_ending(batch: Episodes) -> None:
    """Raise if an episode came to an end of its own."""
    if (ended := batch.endings != CUT).any():
        steps = np.diff(batch.bounds)[ended.argmax()]
        raise InputError(
            f"--average needs a task that never ends, but an episode ended at step {steps:,}. "
            "Leave it out for the return of an episode, or make the task begin again in place of "
            "ending."
        )


def in_blocks(batch: Episodes, offsets: Ints) -> Replications:
    never_ending(batch)
    block, rows = batch.window // BLOCKS, len(_SHARES)
    starts = batch.bounds[:-1] + _LEAD * block + offsets

    def means(column: Floats) -> Floats:
        parts = (column[start : start + rows * block].reshape(rows, block) for start in starts)
        return np.array([part.mean(axis=1) for part in parts])

    rewards = means(batch.rewards)
    measures = {name: means(column) for name, column in batch.measures.items()}
    firsts = (starts[:, None] + block * np.arange(rows)).ravel()
    return Replications(
        batch.states[firsts],
        batch.actions[firsts],
        (rewards * _SHARES).ravel(),
        rows * np.arange(len(batch) + 1),
        np.zeros_like(batch.endings),
        rows,
        walked=len(batch.states) - len(firsts),
        measures={name: (blocks * _SHARES).ravel() for name, blocks in measures.items()},
        info_keys=batch.info_keys,
        reward_blocks=rewards,
        measure_blocks=measures,
    )


class _Replicator(NamedTuple):
    sampler: Sampler

    def play(self, policy: CodedPolicy, how: Play, first: int, count: int) -> Iterator[Episodes]:
        block = how.limit.steps // BLOCKS
        for batch in self.sampler.play(policy, how, first, count):
            # The mean of two draws spreads more evenly over a cycle's phases than one does.
            draws = [
                np.random.default_rng([how.seed, episode, block]).random(2).mean()
                for episode in range(first, first + len(batch))
            ]
            yield in_blocks(batch, (np.array(draws) * block).astype(np.int64))
            first += len(batch)


@dataclass(frozen=True, kw_only=True)
class ReplicatedJob(Job[Any]):
    """Plays another job, which sees `Replications` in place of its episodes."""

    inner: Job[Any]

    @classmethod
    def of(cls, job: Job[Any]) -> "ReplicatedJob":
        kind = f"replications of {job.how.limit.steps} steps"
        return cls(job.policy, job.how, job.summarise, kind=kind, inner=job)

    @property
    def policies(self) -> tuple[CodedPolicy, ...]:
        return self.inner.policies

    def play(self, samplers: tuple[Sampler, ...], episodes: range) -> Iterator[Played]:
        return self.inner.play(tuple(map(_Replicator, samplers)), episodes)
