"""Pickling for a worker, with the user's code."""

import contextlib
import io
import pickle
import sys
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from playout.core.errors import InputError, describe
from playout.user_code.bytecode import is_own_code
from playout.user_code.loading import FILE_MODULE


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.own_code: list[Any] = []

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, FunctionType | type) and is_own_code(thing):
            self.own_code.append(thing)
        return super().reducer_override(thing)


def dumps(thing: Any, *, on_cluster: bool) -> tuple[bytes, list[Any]]:
    """Pickle, and list the user's functions and classes that went in.

    The code of `file.py:name` goes by value; for a cluster, that of the user's modules too.
    """
    modules = [
        module
        for name, module in list(sys.modules.items())
        if name.startswith(FILE_MODULE) or (on_cluster and _is_loose(module))
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickler = _Pickler(file := io.BytesIO())
        pickler.dump(thing)
        pickler.dump(own_code := list(pickler.own_code))
        return file.getvalue(), own_code
    finally:
        for module in modules:
            with contextlib.suppress(ValueError):  # A module may be listed under two names.
                cloudpickle.unregister_pickle_by_value(module)


def loads(pickled: bytes) -> tuple[Any, list[Any]]:
    """Give what was pickled, and this process's version of the list that `dumps` gave."""
    try:
        unpickler = pickle.Unpickler(io.BytesIO(pickled))
        return unpickler.load(), unpickler.load()
    except Exception as error:
        raise InputError(
            f"A worker could not load the simulator or the policy: {describe(error)}. Install "
            "what they import on every worker."
        ) from error


def _is_loose(module: Any) -> bool:
    """Say whether a module is the user's own, and not installed."""
    path = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    if not path or module.__name__ == "__main__":
        return False
    return bool(path.endswith(".py")) and is_own_code(module)
