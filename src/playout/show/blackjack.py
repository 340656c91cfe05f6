"""Blackjack's states as two grids of the player's total against the dealer's card."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from playout.core.arrays import Floats
from playout.core.policy import Policy
from playout.core.spaces import Label
from playout.envs.blackjack import HIT
from playout.results.values import Values

DEALER = range(1, 11)
DEALER_NAMES = ["A", *map(str, DEALER[1:])]


class Grid(NamedTuple):
    title: str
    totals: range
    cells: Floats
    """A row for each total and a column for each dealer's card; NaN where nothing is known."""


def value_grids(values: Values) -> list[Grid]:
    return _grids(lambda state: values[state].mean if state in values else None)


def hit_grids(policy: Policy) -> list[Grid]:
    """Give the chance of hitting, in the states where the choice rests on something."""
    chances = {
        state: float(policy.table[row, HIT])
        for row, state in enumerate(policy.labels)
        if policy.visits is None or policy.visits[row]
    }
    return _grids(chances.get)


def _grids(figure: Callable[[Label], float | None]) -> list[Grid]:
    return [
        Grid(
            title, totals, np.array([[figure((t, d, ace)) for d in DEALER] for t in totals], float)
        )
        for title, ace, totals in (
            ("Usable ace", 1, range(12, 22)),
            ("No usable ace", 0, range(4, 22)),
        )
    ]
