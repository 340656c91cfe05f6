"""A table's cells before they are understood, with the place that each came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from playout.core.cells import plain_name, unescape
from playout.core.errors import InputError

ROW, FILE = " row", " file"
"""Columns that Playout adds. No plain name has a space."""


@dataclass(frozen=True)
class Sheet:
    frame: pl.DataFrame
    """The columns that play a role, under their plain names, and ROW and FILE."""
    roles: dict[str, list[str]]
    spellings: dict[str, str]
    """Every column's name as it was written."""
    files: Sequence[str]
    from_text: bool = False
    """Whether formulas were escaped, as they are in CSV."""
    decimal_comma: bool = False
    """Whether a comma in a number marks the decimals, when nothing else can tell."""

    @classmethod
    def of(
        cls,
        columns: Sequence[pl.Series],
        header: Sequence[str],
        roles: dict[str, list[str]],
        file: str,
        first_row: int,
    ) -> "Sheet":
        """Keep the columns that have a role, and the rows that are not blank."""
        used = {name for names in roles.values() for name in names}
        spellings = {plain_name(cell): unescape(cell.strip()) for cell in header}
        named = zip(map(plain_name, header), columns, strict=True)
        frame = pl.DataFrame([column.alias(name) for name, column in named if name in used])
        frame = frame.with_row_index(ROW, first_row).with_columns(pl.lit(0, pl.UInt32).alias(FILE))
        blank = is_blank(frame[roles["reward"][0]])
        if blank.any():
            for column in columns:
                blank &= is_blank(column)
            frame = frame.filter(~blank)
        return cls(frame, roles, spellings, [file])

    @classmethod
    def joined(cls, sheets: Sequence["Sheet"]) -> "Sheet":
        first = sheets[0]
        for sheet in sheets:
            if sheet.roles != first.roles:
                raise InputError(
                    f"{sheet.files[0]} has columns for {', '.join(sheet.roles)}, and "
                    f"{first.files[0]} for {', '.join(first.roles)}. Give them the same columns."
                )
        if len(sheets) == 1:
            return first
        mixed = [n for n in first.frame.columns if len({s.frame[n].dtype for s in sheets}) > 1]
        frames = [
            sheet.frame.select(first.frame.columns).with_columns(
                pl.lit(number, pl.UInt32).alias(FILE),
                *(sheet.frame[name].cast(pl.String) for name in mixed),
            )
            for number, sheet in enumerate(sheets)
        ]
        return replace(first, frame=pl.concat(frames), files=[sheet.files[0] for sheet in sheets])

    def place(self, row: int) -> str:
        return f"{self.files[self.frame[FILE][int(row)]]}, row {self.frame[ROW][int(row)]}"

    def fault(self, row: int, column: str, problem: str) -> InputError:
        """Name a cell and what is wrong with it. `{}` stands for its content."""
        cell = self.frame[column].slice(int(row), 1)
        if is_blank(cell).item():
            problem = "the cell is empty. Fill it in, or remove its episode"
        problem = problem.replace("{}", repr(str(cell.item()).strip()[:40]), 1)
        return InputError(f"{self.place(row)}, column {self.spellings[column]}: {problem}.")


def is_blank(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.String, pl.Categorical):
        return (column.cast(pl.String).str.strip_chars() == "").fill_null(True)
    return (
        column.is_null() | column.is_nan().fill_null(True)
        if column.dtype.is_float()
        else column.is_null()
    )
