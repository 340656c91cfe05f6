"""Signs that episodes begin or end elsewhere than they were taken to."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from playout.core.arrays import Bools, Floats, Ints
from playout.files.cells import scalar_text
from playout.logs.episodes.layout import Layout
from playout.logs.sheet import MOST_FLAG_VALUES, may_be_flag
from playout.stats.independence import FALSE_ALARM, contingency_p_value

_ROUNDED = r"(?i)^[0-9]([.,][0-9]{1,9})?e\+(1[0-9]|[2-9][0-9])$"
_NO_NAME = r"(?i)^[(<]?(null|none|nil|n/?a|undefined|unknown|not set|\\N|-)[)>]?$"
_ENDING = re.compile(
    r"trunc|time_?(out|limit)|censor|finish|game_?over|cut_?off|(^|_)(cut|done|end|ended|last)$"
)
_MOST_SHORT = 0.9
_CHANCE = 1e-3
"""Marks that fall as they do with less chance than this are taken to have a reason."""


def merged_episodes(layout: Layout) -> Iterator[str]:
    """Find names that may each stand for several episodes: rounded numbers, and `NULL`."""
    sheet, steps = layout.sheet, layout.steps
    names = [n for n in sheet.roles.get("episode", ()) if not sheet.frame[n].dtype.is_integer()]
    if not names or layout.last.all() or layout.flags.marks_every_ending:
        return
    rows = layout.sheet_rows(layout.bounds[:-1])
    if steps and steps.counting and steps.values[rows].max() <= 1:
        return  # Episodes that had merged would repeat a step.
    for name in names:
        cells = sheet.frame[name].gather(rows)
        if cells.dtype.is_float():
            lost = cells.abs() >= 2.0 ** (24 if cells.dtype == pl.Float32 else 53)
        else:
            text = scalar_text(cells)
            lost = text.str.contains(_ROUNDED)
            if text.head(100).str.contains("[0-9]").sum() > min(len(text), 100) / 2:
                lost |= text.str.contains(_NO_NAME)
        marks = lost.to_numpy() & (layout.lengths > 1)
        if marks.any():
            first = int(marks.argmax())
            yield (
                f"The episode's name {cells[first]} at {sheet.place(rows[first])} seems rounded or "
                "missing, so episodes may have merged. Export the names in full as text, or number "
                "each episode's steps from 0 in a `step` column."
            )


def split_by_file(layout: Layout, states: Ints) -> Iterator[str]:
    """Find that what were taken for each file's own episodes begin differently in each."""
    if layout.by_file and layout.steps is None and not layout.flags.marks_every_ending:
        firsts = layout.bounds[:-1]
        files = layout.sheet.file_numbers[layout.sheet_rows(firsts)]
        if contingency_p_value(files, states[firsts]) < FALSE_ALARM:
            yield (
                "Episodes begin in other states from file to file, so those of one name may be "
                "parts of one episode. Give their order with --column step=NAME."
            )


def unmarked_cuts(layout: Layout, rewards: Floats) -> Iterator[str]:
    """Find that the longest episodes end with an outcome, which the shorter ones never get."""
    lengths, asked = layout.lengths, layout.sheet.asked.named
    short = lengths < lengths.max()
    if layout.flags.last is not None or "truncated" in asked or "terminated" in asked:
        return
    if not short.any() or short.mean() > _MOST_SHORT:
        return
    midway, last = rewards[~layout.last], rewards[layout.last]
    outcome = (last < midway.min()) | (last > midway.max())
    expected = outcome[~short].mean() * np.count_nonzero(short)
    if expected > -np.log(_CHANCE) and np.count_nonzero(outcome[short]) < expected / 10:
        yield (
            f"{np.count_nonzero(short):,} of the episodes stop before step {lengths.max():,}, "
            "where the others get their outcome. Were they cut? If so, mark their last rows in a "
            "column `truncated`. If they ended there, pass --column truncated=."
        )


def unused_flags(layout: Layout, states: Ints) -> Iterator[str]:
    """Find unused columns that seem to mark where episodes end, and could change the answer."""
    sheet, flags = layout.sheet, layout.flags
    complete = flags.marks_every_ending and len(flags.by_role) > 1
    waived = any(sheet.asked.named.get(role) == [] for role in ("terminated", "truncated"))
    if complete or waived or layout.last.all():
        return
    waiver = "truncated" if flags.marks_every_ending or not flags.by_role else "terminated"
    for name in sheet.unused:
        if _may_mark_ends(layout, name, states):
            spelling = sheet.spellings[name]
            yield (
                f"The column {spelling} was not used, and may mark where episodes end. If it does, "
                f"pass --column terminated={spelling} for endings, or --column "
                f"truncated={spelling} for cuts, once it holds true and false. If it does not, "
                f"pass --column {waiver}=."
            )


def _may_mark_ends(layout: Layout, name: str, states: Ints) -> bool:
    markings, named = list(_markings(layout.sheet.frame[name], layout)), _ENDING.search(name)
    if at_ends := [marks for marks in markings if not marks[~layout.last].any()]:
        marks = np.logical_or.reduce(at_ends)
        unlikely = np.count_nonzero(marks) * np.log(layout.last.mean()) < np.log(_CHANCE)
        apart = _is_flag(markings) and _tells_ends_apart(layout, marks)
        return bool(named or unlikely) and (apart or _marks_the_finishers(layout, at_ends))
    if "episode" in layout.sheet.roles or not _is_flag(markings):
        return False
    splits = any(_splits(layout, marks, states) for marks in markings)
    return splits or bool(named and len(markings) == 2)


def _markings(cells: pl.Series, layout: Layout) -> Iterator[Bools]:
    """Give the rows of each value, for a column that has a few."""
    if may_be_flag(cells) and 1 < cells.n_unique() <= MOST_FLAG_VALUES:
        for value in cells.unique():
            rows = cells.is_null() if value is None else (cells == value).fill_null(False)
            if rows.any():
                yield rows.to_numpy()[layout.order]


def _is_flag(markings: list[Bools]) -> bool:
    """Say whether a column has two values, or one usual value and a few exceptions."""
    return len(markings) == 2 or any(marks.mean() > 0.6 for marks in markings)


def _tells_ends_apart(layout: Layout, marks: Bools) -> bool:
    """Say whether last rows' marks could show that some episodes were cut before a time limit."""
    if "terminated" in layout.sheet.roles:
        return False
    marked, ended, lengths = marks[layout.last], ~layout.cut, layout.lengths
    early = ended & (lengths < lengths.max())
    if layout.flags.marks_every_ending:  # Then the marks could only be those of cuts.
        early &= marked
    return bool(early.any() and not marked[ended].all())


def _marks_the_finishers(layout: Layout, at_ends: list[Bools]) -> bool:
    """Say whether one value ends the longest episodes, and others end those that stop early."""
    longest = layout.lengths == layout.lengths.max()
    some = len(at_ends) > 1 and layout.flags.last is None and not longest.all()
    return some and any(np.array_equal(marks[layout.last], longest) for marks in at_ends)


def _splits(layout: Layout, marks: Bools, states: Ints) -> bool:
    """Say whether the marks fall as a time limit's would, or before states that begin episodes."""
    inner = marks & ~layout.last
    count = np.count_nonzero(inner)
    if not count:
        return False
    ends = np.flatnonzero(marks | layout.last)
    lengths = np.diff(ends, prepend=-1)
    if count >= 5 and 1 < lengths.max() == lengths[inner[ends]].min():
        return True
    is_start = np.zeros(states.max() + 1, bool)
    is_start[states[layout.bounds[:-1]]] = True
    restarts = is_start[states[1:]]
    usual = restarts[layout.within].mean()
    return bool(restarts[inner[:-1]].mean() > 0.95 and usual < 0.9 and usual**count < _CHANCE)
