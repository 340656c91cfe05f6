"""CSV and TSV files, plain or gzipped."""

import csv
import gzip
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import polars as pl

from playout.core.cells import plain_name
from playout.core.errors import InputError
from playout.core.headers import find_header
from playout.logs.roles import Roles
from playout.logs.sheet import Sheet

_SAMPLE_ROWS = 1000
_ROWS_AT_ONCE = 100_000
_MEASURES = ("reward", "probability", "log_probability")


def read_text(path: Path, roles: Roles) -> Sheet:
    try:
        with open_text(path) as file:
            above, separator, header = find_header(file, roles.is_header)
            if not header:
                raise InputError(f"{path} is empty. A log has a header, and a row for each step.")
            found = roles.find(header, str(path))
            sample = list(itertools.islice(file, _SAMPLE_ROWS))
            columns = _quickly(path, above, separator, header, found, sample)
            if columns is None:
                rows = csv.reader(
                    itertools.chain(sample, file), delimiter=separator, skipinitialspace=True
                )
                columns = _carefully(rows, len(header), path, above + 2)
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(
            f"{path} is not CSV text in UTF-8 with its quotes closed. Save it as CSV UTF-8."
        ) from error
    sheet = Sheet.of(columns, header, found, str(path), above + 2)
    return replace(sheet, from_text=True, decimal_comma=separator == ";")


def open_text(path: Path) -> TextIO:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig", newline="")
    return path.open(encoding="utf-8-sig", newline="")


def _quickly(
    path: Path,
    above: int,
    separator: str,
    header: list[str],
    roles: dict[str, list[str]],
    sample: list[str],
) -> list[pl.Series] | None:
    """Let Polars parse the types that the first rows suggest. Give None if it cannot."""
    if not sample or not sample[0].endswith("\n") or f'{separator} "' in "".join(sample):
        return None
    rows = [row for row in csv.reader(sample, delimiter=separator) if len(row) == len(header)]
    role_of = {name: role for role, names in roles.items() for name in names}
    kinds = [
        _kind(role_of.get(plain_name(name)), {row[number] for row in rows} - {""})
        for number, name in enumerate(header)
    ]
    try:
        frame = pl.read_csv(
            path.absolute(),
            separator=separator,
            skip_lines=above,
            infer_schema=False,
            schema_overrides=kinds,
            glob=False,
        )
    except pl.exceptions.PolarsError:
        return None
    return frame.get_columns() if frame.width == len(header) else None


def _kind(role: str | None, cells: set[str]) -> type[pl.DataType]:
    def all_match(pattern: str) -> bool:
        return bool(cells) and all(map(re.compile(pattern, re.I).fullmatch, cells))

    if role in _MEASURES:
        return pl.Float64 if all_match(r"-?[0-9]+(\.[0-9]+)?(e[+-]?[0-9]+)?") else pl.String
    if role and all_match("true|false"):
        return pl.Boolean
    return pl.Int64 if role and all_match("0|-?[1-9][0-9]{0,17}") else pl.String


def _carefully(rows: Iterator[list[str]], width: int, path: Path, first: int) -> list[pl.Series]:
    """Read every cell as text, a row at a time, so that a fault has a place."""
    schema = {str(number): pl.String for number in range(width)}
    frames, numbered = [pl.DataFrame(schema=schema)], enumerate(rows, first)
    while block := list(itertools.islice(numbered, _ROWS_AT_ONCE)):
        for number, row in block:
            if any(cell.strip() for cell in row[width:]):
                raise InputError(
                    f"{path}, row {number} has more cells than the header. Put quotes around a "
                    "cell that holds the separator."
                )
            if row and row[-1].endswith(("\n", "\r")):
                raise InputError(f"{path}, row {number} opens a quote. Close it, or remove it.")
            row[:] = row[:width] + [""] * (width - len(row))
        frames.append(pl.DataFrame([row for _, row in block], schema=schema, orient="row"))
    return pl.concat(frames).get_columns()
