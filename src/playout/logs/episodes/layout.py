"""Putting a sheet's rows in order, and finding where its episodes end."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from playout.core.arrays import Bools, Ints
from playout.core.errors import InputError
from playout.files.cells import is_blank
from playout.logs.coding import combined, dense
from playout.logs.columns.ends import Flags, next_state_breaks, true_and_false
from playout.logs.columns.labels import episode_keys
from playout.logs.columns.steps import Steps, read_steps
from playout.logs.roles import FIRST, ROLES
from playout.logs.sheet import Sheet, is_missing


@dataclass(frozen=True)
class Layout:
    """Which of a sheet's rows make up each episode."""

    sheet: Sheet
    """With notes on how its episodes were found."""
    flags: Flags
    steps: Steps | None
    order: Ints | slice
    """The sheet's rows, episode by episode and step by step. A slice if they are in order."""
    last: Bools
    """In that order, whether a row is its episode's last."""
    by_file: bool = False
    """Whether episodes of one name in several files were kept apart."""

    @cached_property
    def bounds(self) -> Ints:
        return np.append(0, np.flatnonzero(self.last) + 1)

    @property
    def lengths(self) -> Ints:
        return np.diff(self.bounds)

    @property
    def within(self) -> Bools:
        """For each pair of neighbours in the order, whether they are of one episode."""
        return ~self.last[:-1]

    @property
    def cut(self) -> Bools:
        """Whether each episode was cut short."""
        return self.flags.cut(self.sheet_rows(self.bounds[1:] - 1))

    def sheet_rows(self, positions: Ints) -> Ints:
        """Give the sheet's rows at these positions in the order."""
        return positions if isinstance(self.order, slice) else self.order[positions]

    def place(self, position: int) -> str:
        return self.sheet.place(self.sheet_rows(np.array([position]))[0])

    def ordered(self, column: NDArray[Any]) -> NDArray[Any]:
        # It is writable and contiguous, so that each kernel compiles for one kind of array.
        return np.require(column[self.order], requirements=["C", "W"])


def lay_out(sheet: Sheet) -> Layout:
    steps = read_steps(sheet) if "step" in sheet.roles else None
    if sheet.asked.one_step:
        return _by_row(sheet, steps)
    if "episode" in sheet.roles:
        return _by_name(sheet, steps)
    return _by_flags(sheet, steps)


def _by_row(sheet: Sheet, steps: Steps | None) -> Layout:
    order = slice(None) if steps is None else np.argsort(steps.values, kind="stable")
    flags = {}
    if "truncated" in sheet.roles:  # A single step is cut short only if its reward was not seen.
        unseen = is_missing(sheet.frame[sheet.column("reward")])
        flags["truncated"] = unseen & true_and_false(sheet.frame[sheet.column("truncated")])[0]
    return Layout(sheet, Flags(flags), steps, order, np.ones(sheet.frame.height, bool))


def _by_name(sheet: Sheet, steps: Steps | None) -> Layout:
    """Group rows by their episode's name, or by the flags if a guessed column of names fails."""
    keys, flags = episode_keys(sheet), Flags.of(sheet)
    layout = _grouped(sheet, flags, steps, keys)
    if len(sheet.files) > 1 and _names_repeat(layout):
        note = "Episodes' names repeat from file to file, so each file's were taken as its own."
        keys = combined([sheet.file_numbers, dense(keys)[0]])
        layout = replace(_grouped(sheet.with_note(note), flags, steps, keys), by_file=True)
    try:
        for bad, role, problem in _clashes(layout):
            _refuse_second(layout, bad, role, problem)
    except InputError:
        ends = flags.last
        if not sheet.is_guessed("episode") or ends is None:
            raise
        if (np.diff(keys) != 0)[~ends[:-1]].any():  # The flags miss some change of name.
            raise
        return _by_flags(sheet.without_role("episode", "several episodes share its names"), steps)
    return layout


def _grouped(sheet: Sheet, flags: Flags, steps: Steps | None, episodes: Ints) -> Layout:
    """Sort the rows by episode and step. Episodes with times go in the order that they began."""
    together = episodes[1:] == episodes[:-1]
    in_order = episodes[1:] > episodes[:-1]
    in_order |= together if steps is None else together & (steps.values[1:] > steps.values[:-1])
    timed = steps is not None and steps.timed
    if in_order.all() and not timed:
        return Layout(sheet, flags, steps, slice(None), np.append(~together, True))
    keys = pl.DataFrame({"episode": episodes, "step": steps.values if steps else 0})
    began = [pl.col("step").min().over("episode")] if timed else []
    order = keys.select(pl.arg_sort_by(*began, "episode", "step", maintain_order=True))
    rows = order.to_series().to_numpy().astype(np.int64)
    last = np.append(np.diff(episodes[rows]) != 0, True)
    return Layout(sheet, flags, steps, rows, last)


def _clashes(layout: Layout) -> list[tuple[Bools, str, str]]:
    """Mark the neighbouring rows that cannot be of one episode, with the role at fault and why."""
    clashes, order, ends = [], layout.order, layout.flags.last
    if not isinstance(order, slice):
        if layout.steps:
            repeated = "{} is also the step of %s, in the same episode. Make the steps differ"
            clashes.append((np.diff(layout.steps.values[order]) == 0, "step", repeated))
        elif ends is None or not ends[order][layout.last].all():
            apart = (
                "episode {} was last seen at %s. Keep its rows together, or give their order "
                "with --column step=NAME"
            )
            clashes.append((np.diff(order) != 1, "episode", apart))
    if ends is not None:
        ended = "episode {} has already ended, at %s. Give each episode a name of its own"
        for role in filter(layout.sheet.is_guessed, layout.flags.by_role):
            column, option = layout.sheet.spelling(role), ROLES[role].option or role
            ended += f"; or, if {column} marks no ends, pass --column {option}="
        clashes.append((ends[order][:-1], "episode", ended))
    return clashes


def _names_repeat(layout: Layout) -> bool:
    """Say whether most names that are in several files cannot be those of one episode."""
    within = layout.within
    crossing = within & (np.diff(layout.sheet.file_numbers[layout.order]) != 0)
    clashing = np.zeros_like(crossing)
    for bad, _, _ in _clashes(layout):
        clashing |= crossing & bad
    episodes = np.cumsum(~within)
    spanning, clashes = (len(np.unique(episodes[marks])) for marks in (crossing, clashing))
    return clashes > 0 and 2 * clashes >= spanning


def _by_flags(sheet: Sheet, steps: Steps | None) -> Layout:
    """End episodes at their flags, or else where the next state is not the next row's."""
    flags = Flags.of(sheet)
    if not flags.by_role and "next_state" not in sheet.roles:
        problem = (
            f"Nothing in {sheet.files[0]} marks where its episodes end. If each row is an episode, "
            "pass --one-step. Otherwise name a column with --column episode=NAME, "
            "--column terminated=NAME or --column next_state=NAME."
        )
        if unused := ", ".join(sheet.spellings[name] for name in sheet.unused[:10]):
            problem += f" Its unused columns include {unused}."
        raise InputError(problem)
    order: Ints | slice = slice(None)
    if steps and len(np.unique(steps.values)) == len(steps.values):
        order = np.argsort(steps.values)  # One clock runs through all the episodes.
    last = np.zeros(sheet.frame.height, bool) if flags.last is None else flags.last[order].copy()
    if FIRST in flags.by_role:
        last[:-1] |= flags.by_role[FIRST][order][1:]
    elif flags.last is None:
        no_next_state = is_blank(sheet.frame[sheet.column("next_state")]).to_numpy()
        last = next_state_breaks(sheet, order) | no_next_state[order]
        sheet = sheet.with_note(
            "Episodes were taken to end wherever a row's next state is not the next row's state. "
            "An ending in the state that the next episode starts in cannot be seen."
        )
    same_file = np.diff(sheet.file_numbers[order]) == 0
    if steps:
        backwards = np.diff(steps.values[order]) <= 0
        problem = (
            "{} does not follow the step of %s. Name the episodes with --column episode=NAME, or "
            "mark where they are cut with --column truncated=NAME"
        )
        _refuse_second(
            Layout(sheet, flags, steps, order, last), backwards & same_file, "step", problem
        )
        last[:-1] |= backwards
    elif not last[:-1][~same_file].all():
        sheet = sheet.with_note(
            "An episode that had not ended in one file was taken to go on in the next."
        )
    last[-1] = True
    return Layout(sheet, flags, steps, order, last)


def _refuse_second(layout: Layout, bad: Bools, role: str, problem: str) -> None:
    """Raise at the second of two rows of one episode, for the first marked pair of neighbours."""
    bad, sheet = bad & layout.within, layout.sheet
    if bad.any():
        first, second = layout.sheet_rows(np.argmax(bad) + np.arange(2))
        raise sheet.fault(second, sheet.column(role), problem.replace("%s", sheet.place(first), 1))
