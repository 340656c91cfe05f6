"""Playing chunks in other processes, and coding their states as if they had been played here."""

import itertools
import pickle
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from playout.core.catalog import Catalog
from playout.core.errors import InputError, describe
from playout.run.crews import Chunks, Crew, split
from playout.run.jobs import Job, Played
from playout.run.parcels import Outcome, pack
from playout.sources.base import Source


class Workers(Protocol):
    far: bool
    """Whether they may lack the user's files."""
    parcel_seconds: float
    """How much work to send at a time."""

    def hands(self, spent: float, ahead: float) -> int:
        """Say how many are ready, given the seconds played here and those left of this job."""

    def submit(self, job: bytes, chunks: list[range]) -> Any: ...

    def result(self, ticket: Any) -> bytes:
        """Wait for a parcel. Raises `Lost` if all that are out must be sent again."""

    def cancel(self, ticket: Any) -> None: ...

    def give_up(self, cause: str) -> None:
        """Stop, or else raise, because the work cannot be sent."""

    def close(self) -> None: ...


class Lost(Exception):
    """A worker died, and the others were replaced with it."""


@dataclass
class _Parcel:
    job: bytes
    known: int
    """The number of states that had codes when the job was packed."""
    chunks: list[range]
    ticket: Any


class RemoteCrew(Crew):
    """The clock decides how many chunks travel together, and where. That changes no result."""

    def __init__(self, source: Source, workers: Workers) -> None:
        super().__init__(source)
        self._workers = workers
        self._spent = self._chunk_seconds = 0.0
        self._episodes = 0

    def play(self, job: Job[Any], episodes: range, size: int) -> Chunks:
        workers, chunks = self._workers, split(episodes, size)
        left, pending = -(-len(episodes) // size), deque[_Parcel]()
        packed, known = b"", 0
        try:
            while left or pending:
                foreseen = self.in_sight * self._spent / max(self._episodes, 1)
                hands = workers.hands(self._spent, max(left * self._chunk_seconds, foreseen))
                worth_sending = workers.far or pending or left > 1
                while left and worth_sending and len(pending) < 2 * hands:
                    if not packed or len(self.source.labels) > 1.1 * known:
                        packed, known = self._packed(job), len(self.source.labels)
                    if not packed:
                        break
                    fitting = int(workers.parcel_seconds / (self._chunk_seconds or np.inf))
                    some = list(itertools.islice(chunks, max(1, min(fitting, left // (2 * hands)))))
                    pending.append(_Parcel(packed, known, some, workers.submit(packed, some)))
                    left -= len(some)
                if pending:
                    outcome = self._outcome(pending)
                    yield from self._recoded(outcome, pending.popleft().known)
                else:
                    began, left = time.perf_counter(), left - 1
                    yield self._timed(job, next(chunks), began)
        finally:
            for parcel in pending:
                workers.cancel(parcel.ticket)

    def close(self) -> None:
        self._workers.close()

    def _packed(self, job: Job[Any]) -> bytes:
        try:
            return pack(job, far=self._workers.far)
        except Exception as error:
            self._workers.give_up(f"the policy cannot be sent to them ({describe(error)})")
            return b""

    def _timed(self, job: Job[Any], chunk: range, began: float) -> Iterator[Played]:
        for played in self.play_here(job, chunk):
            # The very first chunk also loads kernels, and so says nothing of the pace.
            self._chunk_seconds = (time.perf_counter() - began) * bool(self._episodes)
            yield played
        self._spent += self._chunk_seconds
        self._episodes += len(chunk)

    def _outcome(self, pending: "deque[_Parcel]") -> Outcome:
        while True:
            try:
                outcome: Outcome = pickle.loads(self._workers.result(pending[0].ticket))
            except Lost:
                for parcel in pending:
                    parcel.ticket = self._workers.submit(parcel.job, parcel.chunks)
            else:
                self._chunk_seconds = outcome.seconds / len(outcome.chunks)
                return outcome

    def _recoded(self, outcome: Outcome, known: int) -> Iterator[Iterator[Played]]:
        labels, codes = self.source.labels, np.arange(known)

        def batches(chunk: list[Any], error: InputError | None) -> Iterator[Played]:
            nonlocal codes
            for (counts, part), new in chunk:
                if new:
                    assert isinstance(labels, Catalog)
                    codes = np.append(codes, [labels.add(*entry) for entry in new])
                yield counts, part.recoded(codes) if len(codes) > known else part
            if error:
                raise error

        for number, chunk in enumerate(outcome.chunks, 1):
            yield batches(chunk, outcome.error if number == len(outcome.chunks) else None)
