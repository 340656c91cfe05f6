"""What to play, and what to keep of it."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from playout.core.arrays import Ints
from playout.core.episodes import Counts, Episodes
from playout.policies.coded import CodedPolicy
from playout.sources.base import Play, Sampler


class Recodable(Protocol):
    def recoded(self, codes: Ints) -> Self:
        """Give the same, with each state code `c` replaced by `codes[c]`."""


Part = TypeVar("Part", bound=Recodable)
Played = tuple[Counts, Any]


class Accumulator(Protocol):
    """Adds up a job's parts. Its class must be `stored`."""

    def absorb(self, counts: Counts, part: Any) -> None: ...


def stream(seed: int, *purpose: int) -> int:
    """Derive 64 bits from a seed, independent for each purpose."""
    return int(np.random.SeedSequence(seed, spawn_key=purpose).generate_state(1, np.uint64)[0])


@dataclass(frozen=True)
class Job(Generic[Part]):
    """Whose episodes to play, how, and what to keep of each batch.

    A job may be sent to another process, so its functions must not refer to the source.
    """

    policy: CodedPolicy
    how: Play
    summarise: Callable[[Episodes], Part]
    halts: Callable[[Counts, Part], bool] | None = None
    """Says whether a batch is to be the job's last."""
    kind: str | None = "main"
    """Jobs of one kind have episodes of like length. None for a trial that may halt at once."""
    most_work: int | None = None
    """If given, a chunk that has taken this many steps leaves out its other episodes."""
    least_steps: int | None = None
    """The least that is worth a chunk, if the policy is so slow that the engine's is too much."""
    growth: float = 3.0
    """While the pace is being learned, a chunk has this many episodes for each so far."""

    @property
    def policies(self) -> tuple[CodedPolicy, ...]:
        return (self.policy,)

    @property
    def name(self) -> str:
        """Say what is played, so that a checkpoint answers only the job that it recorded."""
        policies = " ".join(f"{zlib.crc32(a.probabilities.tobytes()):08x}" for a in self.policies)
        how = self.how
        return (
            f"{self.kind or 'trial'} of policy {policies}, seed {how.seed}, epsilon {how.epsilon}, "
            f"{how.limit.steps} + {how.limit.run_on} steps"
        )

    def play(self, samplers: tuple[Sampler, ...], episodes: range) -> Iterator[Played]:
        """Play a chunk, with a sampler for each policy."""
        work = 0
        for batch in samplers[0].play(self.policy, self.how, episodes.start, len(episodes)):
            counts, part = Counts.of(batch), self.summarise(batch)
            yield counts, part
            work += counts.work
            if self.halted(counts, part) or (self.most_work and work >= self.most_work):
                return

    def halted(self, counts: Counts, part: Part) -> bool:
        return self.halts is not None and self.halts(counts, part)


def any_capped(counts: Counts, _: object) -> bool:
    return counts.capped > 0
