"""The check: what sampled returns show of each action, when the policy plays on after it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from playout.control.table.branches import ComparedSum
from playout.core.arrays import Bools, Floats, Ints, with_room
from playout.core.storing import stored
from playout.stats.intervals import FEWEST_RETURNS, ReturnRange
from playout.stats.tallies import MEAN, SQUARES, WEIGHT, Tally

_LOOKS = 40
"""Looking at the returns again and again as they grow is as risky as this many fresh looks."""


@stored("evidence", 1, "returns", "compared", "references", "slack", "span", "is_paired")
class CheckedReturns:
    """Returns by state and action. They assume nothing of the plan, and so can vouch for it.

    Paired ones are no part of the counts. Others are, since a stepped source's steps are dear.
    """

    def __init__(self, actions: int, is_paired: bool) -> None:
        self.is_paired = is_paired
        self.returns, self.compared = Tally(actions), Tally(actions)
        """Where returns are paired, the second has each less that of the state's reference."""
        self.references: Ints = np.zeros(0, np.int64)
        """The action that the policy had in each state when its evidence began."""
        self.slack: Floats = np.zeros(0)
        """By state, how far later changes of the policy may have moved the advantages."""
        self.span = ReturnRange()

    def cover(self, policy: Ints) -> None:
        """Make room for new states."""
        self.slack = with_room(self.slack, len(policy))[: len(policy)]
        self.references = np.append(self.references, policy[len(self.references) :])

    def add(self, new: ComparedSum) -> None:
        self.returns.add(new.returns.cells(len(self.references)))
        self.compared.add(new.compared.cells(len(self.references)))
        self.span = self.span.joined(new.span)

    def forget(self, states: Bools, policy: Ints) -> None:
        for tally in (self.returns, self.compared):
            tally.cells(len(states))[states] = 0
        self.slack[states], self.references[states] = 0, policy[states]


@dataclass(frozen=True)
class Bounds:
    """Each action against its state's chosen one.

    The bounds are Wilson's: they allow for the variance that the returns would have if part of
    them lay at the end of the range. So a rare return that is yet to be seen is not ruled out.
    """

    evidence: CheckedReturns
    policy: Ints
    legal: Bools
    reward_ranges: Floats
    """By pair, over the whole run. The evidence may lack a rare reward that the counts have."""
    confidence: float

    @cached_property
    def rivals(self) -> Bools:
        return np.asarray(self.legal & (np.arange(self.legal.shape[1]) != self.policy[:, None]))

    @cached_property
    def counts(self) -> Floats:
        return np.array(self._cells[..., WEIGHT])

    @cached_property
    def advantages(self) -> Floats:
        return np.asarray(self._cells[..., MEAN] - self._own(self._cells[..., MEAN]))

    @cached_property
    def errors(self) -> Floats:
        """The advantages' standard errors, allowing for one more return at the range's end."""
        return np.where(self._known, np.sqrt(self._variances + self._rooms**2), np.inf)

    @cached_property
    def highs(self) -> Floats:
        """The most by which each rival may be better. Infinite if returns are few or all equal."""
        # The margin d solves d² = z² (variance + d room).
        z, span = float(-ndtri((1 - self.confidence) / _LOOKS)), self.evidence.span
        skew = z * z * self._rooms / 2
        highs = self.advantages + skew + np.hypot(skew, z * np.sqrt(self._variances))
        highs[~self._known | (span.low >= span.high)] = np.inf
        return np.where(self.rivals, highs + self.evidence.slack[:, None], -np.inf)

    def outdated(self, tolerance: float) -> Bools:
        """Mark the states whose evidence is empty, or has more slack than noise."""
        noise = self.errors.min(axis=1, where=self.rivals, initial=np.inf)
        allowed = np.where(np.isinf(noise), 0, np.maximum(noise, tolerance / 4))
        return np.asarray((self.evidence.slack > allowed) | ~self.counts.any(axis=1))

    @cached_property
    def _cells(self) -> Floats:
        return self.evidence.compared.cells(len(self.policy))

    @cached_property
    def _known(self) -> Bools:
        return np.asarray(np.minimum(self.counts, self._own(self.counts)) >= FEWEST_RETURNS)

    @cached_property
    def _variances(self) -> Floats:
        each = np.maximum(self._cells[..., SQUARES], 0) / np.maximum(self.counts, 1) ** 2
        return np.asarray(each + self._own(each))

    @cached_property
    def _rooms(self) -> Floats:
        """Give what one more return could change: a rival's best, or the chosen action's worst."""
        span, means = self.evidence.span, self.evidence.returns.cells(len(self.policy))[..., MEAN]
        ranges = np.maximum(self.reward_ranges, self._own(self.reward_ranges).max(initial=0))
        distances = np.maximum(ranges, np.maximum(span.high - means, self._own(means) - span.low))
        fewest = np.maximum(np.minimum(self.counts, self._own(self.counts)), 1)
        return np.asarray(distances / fewest)

    def _own(self, figures: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.take_along_axis(figures, self.policy[:, None], axis=1))
