"""Holding linear algebra to one thread, as it is in a worker process.

A library splits large products between threads. That changes their last bits, so a seed would not
repeat on other workers, and on a busy machine it is ten times as slow.
"""

import contextlib
import functools
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

from playout.core.borrowing import Borrowed

_controller = functools.cache(ThreadpoolController)
_THREADS = Borrowed(lambda: _controller().limit(limits=None).restore_original_limits)


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    with _THREADS.kept():
        _controller().limit(limits=1, user_api="blas")
        yield
