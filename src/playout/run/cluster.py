"""Workers on a Dask cluster."""

import contextlib
import importlib.util
import logging
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any

from playout.core.errors import InputError, describe
from playout.run import worker

EMPTY_SECONDS = 120.0
"""How long a cluster may be without a worker."""
_LOOPBACK = "--host 127.0.0.1 --dashboard-address 127.0.0.1:0"
"""Whoever can reach Dask can run code on it, and by default it listens on every interface."""


class ClusterPool:
    on_cluster = True
    request_seconds = 0.25

    def __init__(self, given: Any) -> None:
        if not importlib.util.find_spec("distributed"):
            raise InputError(
                '--cluster needs Dask. In a clone of Playout, run: pip install ".[cluster]"'
            )
        if not (isinstance(given, str) or hasattr(given, "nthreads")):
            raise InputError(f"--cluster takes a scheduler's address or a Client, not {given!r}.")
        self._cleanup = contextlib.ExitStack()
        owned = isinstance(given, str)
        self._client = self._cleanup.enter_context(_connected(given)) if owned else given
        self._threads, self._counted = 0, 0.0
        self._packed_source: Any = None

    def wanted(self, seconds: float) -> bool:
        return True

    def start(self, packed_source: bytes) -> None:
        with _failures():
            # A task, unlike scattered data, can be made again when its worker dies.
            self._packed_source = self._client.submit(bytes, packed_source, pure=False)

    def ready(self) -> int:
        if time.monotonic() > self._counted + 5:
            self._count()
        return max(self._threads, 1)

    def submit(self, request: bytes) -> Any:
        with _failures():
            return self._client.submit(worker.play, self._packed_source, request, pure=False)

    def result(self, future: Any) -> Any:
        seen = time.monotonic()
        with _failures():
            while True:
                try:
                    return future.result(timeout=1)
                except TimeoutError:
                    if future.status == "error":
                        raise
                    seen = time.monotonic() if self._count() else seen
                if time.monotonic() > seen + EMPTY_SECONDS:
                    raise InputError(
                        f"The cluster has had no worker for {EMPTY_SECONDS:g} seconds. Start one "
                        f"with `dask worker ADDRESS {_LOOPBACK}`; with --out, --resume then "
                        "carries on."
                    )

    def close(self) -> None:
        self._packed_source = None  # Dask forgets what has no future left.
        with contextlib.suppress(Exception):
            self._cleanup.close()

    def _count(self) -> int:
        with _failures():
            self._threads, self._counted = sum(self._client.nthreads().values()), time.monotonic()
        return self._threads


@contextlib.contextmanager
def _failures() -> Iterator[None]:
    from distributed import KilledWorker

    try:
        yield
    except InputError:
        raise
    except KilledWorker as error:
        raise InputError(
            "Several of the cluster's workers died on the same episodes. The simulator may "
            "crash, exit or run out of memory there."
        ) from error
    except (Exception, CancelledError) as error:
        raise InputError(
            f"The cluster failed with {describe(error).splitlines()[0]}. Check that its "
            "scheduler is running, and that it and the workers have this version of Playout."
        ) from error


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Any]:
    from distributed import Client

    with contextlib.ExitStack() as cleanup:
        logger = logging.getLogger("distributed")
        cleanup.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)  # Its failures reach us as errors.
        try:
            client = Client(address, set_as_default=False)
        except Exception as error:
            cause = describe(error).splitlines()[0]
            raise InputError(
                f"Cannot reach a Dask scheduler at {address!r}: {cause}. Start one with "
                f"`dask scheduler {_LOOPBACK}`, and give the address that it prints."
            ) from error
        cleanup.callback(client.close, timeout=5)
        yield client
