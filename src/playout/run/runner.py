"""Cutting a job into chunks, and adding up their results in order.

A chunk is a pure function of the source, the policy, the seed and its episodes' numbers. Its
size follows from the job and the lengths of earlier episodes, never from the clock or the number
of workers. So results merge in one order, and give the same bits, wherever they were played.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from playout.core.episodes import Counts
from playout.core.storing import stored
from playout.run.checkpoint import Checkpointer, Resumable
from playout.run.executors import Executor
from playout.run.jobs import Accumulator, Job, Played
from playout.run.timer import Timer

Into = TypeVar("Into", bound=Accumulator)

_CHUNKS_PER_JOB = 256
"""A slow engine's job is cut into this many, if they are not too small or too large."""
_CHUNKS_ON_THREADS = 64
"""A fast engine's into fewer, since each chunk holds the interpreter's lock for a while."""
_OVERRUN = 2
"""A job that is measured in steps gives up at this many times as many."""


@stored("cursor", 1, "next", "end", "pace", "size", "played")
@dataclass
class _Cursor:
    """How far a job has come."""

    next: int
    end: int
    pace: Counts
    size: int = 0
    """Episodes in a chunk; 0 while the pace is being learned."""
    played: Counts = field(default_factory=Counts)


class Runner:
    """Runs jobs on one source. `advance` is told of each batch."""

    return_range: tuple[float, float] | None = None
    """The least and most that an episode of the run can return, if the task is a known one."""

    def __init__(
        self,
        executor: Executor,
        advance: Callable[[Counts], None] = lambda _: None,
        checkpointer: Checkpointer | None = None,
        timer: Timer | None = None,
    ) -> None:
        self.source, self.checkpointer, self.timer = executor.source, checkpointer, timer
        self._executor, self._advance = executor, advance
        self._paces: dict[str, Counts] = {}

    def fold(self, job: Job[Any], episodes: range, into: Into, steps: int | None = None) -> Into:
        """Add the episodes to an accumulator, or only as many as take about `steps` steps.

        Use the accumulator that is given back: a resumed run has it from the checkpoint.
        """
        name = (
            f"{job.name}, episodes {episodes.start} to {episodes.stop}" if self.checkpointer else ""
        )
        cursor, into = self._recall(name) or (self._cursor(job, episodes), into)
        self._follow(name, job, cursor, into, steps)
        return into

    def accumulate(
        self, name: str | None, job: Job[Any], into: Into, total: Callable[[Into, int], int]
    ) -> Into:
        """Add episodes to an accumulator, while `total(accumulator, episodes so far)` is more.

        `name` is what a checkpoint files it under, by default the job's own.
        """
        name, done = name or (job.name if self.checkpointer else ""), 0
        if saved := self._recall(name):
            cursor, into = saved
            self._follow(name, job, cursor, into, None)
            done = cursor.end
        while (end := total(into, done)) > done:
            self._follow(name, job, self._cursor(job, range(done, end)), into, None)
            done = end
        return into

    def run(self, job: Job[Any], episodes: range) -> Iterator[Played]:
        """Give the counts and the summary of each batch, with no checkpoint."""
        return filter(None, self._batches(job, self._cursor(job, episodes), None))

    def save_or_restore(self, owner: Resumable) -> None:
        """Note a point from which `owner` can carry on. On resuming, this restores it."""
        if self.checkpointer:
            self.checkpointer.save_or_restore(owner, self._paces)

    def on(self, executor: Executor) -> "Runner":
        """Give a runner for the same run on another executor."""
        runner = Runner(executor, self._advance, self.checkpointer, self.timer)
        runner.return_range = self.return_range
        return runner

    def aside(self) -> "Runner":
        """Give a runner on the same workers, for a short task that a resumed run does again."""
        return Runner(self._executor, self._advance, timer=self.timer)

    def close(self) -> None:
        self._executor.close()

    def _recall(self, name: str) -> Any:
        saved = self.checkpointer and self.checkpointer.recall(name)
        if saved:
            self._advance(saved[0].played)
        return saved

    def _follow(
        self, name: str, job: Job[Any], cursor: _Cursor, into: Accumulator, steps: int | None
    ) -> None:
        """Play a job to its end, and keep the checkpoint told of how far it has come."""
        checkpointer = self.checkpointer
        watch = checkpointer.watching(name, (cursor, into)) if checkpointer else nullcontext()
        with watch:
            for played in self._batches(job, cursor, steps):
                if played:
                    if checkpointer:
                        checkpointer.start_batch()
                    into.absorb(*played)
                elif checkpointer:
                    checkpointer.end_chunk()

    def _cursor(self, job: Job[Any], episodes: range) -> _Cursor:
        return _Cursor(episodes.start, episodes.stop, self._paces.get(job.kind or "", Counts()))

    def _batches(
        self, job: Job[Any], cursor: _Cursor, steps: int | None
    ) -> Iterator[Played | None]:
        """Give each batch, and None at the end of each chunk, where the cursor is up to date."""
        if steps:
            job = replace(job, most_work=4 * self.source.engine.chunk_steps)
        if self.timer:
            self.timer.begin_job()
        while cursor.next < cursor.end:
            episodes, size = self._next_chunks(job, cursor, steps)
            with closing(self._executor.play(job, episodes, size)) as chunks:
                for chunk in chunks:
                    for counts, part in chunk:
                        yield counts, part
                        cursor.played += counts
                        if self.timer:
                            self.timer.note(counts)
                        if job.kind:
                            self._advance(counts)
                        if job.halted(counts, part):
                            cursor.end = cursor.next
                            break
                    cursor.next = min(cursor.next + size, episodes.stop)
                    if steps and cursor.played.work >= steps * (_OVERRUN if cursor.size else 1):
                        cursor.end = cursor.next
                    yield None
                    if cursor.next >= cursor.end:
                        break
        if job.kind and cursor.played.episodes:  # A learner's episodes change in length.
            earlier = cursor.pace if not cursor.size else Counts()
            self._paces[job.kind] = earlier + cursor.played

    def _next_chunks(self, job: Job[Any], cursor: _Cursor, steps: int | None) -> tuple[range, int]:
        """Give one small chunk while the pace is not known, and then all the rest."""
        engine, rest = self.source.engine, range(cursor.next, cursor.end)
        least = job.least_steps or engine.least_chunk_steps
        if cursor.size:
            return rest, cursor.size
        pace = cursor.pace + cursor.played
        if not pace.episodes:
            return rest[: engine.wave_episodes], engine.wave_episodes

        def fitting(work: int) -> int:
            return max(1, work * pace.episodes // pace.work)

        def in_waves(episodes: int) -> int:
            return -(-episodes // engine.wave_episodes) * engine.wave_episodes

        if steps:
            rest = rest[: fitting(steps - cursor.played.work)]
        if pace.work < least:
            size = min(math.ceil(job.growth * pace.episodes), fitting(least))
            return rest[: in_waves(size)], in_waves(size)
        most = _CHUNKS_ON_THREADS if engine.threaded else _CHUNKS_PER_JOB
        share = len(rest) * pace.work // (pace.episodes * most)
        size = fitting(min(max(share, least), engine.chunk_steps))
        chunks = -(-len(rest) // size)
        cursor.size = in_waves(-(-len(rest) // chunks))  # They are made even.
        cursor.end = rest.stop
        return rest, cursor.size
