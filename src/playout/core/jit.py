"""Compiling Playout's own kernels."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime.nrt import rtsys

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

before_compiling: list[Callable[[], None]] = []
"""These are called, once, when a kernel is first found to be missing from the cache."""


_Base: Any = FunctionCache


class _Cache(_Base):  # type: ignore[misc]
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first load its whole compiler, which cached code has no need of."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            if found := self._load_overload(sig, target_context):
                return found
        while before_compiling:
            before_compiling.pop()()
        return None

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        """Numba watches only a kernel's own file. Add those of the helpers that it imports."""
        named = self._py_func.__globals__.values()
        files = {one.__code__.co_filename for one in named if isinstance(one, Dispatcher)}
        others = sorted(files - {self._py_func.__code__.co_filename})
        return *super()._index_key(sig, codegen), *(Path(one).stat().st_mtime for one in others)


def njit(*, cache: bool, **options: Any) -> Callable[[Kernel], Kernel]:
    """Numba's `njit`, except that it does without the cache where no folder can be written."""

    def compiling(function: Kernel) -> Kernel:
        options["no_cfunc_wrapper"] = True  # Less to compile, as none is passed by pointer.
        kernel: Any = numba.njit(**options)(function)
        if cache and not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            with contextlib.suppress(RuntimeError):  # How Numba says that it found no folder.
                kernel._cache = _Cache(function)
        return cast(Kernel, kernel)

    return compiling
