"""Weighted means and their spread, in a fixed size that merges exactly.

Episodes are independent and visits within one are not, so the unit of a tally is an episode:
it adds one observation `x` of weight `w` to a cell. For first visits that is the return, with
weight 1; for every visit, the mean of its returns, weighted by their number; off-policy, the
return with its importance ratio. The variance of the weighted mean is then about
sum(w² (x - mean)²) / sum(w)².
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from playout.core.arrays import Floats, Ints, with_room
from playout.core.jit import njit
from playout.core.storing import stored
from playout.stats.returns import RUN_ON, Visits

VISITS, WEIGHT, WEIGHT2, MEAN, CROSS, SQUARES, FIELDS = range(7)
"""A cell's fields, and their number. The weights are sum(w) and sum(w²). SQUARES is
sum(w² (x - mean)²), and CROSS is sum(w² (x - mean)), which lets it move to a new mean."""

_BLOCK = 2048
"""So many steps stay in the processor's nearest cache from one loop to the next."""
_FAINTEST = 1e-100
"""A weight is faded no further, so that its square does not vanish."""


@stored("averaging", 1, "every_visit", "step_size")
@dataclass(frozen=True)
class Averaging:
    """Which visits count, and how fast old returns fade.

    With a step size a, a return that is k visits old has weight (1 - a)^k. That is the update
    V += a (G - V) without its pull towards an initial value (Sutton and Barto, exercise 2.7).
    """

    every_visit: bool = False
    step_size: float | None = None

    @property
    def is_plain(self) -> bool:
        """Whether it is the plain mean of first visits' returns."""
        return self.step_size is None and not self.every_visit

    @property
    def keep(self) -> float:
        return 1.0 - (self.step_size or 0.0)

    def by_state(self, visits: Visits) -> Floats:
        """Tally returns into cells of shape (rows, 1, FIELDS)."""
        return self._gather(visits, visits.returns, 1)

    def by_pair(self, visits: Visits, values: Floats | None = None) -> Floats:
        """Tally returns, or other values of the steps, into cells (rows, actions, FIELDS)."""
        return self._gather(visits, visits.returns if values is None else values, visits.width)

    def by_both(self, visits: Visits) -> tuple[Floats, Floats]:
        """Give `by_state` and `by_pair`. A state's first visit is also that of one of its pairs."""
        if not self.is_plain:
            return self.by_state(visits), self.by_pair(visits)
        return _first_visits(visits, visits.returns, visits.width)

    def overall(self, values: Floats) -> Floats:
        """Tally one value for each episode into cells of shape (1, 1, FIELDS)."""
        cells = np.zeros((1, 1, FIELDS))
        if self.step_size:
            zeros, owners = np.zeros(len(values), np.int32), np.arange(len(values), dtype=np.int32)
            _gather_recent(cells[0], zeros, zeros, 1, values, owners, True, self.keep)
        elif count := len(values):
            # Sums about the first value keep their digits when all share a large offset.
            gaps = values - values[0]
            total, squares = gaps.sum(), np.einsum("i,i", gaps, gaps)
            mean = values[0] + total / count
            cells[0, 0] = count, count, count, mean, 0.0, squares - total**2 / count
        return cells

    def _gather(self, visits: Visits, values: Floats, width: int) -> Floats:
        if self.is_plain:
            return _first_visits(visits, values, width)[1]
        cells = np.zeros((len(visits.rows), width, FIELDS))
        steps = (visits.states, visits.actions, width, values, visits.owners)
        if self.step_size is not None:
            _gather_recent(cells.reshape(-1, FIELDS), *steps, self.every_visit, self.keep)
        else:
            _gather_every(cells.reshape(-1, FIELDS), *steps, np.ones(len(values)))
        return cells


def _first_visits(visits: Visits, values: Floats, width: int) -> tuple[Floats, Floats]:
    sums = first_visit_sums(len(visits.rows), width)
    _gather_first(sums, visits.states, visits.actions, width, values, visits.owners)
    return first_visit_cells(sums, width)


def first_visit_sums(states: int, width: int) -> Floats:
    """Give two rows for each pair: the second is for visits that are also their state's first."""
    return np.zeros((2 * states * width, 4))


def weighted(visits: Visits, weights: Floats, width: int) -> Floats:
    """Tally every visit that has a weight: by state if `width` is 1, else by state and action."""
    cells = np.zeros((len(visits.rows), width, FIELDS))
    steps = (visits.states, visits.actions, width, visits.returns, visits.owners)
    _gather_every(cells.reshape(-1, FIELDS), *steps, weights)
    return cells


@stored("tally", 1, cells="_cells", keep="_keep")
class Tally:
    """Cells for a growing set of states, `width` of them for each."""

    def __init__(self, width: int, keep: float = 1.0) -> None:
        self._cells = np.zeros((0, width, FIELDS))
        self._keep = keep

    def cells(self, states: int) -> Floats:
        """View the cells of the first `states` states."""
        self._cells = with_room(self._cells, states)
        return self._cells[:states]

    @property
    def cell(self) -> Floats:
        """View the first cell, which in a tally of whole episodes is the only one."""
        return np.asarray(self.cells(1)[0, 0])

    def add(self, cells: Floats) -> None:
        """Take in the cells of later episodes, for the first states."""
        self.merge(np.arange(len(cells)), cells)

    def merge(self, rows: Ints, cells: Floats) -> None:
        """Take in the cells of later episodes. `rows` are their states."""
        _merge(self.cells(int(rows.max(initial=-1)) + 1), rows, cells, self._keep)

    def fade(self, factor: float) -> None:
        """Multiply the weight of everything so far."""
        factors = np.where(self._cells[..., WEIGHT] * factor > _FAINTEST, factor, 1.0)
        self._cells[..., WEIGHT] *= factors
        factors *= factors
        for squared in (WEIGHT2, CROSS, SQUARES):
            self._cells[..., squared] *= factors


@njit(cache=True, nogil=True, inline="always")
def _absorb(
    cell: Floats,
    visits: float,
    weight: float,
    weight2: float,
    mean: float,
    cross: float,
    squares: float,
) -> None:
    """Merge another cell, given field by field, into `cell`."""
    total = cell[WEIGHT] + weight
    gap = mean - cell[MEAN]
    merged = cell[MEAN] + gap * (weight / total) if cell[WEIGHT] else mean
    mine, theirs = cell[MEAN] - merged, mean - merged
    cell[SQUARES] += (
        squares
        + mine * (2 * cell[CROSS] + mine * cell[WEIGHT2])
        + theirs * (2 * cross + theirs * weight2)
    )
    cell[CROSS] += cross + mine * cell[WEIGHT2] + theirs * weight2
    cell[VISITS] += visits
    cell[WEIGHT] = total
    cell[WEIGHT2] += weight2
    cell[MEAN] = merged


@njit(cache=True, nogil=True)
def _fade(cell: Floats, factor: float) -> None:
    cell[WEIGHT] *= factor
    for squared in (WEIGHT2, CROSS, SQUARES):
        cell[squared] *= factor * factor


@njit(cache=True, nogil=True)
def _merge(cells: Floats, rows: Ints, parts: Floats, keep: float) -> None:
    for row in range(len(rows)):
        for column in range(cells.shape[1]):
            part = parts[row, column]
            if part[VISITS]:
                cell = cells[rows[row], column]
                if keep < 1:
                    _fade(cell, keep ** part[VISITS])
                _absorb(cell, part[0], part[1], part[2], part[3], part[4], part[5])


@njit(cache=True, nogil=True)
def merge_scaled(cells: Floats, scales: Floats, rows: Ints, parts: Floats, own: Floats) -> None:
    """Merge cells whose weights are in units of exp(scale). The larger unit is kept."""
    part = np.empty(FIELDS)
    for row in range(len(rows)):
        for column in range(cells.shape[1]):
            if parts[row, column, VISITS]:
                cell, scale = cells[rows[row], column], scales[rows[row], column]
                for field in range(FIELDS):
                    part[field] = parts[row, column, field]
                if not cell[WEIGHT] > 0 or scale < own[row, column]:
                    _fade(cell, np.exp(scale - own[row, column]) if cell[WEIGHT] > 0 else 0.0)
                    scales[rows[row], column] = own[row, column]
                elif scale > own[row, column]:
                    _fade(part, np.exp(own[row, column] - scale))
                _absorb(cell, part[0], part[1], part[2], part[3], part[4], part[5])


@njit(cache=True, nogil=True, inline="always")
def _key(states: Ints, actions: Ints, width: int, step: Any) -> np.uint64:
    # Unsigned, so that indexing skips the test for negative positions.
    return np.uint64(states[step] * width + (actions[step] if width > 1 else 0))


@njit(cache=True, nogil=True, error_model="numpy")
def _gather_first(
    sums: Floats, states: Ints, actions: Ints, width: int, values: Floats, owners: Ints
) -> None:
    # Whether a visit is the first is a coin toss to the processor. Listing the first visits of a
    # block without a branch, in short loops, is quicker than deciding step by step.
    pair_seen = np.full(len(sums) // 2, RUN_ON, np.int32)
    state_seen = np.full(len(pair_seen) // width, RUN_ON, np.int32)
    keys, firsts = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    marks = np.empty(_BLOCK, np.bool_)
    for begin in range(0, len(states), _BLOCK):
        size, start, found = min(_BLOCK, len(states) - begin), np.uint64(begin), np.uint64(0)
        for place in range(size):
            keys[place] = _key(states, actions, width, start + np.uint64(place))
        for place in range(size):
            owner = owners[start + np.uint64(place)]
            marks[place], pair_seen[keys[place]] = owner > pair_seen[keys[place]], owner
        for place in range(size):
            firsts[found] = place
            found += np.uint64(marks[place])
        for place in range(np.int64(found)):
            step = start + firsts[place]
            state, owner = np.uint32(states[step]), owners[step]
            marks[place], state_seen[state] = owner > state_seen[state], owner
        for place in range(np.int64(found)):
            row = np.uint64(2) * keys[firsts[place]] + np.uint64(marks[place])
            add_first_visit(sums, row, values[start + firsts[place]])


@njit(cache=True, nogil=True, inline="always")
def add_first_visit(sums: Floats, row: Any, value: float) -> None:
    """Sums about a row's first value keep their digits, and need no division."""
    if not sums[row, 0]:
        sums[row, 1] = value
    gap = value - sums[row, 1]
    sums[row, 0] += 1
    sums[row, 2] += gap
    sums[row, 3] += gap * gap


@njit(cache=True, nogil=True, error_model="numpy")
def first_visit_cells(sums: Floats, width: int) -> tuple[Floats, Floats]:
    """Give the cells by state, and by state and action."""
    rows = len(sums) // (2 * width)
    by_state, by_pair = np.zeros((rows, 1, FIELDS)), np.zeros((rows, width, FIELDS))
    for state in range(rows):
        for place in range(2 * width):
            count, first, total, squares = sums[2 * width * state + place]
            if count:
                mean, squares = first + total / count, max(squares - total * total / count, 0.0)
                _absorb(by_pair[state, place >> 1], count, count, count, mean, 0.0, squares)
                if place & 1:
                    _absorb(by_state[state, 0], count, count, count, mean, 0.0, squares)
    return by_state, by_pair


@njit(cache=True, nogil=True, inline="always")
def _note(cells: Floats, key: Any, value: float, weight: float, visits: float) -> None:
    """Add to sums about the cell's first value. The last column is for the plain weighted one."""
    if not cells[key, VISITS]:
        cells[key, MEAN] = value
    pull = weight * (value - cells[key, MEAN])
    cells[key, VISITS] += visits
    cells[key, WEIGHT] += weight
    cells[key, WEIGHT2] += weight * weight
    cells[key, CROSS] += weight * pull
    cells[key, SQUARES] += pull * pull
    cells[key, FIELDS] += pull


@njit(cache=True, nogil=True, error_model="numpy")
def _gather_every(
    cells: Floats,
    states: Ints,
    actions: Ints,
    width: int,
    values: Floats,
    owners: Ints,
    weights: Floats,
) -> None:
    last_seen, sums = np.full(len(cells), RUN_ON, np.int32), np.zeros((len(cells), FIELDS + 1))
    pending = np.zeros((len(cells), 3))  # the mean, weight and visits of the episode last seen
    counted, found = np.empty(len(states), np.uint32), np.uint64(0)
    for step in range(len(states)):
        counted[found] = step
        found += np.uint64((owners[step] != RUN_ON) & (weights[step] != 0))
    for place in range(np.int64(found)):
        at = counted[place]
        key = _key(states, actions, width, at)
        if last_seen[key] != owners[at]:
            if pending[key, 2]:
                _note(sums, key, pending[key, 0], pending[key, 1], pending[key, 2])
            last_seen[key] = owners[at]
            pending[key, 0], pending[key, 1], pending[key, 2] = values[at], weights[at], 1
        else:
            pending[key, 1] += weights[at]
            pending[key, 0] += (values[at] - pending[key, 0]) * (weights[at] / pending[key, 1])
            pending[key, 2] += 1
    for cell in range(len(cells)):
        if pending[cell, 2]:
            _note(sums, cell, pending[cell, 0], pending[cell, 1], pending[cell, 2])
            shift, weight2 = sums[cell, FIELDS] / sums[cell, WEIGHT], sums[cell, WEIGHT2]
            squares = sums[cell, SQUARES] - shift * (2 * sums[cell, CROSS] - shift * weight2)
            cells[cell, VISITS], cells[cell, WEIGHT] = sums[cell, VISITS], sums[cell, WEIGHT]
            cells[cell, WEIGHT2], cells[cell, MEAN] = weight2, sums[cell, MEAN] + shift
            cells[cell, CROSS] = sums[cell, CROSS] - shift * weight2
            cells[cell, SQUARES] = max(squares, 0.0)


@njit(cache=True, nogil=True)
def _gather_recent(
    cells: Floats,
    states: Ints,
    actions: Ints,
    width: int,
    values: Floats,
    owners: Ints,
    every_visit: bool,
    keep: float,
) -> None:
    last_seen = np.full(len(cells), RUN_ON, np.int32)
    for step in range(len(states)):
        key = _key(states, actions, width, step)
        if owners[step] != RUN_ON and (every_visit or last_seen[key] != owners[step]):
            last_seen[key] = owners[step]
            _fade(cells[key], keep)
            _absorb(cells[key], 1.0, 1.0, 1.0, values[step], 0.0, 0.0)
