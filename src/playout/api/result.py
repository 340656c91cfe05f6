"""The result that the verbs give, and `load`."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from playout.core.errors import InputError
from playout.files.locks import locked
from playout.options import readers as read
from playout.results import formats
from playout.results.findings import Findings
from playout.results.folder import REPORT, check_folder, write_folder
from playout.show.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import RenderableType


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(Findings):
    """What a run found, with the means to show and keep it."""

    loaded: bool = field(default=False, compare=False)
    """Whether it was read from a folder, as it is when `resume` finds the run finished."""
    folder: Path | None = field(default=None, compare=False)
    """Where it is kept, if anywhere."""

    def plot(self, kind: str | None = None) -> "Figure":
        """Draw the picture that fits best, or the one named, as in "values" or "learning"."""
        from playout.show.pictures.catalogue import pictures

        kinds = pictures(self)
        if not kinds:
            raise InputError(f"There are no values to draw. {' '.join(self.reasons)}")
        if kind is not None and kind not in kinds:
            raise InputError(f"This result can draw {' or '.join(kinds)}, not {kind!r}.")
        return kinds[kind or next(iter(kinds))].titled(self)

    def save(self, folder: read.Folder, *, overwrite: bool = False) -> None:
        """Write the result and its report to a new or empty folder, or over an earlier result."""
        with locked(path := read.path("`save`", folder)):
            check_folder(path, overwrite)
            write_folder(path, replace(self, folder=path).files())

    def files(self) -> dict[str, bytes]:
        """Give the content of each file that `save` writes, by name."""
        return self.drawings() | formats.to_files(self)

    def drawings(self) -> dict[str, bytes]:
        """Give the content of `report.html` and of each picture, by file name."""
        from playout.show.report import Shown, page

        shown = Shown.of(self.source, self, self.folder)
        return {f"{kind}.png": png for kind, png in shown.pngs.items()} | {REPORT: page([shown])}

    def to_json(self) -> str:
        """Give the text of `result.json`."""
        return formats.to_files(self)[formats.RECORD].decode()

    def __repr__(self) -> str:
        return f"<Result: {Summary.of(self).answer} Verdict: {self.verdict}>"

    def __str__(self) -> str:
        return self.summary()

    def summary(self, *, verbose: bool = False) -> str:
        """Give the answer as text. With `verbose`, add every assumption and diagnostic."""
        from playout.show.terminal import as_text, summary

        return as_text(summary(self, verbose))

    def _repr_html_(self) -> str:
        from playout.show.report import Shown, inline

        return inline(Shown.of(self.source, self, self.folder))

    def __rich__(self, verbose: bool = False) -> "RenderableType":
        from playout.show.terminal import summary

        return summary(self, verbose)


def load(folder: read.Folder) -> Result:
    """Read a result that `save` or `--out` wrote."""
    path = read.path("`load`", folder)
    result = Result(**formats.read_folder(path), loaded=True, folder=path)
    with formats.reading(path / formats.RECORD):
        # Settings and diagnostics have no fixed types, so they are tried.
        result.summary(verbose=True)
    return result
