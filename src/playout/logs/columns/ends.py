"""What a sheet's flags and next states say of where its episodes end."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from playout.core.arrays import Bools, Ints
from playout.core.errors import InputError
from playout.core.labels import padded_as_number
from playout.files.cells import FILE, ROW, as_text, is_blank, scalar_text
from playout.logs.columns.states import read_states
from playout.logs.roles import DONE, FIRST, FLAGS
from playout.logs.sheet import Sheet

_TRUE = ("1", "1.0", "1,0", "true", "t", "yes", "y")
_FALSE = ("0", "0.0", "0,0", "false", "f", "no", "n", "")


@dataclass(frozen=True)
class Flags:
    """The truth values of each flag's role that the sheet has, in the sheet's order."""

    by_role: dict[str, Bools]

    @classmethod
    def of(cls, sheet: Sheet) -> "Flags":
        by_role = {}
        for role in FLAGS:
            if role in sheet.roles:
                true, false = true_and_false(sheet.cells(role))
                sheet.refuse(sheet.column(role), ~(true | false), "{} is neither true nor false")
                by_role[role] = true
        return cls(by_role)

    @property
    def last(self) -> Bools | None:
        """The rows that are marked as their episode's last."""
        marks = [marks for role, marks in self.by_role.items() if role != FIRST]
        return np.logical_or.reduce(marks) if marks else None

    @property
    def marks_every_ending(self) -> bool:
        return "terminated" in self.by_role or DONE in self.by_role

    def cut(self, rows: Ints) -> Bools:
        """Say of episodes' last rows whether they were cut. `done` is true at a cut too."""
        flags = {role: marks[rows] for role, marks in self.by_role.items()}
        if "terminated" in flags:
            return ~flags["terminated"]
        truncated = flags.get("truncated", np.zeros(len(rows), bool))
        return truncated | ~flags[DONE] if DONE in flags else truncated


def true_and_false(column: pl.Series) -> tuple[Bools, Bools]:
    """Mark the true cells, and the false. An empty one is false, as people mark only the ends."""
    if column.dtype == pl.Boolean:
        true = column.fill_null(False).to_numpy()
        return true, ~true
    if column.dtype.is_numeric():
        values = np.nan_to_num(column.cast(pl.Float64).to_numpy())
        return values == 1, values == 0
    text = scalar_text(column).str.to_lowercase().fill_null("")
    return text.is_in(_TRUE).to_numpy(), text.is_in(_FALSE).to_numpy()


def next_state_breaks(sheet: Sheet) -> Bools:
    """Mark the rows whose next state is given and is not the next row's state."""
    here, after = sheet.roles.get("state", []), sheet.roles["next_state"]
    if len(here) != len(after):
        raise InputError(f"--column next_state needs {len(here)} columns, as the state has.")
    cells = sheet.frame.select(dict.fromkeys([ROW, FILE, *here, *after]).keys())
    states, following = cells[1:], cells[:-1]
    differs = np.zeros(len(states), bool)
    for own, name in zip(here, after, strict=True):
        one, other = states[own], following[name]
        if one.dtype != other.dtype:
            one, other = as_text(one), as_text(other)
        differs |= one.ne_missing(other).to_numpy()
    differs &= ~is_blank(following[after[0]]).to_numpy()
    if differs.any():  # Cells that differ may still be spellings of one state.
        mask = pl.Series(differs)
        codes, labels = read_states(replace(sheet, frame=states.filter(mask)), here)
        next_codes, next_labels = read_states(replace(sheet, frame=following.filter(mask)), after)
        known = {tuple(map(padded_as_number, label)): code for code, label in enumerate(labels)}
        same = np.array([known.get(tuple(map(padded_as_number, n)), -1) for n in next_labels])
        differs[differs] = same[next_codes] != codes
    return np.append(differs, False)
