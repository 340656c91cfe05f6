"""Reading CSV and TSV files. Polars parses them, once the header has been found."""

import csv
import gzip
import io
import itertools
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from playout.core.errors import InputError
from playout.files.numbers import SAMPLE_ROWS, shows_decimal_point

TITLE_LINES = 100
"""The header is looked for this far down."""
READ_ERRORS = (OSError, EOFError, UnicodeError, csv.Error, zlib.error, pl.exceptions.PolarsError)

_SEPARATORS = ",;\t|"
_BYTES_AT_ONCE = 1 << 18
_OPEN_QUOTE = "opens a quote that does not close where its cell ends. Close it there, or remove it."
_LONG_ROW = "has more cells than the header. Put quotes around a cell that holds the separator."

IsHeader = Callable[[Sequence[str]], bool]
IsQuantity = Callable[[str, pl.Series], bool]
"""Says, from a column's name and first cells, that it holds no names such as `1.10`."""


class DelimitedFile(NamedTuple):
    """A file whose header has been found."""

    path: Path
    source: Path | bytes
    """The path in full, or the content of a pipe."""
    separator: str
    line_end: str
    header: list[str]
    first_row: int
    """The number of the row below the header, as a spreadsheet shows it."""
    sample: list[list[str]]
    """The first rows below the header."""

    @property
    def decimal_comma(self) -> bool:
        return self.separator == ";"

    def read_columns(self, is_quantity: IsQuantity) -> list[pl.Series]:
        """Read every row. Text is twice as slow, so columns have types where that loses nothing."""
        types = [self._type(place, is_quantity) for place in range(len(self.header))]
        try:
            *columns, spare = self._read(types)
        except READ_ERRORS as error:
            raise cannot_read(self.path, error) from error
        for place, cells in enumerate(columns):
            if cells.dtype == pl.String and cells.str.contains_any(['"', "\r", "\n"]).any():
                self._refuse(self._holds_rows(cells), _OPEN_QUOTE)
                columns[place] = cells.str.replace(r'^\s+"(.*)"\s*$', "${1}")  # padded quotes
        if spare.count():
            self._refuse(spare.cast(pl.String).str.strip_chars() != "", _LONG_ROW)
        return columns

    def _read(self, types: list[type[pl.DataType]]) -> list[pl.Series]:
        if pl.Int64 in types and self._has_cell('[ "-]?0[0-9]'):  # 007 would be read as 7.
            types = [pl.String if kind == pl.Int64 else kind for kind in types]
        try:
            return self._parse([*types, pl.Boolean], quoted=True)
        except pl.exceptions.ComputeError:  # The later rows are not like the first.
            quoted = self._has_cell('"')  # Else a quote is only text, as in: a 5" nail
        try:
            return self._parse([pl.String] * (len(types) + 1), quoted)
        except pl.exceptions.ComputeError:
            with open_text(self.source) as file:
                rows = pl.Series(list(itertools.islice(file, self.first_row - 1, None)))
            padded = rows.str.contains(rf'" +([{self.separator}\r\n]|$)')
            self._refuse(padded | (rows.str.count_matches('"') % 2 == 1), _OPEN_QUOTE)
            raise

    def _parse(self, types: list[type[pl.DataType]], quoted: bool) -> list[pl.Series]:
        """The last type is for a spare column, which shows the rows that are too long."""
        return pl.read_csv(
            self.source,
            has_header=False,
            schema={str(place): kind for place, kind in enumerate(types)},
            separator=self.separator,
            quote_char='"' if quoted else None,
            eol_char=self.line_end,
            skip_lines=self.first_row - 1,
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            glob=False,
        ).get_columns()

    def _has_cell(self, beginning: str) -> bool:
        """Search the file's text for a cell that begins so, which is far quicker than parsing."""
        with _open(self.source) as file:
            while block := file.read(_BYTES_AT_ONCE) + file.readline():
                text = pl.Series([b"\n" + block]).cast(pl.String, strict=False)
                if text.str.contains(rf"[{self.separator}\r\n]{beginning}").any():
                    return True
        return False

    def _type(self, place: int, is_quantity: IsQuantity) -> type[pl.DataType]:
        cells = [row[place] for row in self.sample if place < len(row) and row[place]]
        text = pl.Series(cells, dtype=pl.String)
        if text.is_empty():
            return pl.String
        if text.str.contains("(?i)^(true|false)$").all():
            return pl.Boolean
        whole = text.str.contains("^-?[0-9]{1,18}$").all()
        plain = shows_decimal_point(text) or (whole and not self.decimal_comma)
        if plain and is_quantity(self.header[place], text):
            return pl.Float64
        return pl.Int64 if whole else pl.String

    def _holds_rows(self, cells: pl.Series) -> pl.Series:
        """Mark the cells of several lines that average half a row each, as stray quotes make."""
        lines = cells.str.count_matches(r"[\r\n]+") + 1
        separators = cells.str.count_matches(self.separator, literal=True)
        return (lines > 1) & (2 * separators >= lines * (len(self.header) - 1))

    def _refuse(self, bad: pl.Series, problem: str) -> None:
        if bad.any():
            raise InputError(f"{self.path}, row {self.first_row + bad.arg_true()[0]} {problem}")


def open_delimited(path: Path, is_header: IsHeader) -> DelimitedFile:
    """Find a file's header. If it has none, its widest line stands in, to be quoted."""
    try:
        source = path.absolute() if path.is_file() else path.read_bytes()
        with open_text(source) as file:
            top = list(itertools.islice(file, TITLE_LINES + SAMPLE_ROWS))
        row, separator, header = _find_header(top[:TITLE_LINES], is_header)
        sample = [next(csv.reader([line], delimiter=separator)) for line in top[row:]]
    except READ_ERRORS as error:
        raise cannot_read(path, error) from error
    line_end = "\r" if header and top[row - 1].endswith("\r") else "\n"
    return DelimitedFile(path, source, separator, line_end, header, row + 1, sample)


def open_text(source: Path | bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(_open(source), "utf-8-sig", newline="")


def _open(source: Path | bytes) -> io.BytesIO | io.BufferedReader | gzip.GzipFile:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    return gzip.open(source) if source.suffix.lower() == ".gz" else source.open("rb")


def cannot_read(path: Path, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200].rstrip(".")
    if isinstance(error, csv.Error) or "utf8" in cause.lower().replace("-", ""):
        return InputError(f"{path} is not text in UTF-8. Save it in that, as with CSV UTF-8.")
    return InputError(f"Cannot read {path}: {cause}.")


def _find_header(lines: Iterable[str], is_header: IsHeader) -> tuple[int, str, list[str]]:
    """Give the header's row, the separator and the header's cells.

    `csv.Sniffer` will not do, since a title or decimal commas mislead it.
    """
    widest: tuple[int, str, list[str]] = (1, ",", [])
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if len(cells) > 1 and is_header(cells):
                return number, separator, cells
            if len(cells) > len(widest[2]) and any(map(str.strip, cells)):
                widest = (number, separator, cells)
    return widest
