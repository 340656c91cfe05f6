"""Executors play a job's chunks, in this thread or in several. Chunks always come back in order."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from playout.run.jobs import Job, Played
from playout.sources.base import Sampler, Source, Threadable, UncodedState

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

Chunks = Generator[Iterable[Played], None, None]

_CELLS_AHEAD = 2_000_000
"""Tallies for about this many pairs of a state and an action may wait to be merged."""


class Executor:
    """Plays every chunk in this thread."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def play(self, job: Job[Any], episodes: range, size: int) -> Chunks:
        """Give the batches of each chunk of `size` episodes. Read one chunk before the next."""
        for chunk in split(episodes, size):
            yield self.play_here(job, chunk)

    def play_here(self, job: Job[Any], episodes: range) -> Iterator[Played]:
        return job.play((self.source,) * len(job.policies), episodes)

    def most_ahead(self) -> int:
        """Give the number of chunks whose tallies fit in memory together."""
        states = min(len(self.source.labels), self.source.engine.chunk_steps)
        return max(1, _CELLS_AHEAD // max(1, states * self.source.action_space.size))

    def close(self) -> None:
        pass


class ThreadExecutor(Executor):
    def __init__(self, source: Threadable, workers: int) -> None:
        super().__init__(source)
        self._for_threads = source.for_threads
        self._pool, self._ahead = ThreadPoolExecutor(workers), 3 * workers

    def play(self, job: Job[Any], episodes: range, size: int) -> Chunks:
        ahead = min(self._ahead, self.most_ahead())
        if len(episodes) <= size or ahead == 1:
            yield from super().play(job, episodes, size)
            return
        dropped = threading.Event()

        def work(task: tuple[tuple[Sampler, ...], range]) -> Iterable[Played]:
            try:
                return list(itertools.takewhile(lambda _: not dropped.is_set(), job.play(*task)))
            except UncodedState:
                return self.play_here(job, task[1])  # A generator: it runs when it is read.

        tasks = (
            (tuple(self._for_threads(policy, job.how) for policy in job.policies), chunk)
            for chunk in split(episodes, size)
        )
        yield from in_order(self._pool, work, tasks, ahead, dropped.set)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def split(episodes: range, size: int) -> Iterator[range]:
    return (episodes[first : first + size] for first in range(0, len(episodes), size))


def in_order(
    pool: ThreadPoolExecutor,
    work: Callable[[Item], Outcome],
    items: Iterable[Item],
    ahead: int,
    on_end: Callable[[], None] = lambda: None,
) -> Iterator[Outcome]:
    """Map in parallel, only a few items ahead of the reader, so that memory does not grow."""
    pending: deque[Future[Outcome]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        on_end()
        wait([future for future in pending if not future.cancel()])
