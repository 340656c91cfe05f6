"""Finding a log's files, and choosing the reader for each."""

import glob
import os
import re
from pathlib import Path
from typing import Any

from playout.core.errors import InputError
from playout.files.delimited import READ_ERRORS, cannot_read
from playout.logs.formats.frames import arrow_sheet, read_frame
from playout.logs.formats.text import read_csv, read_json_lines
from playout.logs.roles import Roles
from playout.logs.sheet import Sheet


def read_sheet(source: Any, roles: Roles) -> Sheet:
    if not isinstance(source, str | os.PathLike | list | tuple):
        return read_frame(source, roles)
    patterns = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        raise InputError("A list of logs holds paths. Join rows or frames into one data frame.")
    paths = [path for pattern in patterns for path in _paths(os.path.expanduser(pattern))]
    if not paths:
        raise InputError("The list of logs is empty. Name at least one file.")
    # Patterns may overlap.
    distinct = {path.resolve(): path for path in paths}.values()
    return Sheet.joined([_read(path, roles) for path in distinct])


def _paths(pattern: str) -> list[Path]:
    names = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
    if not names:
        raise InputError(f"There is no file {pattern}. Check the path.")
    names.sort(key=lambda name: re.sub(r"\d+", lambda d: d[0].zfill(20), name))  # 2 before 10
    return list(map(Path, names))


def _read(path: Path, roles: Roles) -> Sheet:
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if path.is_dir():
            from playout.logs.formats.minari import read_minari

            return read_minari(path, roles)
        if kind in (".xlsx", ".xlsm", ".xls", ".ods"):
            from playout.logs.formats.workbooks import read_workbook

            return read_workbook(path, roles)
        if kind in (".parquet", ".pq"):
            return _read_parquet(path, roles)
        if kind in (".jsonl", ".ndjson", ".json"):
            return read_json_lines(path, roles)
        return read_csv(path, roles)
    except READ_ERRORS as error:
        raise cannot_read(path, error) from error


def _read_parquet(path: Path, roles: Roles) -> Sheet:
    """Polars' own reader refuses repeated names, and forgets the order of categories."""
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with path.open("rb") as file:
            table = parquet.ParquetFile(file).read()
    except pa.ArrowException as error:
        raise cannot_read(path, error) from error
    return arrow_sheet(table, roles, str(path), first_row=1)
