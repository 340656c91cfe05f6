"""From a target policy to each episode's weight and doubly robust score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.logs.log import Log
from playout.notes.off_policy import Misfit
from playout.offpolicy.baselines import (
    Baseline,
    action_values,
    counted_baseline,
    fitted_baseline,
    retrace,
)
from playout.offpolicy.behavior import FITTED, Behavior
from playout.offpolicy.behavior_checks import BehaviorChecks
from playout.offpolicy.dropouts import Dropouts, unfinished
from playout.offpolicy.importance import arriving_weights, bounded_weights
from playout.offpolicy.misfit import Neighbourhoods
from playout.offpolicy.robust import Weighed, robust_scores

Targets = Sequence[Floats]
"""Action probabilities by state: one table for all episodes, or one for each fold. With none, the
target is the behavior policy."""


@dataclass(frozen=True)
class Weigher:
    """Holds what all targets share. The log has been cut to its horizon."""

    behavior: Behavior
    discount: float
    horizon: int | None

    @cached_property
    def log(self) -> Log:
        return self.behavior.log

    @cached_property
    def checks(self) -> BehaviorChecks:
        return BehaviorChecks(self.behavior)

    @cached_property
    def dropouts(self) -> Dropouts:
        return Dropouts.of(self.behavior.covariates, self.horizon)

    def of_outcome(self, rewards: Floats) -> "Weigher":
        """Give one for another outcome's sum. It shares the models that do not predict rewards."""
        return _OutcomeWeigher(self.behavior, 1.0, self.horizon, self, rewards)

    def log_ratios(self, targets: Targets) -> Floats:
        """Give each step's, apart from that of staying."""
        return self._by_fold(targets, self.behavior.log_ratios)

    def is_fitted(self, targets: Targets) -> bool:
        """Say whether the weights rest on a fitted model."""
        return self.dropouts.fitted or (bool(targets) and self.behavior.kind == FITTED)

    def weigh(
        self, targets: Targets, log_ratios: Floats, chosen: Bools | None, tested: bool = True
    ) -> Weighed:
        """Score all the episodes, or the chosen ones. Fitted weights are `tested` for misfit."""
        return self.weigh_all(targets, log_ratios, tested).part(chosen, self.log.weights)

    def weigh_all(self, targets: Targets, log_ratios: Floats, tested: bool) -> Weighed:
        """Give every episode's figures, before any sampling weights."""
        log, batch, firsts = self.log, self.log.episodes, self.log.episodes.bounds[:-1]
        baseline = self._baseline(targets)
        unsupported = self._by_fold(targets, self.behavior.unsupported)
        steps = batch.rewards, log_ratios, self.dropouts.log_ratios, unsupported, *baseline
        scores, weights, arrived, lacking, returns = robust_scores(
            steps, batch.bounds, self.discount
        )
        returns[unfinished(log, self.horizon)] = np.nan
        misfit = self._misfit(log_ratios, baseline) if tested and self.is_fitted(targets) else None
        if misfit is not None:
            scores -= misfit.bias
        figures = scores, weights, arrived * self.dropouts.lost, lacking, returns
        expected = baseline.action_values[firsts], baseline.state_values[firsts]
        return Weighed(misfit, *figures, *expected)

    @cached_property
    def _neighbourhoods(self) -> Neighbourhoods:
        return Neighbourhoods.of(self.behavior.covariates, self.log.episodes.rewards)

    def _misfit(self, log_ratios: Floats, baseline: Baseline) -> Misfit | None:
        batch, logs = self.log.episodes, log_ratios + self.dropouts.log_ratios
        ratios, sampling = bounded_weights(logs), self.behavior.covariates.sampling
        arriving = sampling * self.discount**batch.times * arriving_weights(batch, logs)
        traces = np.minimum(ratios, 1)
        returns = retrace(batch.rewards, batch.bounds, *baseline, traces, self.discount)
        # All neighbours show an error that the actions share, and the target's show their own.
        weightings = [sampling * (self.dropouts.log_ratios > -np.inf), sampling * traces]
        residuals = returns - baseline.action_values
        return self._neighbourhoods.misfit(arriving * (ratios - 1), residuals, weightings)

    def _by_fold(self, targets: Targets, by_step: Callable[[Floats], Floats]) -> Floats:
        if len(targets) <= 1:
            return by_step(targets[0]) if targets else np.zeros(len(self.log.episodes.states))
        return np.asarray(np.choose(self._folds, list(map(by_step, targets))))

    @property
    def _folds(self) -> Ints:
        return np.repeat(self.behavior.covariates.folds, self.log.lengths)

    @cached_property
    def expected_rewards(self) -> Floats:
        """By step and action. In episodes of one step they are every target's action values."""
        rows, staying = np.arange(len(self.log)), np.exp(self.dropouts.log_ratios)
        rewards, width = self.log.episodes.rewards, self.log.action_space.size
        return action_values(self.behavior.covariates, rows, rewards, staying, width)

    def _baseline(self, targets: Targets) -> Baseline:
        covariates, states = self.behavior.covariates, self.log.episodes.states
        if not targets and not self.dropouts.log_ratios.any():
            # Every weight is 1, so a baseline cancels.
            return Baseline(np.zeros(len(states)), np.zeros(len(states)))
        if covariates.are_countable:
            tables = targets or [self.behavior.table]
            found = counted_baseline(covariates, self.log, tables, self.discount, self.horizon)
            return found if targets else Baseline(found.state_values, found.state_values)

        def choose(rows: Ints, *_: Floats) -> Floats:
            if len(targets) <= 1:
                return targets[0][states[rows]] if targets else np.ones((len(rows), 1))
            return np.asarray(np.array(targets)[self._folds[rows], states[rows]])

        covariates.check()
        if targets and self.log.longest == 1:
            means, rows = self.expected_rewards, np.arange(len(states))
            taken = means[rows, self.log.episodes.actions]
            return Baseline((choose(rows) * means).sum(axis=1), taken)
        weights = self.behavior.log_probabilities if targets else None, self.dropouts.log_ratios
        steps = self.log.episodes.rewards, covariates.stages, *weights
        return fitted_baseline(covariates, *steps, self.discount, choose)


@dataclass(frozen=True)
class _OutcomeWeigher(Weigher):
    origin: Weigher
    rewards: Floats

    @cached_property
    def log(self) -> Log:
        log = self.origin.log
        return replace(log, episodes=replace(log.episodes, rewards=self.rewards))

    @cached_property
    def checks(self) -> BehaviorChecks:
        return self.origin.checks

    @cached_property
    def dropouts(self) -> Dropouts:
        return self.origin.dropouts
