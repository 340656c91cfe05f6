"""Putting files in a folder without losing any."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from playout.core.errors import InputError
from playout.results.formats import RECORD

PICTURES = ("values.png", "policy.png")

_STAGING = ".playout-"


def check_folder(folder: Path, overwrite: bool) -> None:
    """Refuse a folder that cannot be written, or that holds files and may not be overwritten."""
    try:
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not existing.is_dir():
            raise InputError(f"{existing} is a file, and a result needs a folder. Choose another.")
        # Staging folders are all that a killed run leaves.
        held = [
            path.name
            for path in (folder.iterdir() if existing == folder else ())
            if not path.name.startswith(_STAGING)
        ]
        if held and not overwrite:
            what = "an earlier result" if RECORD in held else "other files"
            raise InputError(
                f"The folder {folder} already holds {what}. Choose another, or pass --overwrite "
                "(overwrite=True in Python) to replace the result's files and keep any others."
            )
        os.rmdir(tempfile.mkdtemp(prefix=_STAGING, dir=existing))
    except OSError as error:
        raise _cannot_write(folder, error) from error


def write_folder(folder: Path, files: Mapping[str, bytes], overwrite: bool) -> None:
    """Write every file aside, then move them in. The record, moved last, marks a result."""
    check_folder(folder, overwrite)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=_STAGING, dir=folder))
        try:
            for name, content in files.items():
                if (folder / name).is_dir():
                    raise InputError(f"{folder / name} is a folder. Move it out of the way.")
                with (staging / name).open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            if (folder / RECORD).exists():
                for name in (RECORD, *PICTURES):
                    (folder / name).unlink(missing_ok=True)
            for name in sorted(files, key=lambda name: name == RECORD):
                (staging / name).replace(folder / name)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise _cannot_write(folder, error) from error


def _cannot_write(folder: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.")
