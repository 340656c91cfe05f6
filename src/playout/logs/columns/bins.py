"""Cutting a sheet's numeric state columns into bins."""

from functools import cache
from typing import Any

import numpy as np
import polars as pl

from playout.core.arrays import Floats
from playout.core.bins import Edges, read_bins
from playout.core.errors import InputError
from playout.files.numbers import as_numbers
from playout.logs.sheet import Sheet
from playout.logs.thresholds import FEW_VALUES


def binned(sheet: Sheet, spec: Any) -> tuple[Sheet, Edges, list[Floats]]:
    """Replace the binned columns' cells with their bins' numbers, and give their own values too."""
    names = sheet.roles.get("state")
    if not names:
        raise InputError(
            "--bins needs a state, and the log has none. Name it with --column state=NAME."
        )

    @cache
    def values(part: int) -> Floats:
        return sheet.finite_numbers(names[part])

    def is_continuous(part: int) -> bool:
        # One bad cell among numbers is a fault, and must not switch the bins off.
        cells = sheet.frame[names[part]]
        if not cells.dtype.is_nested() and as_numbers(cells).count() <= len(cells) / 2:
            return False
        return bool((values(part) % 1).any()) or len(np.unique(values(part))) > FEW_VALUES

    def extent(part: int) -> tuple[float, float]:
        low, high = np.quantile(values(part), [0.01, 0.99]).tolist()
        if high == low:
            low, high = float(values(part).min()), float(values(part).max())
        return low, high if high > low else low + 1

    edges = read_bins(spec, [sheet.spellings[name] for name in names], is_continuous, extent)
    if not any(edges):
        raise InputError("--bins found no continuous state column. Name one, as in --bins age=8.")
    columns = [
        pl.Series(names[part], np.searchsorted(cuts[1:-1], values(part), side="right"))
        for part, cuts in enumerate(edges)
        if cuts
    ]
    own = [values(part) for part, cuts in enumerate(edges) if cuts]
    return sheet.with_columns(*columns), edges, own
