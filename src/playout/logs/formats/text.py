"""Logs in text files, plain or gzipped: CSV, TSV and JSON Lines."""

import csv
import gzip
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from playout.core.errors import InputError
from playout.core.labels import plain_name
from playout.files.cells import ROW
from playout.files.delimited import ColumnTypes, DelimitedFile, open_delimited, open_text
from playout.files.numbers import POINTED, SHORT
from playout.logs.columns.states import MANY_VALUES
from playout.logs.formats.frames import from_objects, polars_sheet
from playout.logs.roles import ROLES, Role, Roles
from playout.logs.sheet import Sheet

_BYTES_AT_ONCE = 1 << 18


def read_csv(path: Path, roles: Roles) -> Sheet:
    with open_delimited(path, roles.is_header) as file:
        if not file.header:
            raise InputError(f"{path} is empty. A log has a header, and a row for each step.")
        columns = file.read_columns(_column_types(file, roles))
    sheet = Sheet.of(file.header, lambda place, _: columns[place], roles, str(path), file.first_row)
    return replace(sheet, escaped=True, decimal_comma=file.decimal_comma)


def _column_types(file: DelimitedFile, roles: Roles) -> ColumnTypes:
    """Choose the types that the first rows suggest, since text is slower and larger."""
    found = roles.find(file.header, str(file.path))
    role_of = {name: ROLES[role] for role, names in found.items() for name in names}
    try:
        sample = list(csv.reader(file.sample, delimiter=file.separator))
    except csv.Error:
        sample = []
    rows = [row for row in sample if len(row) == len(file.header)]
    types, labels = [], []
    for place, name in enumerate(file.header):
        role, cells = role_of.get(plain_name(name)), {row[place] for row in rows} - {""}
        types.append(_column_type(role, cells, file.decimal_comma) if role and cells else pl.String)
        if role and role.holds == "labels" and types[place] == pl.Int64:
            labels.append(place)
    if labels and _has_leading_zero(file.path, file.separator):  # Polars would read 007 as 7.
        return [pl.String if place in labels else kind for place, kind in enumerate(types)]
    return types


def _column_type(role: Role, cells: set[str], decimal_comma: bool) -> type[pl.DataType]:
    def all_match(pattern: str) -> bool:
        return all(map(re.compile(pattern, re.I).fullmatch, cells))

    may_be_grouped = role.holds == "amounts" and all_match(f"{POINTED}|{SHORT}")
    if may_be_grouped and (decimal_comma or not all_match(SHORT)):
        return pl.String  # Only the text can tell whether 1.250 is over a thousand.
    if role.holds in ("amounts", "probabilities"):
        return pl.Float64 if all_match(r"-?[0-9]+(\.[0-9]+)?(e[+-]?[0-9]+)?") else pl.String
    continuous = role in (ROLES["state"], ROLES["adjust"]) and len(cells) > MANY_VALUES
    if continuous and all_match(r"-?(0|[1-9][0-9]{0,14})\.[0-9]+(e[+-]?[0-9]+)?"):
        return pl.String if decimal_comma else pl.Float64
    if all_match("true|false"):
        return pl.Boolean
    return pl.Int64 if all_match("0|-?[1-9][0-9]{0,17}") else pl.String


def _has_leading_zero(path: Path, separator: str) -> bool:
    """Say whether any cell begins as 007 does. This is far quicker than reading cells as text."""
    if not path.is_file():
        return True  # A pipe can be read only once, so assume the worst.
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while block := file.read(_BYTES_AT_ONCE) + file.readline():
            codes = np.frombuffer(b"\n" + block, np.uint8)
            digits = codes - ord("0") < 10
            before = np.flatnonzero((codes[1:-1] == ord("0")) & digits[2:] & ~digits[:-2])
            while len(before):
                if np.isin(codes[before], [ord(separator), ord("\n")]).any():
                    return True
                before = before[np.isin(codes[before], list(b' \t"+-'))] - 1
    return False


def read_json_lines(path: Path, roles: Roles) -> Sheet:
    with open_text(path) as file:
        lines = {number: line.strip() for number, line in enumerate(file, 1) if line.strip()}
    if not lines:
        raise InputError(f"{path} is empty. A log has a line for each step.")
    try:
        frame = pl.read_ndjson("\n".join(lines.values()).encode(), infer_schema_length=None)
        sheet = polars_sheet(frame, roles, str(path))
    except pl.exceptions.PolarsError:  # A key has values of several types, or a line is broken.
        steps = [_json_object(line, f"{path}, row {number}") for number, line in lines.items()]
        keys = list(dict.fromkeys(key for step in steps for key in step))

        def column(place: int, role: str | None) -> pl.Series:
            return from_objects([step.get(keys[place]) for step in steps], role)

        sheet = Sheet.of(keys, column, roles, str(path), 0)
    rows = pl.Series(ROW, list(lines), pl.UInt32).gather(sheet.frame[ROW])
    return replace(sheet, frame=sheet.frame.with_columns(rows))


def _json_object(line: str, place: str) -> dict[str, Any]:
    try:
        step = json.loads(line)
    except (ValueError, RecursionError):
        step = None
    if not isinstance(step, dict):
        raise InputError(f"{place} is not one JSON object. Put each step's on a line of its own.")
    return step
