"""Signs that episodes begin or end elsewhere than they were taken to."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from playout.core.arrays import Floats, Ints
from playout.files.cells import scalar_text
from playout.logs.episodes.layout import Layout
from playout.logs.roles import FIRST
from playout.logs.sheet import may_be_flag
from playout.logs.thresholds import CHANCE, FEWEST_CASES, MOSTLY
from playout.notes.logs import PerhapsMisread
from playout.stats.independence import contingency_p_value

_ROUNDED = r"[0-9]([.,][0-9]{1,9})?e\+(1[0-9]|[2-9][0-9])"
_NO_NAME = r"[(<]?(null|none|nil|n/a|undefined|unknown|not set|\\N|-)[)>]?"


def merged_episodes(layout: Layout) -> Iterator[PerhapsMisread]:
    """Find names that may each stand for several episodes: rounded numbers, and `NULL`."""
    sheet, steps = layout.sheet, layout.steps
    names = [n for n in sheet.roles.get("episode", ()) if not sheet.frame[n].dtype.is_integer()]
    if not names or layout.flags.marks_every_ending:
        return
    rows = layout.bounds[:-1][layout.lengths > 1]
    if steps and steps.kind == "count" and (steps.values[rows] <= 1).all():
        return  # Episodes that had merged would repeat a step.
    for cells in sheet.frame.select(names)[rows]:
        if cells.dtype.is_float():
            lost = cells.abs() >= 2.0 ** (24 if cells.dtype == pl.Float32 else 53)
        else:
            lost = scalar_text(cells).str.contains(f"(?i)^({_ROUNDED}|{_NO_NAME})$")
        if lost.any():
            first = lost.arg_true()[0]
            yield PerhapsMisread(
                f"The episode's name {cells[first]} at {sheet.place(rows[first])} seems rounded "
                "or missing, so episodes may have merged.",
                "Export the names in full as text, or number each episode's steps from 0 in a "
                "`step` column.",
            )


def split_by_file(layout: Layout, states: Ints) -> Iterator[PerhapsMisread]:
    """Find that what were taken for each file's own episodes begin differently in each."""
    if layout.by_file and layout.steps is None and not layout.flags.marks_every_ending:
        firsts = layout.bounds[:-1]
        files = layout.sheet.file_numbers[firsts]
        if contingency_p_value(files, states[firsts]) < CHANCE:
            yield PerhapsMisread(
                "Episodes begin in other states from file to file, so those of one name may be "
                "parts of one episode.",
                "Give their order with --column step=NAME.",
            )


def unmarked_cuts(layout: Layout, rewards: Floats) -> Iterator[PerhapsMisread]:
    """Find that the longest episodes end with an outcome, which the shorter ones never get."""
    lengths, asked = layout.lengths, layout.sheet.asked.named
    short = lengths < lengths.max()
    if layout.flags.last is not None or "truncated" in asked or "terminated" in asked:
        return
    if not 0 < short.mean() <= MOSTLY:
        return
    midway, last = rewards[~layout.last], rewards[layout.last]
    outcome = (last < midway.min()) | (last > midway.max())
    expected = outcome[~short].mean() * np.count_nonzero(short)
    if expected > -np.log(CHANCE) and np.count_nonzero(outcome[short]) < expected / FEWEST_CASES:
        yield PerhapsMisread(
            f"{np.count_nonzero(short):,} of the episodes stop before step {lengths.max():,}, "
            "where the others get their outcome.",
            "Were they cut? If so, mark their last rows in a column `truncated`. If they ended "
            "there, pass --column truncated=.",
        )


def unused_flags(layout: Layout) -> Iterator[PerhapsMisread]:
    """Find unused columns that may mark where episodes end, unless flags have said it all."""
    sheet, flags = layout.sheet, layout.flags
    complete = flags.marks_every_ending and len(flags.by_role) > 1
    waived = any(sheet.asked.named.get(role) == [] for role in ("terminated", "truncated"))
    if complete or waived or layout.last.all():
        return
    waiver = "truncated" if flags.marks_every_ending or not flags.by_role else "terminated"
    for name in sheet.unused:
        if may_be_flag(sheet.frame[name]) and _may_mark_ends(layout, sheet.frame[name]):
            spelling = sheet.spellings[name]
            yield PerhapsMisread(
                f"The column {spelling} was not used, and may mark where episodes end.",
                f"If it does, pass --column terminated={spelling} for endings, or --column "
                f"truncated={spelling} for cuts, once it holds true and false. If it does not, "
                f"pass --column {waiver}=.",
                spelling,
            )


def _may_mark_ends(layout: Layout, cells: pl.Series) -> bool:
    values = cells.rank("dense").fill_null(0).to_numpy()
    lasts, midway = values[layout.last], np.unique(values[~layout.last])
    marked = ~np.isin(lasts, midway)
    if "episode" not in layout.sheet.roles and FIRST not in layout.sheet.roles:
        # An end that this column marks would lie unseen within an episode.
        return len(midway) > 1 or bool(marked.any())
    if "terminated" in layout.sheet.roles or not marked.any():
        return False
    # It matters only if some episodes stop early, and it tells some endings from others.
    ended, longest = ~layout.cut, layout.lengths == layout.lengths.max()
    if longest[ended].all():
        return False
    return not marked[ended].all() or np.array_equal(lasts == lasts[longest][0], longest)
