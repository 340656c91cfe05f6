"""Worker processes on this machine. They start only once a run has shown that it needs them."""

import contextlib
import os
import signal
import threading
import time
from concurrent.futures import BrokenExecutor, Future
from typing import Any, NamedTuple

from playout.core.errors import InputError
from playout.run import worker
from playout.user_code.networks import has_network_library

WORTH_STARTING = 3.0
"""Seconds of play, done or in sight, that repay the second or so that a worker takes to start."""

_SLOW_START = 4
"""A worker takes this many times as long to start if it has to import a network's library."""
_MOST_DEATHS = 3


class _Ticket(NamedTuple):
    request: bytes
    executor: Any
    future: Future[bytes] | None
    """None if the executor was already broken."""


class ProcessPool:
    on_cluster = False
    request_seconds = 0.1

    def __init__(self, count: int) -> None:
        self._count = count
        self._executor: Any = None

    def wanted(self, seconds: float) -> bool:
        return seconds >= WORTH_STARTING * (_SLOW_START if has_network_library() else 1)

    def start(self, packed_source: bytes) -> None:
        self._packed_source, self._executor = packed_source, _launch(self._count)
        self._warming = [
            self._executor.submit(worker.warm_up, packed_source) for _ in range(self._count)
        ]

    def ready(self) -> int:
        return self._count if any(one.done() for one in self._warming) else 0

    def submit(self, request: bytes) -> _Ticket:
        future = None
        with contextlib.suppress(BrokenExecutor):
            future = self._executor.submit(worker.play, self._packed_source, request)
        return _Ticket(request, self._executor, future)

    def result(self, ticket: _Ticket) -> bytes:
        if ticket.executor is not self._executor:  # Its workers have since been replaced.
            ticket = self.submit(ticket.request)
        for _ in range(_MOST_DEATHS):
            with contextlib.suppress(BrokenExecutor, SystemExit):
                if ticket.future:
                    return ticket.future.result()
            self.close()  # One death breaks all of an executor's workers.
            self.start(self._packed_source)
            ticket = self.submit(ticket.request)
        raise InputError(
            f"A worker process died {_MOST_DEATHS} times on the same episodes. The simulator "
            "may crash, exit or run out of memory there. --workers 1 plays it in this process."
        )

    def close(self) -> None:
        if self._executor:
            feeder = getattr(getattr(self._executor, "_call_queue", None), "_thread", None)
            self._executor.shutdown(kill_workers=True)
            if feeder:  # loky leaves it running, and warns of a leak if the program ends first.
                feeder.join(timeout=0.1)  # It may be stuck on a request that nobody will read.


def _launch(count: int) -> Any:
    # loky neither forks nor imports the main script, so it needs no guard there.
    from loky import ProcessPoolExecutor
    from loky.backend import get_context

    return ProcessPoolExecutor(
        count,
        context=get_context("loky"),
        initializer=_settle_in,
        initargs=(os.getpid(),),
        env=dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    )


def _settle_in(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the coordinator's to handle.
    os.dup2(2, 1)  # Standard output is for results.

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.getppid() == parent:  # On Windows a launcher may stand between.
        threading.Thread(target=watch, daemon=True).start()
    elif os.name == "posix":
        os._exit(1)
