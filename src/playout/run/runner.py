"""Playing a range of episodes as chunks, whose results come back in order.

A chunk is a pure function of the source, the policy, the seed and its episodes' numbers. Its
size follows from the lengths of earlier episodes, never from the clock or the number of workers.
So results merge in one order, and give the same bits, however many workers there are.
"""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

import numpy as np

from playout.core.actor import Actor
from playout.core.episodes import Counts, Episodes
from playout.sources.base import Play, Source

Item = TypeVar("Item")
Part = TypeVar("Part")

_FIRST_CHUNK = 8


def stream(seed: int, purpose: int) -> int:
    """Derive 64 bits from the user's seed, independent for each purpose."""
    return int(np.random.SeedSequence(seed, spawn_key=(purpose,)).generate_state(1, np.uint64)[0])


@dataclass(frozen=True)
class Job(Generic[Part]):
    """Whose episodes to play, how, and what to keep of each batch."""

    actor: Actor
    how: Play
    digest: Callable[[Episodes], Part]
    halts: bool = False
    """Whether to stop after the first batch in which the limit cut an episode."""


class Runner:
    """Runs jobs on one source. `advance` is told of each batch's number of episodes."""

    def __init__(
        self, source: Source, workers: int, advance: Callable[[int], None] = lambda _: None
    ) -> None:
        self.source = source
        self._advance = advance
        self._pace = Counts()
        self._closed = threading.Event()
        self._ahead = 4 * workers
        self._executor: Executor | None = None
        if workers > 1 and source.engine.threaded:
            self._executor = ThreadPoolExecutor(workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        if self._executor:
            self._executor.shutdown(cancel_futures=True)

    def run(self, job: Job[Part], episodes: range) -> Iterator[tuple[Counts, Part]]:
        """Give the counts and the digest of each batch, in the order of the episodes."""
        total = Counts()
        for counts, part in self._batches(job, episodes):
            total += counts
            self._advance(counts.episodes)
            yield counts, part
            if job.halts and counts.capped:
                return
        if total.episodes:
            self._pace = total  # A learner's episodes change in length as it learns.

    def probe(self, job: Job[Part], episodes: range) -> Iterator[tuple[Counts, Part]]:
        """Like `run`, for a reader that may stop at any batch, and outside the progress.

        Chunks start at one episode and grow, so that little is played for nothing.
        """
        played = Counts()
        while rest := episodes[played.episodes :]:
            size = min(1 + 3 * played.episodes, self._chunk_size(played))
            for counts, part in self._chunk(job, rest[:size]):
                played += counts
                yield counts, part

    def _batches(self, job: Job[Part], episodes: range) -> Iterator[tuple[Counts, Part]]:
        target = self.source.engine.chunk_steps
        while episodes and self._pace.work < target:  # Small chunks first, to learn the pace.
            size = max(_FIRST_CHUNK, 3 * self._pace.episodes)
            size = min(size, self._chunk_size(self._pace)) if self._pace.episodes else size
            for counts, part in self._chunk(job, episodes[:size]):
                self._pace += counts
                yield counts, part
            episodes = episodes[size:]
        if not episodes:
            return
        pieces = -(-len(episodes) // self._chunk_size(self._pace))
        edges = (piece * len(episodes) // pieces for piece in range(pieces + 1))
        chunks = (self._chunk(job, episodes[a:b]) for a, b in itertools.pairwise(edges))
        if self._executor and pieces > 1:
            for parts in in_order(self._executor, list, chunks, self._ahead):
                yield from parts
        else:
            yield from itertools.chain.from_iterable(chunks)

    def _chunk_size(self, pace: Counts) -> int:
        return max(1, self.source.engine.chunk_steps * pace.episodes // max(1, pace.work))

    def _chunk(self, job: Job[Part], episodes: range) -> Iterator[tuple[Counts, Part]]:
        for batch in self.source.play(job.actor, job.how, episodes.start, len(episodes)):
            counts = Counts.of(batch)
            yield counts, job.digest(batch)
            if self._closed.is_set() or (job.halts and counts.capped):
                return


def in_order(
    executor: Executor, work: Callable[[Item], Part], items: Iterable[Item], ahead: int
) -> Iterator[Part]:
    """Map in parallel, only a few items ahead of the reader, so that memory does not grow."""
    pending: deque[Future[Part]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(work, item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
