"""Estimates, alone and by state."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from playout.core.arrays import Floats, Ints
from playout.core.labels import Label, as_label, spell
from playout.core.spaces import Space
from playout.files.frames import label_frame

if TYPE_CHECKING:
    import polars as pl

FIGURES = ("mean", "stderr", "low", "high")


@dataclass(frozen=True)
class Estimate:
    """A mean, its standard error and its interval. A figure that is not known is None."""

    mean: float | None = None
    stderr: float | None = None
    low: float | None = None
    high: float | None = None
    visits: int | None = None

    @classmethod
    def of(cls, figures: Floats, visits: int | None = None) -> "Estimate":
        mean, stderr, low, high = (None if math.isnan(x) else x for x in figures.tolist())
        return cls(mean, stderr, low, high, visits)

    def negated(self) -> "Estimate":
        mean, low, high = (None if x is None else 0 - x for x in (self.mean, self.high, self.low))
        return Estimate(mean, self.stderr, low, high)


@dataclass(frozen=True, eq=False, repr=False)
class Values(Mapping[Any, Estimate]):
    """Estimates by state, or by state and action: `values[state]`, `values[state, action]`.

    A state is given as the source shows it, or as its numbers in a row. One that was never
    visited is absent.
    """

    state_space: Space
    action_space: Space
    states: NDArray[Any]
    """A label in each row, sorted."""
    actions: Ints | None
    figures: Floats
    """The four FIGURES in each row; NaN where not known."""
    visits: Ints | None
    """None for exact values."""

    @cached_property
    def _rows(self) -> dict[Label, int]:
        labels = map(tuple, self.states.tolist())
        if self.actions is None:
            return {label: row for row, label in enumerate(labels)}
        pairs = zip(labels, self.actions.tolist(), strict=True)
        members = self.action_space.members
        return {label + members[action]: row for row, (label, action) in enumerate(pairs)}

    def __getitem__(self, key: Any) -> Estimate:
        try:
            if self.actions is None:
                label = as_label(self.state_space.in_order(key))
            elif isinstance(key, tuple) and len(key) == 2:
                label = as_label(
                    [self.state_space.in_order(key[0]), self.action_space.in_order(key[1])]
                )
            else:
                label = as_label(key)
        except ValueError:
            raise KeyError(key) from None
        if label not in self._rows:
            raise KeyError(f"{spell(label)} has no value: no episode that counts visited it")
        row = self._rows[label]
        return Estimate.of(
            self.figures[row], None if self.visits is None else int(self.visits[row])
        )

    def __iter__(self) -> Iterator[Any]:
        parts = len(self.state_space.columns)
        for label in self._rows:
            state, action = (p[0] if len(p) == 1 else p for p in (label[:parts], label[parts:]))
            yield state if self.actions is None else (state, action)

    def __len__(self) -> int:
        return len(self.states)

    def __repr__(self) -> str:
        return f"<Values: {len(self)} {'states' if self.actions is None else 'state-action pairs'}>"

    def most_visited(self, count: int) -> Ints:
        """Give the rows of up to `count` entries, in their usual order."""
        if self.visits is None:
            return np.arange(min(count, len(self)))
        return np.sort(np.argsort(-self.visits, kind="stable")[:count])

    def to_frame(self) -> "pl.DataFrame":
        """Give a Polars data frame with the columns of `values.csv` or `action_values.csv`."""
        import polars as pl

        columns: dict[str, Any] = dict(zip(FIGURES, self.figures.T, strict=True))
        columns["visits"] = pl.Series(
            [None] * len(self) if self.visits is None else self.visits, dtype=pl.Int64
        )
        return label_frame(self.state_space, self.states, self.action_space, self.actions, columns)


def figures_of(estimate: Estimate) -> dict[str, float | None]:
    return {name: getattr(estimate, name) for name in FIGURES}
