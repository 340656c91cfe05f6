"""The result that the verbs give, and `load`."""

from typing import TYPE_CHECKING

from playout.api import options
from playout.core.errors import InputError
from playout.results import formats
from playout.results.findings import Findings
from playout.results.folder import write_folder
from playout.show import wording

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import RenderableType


class Result(Findings):
    """What a run found, with the means to show and keep it."""

    def plot(self, kind: str | None = None) -> "Figure":
        """Draw the picture that fits best, or the one named: "values" or "policy"."""
        from playout.show.plots import pictures

        drawings = pictures(self)
        if not drawings:
            raise InputError(f"There are no values to draw. {' '.join(self.reasons)}")
        if kind is not None and kind not in drawings:
            raise InputError(f"This result can draw {' or '.join(drawings)}, not {kind!r}.")
        return drawings[kind or next(iter(drawings))](self)

    def save(self, folder: options.Folder, *, overwrite: bool = False) -> None:
        """Write the result and its pictures to a new or empty folder, or over an earlier result."""
        from playout.show.plots import pictures, to_png

        files = {f"{kind}.png": to_png(draw(self)) for kind, draw in pictures(self).items()}
        write_folder(options.folder(folder), files | formats.to_files(self), overwrite)

    def to_json(self) -> str:
        """Give the text of `result.json`."""
        return formats.to_json(self)

    def __repr__(self) -> str:
        return f"<Result: {wording.subject(self)}. {wording.headline(self)}, {self.verdict}>"

    def __str__(self) -> str:
        from rich.console import Console

        console = Console(color_system=None, force_jupyter=False)
        with console.capture() as capture:
            console.print(self)
        return "\n".join(line.rstrip() for line in capture.get().splitlines())

    def __rich__(self) -> "RenderableType":
        from playout.show.terminal import summary

        return summary(self)


def load(folder: options.Folder) -> Result:
    """Read a result that `save` or `--out` wrote."""
    return Result(**formats.read_folder(options.folder(folder)))
