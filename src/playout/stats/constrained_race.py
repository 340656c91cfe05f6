"""A race for the best candidate among those that are shown to meet some requirements.

Each requirement has a slack in every episode, whose mean must be at least 0. As with Andradóttir
and Kim (2010), a candidate plays on until it is shown to break one, or to be no better than a
leader that meets them all.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from playout.core.arrays import Bools, Floats
from playout.core.storing import stored
from playout.stats.paired import margin, missed_chance
from playout.stats.racing import KEPT, BlockReturns, Race, Round, Standings


def nearness(slacks: Floats) -> Floats:
    """Take a row for each requirement. Give each column's least, in units of the row's spread."""
    return np.asarray((slacks / np.maximum(slacks.std(axis=1, keepdims=True), 1e-300)).min(axis=0))


@stored("constrained race", 1, *KEPT, "slacks", "divisors", "floors", latest="_latest")
class ConstrainedRace(Race):
    def __init__(self, candidates: int, first: int, reach: float, requirements: int) -> None:
        super().__init__(candidates, first, reach=reach)
        self.slacks = [Race(candidates, first) for _ in range(requirements)]
        self.divisors = [Race(candidates, first) for _ in range(requirements)]
        """The denominator of each measure that is a ratio, and otherwise 1."""
        self.floors = np.zeros((requirements, 1))
        """The slacks that must be shown."""

    def enter(self, count: int) -> None:
        super().enter(count)
        for race in (*self.slacks, *self.divisors):
            race.enter(count)

    def add_measures(self, round_: Round, measures: Sequence[BlockReturns]) -> None:
        """Take each requirement's slacks, and then each one's divisors."""
        for race, own in zip((*self.slacks, *self.divisors), measures, strict=True):
            race.add(round_, own)

    def demand(self, requirement: int, candidate: int, room: float) -> None:
        """Ask for more slack than a candidate has, and for a measure so far inside its limit."""
        own = self._figures()[0][requirement, candidate]
        room *= abs(self.divisors[requirement].means[candidate])
        self.floors[requirement], self._latest = np.nextafter(max(own, room), np.inf), None

    @property
    def shown(self) -> Bools:
        """Mark the candidates that are shown to meet every requirement."""
        slacks, _, margins = self._figures()
        return np.asarray((slacks - margins >= self.floors).all(axis=0))

    @property
    def broken(self) -> Bools:
        """Mark the candidates that are shown to break some requirement."""
        slacks, _, margins = self._figures()
        return np.asarray((slacks + margins < 0).any(axis=0))

    def _leading(self) -> Standings:
        slacks, errors, margins = self._figures()
        shown = (slacks - margins >= self.floors).all(axis=0)
        broken = (slacks + margins < self.floors).any(axis=0)
        is_level = self.blocks == len(self.sizes)
        if not (shown & is_level).any():  # The race is then for the nearest.
            near = nearness(slacks - self.floors)
            leader = int(np.lexsort((self.means, near, is_level))[-1])
            return Standings(leader, near[leader] - near, 0 * near, np.where(broken, 0, np.inf))
        found = self._against(int(np.where(shown & is_level, self.means, -np.inf).argmax()))
        # A lead counts by the chance that it is allowed, so that the budget goes where it may pay.
        chances = ndtr((slacks - self.floors) / np.maximum(errors, 1e-150)).prod(axis=0)
        gaps = np.where((found.gaps < 0) & ~shown, found.gaps * chances, found.gaps)
        return found._replace(gaps=np.where(broken, np.inf, gaps))

    def _figures(self) -> tuple[Floats, Floats, Floats]:
        """Give the slacks, their errors and their margins, by requirement and candidate."""
        signs = np.sign([race.means for race in self.divisors])
        slacks = np.array([race.means for race in self.slacks]) * signs
        errors = np.array([race.errors() for race in self.slacks])
        widths = np.array([race.highs - race.lows for race in self.slacks])
        # Where a slack never varied, a rare one may be off by 1, or by as much as the others' were.
        rare = missed_chance(self.episodes, self.risk) * widths.max(axis=1, initial=1)[:, None]
        unseen = np.where(widths > 0, widths / self.episodes, rare)
        margins = margin(errors, self.blocks, unseen, self.risk)
        return slacks, errors, np.where(signs == 0, np.inf, margins)
