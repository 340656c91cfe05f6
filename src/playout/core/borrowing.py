"""Changing a setting of the whole process for a while, although runs in threads may overlap."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator

Restore = Callable[[], object]


class Borrowed:
    """A setting that is put back afterwards. Where threads overlap, the last to end does so."""

    def __init__(self, save: Callable[[], Restore]) -> None:
        """`save` notes the setting as it is, and gives what puts that back."""
        self._save = save
        self._forget()
        if hasattr(os, "register_at_fork"):  # A child has none of the other threads.
            os.register_at_fork(after_in_child=self._forget)

    @property
    def is_shared(self) -> bool:
        """Whether another thread has it now."""
        return bool(set(self._threads) - {threading.get_ident()})

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        threads, thread = self._threads, threading.get_ident()
        with self._lock:
            restore = self._save()
            if not threads:
                self._original = restore
            threads.append(thread)
        try:
            yield
        finally:
            with self._lock:
                threads.remove(thread)
                if not threads:
                    self._original()
                elif not self.is_shared:
                    restore()

    def _forget(self) -> None:
        self._lock, self._threads = threading.Lock(), list[int]()
