"""Finding the header of a delimited text file, which may have a title above it."""

import csv
import itertools
from collections.abc import Callable, Iterator, Sequence

TITLE_LINES = 100
"""The header is looked for this far down."""

_SEPARATORS = ",;\t|"


def find_header(
    lines: Iterator[str], is_header: Callable[[Sequence[str]], bool]
) -> tuple[int, str, list[str]]:
    """Read through the header. Give the number of lines above it, the separator and its cells.

    If no line is a header, give the first widest one, for the caller to complain about.
    """
    widest: tuple[int, str, list[str]] = (0, ",", [])
    for above, line in enumerate(itertools.islice(lines, TITLE_LINES)):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if len(cells) > 1 and is_header(cells):
                return above, separator, cells
            if len(cells) > len(widest[2]) and any(map(str.strip, cells)):
                widest = (above, separator, cells)
    return widest
