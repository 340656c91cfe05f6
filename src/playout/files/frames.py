"""The state and action columns that every table starts with, and tables as CSV text."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from playout.core.arrays import Floats, Ints
from playout.core.label_rows import LabelRows
from playout.core.labels import FORMULA, plain_name, spell
from playout.core.spaces import Space

if TYPE_CHECKING:
    import polars as pl

BOOKKEEPING = frozenset({"mean", "stderr", "low", "high", "visits", "settled", "action_name"})
"""Columns that Playout adds to its tables. They are never state columns."""

LOG_COLUMNS = (
    *("episode", "step", "state", "action", "reward", "probability", "log_probability"),
    *("terminated", "truncated", "next_state"),
)
"""A log's columns, under Playout's own names."""


def state_column(name: str) -> str:
    """Name a part of the state so that it clashes with none of Playout's own columns."""
    taken = plain_name(name) in BOOKKEEPING.union(LOG_COLUMNS) - {"state"}
    return f"state_{name}" if taken else name


def keyed_columns(keys: Sequence[str]) -> tuple[str, ...]:
    """Name the parts of a `Dict` observation after its keys, where those are distinct as names."""
    # A key such as `action` would clash with a table's own column; `=total` would be a formula.
    names = tuple(state_column(key) if key.isidentifier() else f"state_{key}" for key in keys)
    if len({name.lower() for name in names}) == len(names):
        return names
    return tuple(f"state_{part}" for part in range(len(keys)))


def label_frame(
    state_space: Space,
    states: NDArray[Any],
    action_space: Space,
    actions: Ints | None,
    others: Mapping[str, Any],
) -> "pl.DataFrame":
    """Build a frame from state labels (a row each), action codes and further columns.

    An action of several parts is one text cell, such as `(1, 0)`. NaN becomes null.
    """
    import polars as pl

    columns: dict[str, Any] = {
        name: _series(parts.tolist()) if parts.dtype == object else parts
        for name, parts in zip(state_space.columns, states.T, strict=True)
    }
    if actions is not None:
        members = [label[0] if len(label) == 1 else spell(label) for label in action_space.members]
        columns["action"] = _series(members).gather(actions)
    return pl.DataFrame({**columns, **others}, nan_to_null=True)


def rows_frame(columns: Sequence[str], labels: LabelRows) -> "pl.DataFrame":
    """Give a log's labels as a frame, with nulls for missing cells."""
    import polars as pl

    def column(name: str, values: Floats, names: tuple[Any, ...]) -> pl.Series:
        cells = pl.Series(name, values, nan_to_null=True)
        if names:
            return _series(names).gather(cells.cast(pl.Int64)).alias(name)
        return cells.cast(pl.Int64) if ((cells % 1 == 0) & (cells.abs() < 2**53)).all() else cells

    return pl.DataFrame(list(map(column, columns, labels.values.T, labels.categories)))


def to_csv(frame: "pl.DataFrame", *, header: bool = True) -> bytes:
    """Write a frame so that a spreadsheet runs none of its text as a formula."""
    import polars as pl

    def escaped(column: pl.Series) -> pl.Series:
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            column = column.cast(pl.String)
            number = column.str.contains(r"^-[0-9.]+$")
            column = column.zip_with(number, column.str.replace(f"({FORMULA})", "'${1}"))
        return column.alias(re.sub(f"({FORMULA})", r"'\1", column.name))

    return pl.DataFrame(list(map(escaped, frame))).write_csv(include_header=header).encode()


def _series(parts: Sequence[Any]) -> "pl.Series":
    import polars as pl

    kinds = set(map(type, parts))
    if str in kinds:
        return pl.Series(list(map(str, parts)))
    return pl.Series(parts, dtype=pl.Float64 if float in kinds else pl.Int64)
