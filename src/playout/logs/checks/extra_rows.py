"""Signs of rows that are no steps: totals, and copies of other rows."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from playout.core.arrays import Floats
from playout.files.cells import as_text, is_blank
from playout.files.numbers import SAMPLE_ROWS
from playout.logs.episodes.layout import Layout
from playout.logs.roles import squeezed
from playout.logs.sheet import ROW_IDS, Sheet, may_be_time
from playout.logs.thresholds import CHANCE, FEWEST_CASES, MOSTLY
from playout.notes.logs import PerhapsMisread

_SUMMARY = re.compile(r"\W*((grand|sub|overall)\W?)?(totals?|sum|average|mean)\W*", re.I)


def refuse_totals(sheet: Sheet) -> None:
    """Raise if a file's first or last row is a total, by its name or by its reward."""
    rewards = sheet.numbers(sheet.column("reward"))
    labels = [name for role in ("episode", "state", "action") for name in sheet.roles.get(role, ())]
    problem = "{} seems to sum up the other rows. Remove the row, and any subtotals"
    for span in sheet.file_rows:
        start, stop = span.start, span.stop
        if stop - start <= FEWEST_CASES:
            continue
        for row, others in ((stop - 1, slice(start, stop - 1)), (start, slice(start + 1, stop))):
            for name in labels:
                cell = as_text(sheet.frame[name].slice(row, 1)).item() or ""
                if _SUMMARY.fullmatch(cell) and cell not in as_text(sheet.frame[name][others]):
                    raise sheet.fault(row, name, problem)
            if _is_sum(rewards[row], rewards[others]):
                raise sheet.fault(row, sheet.column("reward"), problem)


def _is_sum(reward: float, others: Floats) -> bool:
    """A reward like the others may equal their sum by chance, so this one must stand out."""
    if not np.isclose(others.sum(), reward, atol=0) or np.count_nonzero(others) < FEWEST_CASES:
        return False
    return bool(abs(reward) > np.abs(others).max())


def repeated_rows(layout: Layout) -> Iterator[PerhapsMisread]:
    """Give at most one caution. Steps may be alike by chance, so this is no error."""
    sheet = layout.sheet
    if layout.steps and not sheet.asked.one_step:  # A repeated step was refused.
        return
    if (copies := _copies_of_every_row(layout)) > 1:
        yield PerhapsMisread(
            f"Every row of the log is there {copies} times, or a multiple of that.",
            "Remove the copies; or, if they are separate steps, number them in a `step` column.",
        )
        return
    advice = "remove that column" if sheet.asked.one_step else "number them in a `step` column"
    for name in _identifiers(sheet):
        if (rows := _copies_shown_by(sheet, name)) is not None:
            yield PerhapsMisread(
                f"{len(rows):,} of the rows repeat an earlier one, even in "
                f"{sheet.spellings[name]}, as at {sheet.place(rows[0])}.",
                f"Remove the copies; or, if they are separate steps, {advice}.",
            )
            return


def _copies_of_every_row(layout: Layout) -> int:
    """Give the number of times that every row is there, as after a careless join."""
    sheet, episodes = layout.sheet, len(layout.lengths)
    if sheet.names_episodes and np.gcd.reduce(layout.lengths) == 1:
        return 1
    rows = sheet.hashes(sheet.used)
    for sizes in (rows.rle().struct["len"].to_numpy(), rows.unique_counts().to_numpy()):
        copies = int(np.gcd.reduce(sizes))
        # More copies than that are a design's replicates. Episodes of one repeated row may be too.
        most = 3 if sheet.names_episodes and len(sizes) == episodes else FEWEST_CASES
        if 1 < copies <= most and len(sizes) >= 2 * FEWEST_CASES:
            return copies
    return 1


def _identifiers(sheet: Sheet) -> list[str]:
    """Give the columns that may tell rows apart: ids, times, and a reward with noise in it."""
    names = [n for n in sheet.unused if may_be_time(sheet.frame[n]) or squeezed(n) in ROW_IDS]
    if sheet.asked.one_step:
        return names + sheet.roles.get("step", [])
    rewards = sheet.cells("reward")[:SAMPLE_ROWS]
    noisy = sheet.names_episodes and rewards.n_unique() > len(rewards) / 2
    return [*names, rewards.name] if noisy else names


def _copies_shown_by(sheet: Sheet, name: str) -> pl.Series | None:
    """Give the rows that share this cell with an earlier one, if such rows are nearly all alike."""
    keys = sheet.hashes([*(sheet.roles["episode"] if sheet.names_episodes else ()), name])
    tied = ~keys.is_first_distinct() & ~is_blank(sheet.frame[name])
    if not tied.any():
        return None
    cells = sheet.hashes([other for other in sheet.used if other != name])
    firsts = pl.DataFrame({"key": keys, "cells": cells}).select(pl.first("cells").over("key"))
    unlike = tied & (cells != firsts.to_series())
    # Two events may share a time, and be alike as often as any other neighbours are.
    alike = (cells[1:] == cells[:-1]).filter(keys[1:] != keys[:-1]).to_numpy()
    usual, copies = (alike.sum() + 1) / (len(alike) + 1), (tied & ~unlike).arg_true()
    nearly_all = unlike.sum() <= (1 - MOSTLY) * (1 - usual) * len(copies)
    return copies if nearly_all and usual ** len(copies) < CHANCE else None
