"""Putting files in a folder without losing any."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from playout.core.errors import InputError
from playout.results.formats import RECORD, TABLES
from playout.run.checkpoint import CHECKPOINT

REPORT = "report.html"
PICTURES = tuple(
    f"{kind}.png"
    for kind in (
        *("values", "policy", "comparison", "convergence", "learning"),
        *("estimators", "weights", "coverage"),
    )
)

_STAGING = ".playout-"


def check_folder(folder: Path, overwrite: bool, resume: bool = False) -> None:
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
        ours = CHECKPOINT in held or RECORD in held or set(held) <= {*TABLES, *PICTURES, REPORT}
        if CHECKPOINT in held and not (overwrite or resume):
            raise InputError(
                f"The folder {folder} holds an unfinished run. Pass --resume to carry it on, or "
                "--overwrite to start again."
            )
        if held and not (overwrite or (resume and ours)):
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
            if RECORD in files and (folder / RECORD).exists():
                for name in (RECORD, *PICTURES):
                    (folder / name).unlink(missing_ok=True)
            for name in sorted(files, key=lambda name: name == RECORD):
                (staging / name).replace(folder / name)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise _cannot_write(folder, error) from error


def write_file(path: Path, content: bytes, mark: bytes | None) -> None:
    """Write one file. With a `mark`, replace only a file that begins with it, and so is ours."""
    if mark and path.is_file():
        with path.open("rb") as file:
            if mark not in file.read(1024):
                raise InputError(f"{path} exists. Choose another --out, or pass --overwrite.")
    write_folder(path.parent, {path.name: content}, overwrite=True)


def clear_checkpoint(folder: Path) -> None:
    """Remove what a run kept for resuming, and what killed runs left."""
    for path in (folder / CHECKPOINT, *folder.glob(f"{_STAGING}*")):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


def _cannot_write(folder: Path, error: OSError) -> InputError:
    return InputError(
        f"Cannot write to {folder}: {error.strerror}. Free space, or choose another folder."
    )
