"""What a worker in another process does with a request, which is some chunks of one job."""

import contextlib
import pickle
import threading
import time
from typing import Any, NamedTuple

from playout.core.arrays import Bools
from playout.core.catalog import Catalog
from playout.core.errors import InputError
from playout.core.labels import Label
from playout.run.copies import CopyMismatch, copy_of, run_of, unpack
from playout.run.executors import split
from playout.run.jobs import Played
from playout.sources.base import Source, Threadable
from playout.user_code.digests import NamedDigests

USER_CODE = threading.RLock()
"""Held while Python code of the user's runs, since threads share the global generators."""


class _Copy(NamedTuple):
    run: bytes
    source: Source
    checked: set[NamedDigests]
    """The policies that have been found to be the coordinator's."""


_copies: dict[int | None, _Copy] = {}
"""By thread. Threads share one copy of a source that runs Python, as they would share its class."""


class Response(NamedTuple):
    """Some chunks' batches. Each comes with the states that it was the first to see."""

    chunks: list[list[tuple[Played, list[tuple[Label, Bools | None]]]]]
    seconds: float
    error: InputError | CopyMismatch | None
    """What cut the last chunk short or, if there is none, kept the worker from playing."""


def play(packed_source: bytes, request: bytes) -> bytes:
    """Play a pickled (packed job, episodes, chunk size), and give the pickled `Response`."""
    packed_job, episodes, size = pickle.loads(request)
    played: list[Any] = []
    began, fault = time.perf_counter(), None
    try:
        with contextlib.ExitStack() as lock:
            lock.enter_context(USER_CODE)
            _, source, checked = _copy(packed_source)
            began = time.perf_counter()
            job = unpack(packed_job, source, checked)
            if isinstance(source, Threadable):
                lock.close()
            labels = job.policy.labels
            known = len(labels)
            for chunk in split(episodes, size):
                played.append([])
                for batch in job.play((source,) * len(job.policies), chunk):
                    new = labels.entries(known, len(labels)) if isinstance(labels, Catalog) else []
                    played[-1].append((batch, new))
                    known = len(labels)
    except (InputError, CopyMismatch) as error:
        fault = error
    return pickle.dumps(Response(played, time.perf_counter() - began, fault))


def warm_up(packed_source: bytes) -> None:
    """Make the source ahead of the first request, which will report any fault."""
    with contextlib.suppress(InputError, CopyMismatch):
        _copy(packed_source)


def _copy(packed_source: bytes) -> _Copy:
    run, thread = run_of(packed_source), threading.get_ident()
    for key in (None, thread):
        if key in _copies and _copies[key].run == run:
            return _copies[key]
    copy = _Copy(run, copy_of(packed_source), set())
    _copies[thread if isinstance(copy.source, Threadable) else None] = copy
    return copy
