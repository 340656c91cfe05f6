"""Counting what followed each state and action, for all that plans on a counted model."""

from typing import NamedTuple

import numpy as np

from playout.core.arrays import Floats, Ints, with_room
from playout.core.hashing import HashTable
from playout.core.jit import njit
from playout.core.storing import stored
from playout.core.table import END

OUT_OF_TIME = END - 1
"""Stands for the state after the horizon's last step."""
_COUNT, _MEAN, _SQUARES, _LOW, _HIGH, _FIELDS = range(6)


class Transitions(NamedTuple):
    """A row for each different transition, with the centred sums and the range of its rewards."""

    pairs: Ints
    """A state's code times the number of actions, plus the action's."""
    following: Ints
    """The next state's code. Negative codes, here and in `pairs`, mean what the caller likes."""
    counts: Floats
    means: Floats
    squares: Floats
    lows: Floats
    highs: Floats


@stored("transition counts", 1, table="_table", figures="_figures")
class TransitionCounts:
    """Its size grows with the different transitions that have been seen, and not with the steps."""

    def __init__(self) -> None:
        self._table, self._figures = HashTable(), np.zeros((0, _FIELDS))

    @classmethod
    def of(
        cls, pairs: Ints, following: Ints, rewards: Floats, weights: Floats | None = None
    ) -> "TransitionCounts":
        """Count some steps. A step with a weight stands for that many, and 0 leaves it out."""
        counts = cls()
        codes = counts._codes(pairs, following)
        _add_steps(counts._figures, codes, rewards, np.ones(0) if weights is None else weights)
        return counts

    def __len__(self) -> int:
        return len(self._table)

    @property
    def rows(self) -> Transitions:
        keys, figures = self._table.keys, self._figures[: len(self)]
        if not figures[:, _COUNT].all():
            keys, figures = keys[figures[:, _COUNT] > 0], figures[figures[:, _COUNT] > 0]
        return Transitions(keys >> 32, keys.astype(np.int32), *figures.T)

    def add(self, rows: Transitions) -> None:
        codes = self._codes(rows.pairs, rows.following)
        _add_rows(self._figures, codes, np.column_stack(rows[2:]))

    def _codes(self, pairs: Ints, following: Ints) -> Ints:
        codes = self._table.add(pairs.astype(np.int64) << 32 | following.astype(np.uint32))
        self._figures = with_room(self._figures, len(self))
        return codes


@njit(cache=True, inline="always", error_model="numpy")
def _pool(
    own: Floats, row: int, count: float, mean: float, squares: float, low: float, high: float
) -> None:
    """Merge figures into a row, as Chan, Golub and LeVeque (1979) do."""
    before = own[row, _COUNT]
    own[row, _COUNT] += count
    if not before:
        own[row, _MEAN], own[row, _LOW], own[row, _HIGH] = mean, low, high
    gap = mean - own[row, _MEAN]
    if gap or squares:
        own[row, _MEAN] += gap * (count / (before + count))
        own[row, _SQUARES] += squares + gap * gap * (before * count / (before + count))
        own[row, _LOW], own[row, _HIGH] = min(own[row, _LOW], low), max(own[row, _HIGH], high)


@njit(cache=True, nogil=True, error_model="numpy")
def _add_steps(own: Floats, codes: Ints, rewards: Floats, weights: Floats) -> None:
    for step in range(len(codes)):
        weight, reward = weights[step] if len(weights) else 1.0, rewards[step]
        if weight:
            _pool(own, codes[step], weight, reward, 0.0, reward, reward)


@njit(cache=True, nogil=True, error_model="numpy")
def _add_rows(own: Floats, codes: Ints, new: Floats) -> None:
    for row in range(len(codes)):
        count, mean, squares, low, high = new[row]
        _pool(own, codes[row], count, mean, squares, low, high)
