"""From columns of numbers, names and missing cells to standardised numbers for a regression."""

from dataclasses import dataclass

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.stats.tails import FEW_VALUES

NUMBER, MISSING = -1, -2
MOST_NAMES, _MOST_MARKS = 100, 300
"""Of one column and of all. Rarer names are not told apart."""
FURTHEST = 6.0
"""Standard deviations. A wild value must not decide a fit, or a prediction."""
_FEWEST_ROWS = 3
_SKEWED = 1.5
"""A column that is more skewed than this, as incomes are, enters by its logarithm too."""


@dataclass(frozen=True)
class Features:
    columns: Ints
    kinds: Ints
    """NUMBER for the column's own number; else a mark for MISSING cells, or for this name."""
    centres: Floats
    scales: Floats
    units: Floats
    """Where above 0, the number is taken on a log scale beyond this, as its inverse sinh."""

    @classmethod
    def of(cls, values: Floats, is_text: Bools) -> "Features":
        found: list[tuple[int, int, float, float, float]] = []
        for column, cells in enumerate(values.T):
            known = cells[~np.isnan(cells)]
            marks = {MISSING: len(cells) - len(known)}
            if is_text[column]:
                counts = np.bincount(known.astype(np.int64))
                common = np.argsort(-counts, kind="stable")[:MOST_NAMES]
                # Of two names, one says all.
                common = common[: 1 if np.count_nonzero(counts) == 2 else None]
                marks |= {name: counts[name] for name in np.sort(common).tolist()}
            elif len(known) and np.ptp(known) > 0:
                centre, scale = _centre_and_scale(known)
                found.append((column, NUMBER, centre, scale, 0))
                skew = np.mean(np.clip((known - centre) / scale, -FURTHEST, FURTHEST) ** 3)
                if skew > _SKEWED and len(np.unique(known[:1000])) > FEW_VALUES:
                    unit = float(np.quantile(np.abs(known[known != 0]), 0.1))
                    logs = np.arcsinh(known / unit)
                    found.append((column, NUMBER, *_centre_and_scale(logs), unit))
            for kind, count in marks.items():
                if _FEWEST_ROWS <= count < len(cells):
                    found.append((column, kind, count / len(cells), 0.5, 0))
        shares = sorted((centre for _, kind, centre, *_ in found if kind != NUMBER), reverse=True)
        if len(shares) > _MOST_MARKS:
            found = [one for one in found if one[1] == NUMBER or one[2] > shares[_MOST_MARKS]]
        columns, kinds, centres, scales, units = np.array(found, float).reshape(-1, 5).T
        return cls(columns.astype(np.int64), kinds.astype(np.int64), centres, scales, units)

    def __call__(self, values: Floats) -> Floats:
        """Give a column of ones, and then the features. A missing number is taken as the mean."""
        features = np.ones((len(values), 1 + len(self.columns)))
        cells = features[:, 1:]
        cells[:] = values[:, self.columns]
        marks, kinds = self.kinds != NUMBER, self.kinds[self.kinds != NUMBER]
        if marks.any():
            marked = cells[:, marks]
            cells[:, marks] = np.where(kinds == MISSING, np.isnan(marked), marked == kinds)
        if (logged := self.units > 0).any():
            cells[:, logged] = np.arcsinh(cells[:, logged] / self.units[logged])
        cells -= self.centres
        cells /= self.scales
        cells[np.isnan(cells)] = 0
        return np.clip(features, -FURTHEST, FURTHEST, out=features)


def _centre_and_scale(numbers: Floats) -> tuple[float, float]:
    """Take them without the outer hundredths, where a code such as 99999 may lie."""
    inner = np.clip(numbers, *np.quantile(numbers[:: len(numbers) // 5000 + 1], [0.01, 0.99]))
    inner = inner if np.ptp(inner) > 0 else numbers
    return float(inner.mean()), float(inner.std())
