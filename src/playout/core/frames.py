"""The state and action columns that every table starts with."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from playout.core.arrays import Ints
from playout.core.spaces import Space, spell

if TYPE_CHECKING:
    import polars as pl

BOOKKEEPING = frozenset({"mean", "stderr", "low", "high", "visits", "settled"})
"""Columns that Playout adds to its tables. They are never state columns."""


def label_frame(
    state_space: Space,
    states: Ints,
    action_space: Space,
    actions: Ints | None,
    others: Mapping[str, Any],
) -> "pl.DataFrame":
    """Build a frame from state labels (a row each), action codes and further columns.

    An action of several parts is one text cell, such as `(1, 0)`. NaN becomes null.
    """
    import polars as pl

    columns: dict[str, Any] = dict(zip(state_space.columns, states.T, strict=True))
    if actions is not None:
        members = [label[0] if len(label) == 1 else spell(label) for label in action_space.members]
        columns["action"] = pl.Series(members).gather(actions)
    return pl.DataFrame({**columns, **others}, nan_to_null=True)
