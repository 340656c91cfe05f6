"""Reading which actions were legal in each row."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from playout.core.arrays import Bools, Ints
from playout.core.labels import Label, distinct_labels
from playout.logs.sheet import Sheet
from playout.policies.spellings import Spellings


def read_allowed(
    sheet: Sheet, actions: Ints, members: Sequence[Label]
) -> tuple[Ints, Bools, list[Label]]:
    """Give each row's set of actions, a mask for each set, and the actions that any names."""
    name, match = sheet.column("allowed"), Spellings(members).match
    column = sheet.frame[name]
    if column.dtype in (pl.List, pl.Array):
        lists = column.arr.to_list() if column.dtype == pl.Array else column
        text = lists.cast(pl.List(pl.String)).list.join("|")
        sheet = sheet.with_columns(text)

    def read(cell: str) -> frozenset[Label]:
        if listed := re.fullmatch(r"\[([^|]*)\]", cell):  # as pandas writes a list
            items = listed[1].split("," if "," in cell else None)
            return frozenset(match(item.strip(" '\"")) for item in items)
        return frozenset(match(item) for item in cell.split("|") if item.strip())

    codes, sets = sheet.read_distinct(name, read)
    every = distinct_labels(set(members).union(*sets))
    masks = np.array([[action in one for action in every] for one in sets])
    places = np.array([every.index(action) for action in members])
    problem = "{} does not hold the row's action. List the legal actions, with | between them"
    sheet.refuse(name, ~masks[codes, places[actions]], problem)
    masks, merged = np.unique(masks, axis=0, return_inverse=True)
    return merged[codes], masks, every
