"""Putting files in a folder without losing any. The caller holds the folder's lock."""

import contextlib
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from playout.core.errors import InputError, warn
from playout.files.digests import is_edited
from playout.files.locks import OWN_PREFIX, cannot_write
from playout.files.writing import atomic_write, flush_to_disk, remove_unfinished
from playout.results.formats import CHECKPOINT, OPTIONAL, RECORD, SWEEP, TABLES, vouches_for

REPORT = "report.html"
PICTURES = tuple(
    f"{kind}.png"
    for kind in (
        *("values", "policy", "comparison", "head_to_head", "convergence", "learning"),
        *("estimators", "weights", "coverage", "distribution", "parameters", "tree"),
        *("trade_off", "levels", "inputs", "episode"),
    )
)
RESULT_FILES = (RECORD, *TABLES, *OPTIONAL, REPORT, *PICTURES)

MAKER = "Playout"
"""Pages and pictures name it, and are thereby told from the user's own."""

_STAGING = f"{OWN_PREFIX}result"
_EARLIER = "earlier.json"
_PAGE_MARK = f'<meta name="generator" content="{MAKER}">'.encode()
_MARKS = {
    ".html": _PAGE_MARK,
    ".htm": _PAGE_MARK,
    ".png": f"Software\0{MAKER}".encode(),
    ".npz": b"record.npy",
}


def check_folder(folder: Path, overwrite: bool, resume: bool = False) -> None:
    """Refuse a folder that holds files, unless the run may overwrite them or carry on there."""
    try:
        held = [path.name for path in folder.iterdir() if not path.name.startswith(OWN_PREFIX)]
    except OSError as error:
        raise cannot_write(folder, error) from error
    if overwrite or not held:
        return
    unfinished = _is_ours(folder / CHECKPOINT)
    if resume and (unfinished or (folder / _STAGING).exists()):
        refuse_foreign(folder, RESULT_FILES)
    elif unfinished:
        raise InputError(
            f"The folder {folder} holds an unfinished run. Pass --resume to carry it on, or "
            "--overwrite to start again."
        )
    elif not (resume and (RECORD in held or CHECKPOINT in held)):  # Reading them will tell.
        what = "an earlier result" if RECORD in held else "other files"
        raise InputError(
            f"The folder {folder} already holds {what}. Choose another, or pass --overwrite "
            "(overwrite=True in Python) to replace the result's files and keep any others."
        )


def refuse_foreign(folder: Path, names: Iterable[str]) -> None:
    """Raise if any of these names is taken by a file that is not as Playout wrote it."""
    if foreign := _foreign(folder, names):
        raise InputError(
            f"{foreign[0]} exists, and is not as Playout wrote it. Move it, choose another --out, "
            "or pass --overwrite."
        )


def set_aside(folder: Path, names: Iterable[str]) -> None:
    """Free these names by renaming the files that are not as Playout wrote them."""
    for path in _foreign(folder, names):
        others = (path.with_stem(f"{path.stem}.kept-{number}") for number in itertools.count(1))
        kept = next(other for other in others if not os.path.lexists(other))
        try:
            path.rename(kept)
        except OSError as error:
            raise cannot_write(folder, error) from error
        warn(f"{path} is not as Playout wrote it, and is kept as {kept.name}.")


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write every file aside, then move them in. The record, moved last, marks a result."""
    staging = folder / _STAGING
    replaces_result = RECORD in files and (folder / RECORD).exists()
    try:
        with tempfile.TemporaryDirectory(prefix=f"{_STAGING}-", dir=folder) as scratch:
            (written := Path(scratch, "files")).mkdir()
            for name, content in files.items():
                (written / name).write_bytes(content)
                flush_to_disk(written / name)
            set_aside(folder, files)
            shutil.rmtree(staging, ignore_errors=True)
            written.rename(staging)
        # From here on, a run that is killed leaves the records that tell whose the tables are.
        if replaces_result:
            with contextlib.suppress(FileNotFoundError):  # An edited record was set aside.
                (folder / RECORD).rename(staging / _EARLIER)
            for name in (*PICTURES, *OPTIONAL):  # The new result may have none.
                if _is_ours(folder / name):
                    (folder / name).unlink()
        for name in sorted(files, key=lambda name: name == RECORD):
            (staging / name).replace(folder / name)
        for path in folder.glob(f"{_STAGING}*"):
            shutil.rmtree(path, ignore_errors=True)
    except OSError as error:
        raise cannot_write(folder, error) from error


def write_file(path: Path, content: bytes, overwrite: bool) -> None:
    """Write one page or picture. It needs no lock, since only Playout's own is replaced unasked."""
    try:
        with atomic_write(path) as temporary:
            temporary.write_bytes(content)
            if not overwrite:
                refuse_foreign(path.parent, [path.name])
    except OSError as error:
        raise cannot_write(path, error) from error


def clear_checkpoint(folder: Path) -> None:
    """Remove what a run kept for resuming."""
    if _is_ours(folder / CHECKPOINT):
        (folder / CHECKPOINT).unlink()
    remove_unfinished(folder / CHECKPOINT)


def _foreign(folder: Path, names: Iterable[str]) -> list[Path]:
    paths = (folder / name for name in names)
    return [path for path in paths if os.path.lexists(path) and not _is_ours(path)]


def _is_ours(path: Path) -> bool:
    """Say whether a file is as Playout wrote it. A table is, if a result's record says so."""
    if not path.is_file():
        return False
    if mark := _MARKS.get(path.suffix.lower()):
        with contextlib.suppress(OSError), path.open("rb") as file:
            marked = mark in file.read(1024)
            return marked and (path.name == CHECKPOINT or not is_edited(path.read_bytes()))
        return False
    staging = path.parent / _STAGING
    records = (path.parent / RECORD, staging / RECORD, staging / _EARLIER)
    if path.stem == Path(SWEEP).stem:
        return vouches_for(path.with_name(SWEEP), path)
    return any(vouches_for(record, path) for record in records)
