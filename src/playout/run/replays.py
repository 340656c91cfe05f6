"""Which episodes of a compiled simulator are played again in plain Python.

Each batch comes with a `Sample`. They are read in the run's order, so what is replayed follows
from the seed and the episodes, wherever those were played. No batch is used before its replay.
"""

import contextlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from playout.core.arrays import Ints
from playout.core.episodes import Episodes
from playout.policies.coded import CodedPolicy
from playout.run.executors import Chunks, Executor
from playout.run.jobs import Job, Played
from playout.sources.base import Play, Replayable, Sampler
from playout.sources.simulator.kernel import STRETCH
from playout.sources.simulator.samples import Sample, SampledEpisodes

_FEWEST_CALLS = 8
"""Fewer calls of the simulator are not worth a replay. An extreme episode gets this many."""


def _calls_allowed(steps: int) -> float:
    """A replay takes as long as thousands of compiled steps, and no other core can share it."""
    return 6 * _FEWEST_CALLS + math.sqrt(steps) / 16


class ReplayingExecutor(Executor):
    """Wraps an executor, and replays a spread of its episodes and the most extreme ones."""

    def __init__(self, source: Replayable, executor: Executor) -> None:
        super().__init__(source)
        self._compiled, self._executor = source, executor
        self._steps, self._calls = 0, 0.0
        self._records: dict[tuple[Any, ...], float] = {}

    def play(self, job: Job[Any], episodes: range, size: int) -> Chunks:
        sampling = _SamplingJob(job.policy, job.how, job.summarise, inner=job)
        with contextlib.closing(self._executor.play(sampling, episodes, size)) as chunks:
            for chunk in chunks:
                yield self._replayed(job, chunk)

    def close(self) -> None:
        self._executor.close()

    def _replayed(self, job: Job[Any], chunk: Iterable[Played]) -> Iterator[Played]:
        for counts, (part, samples) in chunk:
            for place, sample in samples:
                self._replay(job, place, sample)
            yield counts, part

    def _replay(self, job: Job[Any], place: int, sample: Sample) -> None:
        policy, how = job.policies[place], job.how
        self._steps += sample.steps
        allowed = _calls_allowed(self._steps)
        calls = int(allowed - self._calls)
        if calls >= max(_FEWEST_CALLS, allowed / 8):
            self._calls += self._compiled.replay(policy, how, sample.spread, calls)
        # Records are kept for each kind of play, so that exploring hides none of the scoring's.
        whose = getattr(policy.origin, "family", None) or place
        kind, selections = (job.kind, whose, bool(how.starts or how.epsilon)), {}
        for which, (value, selection) in enumerate(sample.extremes):
            if value > self._records.get((*kind, which), -math.inf):
                self._records[*kind, which] = value
                selections[selection.spec.first, selection.step // STRETCH] = selection
        for selection in selections.values():
            self._compiled.replay(policy, how, selection, _FEWEST_CALLS)


class _Part(NamedTuple):
    part: Any
    samples: list[tuple[int, Sample]]
    """Each with the place of its policy among the job's."""

    def recoded(self, codes: Ints) -> "_Part":
        return self._replace(part=self.part.recoded(codes))


@dataclass(frozen=True, kw_only=True)
class _SamplingJob(Job[Any]):
    """Plays another job, and adds the batches' samples to what that keeps of them."""

    inner: Job[Any]

    @property
    def policies(self) -> tuple[CodedPolicy, ...]:
        return self.inner.policies

    def play(self, samplers: tuple[Sampler, ...], episodes: range) -> Iterator[Played]:
        samples: list[tuple[int, Sample]] = []
        sampling = tuple(_Sampling(one, place, samples) for place, one in enumerate(samplers))
        for counts, part in self.inner.play(sampling, episodes):
            yield counts, _Part(part, samples.copy())
            samples.clear()


class _Sampling(NamedTuple):
    sampler: Sampler
    place: int
    samples: list[tuple[int, Sample]]

    def play(self, policy: CodedPolicy, how: Play, first: int, count: int) -> Iterator[Episodes]:
        for batch in self.sampler.play(policy, how, first, count):
            if isinstance(batch, SampledEpisodes):  # Waves replay their own steps as they go.
                self.samples.append((self.place, batch.sample))
            yield batch
