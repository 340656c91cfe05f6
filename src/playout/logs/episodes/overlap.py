"""Rows that several of a log's files hold, as when exports overlap."""

from dataclasses import replace

import numpy as np
import polars as pl

from playout.core.arrays import Bools, Ints
from playout.logs.coding import combined, dense
from playout.logs.columns.ends import Flags
from playout.logs.columns.labels import episode_keys
from playout.logs.columns.steps import read_steps
from playout.logs.sheet import Sheet
from playout.logs.thresholds import FEWEST_CASES


def without_overlap(sheet: Sheet) -> Sheet:
    """Keep one copy of the rows that came in several files."""
    if len(sheet.files) == 1:
        return sheet
    for find in (_copied_files, _copied_steps):
        copies = find(sheet)
        if copies.any():
            sheet = replace(sheet, frame=sheet.frame.filter(~copies)).with_note(
                f"Rows that another file also holds were counted once. They were {copies.sum():,}, "
                f"from {sheet.place(int(copies.argmax()))}."
            )
    return sheet


def _copied_files(sheet: Sheet) -> Bools:
    """Mark the files that are a copy of another, or of its beginning."""
    files, rows = sheet.file_numbers, sheet.hashes(sheet.used).to_numpy()
    ends, copies = Flags.of(sheet).last, np.zeros(len(files), bool)
    if sheet.names_episodes:
        pieces = combined([files, dense(episode_keys(sheet))[0]])
        ends = pl.Series(pieces).is_last_distinct().to_numpy()
    kept: dict[bytes, list[Ints]] = {}
    for span in sorted(sheet.file_rows, key=lambda span: span.start - span.stop):  # longest first
        own = rows[span]
        episodes = len(own) if ends is None else np.count_nonzero(ends[span])
        # Rows that hardly vary, as a sorted file's first do, are alike by chance too.
        if min(episodes, np.count_nonzero(own[1:] != own[:-1]) + 1) >= FEWEST_CASES:
            alike = kept.setdefault(own[:FEWEST_CASES].tobytes(), [])
            if any(np.array_equal(own, other[: len(own)]) for other in alike):
                copies[span] = True
            else:
                alike.append(own)
    return copies


def _copied_steps(sheet: Sheet) -> Bools:
    """Mark the repeats of an episode's step in later files, if no such repeat differs."""
    none = np.zeros(sheet.frame.height, bool)
    if "episode" not in sheet.roles or (sheet.asked.one_step and "step" not in sheet.roles):
        return none
    episodes, cells = episode_keys(sheet), sheet.hashes(sheet.used)
    rows = pl.DataFrame({"episode": episodes, "file": sheet.file_numbers, "cells": cells})
    stepped = "step" in sheet.roles
    position = pl.int_range(pl.len()).over("episode", "file")
    rows = rows.with_columns(step=read_steps(sheet).values if stepped else position)
    first = pl.col("file", "cells").first().over("episode", "step").name.prefix("first_")
    rows = rows.with_columns(first).with_columns(repeat=pl.col("file") != pl.col("first_file"))
    repeats = rows.filter("repeat")
    if (repeats["cells"] != repeats["first_cells"]).any():
        return none
    repeated = repeats["episode"].n_unique()
    by_chance = repeated == rows["episode"].n_unique() or not stepped
    return none if repeated < FEWEST_CASES and by_chance else rows["repeat"].to_numpy()
