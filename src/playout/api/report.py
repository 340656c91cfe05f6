"""`report`: redraw a saved result, or set several side by side."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from playout.api.result import Result, load
from playout.core.errors import InputError
from playout.files.locks import locked
from playout.options import readers as read
from playout.problems.policies import distinct_names
from playout.results.folder import REPORT, refuse_foreign, write_file, write_folder
from playout.results.formats import RECORD, reading

if TYPE_CHECKING:
    from playout.show.report import Shown


def report(
    *results: read.Folder | Result, out: read.Folder | None = None, overwrite: bool = False
) -> Path:
    """Write one page about result folders or results, and give its path.

    One folder gets its own report and pictures anew. Otherwise the page is `out`, by default
    `report.html` in the current folder. Only a page that Playout made is replaced unasked.
    """
    from playout.show.report import page

    if not results:
        raise InputError("Give at least one result folder.")
    if out is None and len(results) == 1 and not isinstance(results[0], Result):
        return _redraw(read.path("`report`", results[0]), overwrite)

    path = read.path("--out", REPORT if out is None else out)
    path = path if path.suffix.lower() in (".html", ".htm") else path / REPORT
    if out is None and os.path.exists(RECORD) and path.exists():
        raise InputError(f"{path} is this folder's own report. Name another file with --out.")
    names = [
        one.source if isinstance(one, Result) else os.path.normpath(read.path("`report`", one))
        for one in results
    ]
    tails = list(map(os.path.basename, names))
    names = distinct_names(tails if len(set(tails) - {"", "."}) == len(tails) else names)
    write_file(path, page(list(map(_shown, names, results))), overwrite)
    return path


def _redraw(folder: Path, overwrite: bool) -> Path:
    with locked(folder):
        result = load(folder)
        with reading(folder / RECORD):
            drawings = result.drawings()
        if not overwrite:
            refuse_foreign(folder, drawings)
        write_folder(folder, drawings)
    return folder / REPORT


def _shown(name: str, given: read.Folder | Result) -> "Shown":
    from playout.show.report import Shown

    if isinstance(given, Result):
        return Shown.of(name, given, given.folder)
    result = load(given)
    with reading(read.path("`report`", given) / RECORD):
        return Shown.of(name, result, result.folder)
