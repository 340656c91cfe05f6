"""Whether importance weights are many enough, and complete enough, to be taken at face value."""

from typing import NamedTuple

import numpy as np

from playout.core.arrays import Bools, Floats
from playout.stats.tallies import WEIGHT, WEIGHT2
from playout.stats.weights import ScaledCells, unscaled

ENOUGH = 30
"""So many episodes, or visits, show the size of their own noise."""
SOME_UNSEEN, MOSTLY_UNSEEN = 0.15, 0.5
"""Shares of what a policy would do that the log does not show. Above the first an estimate is weak,
and above the second it is a guess."""
MOST_THIN = 0.1
"""Counting serves if at most this share of the steps are in places that were seldom seen."""
NEGLIGIBLE = 0.1
"""A share of the weight, in units of one over the root of the number of episodes."""
_PLENTY, _MOST_PEAK = 100, 0.05
_MOST_SHORTFALL = 3.0
"""Standard errors by which weights may average less than 1."""


class Balance(NamedTuple):
    """The weights of a set of episodes. Each figure may be an array, for several sets."""

    episodes: Floats
    mean: Floats
    """NaN if too large for a float."""
    effective: Floats
    largest_share: Floats

    @classmethod
    def of(cls, whole: ScaledCells) -> "Balance":
        total, squares = whole.cells[:, 0, WEIGHT], whole.cells[:, 0, WEIGHT2]
        episodes = whole.visits[:, 0]
        mean = unscaled(total / np.maximum(episodes, 1), whole.scales[:, 0])
        effective = total**2 / np.maximum(squares, 1e-300)
        return cls(episodes, mean, effective, 1 / np.where(total > 0, total, np.nan))

    def is_sound(self, known_missing: float = 0.0, design_effect: float = 1.0) -> Bools:
        """Say whether there are enough weights, and they average 1 within their noise."""
        effective = np.maximum(self.effective, 1)
        variance = np.maximum(1 / effective - 1 / np.maximum(self.episodes, 1), 0) * design_effect
        allowed = _MOST_SHORTFALL * np.sqrt(variance) + NEGLIGIBLE / np.sqrt(effective)
        return np.asarray((effective >= ENOUGH) & (1 - known_missing - self.mean <= allowed))

    def is_even(self) -> Bools:
        """Say whether there are plenty of weights, and none makes up much of their squares.

        Products of many ratios need that, because their tails are heavier than a sample shows.
        """
        peak = self.largest_share**2 * self.effective
        return np.asarray((self.effective >= _PLENTY) & (peak < _MOST_PEAK))
