"""Putting a sheet's rows in order, and finding where its episodes end."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from playout.core.arrays import Bools, Ints
from playout.core.errors import InputError
from playout.files.cells import is_blank
from playout.logs.coding import combined, dense
from playout.logs.columns.ends import Flags, next_state_breaks, true_and_false
from playout.logs.columns.labels import episode_keys
from playout.logs.columns.steps import StepColumn, read_steps
from playout.logs.roles import FIRST, ROLES
from playout.logs.sheet import Sheet, is_missing

_HALF_A_DAY = 12 * 3600 * 10**6
"""In microseconds, as times of day are."""


@dataclass(frozen=True)
class Layout:
    """A sheet whose rows stand episode by episode and step by step."""

    sheet: Sheet
    steps: StepColumn | None
    flags: Flags
    last: Bools
    """Whether each row is its episode's last."""
    by_file: bool = False
    """Whether episodes of one name in several files were kept apart."""

    @cached_property
    def bounds(self) -> Ints:
        return np.append(0, np.flatnonzero(self.last) + 1)

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.bounds)

    @property
    def within(self) -> Bools:
        """For each pair of neighbouring rows, whether they are of one episode."""
        return ~self.last[:-1]

    @cached_property
    def cut(self) -> Bools:
        """Whether each episode was cut short."""
        return self.flags.cut(self.bounds[1:] - 1)


def lay_out(sheet: Sheet) -> Layout:
    steps = read_steps(sheet) if "step" in sheet.roles else None
    if sheet.asked.one_step:
        return _by_row(sheet, steps)
    return _by_name(sheet, steps) if "episode" in sheet.roles else _by_flags(sheet, steps)


def _reordered(
    sheet: Sheet, steps: StepColumn | None, order: Ints
) -> tuple[Sheet, StepColumn | None]:
    if (order[1:] > order[:-1]).all():
        return sheet, steps
    return sheet.take(order), steps._replace(values=steps.values[order]) if steps else None


def _by_row(sheet: Sheet, steps: StepColumn | None) -> Layout:
    if steps:
        sheet, steps = _reordered(sheet, steps, np.argsort(steps.values, kind="stable"))
    flags = {}
    if "truncated" in sheet.roles:  # A single step is cut short only if its reward was not seen.
        unseen = is_missing(sheet.cells("reward"))
        flags["truncated"] = unseen & true_and_false(sheet.cells("truncated"))[0]
    return Layout(sheet, steps, Flags(flags), np.ones(sheet.frame.height, bool))


def _by_name(sheet: Sheet, steps: StepColumn | None) -> Layout:
    """Group rows by their episode's name, or by the flags if a guessed column of names fails."""
    keys = episode_keys(sheet)
    layout, clashes = _grouped(sheet, steps, keys)
    if len(sheet.files) > 1 and _names_repeat(layout, clashes):
        note = "Episodes' names repeat from file to file, so each file's were taken as its own."
        keys = combined([sheet.file_numbers, dense(keys)[0]])
        layout, clashes = _grouped(sheet.with_note(note), steps, keys)
        layout = replace(layout, by_file=True)
    if not clashes:
        return layout
    ends = Flags.of(sheet).last
    if sheet.is_guessed("episode") and ends is not None and ends[:-1][np.diff(keys) != 0].all():
        return _by_flags(sheet.without_role("episode", "several episodes share its names"), steps)
    raise _fault(layout.sheet, *clashes[0])


_Clash = tuple[Bools, str, str]
"""Pairs of neighbouring rows that cannot be of one episode, the role at fault, and why."""


def _grouped(sheet: Sheet, steps: StepColumn | None, keys: Ints) -> tuple[Layout, list[_Clash]]:
    """Sort the rows by episode and step. Episodes with dates go in the order that they began."""
    later = True if steps is None else steps.values[1:] > steps.values[:-1]
    in_order = (keys[1:] > keys[:-1]) | ((keys[1:] == keys[:-1]) & later)
    dated, order = steps is not None and steps.kind == "date", None
    if dated or not in_order.all():
        rows = pl.DataFrame({"episode": keys, "step": steps.values if steps else 0})
        began = [pl.col("step").min().over("episode")] if dated else []
        rows = rows.select(pl.arg_sort_by(*began, "episode", "step", maintain_order=True))
        order = rows.to_series().to_numpy().astype(np.int64)
        (sheet, steps), keys = _reordered(sheet, steps, order), keys[order]
    layout = Layout(sheet, steps, Flags.of(sheet), np.append(keys[1:] != keys[:-1], True))
    clashes = ((bad & layout.within, role, why) for bad, role, why in _clashes(layout, order))
    return layout, [clash for clash in clashes if clash[0].any()]


def _clashes(layout: Layout, order: Ints | None) -> Iterator[_Clash]:
    """`order` is where the rows stood, if they had to be sorted."""
    steps, ends = layout.steps, layout.flags.last
    if order is not None and steps:
        repeated = "{} is also the step of %s, in the same episode. Make the steps differ"
        yield np.diff(steps.values) == 0, "step", repeated
        if steps.kind == "time of day" and (np.diff(order)[layout.within] < 0).any():
            since = steps.values - np.repeat(steps.values[layout.bounds[:-1]], layout.lengths)
            overnight = "the episode of {} and of %s may cross midnight. Add dates to the times"
            yield since[1:] > _HALF_A_DAY, "step", overnight
    elif order is not None and (ends is None or not ends[layout.last].all()):
        apart = (
            "episode {} was last seen at %s. Keep its rows together, or give their order with "
            "--column step=NAME"
        )
        yield np.diff(order) != 1, "episode", apart
    if ends is not None:
        ended = "episode {} has already ended, at %s. Give each episode a name of its own"
        for role in filter(layout.sheet.is_guessed, layout.flags.by_role):
            column, option = layout.sheet.spelling(role), ROLES[role].option or role
            ended += f"; or, if {column} marks no ends, pass --column {option}="
        yield ends[:-1], "episode", ended


def _names_repeat(layout: Layout, clashes: list[_Clash]) -> bool:
    """Say whether most names that are in several files cannot be those of one episode."""
    crossing = layout.within & (np.diff(layout.sheet.file_numbers) != 0)
    clashing = crossing & np.logical_or.reduce([bad for bad, _, _ in clashes])
    episodes = np.cumsum(~layout.within)
    spanning, wrong = (len(np.unique(episodes[marks])) for marks in (crossing, clashing))
    return wrong > 0 and 2 * wrong >= spanning


def _by_flags(sheet: Sheet, steps: StepColumn | None) -> Layout:
    """End episodes at their flags, or else where the next state is not the next row's."""
    if steps and steps.kind != "time of day" and pl.Series(steps.values).is_unique().all():
        # One clock runs through all the episodes.
        sheet, steps = _reordered(sheet, steps, np.argsort(steps.values))
    flags = Flags.of(sheet)
    last = np.zeros(sheet.frame.height, bool) if flags.last is None else flags.last.copy()
    if FIRST in flags.by_role:
        last[:-1] |= flags.by_role[FIRST][1:]
    elif not flags.by_role and "next_state" in sheet.roles:
        last = next_state_breaks(sheet) | is_blank(sheet.cells("next_state")).to_numpy()
        sheet = sheet.with_note(
            "Episodes were taken to end wherever a row's next state is not the next row's state. "
            "An ending in the state that the next episode starts in cannot be seen."
        )
    elif not flags.by_role:
        raise InputError(
            f"Nothing in {sheet.files[0]} marks where its episodes end. If each row is an episode, "
            "pass --one-step. Otherwise name a column with --column episode=NAME, --column "
            f"terminated=NAME or --column next_state=NAME. It has {', '.join(sheet.header[:40])}."
        )
    same_file = np.diff(sheet.file_numbers) == 0
    if steps:
        backwards = (np.diff(steps.values) <= 0) & ~last[:-1]
        if (backwards & same_file).any():
            problem = (
                "{} does not follow the step of %s. Name the episodes with --column episode=NAME, "
                "or mark where they are cut with --column truncated=NAME"
            )
            raise _fault(sheet, backwards & same_file, "step", problem)
        last[:-1] |= backwards
    elif not last[:-1][~same_file].all():
        note = "An episode that had not ended in one file was taken to go on in the next."
        sheet = sheet.with_note(note)
    last[-1] = True
    return Layout(sheet, steps, flags, last)


def _fault(sheet: Sheet, pairs: Bools, role: str, problem: str) -> InputError:
    """Blame the second row of the first marked pair. In `problem`, %s is the other's place."""
    row = int(pairs.argmax())
    return sheet.fault(row + 1, sheet.column(role), problem.replace("%s", sheet.place(row), 1))
