"""Signs that rows are there twice."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.special import bdtrc

from playout.core.arrays import Ints
from playout.files.cells import is_blank
from playout.logs.episodes.layout import Layout
from playout.logs.roles import squeezed
from playout.logs.sheet import ROW_IDS, may_identify_rows

_FEWEST_REPEATS, _MOST_COPIES = 20, 10
_CHANCE, _MOSTLY, _NEARLY_ALL = 0.005, 0.75, 0.99
_SAMPLE_ROWS = 2000


def repeated_rows(layout: Layout) -> list[str]:
    """Give cautions. Steps may be alike by chance, so none is an error."""
    if layout.steps and not layout.sheet.asked.one_step:  # A repeated step was refused.
        return []
    return list(_all_repeated(layout)) or list(_some_repeated(layout))


def _all_repeated(layout: Layout) -> Iterator[str]:
    """Find that every row is there several times, as after a careless join."""
    sheet, named = layout.sheet, layout.sheet.names_episodes
    if named and np.gcd.reduce(layout.lengths) == 1:
        return
    rows = sheet.frame.select(sheet.used).hash_rows()
    runs, counts = rows.rle().struct["len"].to_numpy(), rows.unique_counts().to_numpy()
    for sizes in (runs, counts):
        copies = int(np.gcd.reduce(sizes))
        # Episodes that do one thing throughout, for as long as each other, are no such sign.
        constant = named and len(sizes) == np.count_nonzero(layout.last) and copies > 3
        if 1 < copies <= _MOST_COPIES and len(sizes) >= _FEWEST_REPEATS and not constant:
            yield (
                f"Every row of the log is there {copies} times, or a multiple of that. Remove the "
                "copies; or, if they are separate steps, number them in a `step` column."
            )
            return


def _some_repeated(layout: Layout) -> Iterator[str]:
    """Find rows that share an id or a time, where those that do are alike in all else too."""
    sheet, one_step = layout.sheet, layout.sheet.asked.one_step
    names = [name for name in sheet.unused if may_identify_rows(sheet.frame[name])]
    if one_step:
        names += sheet.roles.get("step", [])
    elif "episode" in sheet.roles:  # Noise makes a reward as good as an id.
        rewards = sheet.frame[sheet.column("reward")].head(_SAMPLE_ROWS)
        names += [rewards.name] if rewards.n_unique() > _MOSTLY * len(rewards) else []
    advice = "remove that column" if one_step else "number them in a `step` column"
    for name in names:
        copies = _copies(layout, name)
        if len(copies):
            yield (
                f"{len(copies):,} of the rows repeat an earlier one, even in "
                f"{sheet.spellings[name]}, as at {sheet.place(copies.min())}. Remove the copies; "
                f"or, if they are separate steps, {advice}."
            )
            return


def _copies(layout: Layout, name: str) -> Ints:
    """Give the rows that this column shows to be copies."""
    sheet, none = layout.sheet, np.zeros(0, np.int64)
    episode = sheet.roles["episode"] if sheet.names_episodes else []
    column = sheet.frame[name]
    if column.dtype == pl.String or column.dtype.is_numeric():
        rises = (column[1:] > column[:-1]).fill_null(False).to_numpy()
        if episode and isinstance(layout.order, slice):
            rises = rises | layout.last[:-1]
        if rises.all():  # The usual case, told quickly.
            return none
    keys = sheet.hashes([*episode, name])
    rows = np.flatnonzero(~is_blank(column).to_numpy())
    distinct = pl.Series(keys[rows]).n_unique()
    one_per_episode = not sheet.asked.one_step and distinct <= len(layout.bounds) - 1
    if distinct == len(rows) or one_per_episode:
        return none
    cells = sheet.hashes([other for other in sheet.used if other != name])
    rows = rows[np.argsort(keys[rows], kind="stable")]
    tied = np.diff(keys[rows]) == 0
    copies: Ints = rows[1:][tied & (np.diff(cells[rows]) == 0)]
    # Two events may share a time, and be alike as often as any other neighbours are.
    alike = (np.diff(cells) == 0)[np.diff(keys) != 0]
    chance = bdtrc(len(copies) - 1, tied.sum(), (alike.sum() + 1) / (len(alike) + 1))
    names_rows = squeezed(name) in ROW_IDS and name != "id"  # That may be a customer's.
    if len(copies) >= _NEARLY_ALL * tied.sum() and (names_rows or chance < _CHANCE):
        return copies
    return none
