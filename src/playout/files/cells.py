"""A table's cells, with the file, row and column that each came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self, TypeVar

import numpy as np
import polars as pl

from playout.core.arrays import Bools, Floats, Ints
from playout.core.errors import InputError
from playout.core.labels import plain_name, unescape
from playout.files.numbers import plain_numerals, readings

ROW, FILE = " row", " file"
"""The columns that say where a row came from. No plain name has a space, so none can clash."""

_Value = TypeVar("_Value")


@dataclass(frozen=True, kw_only=True)
class Cells:
    """Columns under their plain names, beside ROW and FILE. Errors name the cell at fault."""

    frame: pl.DataFrame
    header: Sequence[str]
    """As it was written, with the columns that `frame` leaves out."""
    files: Sequence[str]
    escaped: bool = False
    """Whether text that looks like a formula has an apostrophe in front, as it has in CSV."""
    decimal_comma: bool = False
    """Whether a comma in a number marks the decimals, when nothing else can tell."""

    if_empty: ClassVar[str] = "Fill it in, or remove the row"

    @cached_property
    def spellings(self) -> dict[str, str]:
        """Each column's name as it was written, by its plain name."""
        return {plain_name(cell): unescape(cell.strip()) for cell in self.header}

    def with_columns(self, *columns: pl.Series) -> Self:
        return replace(self, frame=self.frame.with_columns(columns))

    def place(self, row: int) -> str:
        return f"{self.files[self.frame[FILE][int(row)]]}, row {self.frame[ROW][int(row)]}"

    def fault(self, row: int, name: str, problem: str) -> InputError:
        """Name a cell and what is wrong with it. In `problem`, `{}` stands for its content."""
        cell = self.frame[name].slice(int(row), 1)
        if is_blank(cell).item():
            problem = f"the cell is empty. {self.if_empty}"
        else:
            text = as_text(cell).item().strip()
            if cell.dtype.is_float():  # It was most likely written as 75, and not as 75.0.
                text = text.removesuffix(".0")
            problem = problem.replace("{}", repr(text[:40]), 1)
        return InputError(f"{self.place(row)}, column {self.spellings[name]}: {problem}.")

    def refuse(self, name: str, bad: Bools | pl.Series, problem: str = "") -> None:
        """Raise at the first marked cell. An empty cell needs no `problem`."""
        if bad.any():
            raise self.fault(int(np.argmax(np.asarray(bad))), name, problem)

    def read_distinct(self, name: str, read: Callable[[str], _Value]) -> tuple[Ints, list[_Value]]:
        """Call `read` once on each distinct cell's text. Give each row's index, and the values.

        `read` may raise ValueError with the problem.
        """
        column = self.frame[name]
        self.refuse(name, column.is_null())
        column = column if column.dtype.is_integer() else as_text(column)
        rows, values = column.arg_unique(), []
        distinct = column.gather(rows)
        for row, text in zip(rows, self._cleaned(distinct.cast(pl.String)), strict=True):
            try:
                if not text:
                    raise ValueError
                values.append(read(text))
            except ValueError as error:
                raise self.fault(row, name, str(error)) from None
        indices = pl.int_range(len(rows), dtype=pl.Int32, eager=True)
        return column.replace_strict(distinct, indices).to_numpy(), values

    def _cleaned(self, text: pl.Series) -> list[str]:
        """Remove padding and escapes, and write numbers with a decimal point."""
        text = text.str.strip_chars()
        if self.escaped:
            text = pl.Series(list(map(unescape, text)), dtype=pl.String)
        if self.decimal_comma and text.str.contains(r"^-?[0-9.]+,[0-9]+$").any():
            text = plain_numerals(text, decimal_comma=True).fill_null(text)
        return text.to_list()

    def numbers(self, name: str, grouped: bool = False) -> Floats:
        """Give NaN for a cell that is no number, and refuse a column whose marks are ambiguous.

        If the column is `grouped`, 1,250 is over a thousand unless the file has decimal commas.
        """
        column = self.frame[name]
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            return column.cast(pl.Float64).to_numpy()
        text = scalar_text(column)
        first, *others = readings(text)
        if others:
            marked = (first != others[0]).fill_null(False)
            if text.str.contains(",", literal=True).any():
                first = others[0] if self.decimal_comma else first
                unclear = not (self.decimal_comma or grouped)
            else:  # A program that writes decimals gives 250.000 beside 1.250, or 250 beside 1.25.
                padded = (marked & text.str.ends_with("0")).any()
                bare = text.str.contains("^[+-]?[1-9][0-9]{2}$").any()
                unclear = self.decimal_comma or (padded and bare)
            problem = (
                "the mark in {} may be for decimals or thousands. Remove the marks of thousands, "
                "or write a fourth decimal"
            )
            self.refuse(name, marked & unclear, problem)
        if first.count() < text.count():
            mixed = first.is_null() & text.str.contains("^-?[0-9]+[.,][0-9]+$").fill_null(False)
            self.refuse(name, mixed, "{} mixes a decimal comma with decimal points. Use one kind")
        return first.to_numpy()

    def probabilities(self, name: str) -> Floats:
        """Give NaN for a cell that is no number. These have no thousands, and may be fractions."""
        column = self.frame[name]
        if column.dtype.is_numeric():
            return column.cast(pl.Float64).to_numpy()
        text = scalar_text(column).str.replace(",", ".", literal=True)
        fraction = r"\s*/\s*([0-9]*[1-9][0-9]*)$"
        divisors = text.str.extract(fraction).cast(pl.Float64).fill_null(1)
        return (readings(text.str.replace(fraction, ""))[0] / divisors).to_numpy()


def numbered_frame(
    header: Sequence[str],
    columns: Sequence[pl.Series],
    first_row: int,
    keep: Callable[[pl.Series], bool] = lambda _: True,
) -> pl.DataFrame:
    """Make the frame of `Cells`, without blank rows and columns that lack a name of their own."""
    names = list(map(plain_name, header))
    named = [
        column.alias(name)
        for name, column in zip(names, columns, strict=True)
        if name and names.count(name) == 1
    ]
    frame = pl.DataFrame(list(filter(keep, named))).with_row_index(ROW, first_row)
    frame = frame.with_columns(pl.lit(0, pl.UInt32).alias(FILE))
    blank = pl.repeat(True, frame.height, eager=True)
    for column in sorted(columns, key=lambda one: not one.dtype.is_numeric()):  # quickest first
        blank &= is_blank(column)
        if not blank.any():
            return frame
    return frame.filter(~blank)


def is_blank(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.String, pl.Categorical):
        return (column.cast(pl.String).str.strip_chars() == "").fill_null(True)
    if column.dtype.is_float():
        return column.is_nan().fill_null(True)
    return column.is_null()


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype == pl.Duration:
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
        return pl.Series(column.name, cells, pl.String)
    return column.cast(pl.String)


def scalar_text(column: pl.Series) -> pl.Series:
    """Give cells that should hold one value each as text without padding."""
    if column.dtype in (pl.List, pl.Array):  # Replay buffers keep a number as an array of one.
        parts = column.arr.to_list() if column.dtype == pl.Array else column
        column = parts.list.first() if (parts.list.len() == 1).all() else column
    return as_text(column).str.strip_chars()
