"""Keeping compiled code in the user's own cache folder, which holds no pickles.

The cache only saves time. Where it cannot be read or written, the code is compiled again.
"""

import contextlib
import functools
import hashlib
import json
import os
import stat
import sys
import zipfile
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core.registry import cpu_target

from playout.files.writing import atomic_write

MOST_BYTES = 200_000_000
"""Beyond this, the entries that were used longest ago are deleted."""


def read(key: str) -> tuple[bytes, Any] | None:
    """Give the code and the facts that were written under a key."""
    try:
        with zipfile.ZipFile(path := _path(key)) as archive:  # It checks the contents' sums.
            found = archive.read("code"), json.loads(archive.read("facts"))
        path.touch()
    except Exception:  # A damaged archive raises many kinds.
        return None
    return found


def write(key: str, code: bytes, facts: Any) -> None:
    with contextlib.suppress(OSError):
        path = _path(key)
        with atomic_write(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            archive.writestr("code", code)
            archive.writestr("facts", json.dumps(facts))
        entries, total = {one: one.stat() for one in path.parent.glob("*.zip")}, 0
        for entry in sorted(entries, key=lambda one: -entries[one].st_mtime):
            total += entries[entry].st_size
            if total > MOST_BYTES:
                entry.unlink()


def _path(key: str) -> Path:
    folder = platformdirs.user_cache_path("playout", appauthor=False) / "compiled"
    folder.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
    found = folder.stat()
    if os.name == "posix" and (
        found.st_uid != os.getuid() or found.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    ):
        raise PermissionError("Someone else could have put code there.")
    return folder / f"{hashlib.sha256((_toolchain() + key).encode()).hexdigest()}.zip"


@functools.cache
def _toolchain() -> str:
    """Describe all that compiled code depends on, apart from what the user wrote."""
    own = (path.stat() for path in sorted(Path(__file__).parents[1].rglob("*.[pl][yl]")))
    config: Any = numba.config
    versions = sys.version, np.__version__, numba.__version__, llvmlite.__version__
    processor = cpu_target.target_context.codegen().magic_tuple()
    edits = [(one.st_mtime_ns, one.st_size) for one in own]
    return repr((versions, processor, config.BOUNDSCHECK, int(config.OPT), edits))
