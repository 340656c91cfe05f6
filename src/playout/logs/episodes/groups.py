"""Finding the groups of episodes that are not independent of each other."""

import numpy as np

from playout.core.arrays import Ints
from playout.logs.coding import dense
from playout.logs.columns.labels import episode_keys
from playout.logs.episodes.layout import Layout
from playout.stats.intervals import FEWEST_RETURNS


def read_groups(layout: Layout) -> tuple[Ints | None, str]:
    """Give each episode's group, and its column. With --one-step, an `episode` is a group."""
    sheet = layout.sheet
    for role in ("group", "episode") if sheet.asked.one_step else ("group",):
        if role not in sheet.roles:
            continue
        codes, rows = dense(episode_keys(sheet, role))
        moves = np.append(False, layout.within & (np.diff(codes) != 0))
        guessed = role == "group" and role not in sheet.asked.named
        if guessed and (moves.any() or len(rows) < FEWEST_RETURNS):
            continue  # A column that is merely called `group` may name a trial's arms.
        problem = "{} is not the group of the episode's earlier rows. Keep an episode in one"
        sheet.refuse(sheet.column(role), moves, problem)
        if len(rows) < len(layout.lengths) or (role == "group" and "count" in sheet.roles):
            return codes[layout.bounds[:-1]], sheet.spelling(role)
    return None, ""
