"""Racetrack maps: the ones that come with Playout, and reading others."""

import os
import re
from pathlib import Path

import numpy as np

from playout.core.errors import InputError

Track = str | os.PathLike[str] | list[str]

MOST_CELLS = 40_000

TRACKS = {name: Path(__file__).with_name(f"{name}.txt") for name in ("corner", "hairpin")}

_LEGEND = "A track has a line for each row, of x (wall), . (road), s (start) and g (goal)."


def read_track(track: Track) -> list[str]:
    """Give the rows of a track, given by its name, its file or its rows."""
    drawn = "\n".join(map(str, track)) if isinstance(track, list | tuple) else None
    name = "The track" if drawn else str(track)
    try:
        text = drawn or TRACKS.get(name, Path(name)).expanduser().read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not text in UTF-8"
        raise InputError(
            f"Cannot read the track {name}: {cause}. Give {', '.join(TRACKS)} or a text file."
        ) from error
    lines = [
        (n, line.strip().lower()) for n, line in enumerate(text.splitlines(), 1) if line.strip()
    ]
    size = re.fullmatch(r"dim:\s*(\d+)\s+(\d+)", lines[0][1]) if lines else None
    if size:
        del lines[0]
    for number, line in lines:
        if stray := re.search(r"[^x.sg]", line):
            raise InputError(f"{name}, line {number} has {stray[0]!r}. {_LEGEND}")
        if len(line) != len(lines[0][1]):
            raise InputError(
                f"{name}, line {number} has {len(line)} cells, and the first row has "
                f"{len(lines[0][1])}. Fill it out with x."
            )
    rows = [line for _, line in lines]
    if not all(any(cell in row for row in rows) for cell in "sg"):
        raise InputError(f"{name} needs a start and a goal. {_LEGEND}")
    if size and (int(size[1]), int(size[2])) != (len(rows), len(rows[0])):
        raise InputError(
            f"{name} says {size[0]!r}, and has {len(rows)} rows of {len(rows[0])}. Mend that line, "
            "or remove it."
        )
    if len(rows) * len(rows[0]) > MOST_CELLS:
        raise InputError(f"{name} has over {MOST_CELLS:,} cells, which is the limit.")
    _check_connected(name, rows)
    return rows


def _check_connected(name: str, rows: list[str]) -> None:
    from scipy import ndimage

    cells = np.array(list(map(list, rows)))
    regions, _ = ndimage.label(cells != "x", np.ones((3, 3)))
    if not np.isin(regions[cells == "s"], regions[cells == "g"]).any():
        raise InputError(f"In {name} no road leads from a start to a goal. Open one.")
