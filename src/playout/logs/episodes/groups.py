"""Finding the groups of episodes that are not independent of each other."""

import numpy as np

from playout.core.arrays import Ints
from playout.logs.coding import dense
from playout.logs.columns.labels import episode_keys
from playout.logs.episodes.layout import Layout

_FEWEST_GROUPS = 10
"""A column that is merely called `group`, and has fewer values, may name a trial's arms."""


def read_groups(layout: Layout) -> tuple[Ints | None, str]:
    """Give each episode's group, and its column. With --one-step, an `episode` is a group."""
    sheet = layout.sheet
    for role in ("group", "episode") if sheet.asked.one_step else ("group",):
        if role not in sheet.roles:
            continue
        codes, rows = dense(episode_keys(sheet, role)[layout.order])
        moves = np.append(False, layout.within & (np.diff(codes) != 0))
        guessed = role == "group" and role not in sheet.asked.named
        if guessed and (moves.any() or len(rows) < _FEWEST_GROUPS):
            continue
        if moves.any():
            row = layout.sheet_rows(np.flatnonzero(moves))[0]
            problem = "{} is not the group of the episode's earlier rows. Keep an episode in one"
            raise sheet.fault(row, sheet.column(role), problem)
        if len(rows) < len(layout.lengths) or (role == "group" and "count" in sheet.roles):
            return codes[layout.bounds[:-1]], sheet.spelling(role)
    return None, ""
