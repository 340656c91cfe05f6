"""Making sure that a worker's copies of the source and the policy are the coordinator's.

A copy must refer to the same code and values, and must repeat some chunks that the coordinator has
played. Those are chunks of the run itself, so the check takes no step that the run would not.
"""

import contextlib
import hashlib
import pickle
import time
import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from playout.core.episodes import Episodes
from playout.core.errors import InputError
from playout.policies.coded import CodedPolicy
from playout.run.jobs import Job, Played
from playout.sources.base import EnvironmentBacked, Play, Source
from playout.user_code.digests import NamedDigests, differing, is_small, snapshot
from playout.user_code.pickling import dumps, loads

_ENOUGH_STEPS, _ENOUGH_SECONDS = 100, 0.25


class CopyMismatch(Exception):
    """A worker's copy is not the coordinator's. The message says how."""


class _Sample(NamedTuple):
    job: bytes
    chunk: range
    digest: bytes


class _Expected(NamedTuple):
    """A source, pickled, and what a copy of it must show."""

    source: bytes
    before: NamedDigests
    samples: list[_Sample]
    after: NamedDigests


class Original:
    """The coordinator's source, until it is packed for the workers."""

    def __init__(self, source: Source, *, on_cluster: bool) -> None:
        self._source, self._on_cluster, self._pickled = source, on_cluster, b""
        self._samples: list[_Sample] = []
        self._steps, self._seconds = 0, 0.0
        # Before its first step, an environment has not yet counted anything that a copy would not.
        if (env := _environment(source)) is not None and is_small(env):
            with contextlib.suppress(Exception):  # It matters only once workers are wanted.
                self.capture()

    def capture(self) -> None:
        """Pickle the source, and note what it refers to at that moment."""
        if not self._pickled:
            pickled, own_code = dumps(self._source.recipe(), on_cluster=self._on_cluster)
            self._roots = _roots(self._source, own_code)
            self._pickled, self._before = pickled, snapshot(*self._roots)

    def sample(self, job: Job[Any], packed: bytes, chunk: range) -> Iterator[Played]:
        """Play a chunk, and keep it for copies to repeat."""
        watched, began = _Watched(self._source), time.perf_counter()
        yield from job.play((watched,) * len(job.policies), chunk)
        self._samples.append(_Sample(packed, chunk, watched.hash.digest()))
        self._steps += watched.steps
        self._seconds += time.perf_counter() - began

    def packed(self) -> bytes | None:
        """Pack the source, once enough has been sampled. Call this right after a sample."""
        if self._steps < _ENOUGH_STEPS and self._seconds < _ENOUGH_SECONDS:
            return None
        expected = _Expected(self._pickled, self._before, self._samples, snapshot(*self._roots))
        return uuid.uuid4().hex.encode() + b" " + pickle.dumps(expected)


def run_of(packed_source: bytes) -> bytes:
    """Give the name that a packed source begins with, which is unique to its run."""
    return packed_source[: packed_source.index(b" ")]


def copy_of(packed_source: bytes) -> Source:
    """In a worker: make the source. Raises `CopyMismatch` if it is not the coordinator's."""
    expected: _Expected = pickle.loads(packed_source.partition(b" ")[2])
    make, own_code = loads(expected.source)
    source: Source = make()
    roots = _roots(source, own_code)
    names = differing(snapshot(*roots), expected.before)
    # Twice, since a copy that ignores its seed would repeat the coordinator's first episodes once.
    repeats = all(_repeats(source, sample) for sample in expected.samples * 2)
    if names and repeats:  # What play has made equal was only left over from an earlier episode.
        names &= differing(snapshot(*roots), expected.after)
    _refuse(names, "simulator")
    if not repeats:
        raise CopyMismatch(
            "their copies of the simulator do not repeat this one's episodes. It may read other "
            "data there, remember earlier episodes, or have randomness that ignores the seed "
            "given to reset; draw from self.np_random"
        )
    return source


def pack(job: Job[Any], *, on_cluster: bool) -> bytes:
    pickled, own_code = dumps(job, on_cluster=on_cluster)
    return pickle.dumps((pickled, snapshot(*own_code)))


def unpack(packed: bytes, source: Source, checked: set[NamedDigests]) -> Job[Any]:
    """In a worker: give the job, with `source` ready for it. Raises `CopyMismatch`."""
    pickled, expected = pickle.loads(packed)
    job, own_code = loads(pickled)
    assert isinstance(job, Job)
    if expected not in checked:
        _refuse(differing(snapshot(*own_code), expected), "policy")
        checked.add(expected)
    source.adopt(job.policy.labels)
    return job


def _roots(source: Source, own_code: list[Any]) -> list[Any]:
    """An environment is compared as it is, whatever made it. A simulator is only its functions."""
    env = _environment(source)
    return own_code if env is None else [env]


def _environment(source: Source) -> Any:
    return source.environment if isinstance(source, EnvironmentBacked) else None


def _repeats(source: Source, sample: _Sample) -> bool:
    job, watched = unpack(sample.job, source, set()), _Watched(source)
    try:
        for _ in job.play((watched,) * len(job.policies), sample.chunk):
            pass
    except InputError:
        return False
    return watched.hash.digest() == sample.digest


def _refuse(names: set[str], what: str) -> None:
    if names:
        raise CopyMismatch(f"their copies of the {what} differ in {', '.join(sorted(names)[:3])}")


class _Watched:
    """A sampler that digests the episodes that it gives."""

    def __init__(self, source: Source) -> None:
        self._source, self.hash, self.steps = source, hashlib.sha256(), 0

    def play(self, policy: CodedPolicy, how: Play, first: int, count: int) -> Iterator[Episodes]:
        for batch in self._source.play(policy, how, first, count):
            _, firsts, places = np.unique(batch.states, return_index=True, return_inverse=True)
            met = batch.states[np.sort(firsts)].tolist()  # A copy has codes of its own.
            self.hash.update(repr([self._source.labels[code] for code in met]).encode())
            states = firsts[places]
            for column in (states, batch.actions, batch.rewards, batch.bounds, batch.endings):
                self.hash.update(column.tobytes())
            self.steps += len(batch.states)
            yield batch
