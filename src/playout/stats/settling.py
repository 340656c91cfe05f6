"""Whether replications have settled into their long run, judged from their blocks' means.

Replications are independent, so a contrast between early and late blocks has an ordinary standard
error however strongly the steps within one depend on each other.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from playout.core.arrays import Floats
from playout.core.storing import stored
from playout.stats.intervals import ROUNDING

_EARLY_SHARES = (0.05, 0.1, 0.25, 0.5, 0.9)
"""The first blocks, up to each of these shares of all, are set against the rest."""
_FALSE_ALARM = 0.01
_MOST_INFLATION = 1.6
"""Where dependence fades exponentially, blocks then last about twice its time constant."""
_INFLATION_ERRORS = 3.5


class Drift(NamedTuple):
    excess: float
    """The largest contrast, as a multiple of what chance allows. Above 1 the mean is moving."""
    early: float
    late: float


@stored("block moments", 1, "count", "means", "products")
@dataclass(frozen=True)
class BlockMoments:
    """Each block's mean over replications, and the centred products of every two blocks."""

    count: int
    means: Floats
    products: Floats

    @classmethod
    def of(cls, blocks: Floats) -> "BlockMoments":
        """Take the blocks' means, with a row for each replication."""
        means = blocks.mean(axis=0)
        centred = blocks - means
        return cls(len(blocks), means, np.einsum("ri,rj->ij", centred, centred))

    def __add__(self, other: "BlockMoments") -> "BlockMoments":
        count, gap = self.count + other.count, other.means - self.means
        between = np.outer(gap, gap) * (self.count * other.count / count)
        means = self.means + gap * (other.count / count)
        return BlockMoments(count, means, self.products + other.products + between)

    def among(self, count: int) -> "BlockMoments":
        """Add replications of zeros, up to `count` in all."""
        return self + BlockMoments(count - self.count, 0 * self.means, 0 * self.products)

    def drift(self, series: int, size: float) -> Drift:
        """Find the clearest change in the mean, where `series` like this one are being tested.

        `size` is that of the numbers from which the blocks were worked out, for their rounding.
        """
        chance = _FALSE_ALARM / (2 * series * len(_EARLY_SHARES))
        allowed, blocks = -stdtrit(self.count - 1, chance), len(self.means)
        found = []
        for share in _EARLY_SHARES:
            early = round(share * blocks)
            weights = np.where(np.arange(blocks) < early, 1 / early, -1 / (blocks - early))
            variance = abs(weights @ self.products @ weights) / self.count / (self.count - 1)
            noise = max(allowed * math.sqrt(variance) + ROUNDING * size, 1e-300)
            means = float(self.means[:early].mean()), float(self.means[early:].mean())
            found.append(Drift(abs(means[0] - means[1]) / noise, *means))
        return max(found)

    def remembers(self, size: float) -> bool:
        """Say whether a replication's mean varies far more than if its blocks were independent."""
        if np.trace(self.products) <= self.count * len(self.means) * (ROUNDING * size) ** 2:
            return False
        inflation = self.products.sum() / np.trace(self.products)
        by_chance = 1 + _INFLATION_ERRORS * math.sqrt(2 / self.count)
        return bool(inflation > max(_MOST_INFLATION, by_chance))
