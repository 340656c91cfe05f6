"""Logs in text files, plain or gzipped: CSV, TSV and JSON Lines."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from playout.core.errors import InputError
from playout.core.labels import plain_name
from playout.files.cells import ROW
from playout.files.delimited import open_delimited, open_text
from playout.logs.columns.states import MANY_VALUES
from playout.logs.formats.frames import from_objects, polars_sheet
from playout.logs.roles import ROLES, Roles
from playout.logs.sheet import Sheet


def read_csv(path: Path, roles: Roles) -> Sheet:
    file = open_delimited(path, roles.is_header)
    if not file.header:
        raise InputError(f"{path} is empty. A log has a header, and a row for each step.")
    found = roles.find(file.header, str(path))

    def is_quantity(name: str, sample: pl.Series) -> bool:
        own = [role for role, names in found.items() if plain_name(name) in names]
        if own and set(own) <= {"state", "adjust"}:
            return sample.n_unique() > MANY_VALUES and sample.str.contains(r"\.").any()
        return any(ROLES[role].holds in ("amounts", "probabilities") for role in own)

    columns = file.read_columns(is_quantity)
    sheet = Sheet.of(file.header, lambda place, _: columns[place], roles, str(path), file.first_row)
    return replace(sheet, escaped=True, decimal_comma=file.decimal_comma)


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
    return sheet.with_columns(rows)


def _json_object(line: str, place: str) -> dict[str, Any]:
    try:
        step = json.loads(line)
    except (ValueError, RecursionError):
        step = None
    if not isinstance(step, dict):
        raise InputError(f"{place} is not one JSON object. Put each step's on a line of its own.")
    return step
