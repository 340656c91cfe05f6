"""Tallies whose weights live in log space, so that no episode is too long for them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from playout.core.arrays import GOLDEN, Floats, Ints, with_room
from playout.core.jit import njit
from playout.core.storing import stored
from playout.stats.returns import RUN_ON, Visits
from playout.stats.tallies import (
    MEAN,
    SQUARES,
    VISITS,
    Averaging,
    Tally,
    merge_scaled,
    weighted,
)

_MEMORY_BITS = 10


class ScaledCells(NamedTuple):
    """A batch's cells, each in units of its own largest weight, whose log is in `scales`."""

    rows: Ints
    cells: Floats
    scales: Floats
    visits: Floats
    """Counted visits, with those of weight zero."""

    @classmethod
    def of(
        cls, visits: Visits, log_weights: Floats, width: int, every_visit: bool
    ) -> "ScaledCells":
        keys = visits.states * np.int32(width) + visits.actions if width > 1 else visits.states
        shape = len(visits.rows), width
        relative, scales, counts = _relative(
            keys, visits.owners, log_weights, shape[0] * width, every_visit
        )
        cells = weighted(visits, exponentials(relative), width)
        return cls(visits.rows, cells, scales.reshape(shape), counts.reshape(shape))


@stored("log tally", 1, tally="_tally", scales="_scales", visits="_visits")
class ScaledTally:
    """Merges `ScaledCells` for a growing set of states."""

    def __init__(self, width: int) -> None:
        self._tally = Tally(width)
        self._scales, self._visits = np.zeros((0, width)), np.zeros((0, width))

    def whole(self, states: int) -> ScaledCells:
        self._scales, self._visits = (with_room(a, states) for a in (self._scales, self._visits))
        cells = self._tally.cells(states)
        return ScaledCells(np.arange(states), cells, self._scales[:states], self._visits[:states])

    def merge(self, part: ScaledCells) -> None:
        _, cells, scales, visits = self.whole(int(part.rows.max()) + 1)
        merge_scaled(cells, scales, part.rows, part.cells, part.scales)
        visits[part.rows] += part.visits


@stored("terms", 1, "count", "mean", "squares", "lowest", "highest", "scale")
@dataclass(frozen=True)
class Terms:
    """The mean and spread of one number for each episode, in units of exp(`scale`)."""

    count: float = 0.0
    mean: float = 0.0
    squares: float = 0.0
    lowest: float = np.inf
    highest: float = -np.inf
    scale: float = 0.0

    @classmethod
    def of(cls, values: Floats, scale: float) -> "Terms":
        count, mean, squares = Averaging().overall(values)[0, 0, [VISITS, MEAN, SQUARES]].tolist()
        return cls(count, mean, squares, float(values.min()), float(values.max()), scale)

    def __add__(self, other: "Terms") -> "Terms":
        if not self.count:
            return other
        scale, count = max(self.scale, other.scale), self.count + other.count
        mine, theirs = self._in_units(scale), other._in_units(scale)
        gap, share = theirs.mean - mine.mean, other.count / count
        return Terms(
            count,
            mine.mean + gap * share,
            mine.squares + theirs.squares + gap * gap * self.count * share,
            min(mine.lowest, theirs.lowest),
            max(mine.highest, theirs.highest),
            scale,
        )

    def _in_units(self, scale: float) -> "Terms":
        unit = float(np.exp(self.scale - scale))
        ends = self.lowest * unit, self.highest * unit
        return Terms(self.count, self.mean * unit, self.squares * unit * unit, *ends, scale)

    @property
    def peak_share(self) -> float:
        """The share of the variance that comes from the one most extreme episode."""
        furthest = max(self.highest - self.mean, self.mean - self.lowest)
        return furthest * furthest / self.squares if self.squares > 0 else 1.0


def unscaled(values: Floats | float, scales: Floats | float) -> Floats:
    """Give values times exp(scales); NaN where that is too large for a float."""
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        direct = values * np.exp(scales)
        by_logs = np.sign(values) * np.exp(np.log(np.abs(values)) + scales)
    found = np.where(np.isfinite(direct), direct, by_logs)
    return np.where(np.isfinite(found), found, np.nan)


@njit(cache=True, nogil=True)
def exponentials(logs: Floats) -> Floats:
    """Give exp of each. Weights take few values where actions do, so recent ones are remembered."""
    found, known = np.empty(len(logs)), np.full((1 << _MEMORY_BITS, 2), np.nan)
    for place in range(len(logs)):
        log = np.float64(logs[place])
        slot = log.view(np.uint64) * GOLDEN >> np.uint64(64 - _MEMORY_BITS)
        if known[slot, 0] != log:
            known[slot, 0], known[slot, 1] = log, np.exp(log)
        found[place] = known[slot, 1]
    return found


@njit(cache=True, nogil=True)
def _relative(
    keys: Ints, owners: Ints, log_weights: Floats, cells: int, every_visit: bool
) -> tuple[Floats, Floats, Floats]:
    """Give each counted visit's log weight less its cell's largest; those; and the counts."""
    relative, scales = np.empty(len(keys)), np.full(cells, -np.inf)
    counts, last_seen = np.zeros(cells), np.full(cells, RUN_ON, np.int32)
    offsets = np.array([-np.inf, 0.0])  # Looked up, since a processor cannot foresee which.
    for step in range(len(keys)):
        key, owner = np.uint32(keys[step]), owners[step]
        counted = np.uint8(owner > (RUN_ON if every_visit else last_seen[key]))
        last_seen[key], relative[step] = owner, log_weights[step] + offsets[counted]
        counts[key] += counted
        if relative[step] > scales[key]:
            scales[key] = relative[step]
    for step in range(len(keys)):
        relative[step] -= max(scales[np.uint32(keys[step])], -1e308)
    return relative, scales, counts
