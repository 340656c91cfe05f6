"""From a target policy to each episode's weight and doubly robust score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.logs.log import Log
from playout.offpolicy.baselines import (
    Baseline,
    action_values,
    counted_baseline,
    fitted_baseline,
    retrace,
)
from playout.offpolicy.behavior import FITTED, Behavior
from playout.offpolicy.behavior_checks import BehaviorChecks
from playout.offpolicy.confounding import Surprise, predictors
from playout.offpolicy.dropouts import Dropouts, unfinished
from playout.offpolicy.importance import arriving_weights, bounded_weights
from playout.offpolicy.misfit import Bias, Neighbourhoods
from playout.offpolicy.model import Outcomes
from playout.offpolicy.robust import Scores

_SWEEPS = 2

Targets = Sequence[Floats]
"""Action probabilities by state: one table for all episodes, or one for each fold. With none, the
target is the behavior policy."""


@dataclass(frozen=True)
class Weigher:
    """Holds what all targets share. The log has been cut to its horizon."""

    behavior: Behavior
    discount: float
    horizon: int | None

    @property
    def log(self) -> Log:
        return self.behavior.log

    @cached_property
    def checks(self) -> BehaviorChecks:
        return BehaviorChecks(self.behavior)

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes.of(self.log, self.horizon)

    @cached_property
    def dropouts(self) -> Dropouts | None:
        return Dropouts.of(self.behavior.covariates, self.horizon)

    @cached_property
    def log_staying(self) -> Floats | None:
        return None if self.dropouts is None else self.dropouts.log_ratios

    @cached_property
    def predictors_of_leaving(self) -> list[str]:
        """The unused columns that tell who drops out."""
        if (dropouts := self.dropouts) is None:
            return []
        leaving = Surprise.of(dropouts.left & (dropouts.chances > 0), dropouts.chances)
        leaving = leaving.sampled(self.behavior.covariates.sampling)
        return predictors(self.log.unused, [leaving], self.log.step_groups)

    @cached_property
    def _expected_rewards(self) -> Floats:
        """By step and action. In episodes of one step they are every target's action values."""
        batch, width = self.log.episodes, self.log.action_space.size
        staying = np.ones(len(self.log)) if self.log_staying is None else np.exp(self.log_staying)
        rows = np.arange(len(self.log))
        return action_values(self.behavior.covariates, rows, batch.rewards, staying, width)

    def log_ratios(self, targets: Targets) -> Floats:
        """Give each step's, apart from that of staying."""
        return self._by_fold(targets, self.behavior.log_ratios)

    def is_fitted(self, targets: Targets) -> bool:
        """Say whether the weights rest on a fitted model."""
        leaving = self.dropouts is not None and self.dropouts.fitted
        return leaving or (bool(targets) and self.behavior.kind == FITTED)

    def scores(self, targets: Targets, log_ratios: Floats, tested: bool = True) -> Scores:
        """Score every episode. Fitted weights are `tested` for misfit."""
        log, staying, baseline = self.log, self.log_staying, self._baseline(targets)
        holes = self._by_fold(targets, self.behavior.holes)
        steps = log_ratios, np.zeros(len(holes)) if staying is None else staying, holes
        cut = unfinished(log, self.horizon)
        lost = cut if self.dropouts is None else self.dropouts.lost
        scores = Scores.of(log, steps, baseline, (cut, lost), self.discount)
        if not (tested and self.is_fitted(targets)):
            return scores
        return replace(scores, misfit=self._misfit(*steps[:2], baseline))

    @cached_property
    def _neighbourhoods(self) -> Neighbourhoods:
        return Neighbourhoods.of(self.behavior.covariates)

    def _misfit(self, log_ratios: Floats, log_staying: Floats, baseline: Baseline) -> Bias | None:
        batch, logs = self.log.episodes, log_ratios + log_staying
        ratios, sampling = bounded_weights(logs), self.behavior.covariates.sampling
        arriving = sampling * self.discount**batch.times * arriving_weights(batch, logs)
        traces = np.minimum(ratios, 1)
        returns = retrace(batch.rewards, batch.bounds, *baseline, traces, self.discount)
        # All neighbours show an error that the actions share, and the target's show their own.
        weightings = [sampling * (log_staying > -np.inf), sampling * traces]
        residuals = returns - baseline.action_values
        return self._neighbourhoods.bias(arriving * (ratios - 1), residuals, weightings)

    def _by_fold(self, targets: Targets, by_step: Callable[[Floats], Floats]) -> Floats:
        if len(targets) <= 1:
            return by_step(targets[0]) if targets else np.zeros(len(self.log.episodes.states))
        return np.asarray(np.choose(self._folds, list(map(by_step, targets))))

    @property
    def _folds(self) -> Ints:
        return np.repeat(self.behavior.covariates.folds, self.log.lengths)

    def _baseline(self, targets: Targets) -> Baseline:
        behavior, covariates, states = (
            self.behavior,
            self.behavior.covariates,
            self.log.episodes.states,
        )
        if not targets and self.dropouts is None:  # Every weight is 1, so a baseline cancels.
            return Baseline(np.zeros(len(states)), np.zeros(len(states)))
        if covariates.are_countable:
            task = self.discount, self.horizon
            found = counted_baseline(covariates, self.outcomes, targets or [behavior.table], *task)
            return found if targets else Baseline(found.state_values, found.state_values)

        def choose(rows: Ints, *_: Floats) -> Floats:
            if len(targets) <= 1:
                return targets[0][states[rows]] if targets else np.ones((len(rows), 1))
            return np.asarray(np.array(targets)[self._folds[rows], states[rows]])

        covariates.check()
        if targets and self.log.longest == 1:
            means, rows = self._expected_rewards, np.arange(len(states))
            taken = means[rows, self.log.episodes.actions]
            return Baseline((choose(rows) * means).sum(axis=1), taken)
        weights = behavior.log_probabilities if targets else None, self.log_staying
        return fitted_baseline(
            covariates, covariates.stages, *weights, self.discount, choose, _SWEEPS
        )
