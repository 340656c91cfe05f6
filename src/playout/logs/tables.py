"""From files, folders and data frames to a sheet."""

import glob
import json
import os
import re
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from playout.core.errors import InputError
from playout.core.headers import TITLE_LINES
from playout.logs.minari import read_minari
from playout.logs.roles import Roles
from playout.logs.sheet import ROW, Sheet
from playout.logs.text_files import open_text, read_text


def read_sheet(source: Any, roles: Roles) -> Sheet:
    if not isinstance(source, str | os.PathLike | list | tuple):
        return _typed(_from_frame(source), roles, "The data frame", 0)
    patterns = source if isinstance(source, list | tuple) else [source]
    paths = [path for pattern in patterns for path in _paths(os.path.expanduser(pattern))]
    if not paths:
        raise InputError("The list of logs is empty. Name at least one file.")
    return Sheet.joined([_read(path, roles) for path in paths])


def _paths(pattern: str) -> list[Path]:
    names = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
    if not names:
        raise InputError(f"There is no file {pattern}. Check the path.")
    # part-2 comes before part-10.
    return [
        Path(n) for n in sorted(names, key=lambda n: re.sub(r"\d+", lambda d: d[0].zfill(20), n))
    ]


def _read(path: Path, roles: Roles) -> Sheet:
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if path.is_dir():
            return _typed(read_minari(path), roles, str(path), 0)
        if kind in (".xlsx", ".xlsm", ".xls", ".ods"):
            return _read_workbook(path, roles)
        if kind in (".parquet", ".pq"):
            return _typed(pl.read_parquet(path.absolute(), glob=False), roles, str(path), 1)
        if kind in (".jsonl", ".ndjson", ".json"):
            return _read_lines(path, roles)
        return read_text(path, roles)
    except (OSError, EOFError, UnicodeDecodeError, zlib.error, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).splitlines()[0][:200]
        raise InputError(f"Cannot read {path}: {cause}.") from error


def _typed(frame: pl.DataFrame, roles: Roles, name: str, first_row: int) -> Sheet:
    found = roles.find(frame.columns, name)
    return Sheet.of(frame.get_columns(), frame.columns, found, name, first_row)


def _read_lines(path: Path, roles: Roles) -> Sheet:
    with open_text(path) as file:
        lines = file.readlines()
    rows = [number for number, line in enumerate(lines, 1) if line.strip()]
    if not rows:
        raise InputError(f"{path} is empty. A log has a line for each step.")
    try:
        frame = pl.read_ndjson(
            "\n".join(lines[n - 1].strip() for n in rows).encode(), infer_schema_length=None
        )
    except pl.exceptions.PolarsError:
        for number in rows:
            if not _is_object(lines[number - 1]):
                raise InputError(
                    f"{path}, row {number} is not one JSON object with finite numbers. Put each "
                    "step's on a line of its own."
                ) from None
        raise
    sheet = _typed(frame, roles, str(path), 0)
    return replace(
        sheet,
        frame=sheet.frame.with_columns(pl.Series(ROW, rows, pl.UInt32).gather(sheet.frame[ROW])),
    )


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line, parse_constant=int), dict)  # `int` refuses NaN.
    except ValueError:
        return False


def _read_workbook(path: Path, roles: Roles) -> Sheet:
    import fastexcel

    try:
        book = fastexcel.read_excel(path)
        tops = {
            name: book.load_sheet(
                name, header_row=None, skip_rows=0, n_rows=TITLE_LINES, dtypes="string"
            )
            .to_polars()
            .fill_null("")
            .rows()
            for name in book.sheet_names
        }
        headers = {
            name: next((n for n, row in enumerate(top) if roles.is_header(row)), None)
            for name, top in tops.items()
        }
        logs = {name: above for name, above in headers.items() if above is not None}
        if len(logs) > 1:
            raise InputError(f"{path} has a log on each of {', '.join(logs)}. Keep one sheet.")
        if not logs:
            rows = [row for top in tops.values() for row in top]
            roles.find(max(rows, key=lambda row: sum(map(bool, row)), default=()), str(path))
        ((name, above),) = logs.items()
        body = book.load_sheet(name, header_row=above, schema_sample_rows=None).to_polars()
    except fastexcel.FastExcelError as error:
        raise InputError(f"Cannot read {path}: {str(error).splitlines()[0]}.") from error
    header = [("" if column.startswith("__UNNAMED__") else column) for column in body.columns]
    roles.find(tops[name][above], str(path))  # The reader renames columns that repeat.
    return Sheet.of(body.get_columns(), header, roles.find(header, str(path)), str(path), above + 2)


def _from_frame(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.LazyFrame):
        return frame.collect()
    if hasattr(frame, "iloc"):  # pandas, which Polars converts only through PyArrow
        frame = frame.reset_index() if any(frame.index.names) else frame
        return pl.DataFrame([_from_pandas(name, column) for name, column in frame.items()])
    try:
        return pl.DataFrame(frame)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"A {type(frame).__name__} is not a log. Give a path, a glob or a data frame."
        ) from error


def _from_pandas(name: Any, column: Any) -> pl.Series:
    values = column.to_numpy()
    if values.dtype.kind in "biuf":
        return pl.Series(str(name), values)
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return pl.Series(str(name), [None if gone else str(cell) for cell, gone in cells], pl.String)
