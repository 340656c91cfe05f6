"""What the plan and the check together say of a policy, and how much a better one could gain."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from playout.control.table.check import Bounds
from playout.control.table.model import ActionValues, CountedModel
from playout.control.table.rounds import Rounds
from playout.core.arrays import Bools, Floats, Ints
from playout.stats.intervals import FEWEST_RETURNS

_DOUBTFUL = 2.0
"""Standard errors by which the check overrules a plan that is known to be only approximate."""
_DRAWS = 8
_LONGER = 10
"""A better policy may take this many times the steps, as it does in a corridor of choices."""
_HARDLY_TRIED = 10
"""An action with few tries may gain this many times the range of the returns."""


@dataclass(frozen=True)
class Assessment:
    """Advantages are by state and action, against the state's chosen action."""

    model: CountedModel
    plan: ActionValues
    bounds: Bounds
    discount: float
    """The plan's. It is below 1 even for the long run."""
    tolerance: float
    runs_out: bool
    """Whether the policy runs out of time in states that do not show it."""
    is_approximate: bool
    """Whether the plan is known to be wrong in ways that paired returns can correct."""

    @property
    def policy(self) -> Ints:
        return self.bounds.policy

    @property
    def settled(self) -> Bools:
        return np.asarray((self.bounds.highs <= self.tolerance).all(axis=1))

    @property
    def width(self) -> float:
        """The range of the returns that were seen, or of the rewards if that is wider."""
        span = self.bounds.evidence.span
        return max(span.high - span.low, self.model.reward_width)

    @property
    def tries(self) -> Floats:
        return np.asarray(np.maximum(self.model.tries, self.bounds.counts))

    @cached_property
    def corrections(self) -> Floats:
        """What the plan's advantages lack, wherever the check contradicts them."""
        gaps, errors = self._gaps, np.hypot(self._planned[1], self.bounds.errors)
        # Among many pairs, chance alone parts some by about the root of twice their count's log.
        chance = math.sqrt(2 * math.log(max(self.bounds.rivals.sum(), 1)))
        allowed = _DOUBTFUL if self.is_approximate else _DOUBTFUL + chance
        return np.where(np.abs(gaps) > allowed * errors, gaps, 0)

    @cached_property
    def advantages(self) -> tuple[Floats, Floats]:
        """The plan's and the check's, pooled by their precision; and their standard errors."""
        (means, errors), checked = self._planned, self.bounds.errors
        with np.errstate(invalid="ignore"):
            weights = np.nan_to_num((errors / np.hypot(errors, checked)) ** 2)
            weights[(self.corrections != 0) | np.isinf(errors)] = 1
            # Returns that are also in the counts add nothing to the plan's precision.
            pooled = errors * np.sqrt(1 - weights) if self.bounds.evidence.is_paired else errors
        is_checked = (weights == 1) | (np.isfinite(checked) & self.is_approximate)
        pooled = np.where(is_checked, checked, pooled)
        return means + weights * self._gaps, pooled

    def improved(self) -> tuple[Ints, Floats]:
        """Give the policy that seems best, and what it gains in each state."""
        advantages = self.advantages[0]
        gains = np.maximum(advantages.max(axis=1), 0)
        return np.where(gains > 0, advantages.argmax(axis=1), self.policy), gains

    @cached_property
    def sampling_policy(self) -> Floats:
        """It takes each action about as often as that may be the best, as in Thompson sampling."""
        weights = self.model.legal * ndtr(-self._behind)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    @property
    def closeness(self) -> Floats:
        """How much each pair needs more tries, which is 1 for the closest of calls."""
        rivals = self.bounds.rivals / (1 + self._behind**2)
        return np.where(self.bounds.rivals, rivals, self.model.legal * rivals.max(axis=1)[:, None])

    def possible_loss(self, rounds: Rounds) -> float:
        """Give what a better policy could still gain: in an episode, or in the long run per step.

        One policy's lead over another is the sum of its advantages along its own episodes (Kakade
        and Langford, 2002). So advantages are drawn from their errors, several times, and the model
        is searched for the policy that gathers most.
        """
        model, (means, errors), rng = self.model, self.advantages, np.random.default_rng(0)
        played, width, per = rounds.played, self.width, 1
        usual = max(played.visitation(len(means)).sum(), _LONGER)
        steps = rounds.task_limit.horizon or int(_LONGER * usual)
        if rounds.options.average:
            steps = per = model.sweeps
        if not (width and model.starts.any()):
            return math.inf
        known, loss = np.isfinite(errors) & (self.tries >= FEWEST_RETURNS), 0.0
        for _ in range(_DRAWS):
            drawn = means + np.where(known, errors, 0) * rng.normal(size=known.shape)
            drawn = np.where(known, drawn, max(_HARDLY_TRIED, per) * width)
            drawn = np.where(self.bounds.rivals, drawn, np.where(model.legal, 0, -np.inf))
            loss = max(loss, float(model.starts @ model.best_within(drawn, self.discount, steps)))
        # One return at the far end of the range may have been missed.
        samples = played.counts.work if rounds.options.average else played.counts.episodes
        return loss / per + width / samples

    @cached_property
    def _behind(self) -> Floats:
        """By how many standard errors each action is worse than the chosen one."""
        advantages, errors = self.advantages
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.asarray(np.nan_to_num(np.maximum(-advantages, 0) / errors, posinf=1e9))

    @cached_property
    def _planned(self) -> tuple[Floats, Floats]:
        """An untried action has no advantage yet, and so a state's untried choice gives way."""
        values, errors = self.plan
        chosen = np.arange(len(values)), self.policy, None
        lowest = np.where(self.model.tried, values, np.inf).min(axis=1, keepdims=True)
        values = np.where(self.model.tried, values, np.nextafter(lowest, -np.inf))
        advantages = np.where(self.model.legal, values - values[chosen], -np.inf)
        return advantages, np.hypot(errors, errors[chosen])

    @cached_property
    def _gaps(self) -> Floats:
        """The check's advantages less the plan's, where both are known."""
        known = self.bounds.rivals & np.isfinite(self.bounds.errors)
        return np.where(known, self.bounds.advantages - self._planned[0], 0)
