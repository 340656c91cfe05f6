"""A log's table, once its columns have roles and before its cells are understood."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from playout.core.arrays import Bools, Floats, Ints
from playout.core.errors import InputError
from playout.core.labels import plain_name
from playout.files.cells import FILE, ROW, Cells, as_text, is_blank, numbered_frame
from playout.files.numbers import SAMPLE_ROWS
from playout.logs.roles import ROLES, Roles, squeezed
from playout.notes.logs import PerhapsMisread

# Columns with these names play no role, but may show that rows are out of order or repeated.
TIMESTAMPS = (
    *("timestamp", "ts", "time", "datetime", "date", "createdat", "loggedat", "occurredat"),
    *("eventtime", "eventtimestamp", "eventdate", "timestamputc", "timestampms"),
)
COUNTERS = ("turn", "round", "stage", "period", "visit", "move", "seq", "day", "week", "month")
ROW_IDS = ("id", "rowid", "eventid", "recordid", "logid", "uuid", "requestid", "impressionid")

MISSING = "NA|NaN|nan|#N/A"
"""What R, NumPy and spreadsheets write for an empty cell."""
_MOST_FLAG_VALUES = 4


@dataclass(frozen=True, kw_only=True)
class Sheet(Cells):
    """The frame holds the columns that play a role, and the `unused` ones of plain cells."""

    roles: dict[str, list[str]]
    """The columns of each role that the log has."""
    asked: Roles
    notes: tuple[str, ...] = ()
    """How it was read, where that was not plain."""
    cautions: tuple[PerhapsMisread, ...] = ()
    """Why it may have been read wrongly."""

    if_empty = "Fill it in, or remove its episode"

    @classmethod
    def of(
        cls,
        header: Sequence[str],
        column: Callable[[int, str | None], pl.Series],
        asked: Roles,
        file: str,
        first_row: int,
    ) -> "Sheet":
        """`column` gives the cells at a position in the header, for a role or for none."""
        roles = asked.find(header, file)
        role_of = {name: role for role, names in roles.items() for name in names}
        columns = [column(place, role_of.get(plain_name(n))) for place, n in enumerate(header)]

        def may_matter(cells: pl.Series) -> bool:
            plain = not cells.dtype.is_nested() and cells.dtype not in (pl.Object, pl.Null)
            return plain or cells.name in role_of

        frame = numbered_frame(header, columns, first_row, keep=may_matter)
        return cls(frame=frame, header=header, files=[file], roles=roles, asked=asked)

    @classmethod
    def joined(cls, sheets: Sequence["Sheet"]) -> "Sheet":
        first = sheets[0]
        for sheet in sheets:
            if sheet.roles != first.roles:
                raise InputError(
                    f"{sheet.files[0]} has the columns {', '.join(sheet.used)}, and "
                    f"{first.files[0]} has {', '.join(first.used)}. Give them the same columns."
                )
        if len(sheets) == 1:
            return first
        shared = [n for n in first.frame.columns if all(n in s.frame.columns for s in sheets)]
        mixed = [n for n in shared if len({s.frame[n].dtype for s in sheets}) > 1]
        frames = [
            sheet.frame.select(shared).with_columns(
                pl.lit(number, pl.UInt32).alias(FILE),
                *(as_text(sheet.frame[name]) for name in mixed),
            )
            for number, sheet in enumerate(sheets)
        ]
        return replace(first, frame=pl.concat(frames), files=[sheet.files[0] for sheet in sheets])

    def column(self, role: str) -> str:
        """Name the first column of a role, or else of its rival."""
        return (self.roles.get(role) or self.roles[ROLES[role].rival])[0]

    def cells(self, role: str) -> pl.Series:
        return self.frame[self.column(role)]

    def take(self, rows: Ints) -> "Sheet":
        return replace(self, frame=pl.DataFrame([cells.rechunk()[rows] for cells in self.frame]))

    def spelling(self, role: str) -> str:
        return self.spellings[self.column(role)]

    @cached_property
    def used(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.roles.values() for name in names))

    @cached_property
    def unused(self) -> list[str]:
        taken = {ROW, FILE, *self.used}
        return [name for name in self.frame.columns if name not in taken]

    @property
    def names_episodes(self) -> bool:
        """Whether a column says which rows make up an episode."""
        return "episode" in self.roles and not self.asked.one_step

    @property
    def file_numbers(self) -> Ints:
        return self.frame[FILE].to_numpy()

    @property
    def file_rows(self) -> list[slice]:
        if len(self.files) == 1:
            return [slice(0, self.frame.height)]
        bounds = np.searchsorted(self.file_numbers, np.arange(len(self.files) + 1))
        return list(itertools.starmap(slice, itertools.pairwise(bounds.tolist())))

    def hashes(self, names: Sequence[str]) -> pl.Series:
        """Give each row a number that is equal for rows that are alike in these columns."""
        return self.frame.select(names).hash_rows()

    def finite_numbers(self, name: str, may_be_missing: bool = False) -> Floats:
        roles = {role for role, names in self.roles.items() if name in names}
        if roles & {"probability", "log_probability"}:
            values = self.probabilities(name)
        else:
            values = self.numbers(name, grouped=bool(roles & {"count", "state"}))
        bad = ~np.isfinite(values)
        if may_be_missing and bad.any():
            bad &= ~is_missing(self.frame[name])
        self.refuse(name, bad, "{} is not a finite number")
        return values

    def is_guessed(self, role: str) -> bool:
        """Say whether a role was found by a name that is not its own, and may mean otherwise."""
        names = self.roles.get(role)
        if not names or ROLES[role].trusted or names in self.asked.named.values():
            return False
        return bool(ROLES[role].option) or names != [role]

    def with_role(self, role: str, names: list[str]) -> "Sheet":
        return replace(self, roles=self.roles | {role: names})

    def without_role(self, role: str, because: str) -> "Sheet":
        roles = {other: names for other, names in self.roles.items() if other != role}
        note = f"The column {self.spelling(role)} was not used, because {because}."
        return replace(self, roles=roles).with_note(note)

    def with_note(self, note: str) -> "Sheet":
        return replace(self, notes=(*self.notes, note))

    def fault(self, row: int, name: str, problem: str) -> InputError:
        message = super().fault(row, name, problem).args[0]
        for role, names in self.roles.items():
            if name in names and self.is_guessed(role):
                message += f" To leave the column out, pass --column {ROLES[role].option or role}=."
        return InputError(message)


def is_missing(column: pl.Series) -> Bools:
    spelled = as_text(column).str.contains(rf"^\s*({MISSING})\s*$").fill_null(False)
    return (is_blank(column) | spelled).to_numpy()


def may_be_flag(column: pl.Series) -> bool:
    return all(cells.n_unique() <= _MOST_FLAG_VALUES for cells in (column[:SAMPLE_ROWS], column))


def may_be_probability(name: str) -> bool:
    return bool(re.search("prob|propens|pscore", name))


def may_be_time(column: pl.Series) -> bool:
    """Say whether a column may tell when its row was, by its type or its name."""
    if column.dtype.is_temporal() or squeezed(column.name) in (*TIMESTAMPS, *COUNTERS):
        return True
    return bool(re.search("(time|timestamp|date|_at|_on|_ts)$", column.name))
