"""Reading a policy table from a file or a data frame. Polars is loaded only when one is read."""

import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.core.errors import InputError
from playout.core.labels import (
    NO_STATE,
    Label,
    as_label,
    distinct_labels,
    plain_name,
    read_part,
    spell,
)
from playout.core.spaces import CLOCK, Space, read_label
from playout.files.frames import BOOKKEEPING
from playout.policies.answers import action_code, normalized
from playout.policies.clocks import without_clock
from playout.policies.table import PolicyTable

if TYPE_CHECKING:
    from playout.files.cells import Cells
    from playout.files.delimited import DelimitedFile

_Readers = dict[str, Callable[[str], Label]]
"""For each column of the state, what turns a cell into its parts."""


def read_policy_file(path: Path, states: Space, actions: Space) -> PolicyTable:
    """Read a CSV file. If `actions` is open and lists none, the file's actions are listed."""
    from playout.files.cells import Cells, numbered_frame

    file = open_policy_file(path)
    columns = file.read_columns(lambda name, _: plain_name(name) == "probability")
    header, frame = file.header, numbered_frame(file.header, columns, file.first_row)
    # An environment's labels are whole numbers, so there `1,0` is a label of two parts.
    commas = file.decimal_comma and not states.low
    cells = Cells(frame=frame, header=header, files=[str(path)], escaped=True, decimal_comma=commas)
    return _read_policy(cells, states, actions)


def read_policy_frame(frame: Any, states: Space, actions: Space) -> PolicyTable:
    """Read a Polars or pandas data frame."""
    import polars as pl

    from playout.files.cells import Cells, numbered_frame

    header = list(map(str, frame.columns))
    columns = [
        pl.Series(["" if cell is None or cell != cell else str(cell) for cell in frame[name]])
        for name in frame.columns
    ]
    rows = numbered_frame(header, columns, first_row=0)
    cells = Cells(frame=rows, header=header, files=["The policy's data frame"])
    return _read_policy(cells, states, actions)


def open_policy_file(path: Path) -> "DelimitedFile":
    from playout.files.delimited import open_delimited

    def is_header(cells: Sequence[str]) -> bool:
        return "action" in map(plain_name, cells)

    file = open_delimited(path, is_header)
    if not is_header(file.header):
        raise InputError(
            f"{path} has no header with an `action` column. A policy table is a CSV file in UTF-8 "
            "with the state columns, action and, if stochastic, probability."
        )
    return file


def _read_policy(cells: "Cells", states: Space, actions: Space) -> PolicyTable:
    """Give a policy on the states, less their clock if the table has none."""
    header = list(map(plain_name, cells.header))
    timed, untimed = states.clock and CLOCK in header, states
    if CLOCK in header or f"state_{len(states.columns) - 1}" not in header:
        untimed = without_clock(states)
    readers = _state_readers(cells, untimed, timed)
    for name in (*readers, "action", "probability"):
        count = header.count(name)
        if count > 1 or (count == 0 and name != "probability"):
            raise InputError(f"{cells.files[0]} has {count} columns called {name}. It needs one.")
    if cells.frame.is_empty():
        raise InputError(f"{cells.files[0]} has no rows. Give an action for each state.")

    state_codes, labels = _read_states(cells, readers)
    indices, members = cells.read_distinct("action", partial(_read_action, actions))
    if not actions.size:
        actions = Space.listing(distinct_labels(members))
    action_codes = np.array(list(map(actions.code, members)), np.int32)[indices]
    table = _probability_table(cells, labels, state_codes, action_codes, actions.size)

    last_rows = np.zeros(len(labels), np.int32)
    np.maximum.at(last_rows, state_codes, np.arange(len(state_codes), dtype=np.int32))
    visits = _bookkeeping(cells, "visits", last_rows, "[0-9]{1,18}")
    settled = _bookkeeping(cells, "settled", last_rows, "true|false")
    return PolicyTable(
        states if timed else untimed,
        actions,
        labels,
        table,
        None if visits is None else np.array(list(map(int, visits))),
        settled=None if settled is None else np.array(settled) == "true",
    )


def _state_readers(cells: "Cells", space: Space, timed: bool) -> _Readers:
    """Find the columns of a state in `space`, followed by the clock's if the table is `timed`."""
    header = [name for name in map(plain_name, cells.header) if name]
    clock: _Readers = {CLOCK: partial(_read_whole, 0, sys.maxsize)} if timed else {}
    taken = {*BOOKKEEPING, *clock, "action", "probability"}
    others = [name for name in header if name not in taken]
    own = [plain_name(name) for name in space.columns]
    if not others and own == ["state"] and not space.low:
        # The log has no state column. Its one state is the same whatever a row's action.
        return {"action": lambda _: NO_STATE, **clock}
    bare = [name.removeprefix("state_") for name in own]
    choices = [own, bare, [f"state_{part}" for part in range(len(own))], ["state"]]
    if len(own) == len(others) == 1:
        choices.append(others)
    names = next((choice for choice in choices if set(choice) <= set(others)), None)
    if names is None:
        raise InputError(
            f"{cells.files[0]} has the columns {', '.join(header)}, but this source's states need "
            f"{', '.join(space.columns)}. Rename or add them."
        )
    if len(names) == 1 and (len(own) > 1 or not space.low):
        return {names[0]: space.label, **clock}
    if not space.low:
        return {**dict.fromkeys(names, lambda text: (read_part(text),)), **clock}
    parts = zip(names, space.low, space.high, strict=True)
    return {**{name: partial(_read_whole, low, high) for name, low, high in parts}, **clock}


def _read_states(cells: "Cells", readers: _Readers) -> tuple[Ints, list[Label]]:
    """Give each row's state as a code, and the codes' labels in the order of the table."""
    columns = [cells.read_distinct(name, read) for name, read in readers.items()]
    # A state's rows usually stand together, so a label is made only where the cells change.
    changes = np.logical_or.reduce([np.diff(indices, prepend=-1) != 0 for indices, _ in columns])
    parts = ([values[i] for i in indices[changes].tolist()] for indices, values in columns)
    codes: dict[Label, int] = {}
    runs = [codes.setdefault(sum(label, ()), len(codes)) for label in zip(*parts, strict=True)]
    return np.array(runs, np.int32)[changes.cumsum(dtype=np.int32) - 1], list(codes)


def _probability_table(
    cells: "Cells", labels: list[Label], states: Ints, actions: Ints, width: int
) -> Floats:
    """Put each row's probability at its state and action, and check each state's sum."""
    from playout.files.cells import ROW

    table = np.zeros((len(labels), width))
    if "probability" in cells.frame.columns:
        probabilities = cells.probabilities("probability")
        valid = (probabilities >= 0) & (probabilities <= 1)
        cells.refuse("probability", ~valid, "{} is not a probability from 0 to 1")
        table[states, actions], keys = probabilities, states * np.int64(width) + actions
    else:
        table[states, actions], keys = 1, states
    rows = np.arange(len(keys), dtype=np.int32)
    first_rows = np.full(keys.max() + 1, len(rows), np.int32)
    np.minimum.at(first_rows, keys, rows)
    repeats = first_rows[keys] != rows
    if repeats.any():
        row = int(repeats.argmax())
        raise InputError(
            f"{cells.place(row)} repeats state {spell(labels[states[row]])} of row "
            f"{cells.frame[ROW][int(first_rows[keys[row]])]}. Give each state one row, or a row "
            "for each action with a `probability` column."
        )
    for state in np.flatnonzero(np.abs(table.sum(axis=1) - 1) >= 1e-12):
        try:
            table[state] = normalized(table[state], labels[state])
        except InputError as error:
            place = cells.place(int(np.argmax(states == state)))
            raise InputError(f"{place}: {error.args[0]}") from None
    return table


def _bookkeeping(cells: "Cells", name: str, rows: Ints, pattern: str) -> list[str] | None:
    """Give these cells of a column that Playout wrote, unless it is absent or has been reused."""
    if name not in cells.frame.columns:
        return None
    text = cells.frame[name].gather(rows).cast(str).fill_null("").str.strip_chars()
    text = text.str.to_lowercase()
    return text.to_list() if text.str.contains(f"^({pattern})$").all() else None


def _read_action(space: Space, text: str) -> Label:
    if not space.size:
        return as_label(text)
    if len(space.low) != 1 or text.lower() in space.named:
        return space.members[action_code(text, space)]
    return _read_whole(space.low[0], space.high[0], text)


def _read_whole(low: int, high: int, text: str) -> Label:
    """Read a whole number. Its bounds may tell whether 1.234 has a mark of thousands."""
    if text.isdecimal() and low <= int(text) <= high:
        return (int(text),)
    if re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", text):
        grouped = int(re.sub("[.,]", "", text))
        if low <= grouped <= high:
            if grouped % 1000 == 0:
                raise ValueError(
                    f"{text} could be {grouped // 1000} or {grouped}. Write it plainly"
                )
            return (grouped,)
    try:
        label = read_label(text.replace(",", "."))
    except ValueError:
        label = ()
    if len(label) != 1 or not low <= label[0] <= high:
        raise ValueError(f"{text!r:.40} is not a whole number from {low} to {high}")
    return label
