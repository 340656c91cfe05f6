"""Playing several policies on the same random numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from playout.core.episodes import Episodes
from playout.core.errors import naming
from playout.policies.coded import CodedPolicy
from playout.run.jobs import Job
from playout.sources.base import Play, Sampler


@dataclass(frozen=True, kw_only=True)
class SharedJob(Job[Any]):
    """A subclass says what to keep of the batches."""

    entrants: Sequence[CodedPolicy]
    each: int = 0
    """If given, the job's numbers run through this many episodes of each policy in turn, so that
    workers can share out many policies with few episodes. Otherwise all play every number."""

    @property
    def policies(self) -> tuple[CodedPolicy, ...]:
        return tuple(self.entrants)

    def how_for(self, place: int) -> Play:
        return self.how

    def batches(
        self, samplers: tuple[Sampler, ...], chunk: range
    ) -> Iterator[tuple[int, int, Episodes]]:
        """Give each batch with its policy's place and the number of its first episode."""
        each, places = self.each, range(len(samplers))
        for place in places[chunk.start // each : -(-chunk.stop // each)] if each else places:
            first, stop = chunk.start - place * each, chunk.stop - place * each
            first, stop = (max(first, 0), min(stop, each)) if each else (first, stop)
            policy, how = self.entrants[place], self.how_for(place)
            with naming(policy.name if each else ""):
                for batch in samplers[place].play(policy, how, first, stop - first):
                    yield place, first, batch
                    first += len(batch)
