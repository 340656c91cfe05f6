"""Worker processes on this machine. They start only once a run has shown that it needs them."""

import os
import signal
import threading
import time
from concurrent.futures import BrokenExecutor, Future
from typing import Any

from playout.core.errors import InputError
from playout.run import worker
from playout.run.copies import PackedSource
from playout.run.remote import WorkerDied
from playout.user_code.networks import has_network_library

WORTH_STARTING = 3.0
"""Seconds of play, done or in sight, that repay the second or so that a worker takes to start."""

_SLOW_START = 4
"""A worker takes this many times as long to start if it has to import a network's library."""
_WARM = 0.03
"""Play this long before trusting the forecast."""
_MOST_DEATHS = 3


class ProcessPool:
    on_cluster = False
    request_seconds = 0.1

    def __init__(self, count: int) -> None:
        self._count = count
        self._executor: Any = None
        self._warming: list[Future[None]] = []
        self._ready = False
        self._deaths = 0

    def wanted(self, spent: float, ahead: float) -> bool:
        worth = WORTH_STARTING * (_SLOW_START if has_network_library() else 1)
        return spent >= min(_WARM, worth) and spent + ahead >= worth

    def start(self, packed_source: PackedSource) -> None:
        self._packed_source = packed_source
        self._launch()

    def ready(self) -> int:
        self._ready = self._ready or any(one.done() for one in self._warming)
        return self._count if self._ready else 0

    def submit(self, job: bytes, chunks: list[range]) -> Future[bytes]:
        try:
            future: Future[bytes] = self._executor.submit(
                worker.play, self._packed_source, job, chunks
            )
        except BrokenExecutor as error:
            future = Future()
            future.set_exception(error)
        return future

    def result(self, future: Future[bytes]) -> bytes:
        try:
            response = future.result()
        except (BrokenExecutor, SystemExit):
            self._replace()
            raise WorkerDied from None
        self._deaths = 0
        return response

    def cancel(self, future: Future[bytes]) -> None:
        """Let it finish. Few are ever out, and loky cannot kill workers past a cancelled one."""

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)

    def _launch(self) -> None:
        # loky neither forks nor imports the main script, so it needs no guard there.
        from loky import ProcessPoolExecutor
        from loky.backend import get_context

        self._executor = ProcessPoolExecutor(
            self._count,
            context=get_context("loky"),
            initializer=_settle_in,
            initargs=(os.getpid(),),
            env=dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
        )
        self._warming = [
            self._executor.submit(worker.warm_up, self._packed_source) for _ in range(self._count)
        ]

    def _replace(self) -> None:
        self._deaths += 1
        if self._deaths == _MOST_DEATHS:
            raise InputError(
                f"A worker process died {_MOST_DEATHS} times on the same episodes. The simulator "
                "may crash, exit or run out of memory there. --workers 1 plays it in this process."
            )
        self.close()
        self._launch()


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
