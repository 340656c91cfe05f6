"""Reading states and `adjust` columns, which may be continuous, text or missing."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from playout.core.arrays import MOST_EXACT, Ints
from playout.core.label_rows import LabelRows
from playout.core.labels import Label, distinct_labels
from playout.files.cells import as_text
from playout.files.numbers import SAMPLE_ROWS, readings
from playout.logs.coding import combined, dense, distinct_rows
from playout.logs.columns.labels import read_column
from playout.logs.sheet import MISSING, Sheet
from playout.logs.thresholds import FEW_VALUES, MOSTLY

MANY_VALUES = 100
"""A column of numerals with more distinct cells than this holds quantities, and not names."""
_NO_NUMBER = f"(?i)^({MISSING}|n/a|null|none|<na>|[.?-]|)$"
"""Among many numbers, these stand for a missing one."""
_CODE = r"^\s*[-+]?(0[0-9]|[0-9]{16})"
"""Digits that are a name, which a number would not keep."""

Coded = tuple[Ints, LabelRows]
"""Each row's code, and each code's label. Codes sort as their labels do."""


def read_states(sheet: Sheet, names: Sequence[str]) -> Coded:
    if not names:
        return np.zeros(sheet.frame.height, np.int32), LabelRows(np.zeros((1, 1)), ((),))
    parts = [part for name in names for part in _read(sheet, name, alone=len(names) == 1)]
    if len(parts) == 1:
        return parts[0]
    codes, rows = dense(combined([codes for codes, _ in parts]))
    return codes, LabelRows.joined([labels.take(own[rows]) for own, labels in parts])


def _read(sheet: Sheet, name: str, alone: bool) -> Iterator[Coded]:
    """Give a column's parts. Numbers are read all at once, and anything else cell by cell."""
    column = sheet.frame[name]
    parts = [_numbers(sheet, name, part) for part in _parts(column)]
    if not parts or any(part is None for part in parts):
        codes, labels = read_column(sheet, name, alone)
        rows = _as_rows(labels)
        merged, firsts = distinct_rows(rows.values)  # Several words may have become missing.
        yield merged[codes], rows.take(firsts)
        return
    for numbers in parts:
        assert numbers is not None
        if numbers.dtype.kind == "f":
            sheet.refuse(name, np.isinf(numbers), "{} is not a finite number")
            distinct, codes = np.unique(numbers + 0.0, return_inverse=True)  # -0.0 is 0.0.
        else:
            codes, firsts = dense(numbers)
            distinct = numbers[firsts].astype(float)
        yield codes.astype(np.int32, copy=False), LabelRows(distinct[:, None], ((),))


def _parts(column: pl.Series) -> list[pl.Series]:
    """Split lists that have one length. Give none for other nested cells."""
    if not column.dtype.is_nested():
        return [column]
    lists = column.arr.to_list() if column.dtype == pl.Array else column
    if lists.dtype != pl.List or lists.has_nulls() or lists.list.len().n_unique() > 1:
        return []
    return [lists.list.get(place) for place in range(len(lists[0]))]


def _numbers(sheet: Sheet, name: str, cells: pl.Series) -> NDArray[Any] | None:
    if cells.dtype == pl.Float32:  # By its digits, so that a 32-bit 0.1 is 0.1.
        return cells.cast(pl.String).cast(pl.Float64).to_numpy()
    if cells.dtype.is_float():
        return cells.cast(pl.Float64).to_numpy()
    if cells.dtype.is_integer() or cells.dtype == pl.Boolean:
        ends: list[Any] = [cells.min() or 0, cells.max() or 0]
        if max(map(abs, ends)) >= MOST_EXACT:
            return None
        return cells.cast(pl.Int64).to_numpy()
    if cells.dtype.is_nested() or cells.dtype.is_temporal():
        return None
    text = as_text(cells).alias(name)
    sample = text.gather_every(len(text) // SAMPLE_ROWS + 1).unique()
    ambiguous = sheet.decimal_comma and len(readings(sample)) > 1
    if len(sample) <= MANY_VALUES and not ambiguous:
        return None
    if sample.str.contains("%").any():
        text = text.str.strip_chars_end("% ")
    numbers = sheet.with_columns(text).numbers(name, grouped=True)
    has_fractions = (numbers > np.floor(numbers)).any()
    if not has_fractions and text.str.contains(_CODE).any():
        return None
    odd = np.isnan(numbers)
    odd[odd] = ~text.filter(odd).str.strip_chars().str.contains(_NO_NUMBER).fill_null(True)
    if odd.any() and odd.mean() < 1 - MOSTLY and has_fractions:
        problem = "{} is not a number, and the others are. Mend it, or leave it empty"
        sheet.refuse(name, odd, problem)
    return None if odd.any() else numbers


def _as_rows(labels: Sequence[Label]) -> LabelRows:
    columns, categories = [], []
    for parts in zip(*labels, strict=True):
        others = {p for p in parts if isinstance(p, str) or abs(p or 0) >= MOST_EXACT}
        many = len(parts) > FEW_VALUES + len(others)
        if many and all(re.match(_NO_NUMBER, str(part)) for part in others):
            parts, others = tuple(None if part in others else part for part in parts), set()
        names = distinct_labels((part,) for part in parts if part is not None) if others else []
        columns.append(parts)
        categories.append(tuple(name for (name,) in names))
    return LabelRows.of(list(zip(*columns, strict=True)), tuple(categories))
