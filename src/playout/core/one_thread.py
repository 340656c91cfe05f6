"""Holding linear algebra to one thread, as it is in a worker process.

A library splits large products between threads. That changes their last bits, so a seed would not
repeat on other workers, and on a busy machine it is ten times as slow.
"""

import functools
from contextlib import AbstractContextManager
from typing import Any, cast

from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[Any]:
    return cast(AbstractContextManager[Any], _controller().limit(limits=1, user_api="blas"))


_controller = functools.cache(ThreadpoolController)
