"""Testing whether a choice depends on something that its probabilities leave out.

If the probabilities are right, then what happened less its probability is unrelated to anything
that was known beforehand.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import chdtrc

from playout.core.arrays import Bools, Floats, Ints
from playout.logs.roles import squeezed
from playout.logs.sheet import ROW_IDS, may_be_time
from playout.stats.scores import design_effect

_FALSE_ALARM = 0.005
"""For all the columns together. Missing a confounder is worse than naming an idle column."""
_BANDS, _FEW_NUMBERS, _FEWEST_IN_LEVEL = 10, 20, 5


class Surprise(NamedTuple):
    """By step: an event less its probability, and the variance that this should have."""

    residuals: Floats
    variances: Floats

    @classmethod
    def of(cls, happened: Bools, chances: Floats) -> "Surprise":
        return cls(happened - chances, chances * (1 - chances))


def predictors(
    columns: Mapping[str, pl.Series],
    surprises: Iterable[Surprise],
    groups: Ints | None,
    false_alarm: float = _FALSE_ALARM,
) -> list[str]:
    """Name the columns that predict any of the surprises. `groups` is by step."""
    coded = {name: _coded(cells) for name, cells in columns.items() if not _names_rows(cells)}
    if not coded:
        return []
    smallest, tests = dict.fromkeys(coded, 1.0), 0
    for surprise in surprises:
        inflation = design_effect(surprise.residuals, groups)
        for name, (levels, ranks) in coded.items():
            chances = list(_p_values(levels, ranks, surprise, inflation))
            smallest[name], tests = min(smallest[name], *chances), tests + len(chances)
    return sorted((n for n in coded if smallest[n] * tests < false_alarm), key=smallest.__getitem__)


def _names_rows(cells: pl.Series) -> bool:
    """A row's own name or number cannot have guided anyone, unless it is a time."""
    if may_be_time(cells) or not cells.head(1000).is_unique().all() or not cells.is_unique().all():
        return False
    if squeezed(cells.name) in ROW_IDS or re.search("(^|_)(id|index|no|number)$", cells.name):
        return True
    numbers = cells.cast(pl.Float64, strict=False).to_numpy()
    if np.isnan(numbers).all():
        return not cells.cast(pl.String).head(1).str.contains(r"^[-+\d\s.,:/$€£%]{3}").all()
    return bool(np.ptp(numbers) == len(cells) - 1 and not (numbers % 1).any())


def _coded(cells: pl.Series) -> tuple[Ints, Floats]:
    """Give each cell's level, which is a band where there are many, and its centred rank."""
    numbers = cells
    if not cells.dtype.is_numeric():
        text = cells.cast(pl.String).str.strip_chars()
        numbers = text.str.replace(r"^([^.,]*),([^.,]*)$", "${1}.${2}").cast(
            pl.Float64, strict=False
        )
        cells = numbers if numbers.count() > text.count() / 2 else text
    most = _FEW_NUMBERS if cells.dtype.is_numeric() else len(cells) / _FEWEST_IN_LEVEL
    cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
    ranks = cells.rank().to_numpy()
    if cells.n_unique() <= most:
        levels = cells.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    else:
        levels = np.ceil(np.nan_to_num(ranks) * _BANDS / cells.count()).astype(np.int64)
    return levels, np.nan_to_num(ranks - (cells.count() + 1) / 2)


def _p_values(levels: Ints, ranks: Floats, surprise: Surprise, inflation: float) -> Iterator[float]:
    """Test for a trend, and for levels that differ. Of two variances, the larger is the safer."""
    residuals, variances = surprise
    squares = residuals**2
    spread = max(ranks**2 @ squares, ranks**2 @ variances) * inflation
    yield float(chdtrc(1, (ranks @ residuals) ** 2 / spread)) if spread > 0 else 1.0
    sums, seen, due = (np.bincount(levels, one) for one in (residuals, squares, variances))
    spreads = np.maximum(seen, due) * inflation
    sums, spreads = sums[spreads > 0], spreads[spreads > 0]
    if len(sums) > 2 or (len(sums) == 2 and not ranks.all()):
        statistic = (sums**2 / spreads).sum() - sums.sum() ** 2 / spreads.sum()
        yield float(chdtrc(len(sums) - 1, max(statistic, 0)))
