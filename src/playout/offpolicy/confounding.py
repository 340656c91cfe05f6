"""Testing whether a choice depends on something that its probabilities leave out.

If the probabilities are right, then what happened less its probability is unrelated to anything
that was known beforehand.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import chdtrc

from playout.core.arrays import Bools, Floats, Ints
from playout.files.numbers import as_numbers
from playout.logs.columns.steps import calendar
from playout.logs.roles import squeezed
from playout.logs.sheet import ROW_IDS, may_be_time
from playout.logs.thresholds import FEW_VALUES
from playout.offpolicy.covariates import Covariates
from playout.stats.independence import FALSE_ALARM
from playout.stats.scores import design_effect

_BANDS = 10


class Surprise(NamedTuple):
    """By step: an event less its probability, and the variance that this should have."""

    residuals: Floats
    variances: Floats

    @classmethod
    def of(cls, happened: Bools, chances: Floats) -> "Surprise":
        return cls(happened - chances, chances * (1 - chances))

    def sampled(self, weights: Floats) -> "Surprise":
        """Allow for sampling weights, since the probabilities are those of the population."""
        return Surprise(self.residuals * weights, self.variances * weights**2)


def predictors(
    columns: Mapping[str, pl.Series], surprises: Iterable[Surprise], groups: Ints | None
) -> list[str]:
    """Name the columns that predict any of the surprises. `groups` is by step."""
    coded = {name: _codings(cells) for name, cells in columns.items() if not _names_rows(cells)}
    if not coded:
        return []
    smallest, tests = dict.fromkeys(coded, 1.0), 0
    for surprise in surprises:
        inflation = design_effect(surprise.residuals, groups)
        for name, (ranks, codings) in coded.items():
            chances = [_trend(ranks, surprise, inflation)]
            chances += [levels_differ(levels, surprise, inflation) for levels in codings]
            smallest[name], tests = min(smallest[name], *chances), tests + len(chances)
    return sorted((n for n in coded if smallest[n] * tests < FALSE_ALARM), key=smallest.__getitem__)


def telling_levels(covariates: Covariates, surprises: Sequence[Surprise]) -> list[Ints]:
    """Find the groups, and the used columns of names or ids, whose levels still predict a surprise.

    A model cannot learn a group that its fold lacks, the rarest of many names, or numbers that are
    only names.
    """
    groups, found = covariates.log.step_groups, []

    def p_value(levels: Ints, groups: Ints | None) -> float:
        each = (
            levels_differ(levels, one, design_effect(one.residuals, groups)) for one in surprises
        )
        return min(each) * len(surprises)

    if groups is not None and p_value(groups, None) < FALSE_ALARM:
        found.append(groups)
    columns = () if covariates.are_countable else covariates.present.values.T
    for cells in columns:
        if not (cells % 1 > 0).any():
            names, levels = np.unique(cells, return_inverse=True)
            many = _BANDS < len(names) <= len(cells) / 2
            if many and p_value(levels, groups) * len(columns) < FALSE_ALARM:
                found.append(levels)
    return found


def levels_differ(levels: Ints, surprise: Surprise, inflation: float = 1.0) -> float:
    """Give the p-value for steps of one level being alike. Of two variances, the larger is used."""
    residuals, variances = surprise
    sums, seen, due = (np.bincount(levels, one) for one in (residuals, residuals**2, variances))
    spreads = np.maximum(seen, due) * inflation
    if np.count_nonzero(spreads) <= FEW_VALUES:
        sums, spreads = sums[spreads > 0], spreads[spreads > 0]
        statistic = (sums**2 / spreads).sum() - sums.sum() ** 2 / max(spreads.sum(), 1e-300)
        return float(chdtrc(max(len(sums) - 1, 1), max(statistic, 0)))
    # Levels may be too small for that, so sum the products of all pairs within them, and take the
    # chi-square distribution with the same three moments.
    pairs = np.maximum(spreads**2 - inflation**2 * np.bincount(levels, variances**2), 0)
    pairs *= np.bincount(levels) > 1
    if not pairs.sum() > 1e-100:
        return 1.0
    score = (sums @ sums - inflation * seen.sum()) / np.sqrt(2 * pairs.sum())
    freedom = pairs.sum() ** 3 / (pairs**1.5).sum() ** 2
    return float(chdtrc(freedom, max(freedom + score * np.sqrt(2 * freedom), 0)))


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


def _codings(cells: pl.Series) -> tuple[Floats, list[Ints]]:
    """Give each cell's centred rank, and its level in each way of grouping that may matter."""
    cells, *parts = calendar(cells).values() or [cells]
    if not cells.dtype.is_numeric():
        text = cells.cast(pl.String).str.strip_chars()
        numbers = as_numbers(text)
        cells = numbers if numbers.count() > text.count() / 2 else text
    cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
    ranks, count = cells.rank().to_numpy(), cells.n_unique()
    exact = [cells] if count <= len(cells) / 2 else []
    exact += [part.floor() for part in parts]  # A time of day counts by its hour.
    codings: list[Ints] = [
        one.rank("dense").fill_null(0).to_numpy().astype(np.int64) for one in exact
    ]
    if count > FEW_VALUES:
        codings.append(np.ceil(np.nan_to_num(ranks) * _BANDS / cells.count()).astype(np.int64))
    return np.nan_to_num(ranks - (cells.count() + 1) / 2), codings


def _trend(ranks: Floats, surprise: Surprise, inflation: float) -> float:
    residuals, variances = surprise
    spread = max(ranks**2 @ residuals**2, ranks**2 @ variances) * inflation
    return float(chdtrc(1, (ranks @ residuals) ** 2 / spread)) if spread > 0 else 1.0
