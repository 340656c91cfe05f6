"""`report`: redraw a saved result, or set several side by side."""

import os
from pathlib import Path

from playout.api import options
from playout.api.ranking import distinct_names
from playout.api.result import Result, load
from playout.core.errors import InputError
from playout.results.folder import REPORT, write_file, write_folder

MOST_RUNS = 20


def report(
    *results: options.Folder | Result, out: options.Folder | None = None, overwrite: bool = False
) -> Path:
    """Write one page about result folders or results, and give its path.

    One folder gets its own report and pictures anew. Otherwise the page is `out`, by default
    `report.html` in the current folder. Only a page that Playout made is replaced unasked.
    """
    from playout.show.pictures.catalogue import pngs
    from playout.show.report import MARK, Shown, page

    if not 1 <= len(results) <= MOST_RUNS:
        raise InputError(f"Give from 1 to {MOST_RUNS} result folders.")
    found = [one if isinstance(one, Result) else load(one) for one in results]
    if out is None and len(results) == 1 and not isinstance(results[0], Result):
        folder = options.folder(results[0])
        write_folder(folder, found[0].drawings(), overwrite=True)
        return folder / REPORT

    path = options.folder(REPORT if out is None else out)
    path = path if path.suffix.lower() in (".html", ".htm") else path / REPORT
    if out is None and os.path.exists("result.json") and path.exists():
        raise InputError(f"{path} is this folder's own report. Name another file with --out.")
    names = [one.source if isinstance(one, Result) else os.path.normpath(one) for one in results]
    tails = list(map(os.path.basename, names))
    names = distinct_names(tails if len(set(tails) - {"", "."}) == len(tails) else names)
    shown = [Shown(name, one, pngs(one)) for name, one in zip(names, found, strict=True)]
    write_file(path, page(shown), None if overwrite else MARK.encode())
    return path
