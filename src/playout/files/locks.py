"""Keeping two runs out of one folder, or one file.

The lock is the operating system's, so it ends with its process, however that ends.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from playout.core.errors import InputError

OWN_PREFIX = ".playout-"
"""How the names of locks and half-written files begin."""


@contextlib.contextmanager
def locked(folder: Path, name: str = "") -> Iterator[None]:
    """Hold a folder, or the file `name` in it. Folders that are made for it and stay empty go."""
    from filelock import FileLock, Timeout  # It is slow to load.

    path = folder / (f"{OWN_PREFIX}lock-{name}" if name else f"{OWN_PREFIX}lock")
    new = [place for place in (folder, *folder.absolute().parents) if not os.path.exists(place)]
    nearest = (folder, *folder.absolute().parents)[len(new)]
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, and a folder is needed. Choose another.")
    with contextlib.ExitStack() as undo:
        for place in reversed(new):
            undo.callback(_tidy, place.rmdir)
        try:
            undo.enter_context(FileLock(path, blocking=False))
        except Timeout:
            raise InputError(
                f"Another run is writing to {folder / name}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise cannot_write(folder, error) from error
        undo.callback(_tidy, path.unlink)
        yield


def _tidy(remove: Callable[[], None]) -> None:
    with contextlib.suppress(OSError):
        remove()


def cannot_write(folder: Path, error: OSError) -> InputError:
    if isinstance(error, FileExistsError | NotADirectoryError):
        return InputError(
            f"Cannot write to {folder}: a file has the name of a folder in that path. Choose "
            "another folder."
        )
    return InputError(
        f"Cannot write to {folder}: {error.strerror}. Free space, or choose another folder."
    )
