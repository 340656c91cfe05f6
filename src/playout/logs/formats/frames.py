"""Logs in the data frames of Polars, Arrow and pandas, and cells that are Python objects."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from playout.core.errors import InputError
from playout.core.labels import plain_name
from playout.logs.roles import Roles
from playout.logs.sheet import Sheet

_FRAME = "The data frame"


def read_frame(frame: Any, roles: Roles) -> Sheet:
    if isinstance(frame, Mapping):
        return polars_sheet(_from_arrays(frame), roles, "The dict")
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        columns = [(str(name), column) for name, column in frame.items()]
        names = {plain_name(name) for name, _ in columns}
        columns += [
            (str(name), frame.index.get_level_values(level).to_series())
            for level, name in enumerate(frame.index.names)
            if name is not None and plain_name(str(name)) not in names
        ]
        header = [name for name, _ in columns]
        return Sheet.of(header, lambda n, role: _from_pandas(columns[n][1], role), roles, _FRAME, 0)
    if hasattr(frame, "column_names") and hasattr(frame, "field"):
        import pyarrow as pa

        return arrow_sheet(pa.table(frame), roles, _FRAME, first_row=0)
    try:
        frame = frame.collect() if isinstance(frame, pl.LazyFrame) else pl.DataFrame(frame)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"A {type(frame).__name__} is not a log. Give a path, a glob or a data frame."
        ) from error
    return polars_sheet(frame, roles, _FRAME)


def _from_arrays(arrays: Mapping[Any, Any]) -> pl.DataFrame:
    """An array with a row for each step and several columns gives NAME_0, NAME_1 and so on."""
    columns, lengths = dict[str, pl.Series](), dict[str, int]()
    for name, given in arrays.items():
        if not _has_parts(given) and not isinstance(given, range):
            raise InputError(
                f"A dict that is a log needs an array under each key, and not at {name!r}."
            )
        if isinstance(given, Mapping):
            parts = _from_arrays({f"{name}_{key}": one for key, one in given.items()}).get_columns()
        elif isinstance(given, np.ndarray) and given.ndim > 1:
            rows = given.reshape(len(given), -1)
            names = [f"{name}_{n}" for n in range(rows.shape[1])] if rows.shape[1] > 1 else [name]
            parts = pl.DataFrame(rows, list(map(str, names)), orient="row").get_columns()
        elif isinstance(given, list | tuple):
            parts = [from_objects(given, "state").alias(str(name))]
        else:
            parts = [pl.Series(str(name), np.asarray(given))]
        columns |= {one.name: one for one in parts}
        lengths[str(name)] = len(parts[0]) if parts else 0
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"{name} {size:,}" for name, size in lengths.items())
        raise InputError(f"The dict's arrays differ in length: {sizes}. Give each a row a step.")
    return pl.DataFrame(columns)


def polars_sheet(frame: pl.DataFrame, roles: Roles, name: str) -> Sheet:
    return Sheet.of(frame.columns, lambda n, role: _from_polars(frame[:, n], role), roles, name, 0)


def arrow_sheet(table: Any, roles: Roles, name: str, first_row: int) -> Sheet:
    return Sheet.of(table.column_names, partial(_from_arrow, table), roles, name, first_row)


def _from_polars(column: pl.Series, role: str | None) -> pl.Series:
    if isinstance(column.dtype, pl.Extension):
        periods = column.dtype.ext_name() == "pandas.period"
        column = column.ext.storage()
        if periods and role == "step":
            return column.cast(pl.Datetime)  # Only the order of times is used.
    if column.dtype == pl.Object:
        return from_objects(column.to_list(), role)
    if column.dtype == pl.Binary:
        try:
            return column.cast(pl.String)
        except pl.exceptions.PolarsError:  # such as a UUID
            return column.bin.encode("hex")
    return column


def _from_arrow(table: Any, place: int, role: str | None) -> pl.Series:
    import pyarrow as pa

    if role is None and pa.types.is_nested(table.field(place).type):
        return from_objects([None] * len(table), None)
    column = pl.DataFrame(table.select([place])).to_series()
    if column.dtype == pl.Categorical and getattr(table.field(place).type, "ordered", False):
        chunks = table.column(place).unify_dictionaries().chunks
        levels = chunks[0].dictionary.to_pylist() if chunks else []
        column = column.cast(pl.String).cast(pl.Enum(levels))
    return _from_polars(column, role)


def _from_pandas(column: Any, role: str | None) -> pl.Series:
    if role == "step" and getattr(column.dtype, "ordered", False):
        levels = pl.Series(list(map(str, column.cat.categories)), dtype=pl.String)
        return _from_pandas(column, None).cast(pl.String).cast(pl.Enum(levels))
    if role == "step" and hasattr(column.dtype, "freq"):  # periods
        column = column.dt.to_timestamp()
    values = column.to_numpy()
    if values.dtype.kind in ("biufmM" if role == "step" else "biuf"):
        if values.dtype.kind in "mM":  # Polars has no unit as coarse as seconds.
            unit = "ns" if "ns" in values.dtype.name else "us"
            values = values.astype(f"{values.dtype.kind}8[{unit}]")
        return pl.Series(values)
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return from_objects([None if gone else cell for cell, gone in cells], role)


def from_objects(cells: Sequence[Any], role: str | None) -> pl.Series:
    """Give each cell as text; or, where cells have parts, as a list of its parts' texts."""
    if not any(map(_has_parts, cells)):
        return pl.Series(list(map(_text, cells)), dtype=pl.String)
    if role is None:
        return pl.repeat(None, len(cells), eager=True)
    keys = {key for cell in cells if isinstance(cell, Mapping) for key in cell}
    whole = (dict.fromkeys(keys) | dict(c) if isinstance(c, Mapping) else c for c in cells)
    parts = [None if cell is None else _parts(cell) for cell in whole]
    return pl.Series(parts, dtype=pl.List(pl.String))


def _has_parts(cell: Any) -> bool:
    return isinstance(cell, list | tuple | dict | set) or bool(getattr(cell, "ndim", 0))


def _parts(cell: Any) -> list[str | None]:
    if isinstance(cell, Mapping):
        cell = [cell[key] for key in sorted(cell, key=str)]
    elif hasattr(cell, "tolist") and not isinstance(cell, np.generic):
        cell = cell.tolist()
    if isinstance(cell, list | tuple | set):
        return [part for inner in cell for part in _parts(inner)]
    return [_text(cell)]


def _text(cell: Any) -> str | None:
    return None if cell is None or (isinstance(cell, float) and np.isnan(cell)) else str(cell)
