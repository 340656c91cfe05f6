"""Playing chunks in other processes, and coding their states as if they had been played here."""

import contextlib
import math
import pickle
import time
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from playout.core.catalog import Catalog
from playout.core.errors import InputError, describe, warn
from playout.run.copies import CopyMismatch, Original, pack
from playout.run.executors import Chunks, Executor
from playout.run.jobs import Job, Played
from playout.run.worker import USER_CODE, Response
from playout.sources.base import Source


class WorkerPool(Protocol):
    """Workers in other processes, which answer requests as `worker.play` does."""

    on_cluster: bool
    """Whether they may be on other machines, and so lack the user's files."""
    request_seconds: float
    """How much play to ask for in one request."""

    def wanted(self, seconds: float) -> bool:
        """Say whether to start, given the seconds of play that are done or in sight."""

    def start(self, packed_source: bytes) -> None: ...

    def ready(self) -> int:
        """Say how many are ready."""

    def submit(self, request: bytes) -> Any:
        """Give a ticket for `result`. To drop the ticket is to abandon the request."""

    def result(self, ticket: Any) -> bytes:
        """Wait for a request, which is played again if its worker dies."""

    def close(self) -> None: ...


class _Pending(NamedTuple):
    ticket: Any
    first_episode: int
    known: int
    """The number of states that had codes when the job was packed."""


class RemoteExecutor(Executor):
    """The clock decides how many chunks travel together, and where. That changes no result."""

    def __init__(self, source: Source, workers: WorkerPool) -> None:
        super().__init__(source)
        self._workers = workers
        self._spent = self._chunk_seconds = 0.0
        self._warm = self._started = self._alone = False
        self._original = Original(source, on_cluster=workers.on_cluster)

    def play(self, job: Job[Any], episodes: range, size: int) -> Chunks:
        workers, rest, pending = self._workers, episodes, deque[_Pending]()
        packed, known = b"", 0
        while rest or pending:
            left = math.ceil(len(rest) / size)
            room = 2 * workers.ready() if self._started and not self._alone else 0
            if not workers.on_cluster:  # A cluster keeps each response until it is asked for.
                # A job's only chunk is played sooner here than by a process on this machine.
                room = min(room, self.most_ahead()) if pending or left > 1 else 0
            if rest and len(pending) < room:
                if not packed or len(self.source.labels) > 1.1 * known:
                    packed, known = self._packed(job), len(self.source.labels)
                fitting = int(workers.request_seconds / (self._chunk_seconds or math.inf))
                some = rest[: size * max(1, min(fitting, left // room))]
                if packed:
                    ticket = workers.submit(pickle.dumps((packed, some, size)))
                    pending.append(_Pending(ticket, some.start, known))
                    rest = rest[len(some) :]
            elif not pending:
                yield self._here(job, rest[:size], left - 1)
                rest = rest[size:]
            elif (response := self._response(pending[0])).chunks:
                yield from self._recoded(response, pending.popleft().known)
            else:
                rest = range(pending[0].first_episode, episodes.stop)
                pending.clear()
                cause = str(response.error).rstrip(".")
                self._give_up(cause, mismatch=isinstance(response.error, CopyMismatch))
                workers.close()

    def close(self) -> None:
        self._workers.close()

    def _here(self, job: Job[Any], chunk: range, left: int) -> Iterator[Played]:
        """Play a chunk in this process. Once workers are wanted, they will have to repeat it."""
        seconds, packed = self._spent + left * self._chunk_seconds, b""
        if not (self._started or self._alone) and self._workers.wanted(seconds):
            try:
                self._original.capture()
            except Exception as error:
                self._give_up(
                    f"the simulator cannot be sent to them ({describe(error)}). Give a function "
                    "that makes it"
                )
            else:
                packed = self._packed(job)
        batches = (
            self._original.sample(job, packed, chunk) if packed else self.play_here(job, chunk)
        )
        yield from self._timed(batches)
        if packed and (packed_source := self._original.packed()):
            self._workers.start(packed_source)
            self._started = True

    def _give_up(self, cause: str, *, mismatch: bool = False) -> None:
        """Carry on in this process; but work that a cluster cannot even load is an error."""
        if self._workers.on_cluster and not mismatch:
            raise InputError(f"The cluster's workers cannot be used: {cause}.")
        self._alone = True
        warn(f"Playing in one process, as workers cannot help: {cause}.")

    def _packed(self, job: Job[Any]) -> bytes:
        try:
            return pack(job, on_cluster=self._workers.on_cluster)
        except Exception as error:
            self._give_up(f"the policy cannot be sent to them ({describe(error)})")
            return b""

    def _timed(self, batches: Iterator[Played]) -> Iterator[Played]:
        began = time.perf_counter()
        while True:
            # A cluster's workers may be threads of this very process.
            with USER_CODE if self._workers.on_cluster else contextlib.nullcontext():
                played = next(batches, None)
            if played is None:
                break
            # The very first chunk also loads kernels, and so says nothing of the pace.
            self._chunk_seconds = time.perf_counter() - began if self._warm else 0.0
            yield played
        self._spent += self._chunk_seconds
        self._warm = True

    def _response(self, request: _Pending) -> Response:
        response: Response = pickle.loads(self._workers.result(request.ticket))
        self._chunk_seconds = response.seconds / max(len(response.chunks), 1)
        return response

    def _recoded(self, response: Response, known: int) -> Iterator[Iterator[Played]]:
        labels, codes = self.source.labels, np.arange(known)

        def batches(chunk: list[Any], error: Exception | None) -> Iterator[Played]:
            nonlocal codes
            for (counts, part), new in chunk:
                if new:
                    assert isinstance(labels, Catalog)
                    codes = np.append(codes, [labels.add(*entry) for entry in new])
                yield counts, part.recoded(codes) if len(codes) > known else part
            if error:
                raise error

        for number, chunk in enumerate(response.chunks, 1):
            yield batches(chunk, response.error if number == len(response.chunks) else None)
