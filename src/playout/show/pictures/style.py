"""What all pictures share: size, colours, titles and saving."""

import io
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter

from playout.core.arrays import Floats
from playout.files.digests import BLANK, with_own_digest
from playout.results.folder import MAKER
from playout.show.names import printable, shortened

# Okabe and Ito's palette, which colour-blind readers can tell apart. Values use viridis.
BLUE, SKY, ORANGE, GREEN = "#0072B2", "#56B4E9", "#E69F00", "#009E73"
RED, PINK, YELLOW = "#D55E00", "#CC79A7", "#F0E442"
CYCLE = (BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW, "#000000")
UNVISITED, WALL = "#EEEEEE", "#555555"

WIDTH = 6.2
"""Inches. At this width the text can still be read on a phone."""
MOST_MARKS = 2500
"""More arrows or dots than this would hide the cells."""

CENTRED: dict[str, Any] = {"ha": "center", "va": "center", "in_layout": False}
SLANTED: dict[str, Any] = {"rotation": 35, "ha": "right"}


class Picture(Figure):
    """A figure that shows itself in Jupyter, whether or not pyplot has been set up."""

    def _repr_png_(self) -> bytes:
        return to_png(self)


def new_figure(height: float, width: float = WIDTH) -> Figure:
    return Picture(figsize=(width, height), dpi=130, layout="constrained")


def titled(figure: Figure, title: str) -> Figure:
    lines = textwrap.fill(printable(title)[:240], int(figure.get_figwidth() * 11))
    figure.suptitle(lines, parse_math=False, fontsize=10.5)
    return figure


def to_png(figure: Figure) -> bytes:
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A label's script may have no font.
        if engine := figure.get_layout_engine():  # `savefig` would draw it all twice for this.
            engine.execute(figure)
        figure.set_layout_engine(None)
        try:
            figure.savefig(image, format="png", metadata={"Software": MAKER, "Digest": BLANK})
        finally:
            figure.set_layout_engine(engine)
    return with_own_digest(image.getvalue())


def label(text: object, most: int = 32) -> str:
    """Shorten users' words for an axis. Pass `parse_math=False` with them."""
    return shortened(printable(str(text)), most)


def key_below(figure: Figure, handles: Sequence[Any], **look: Any) -> None:
    if handles:
        look |= {"loc": "outside lower center", "ncols": min(len(handles), 3), "frameon": False}
        # Labels are set afterwards, because Matplotlib drops any that begins with an underscore.
        legend = figure.legend(handles, [""] * len(handles), fontsize=9, **look)
        for text, handle in zip(legend.get_texts(), handles, strict=True):
            text.set(text=handle.get_label(), parse_math=False)


def unvisited_keys(needed: bool | np.bool_, name: str = "not visited") -> list[Patch]:
    return [Patch(facecolor=UNVISITED, edgecolor="#AAAAAA", label=name)] if needed else []


def count_axis(axes: Axes, name: str) -> None:
    """Make the horizontal axis one of counts, on a log scale if they span a power of ten."""
    least, most = axes.dataLim.intervalx
    axes.set_xscale("log" if most >= 10 * least else "linear")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.set_xlabel(name)
    axes.grid(alpha=0.25)


def shade(axes: Axes, values: Floats, name: str, **how: Any) -> Any:
    """Colour a grid by value, and give its colour bar."""
    colours = colormaps["viridis"].with_extremes(bad=UNVISITED)
    image = axes.imshow(np.ma.masked_invalid(values), cmap=colours, interpolation="nearest", **how)
    return axes.figure.colorbar(image, ax=axes, label=name, shrink=0.8)
