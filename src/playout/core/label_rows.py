"""A log's labels as an array. They become tuples only when someone asks for them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast, overload

import numpy as np
from numpy.typing import NDArray

from playout.core.arrays import MOST_EXACT, Bools, Floats, Ints
from playout.core.labels import ArrayLabels, Label, read_part

Categories = tuple[tuple[Any, ...], ...]
"""For each column, the names that it holds; none for a column of numbers."""

LABELS_AT_ONCE = 10_000
"""So many are made into Python objects at a time, to bound the memory."""


@dataclass(frozen=True, eq=False)
class LabelRows(ArrayLabels):
    """In a label, a missing number is NaN and a missing name is None."""

    values: Floats
    """A row for each label. A cell is a number, a place among its column's names, or NaN."""
    categories: Categories
    masks: Bools | None = None
    """The actions that are legal with each label, if some are not."""

    @classmethod
    def of(cls, labels: Sequence[Label], categories: Categories) -> "LabelRows":
        """Give labels in these columns. A new name gets the place after the last.

        Raises ValueError for text in a column of numbers, and for another number of parts.
        """
        if isinstance(labels, LabelRows) and labels.categories == categories:
            return labels
        values = np.empty((len(labels), len(categories)))
        columns = zip(*labels, strict=True) if len(labels) else [()] * len(categories)
        for place, (parts, names) in enumerate(zip(columns, categories, strict=True)):
            values[:, place] = _places(parts, names) if names else parts
        return cls(values, categories)

    @classmethod
    def joined(cls, parts: Sequence["LabelRows"]) -> "LabelRows":
        """Put columns side by side."""
        values = np.hstack([part.values for part in parts])
        return cls(values, tuple(names for part in parts for names in part.categories))

    @property
    def is_text(self) -> Bools:
        return np.array(list(map(bool, self.categories)), bool)

    def take(self, rows: Ints | Bools | slice) -> "LabelRows":
        masks = None if self.masks is None else self.masks[rows]
        return replace(self, values=self.values[rows], masks=masks)

    def whole_numbers(self) -> NDArray[np.int64] | None:
        values = self.values
        if (
            self.is_text.any()
            or not ((values == np.floor(values)) & (np.abs(values) <= MOST_EXACT)).all()
        ):
            return None
        return values.astype(np.int64)

    def __len__(self) -> int:
        return len(self.values)

    @overload
    def __getitem__(self, index: int) -> Label: ...

    @overload
    def __getitem__(self, index: slice) -> "LabelRows": ...

    def __getitem__(self, index: int | slice) -> "Label | LabelRows":
        if isinstance(index, slice):
            return self.take(index)
        return tuple(map(_part, self.values[index].tolist(), self.categories))

    def __iter__(self) -> Iterator[Label]:
        for first in range(0, len(self), LABELS_AT_ONCE):
            block = self.values[first : first + LABELS_AT_ONCE]
            yield from zip(*map(_parts, block.T, self.categories), strict=True)


@dataclass(frozen=True, eq=False)
class WholeLabels(ArrayLabels):
    """A simulator's labels, whose numbers may be too large for a float."""

    rows: NDArray[np.int64]

    def whole_numbers(self) -> NDArray[np.int64]:
        return self.rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        rows = self.rows[index]
        return WholeLabels(rows) if isinstance(index, slice) else tuple(rows.tolist())

    def __iter__(self) -> Iterator[Label]:
        for first in range(0, len(self), LABELS_AT_ONCE):
            yield from zip(*self.rows[first : first + LABELS_AT_ONCE].T.tolist(), strict=True)


def labels_at(labels: Sequence[Label], codes: Ints) -> Sequence[Label]:
    """Give a list, unless they are many and can stay in an array."""
    many = len(codes) > LABELS_AT_ONCE and isinstance(labels, ArrayLabels)
    if many and (rows := cast(ArrayLabels, labels).whole_numbers()) is not None:
        return WholeLabels(rows[codes])
    if isinstance(labels, LabelRows):
        return list(labels.take(codes))
    return [labels[code] for code in codes.tolist()]


def _part(value: float, names: tuple[Any, ...]) -> Any:
    if math.isnan(value):
        return None if names else math.nan
    if names:
        return names[int(value)]
    return int(value) if value.is_integer() and abs(value) <= MOST_EXACT else value


def _parts(column: Floats, names: tuple[Any, ...]) -> list[Any]:
    """Give `_part` of each cell, at once for a column of numbers."""
    if not names:
        whole = column == np.floor(column)
        if whole.all() and np.abs(column).max() <= MOST_EXACT:
            return list(column.astype(np.int64).tolist())
        parts = column.tolist()
        for row in np.flatnonzero(whole | np.isnan(column)).tolist():
            parts[row] = _part(parts[row], names)
        return list(parts)
    return [_part(value, names) for value in column.tolist()]


def _places(parts: Sequence[Any], names: tuple[Any, ...]) -> list[float]:
    places = {str(name).casefold(): place for place, name in enumerate(names)}
    places |= {name: place for place, name in enumerate(names)}

    def place(part: Any) -> float:
        if part is None or part != part:
            return math.nan
        name = part if part in places else str(read_part(part)).casefold()
        return places.get(name, len(names))

    return list(map(place, parts))
