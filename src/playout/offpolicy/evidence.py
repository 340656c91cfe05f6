"""What a log shows of one policy, and the estimator that these diagnostics choose for its value."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from playout.core.arrays import Floats
from playout.evaluation.estimates import tail_notes
from playout.logs.log import Log
from playout.notes import logs as notes
from playout.notes.base import Note, Severity
from playout.notes.off_policy import ExcessWeight, ModelFault, ModelOnly, WrongProbabilities
from playout.offpolicy.behavior import LOGGED
from playout.offpolicy.importance import DOUBLY_ROBUST, MODEL
from playout.offpolicy.model_estimate import ModelEstimator
from playout.offpolicy.robust import Scores, Weighed, tails_of_scores
from playout.offpolicy.scoring import Chosen, ImportanceEstimates, Trust
from playout.offpolicy.weighing import Targets, Weigher
from playout.results.values import Estimate
from playout.stats.extremes import Extremes
from playout.stats.intervals import FEWEST_RETURNS, ReturnRange

_REFITTING = 1.25
"""Each fold's policy was learned on the other folds, so their scores are not independent."""
_FITTED_EXCESS = 1.5
"""Noise in fitted probabilities raises the mean weight, and the doubly robust value bears that."""


@dataclass(frozen=True)
class Evidence:
    weigher: Weigher
    log: Log
    """The episodes that are scored, which may be a part of the weigher's."""
    targets: Targets
    weighed: Weighed
    importance: ImportanceEstimates
    optimism: float
    """For a cross-fitted policy: its mean score on what it was learned from, less the folds'."""

    def choose(self) -> Chosen:
        """Pick the estimator of the value. No interval has a say in this."""
        if self._needs_model:
            model = self.model[0]
            only = ModelOnly(model.mean is not None, self.is_doubted)
            return Chosen(MODEL, model, [only, *tail_notes(self.span.tails)])
        if self.scores is None or self._prefers_guarded:
            return self.importance.guarded(self.trust, on_policy=not self.targets)
        said = tail_notes(tails_of_scores(self.span.tails)) + self.importance.weight_notes()
        return Chosen(DOUBLY_ROBUST, self.robust, said)

    @cached_property
    def findings(self) -> list[Note]:
        """What the checks found."""
        log, weighed, dropouts = self.log, self.weighed, self.weigher.dropouts
        found: list[Note] = list(log.cautions)
        if self.targets:
            found += self.weigher.checks.notes(self.targets[0])
        mean = float(self.importance.balance.mean)
        if self.importance.has_excess and (self._is_plain or not mean < _FITTED_EXCESS):
            found.append(ExcessWeight(mean))
        if log.groups is not None and (groups := len(np.unique(log.groups))) < FEWEST_RETURNS:
            found.append(notes.FewGroups(log.grouped_by, groups, FEWEST_RETURNS))
        if weighed.misfit is not None:
            found.append(weighed.misfit)
        if weighed.unsupported.any():
            found.append(notes.PositivityViolation(min(float(weighed.unsupported.mean()), 1)))
        if weighed.is_censored:
            shortest = int(self.weigher.log.lengths[dropouts.lost].min())
            found.append(notes.Censored(min(float(weighed.censored.mean()), 1), shortest))
        if dropouts.predictors:
            found.append(notes.Confounded(dropouts.predictors, "Leaving early"))
        return found

    @property
    def is_doubted(self) -> bool:
        return any(isinstance(note, WrongProbabilities) for note in self.findings)

    @property
    def is_table(self) -> bool:
        return self.log.lists_states and len(self.targets) <= 1

    @property
    def table(self) -> Floats:
        return self.targets[0] if self.targets else self.weigher.behavior.table

    @property
    def trust(self) -> Trust:
        if self.is_doubted or self._is_beyond_repair:
            return Trust.NONE
        if not self._is_plain:
            return Trust.VALUE
        return Trust.ALL if self.log.weights is None else Trust.NORMALISED

    @cached_property
    def span(self) -> ReturnRange:
        """The range for the scores. All episodes show its tails, not the target's alone."""
        span, returns = self.importance.span, self.weighed.returns
        if span.given:
            return span
        every = Extremes.of(self.log.episodes, self.weigher.discount, returns[~np.isnan(returns)])
        return span.with_tails(every.of_episodes())

    @cached_property
    def scores(self) -> Scores | None:
        """The doubly robust scores, if their interval holds."""
        weighed, span, balance = self.weighed, self.span, self.importance.balance
        if self.trust == Trust.NONE or not weighed.has_interval(self.log, balance, span):
            return None
        # A policy's own scores move only an end of the interval, and only outwards.
        biases = weighed.margins(span) + np.maximum([-self.optimism, self.optimism], 0)
        inflation = _REFITTING if len(self.targets) > 1 else 1.0
        return Scores(weighed.scores, self.log.groups, weighed.imagined(span), biases, inflation)

    @cached_property
    def robust(self) -> Estimate:
        if self.scores is None:
            return Estimate(self.weighed.mean)
        confidence = self.importance.intervals.confidence
        return self.scores.estimate(confidence, self.span.low, self.span.high)

    @cached_property
    def model(self) -> tuple[Estimate, list[Note]]:
        """The value in the table of frequencies, or else what the baseline expects."""
        weigher, behavior, censored = self.weigher, self.weigher.behavior, self.weighed.is_censored
        countable, obstacle = behavior.covariates.are_countable, None
        if not countable or len(self.targets) > 1:
            tells = self.targets and (countable or behavior.covariates.are_short) and not censored
            return Estimate(float(self.weighed.direct.mean()) if tells else None), []
        if self.log.groups is not None:
            obstacle = ModelFault.GROUPS
        elif self._is_beyond_repair:
            obstacle = ModelFault.CONFOUNDED
        elif self.targets and behavior.kind == LOGGED and behavior.by_pair is None:
            obstacle = ModelFault.VARYING_PROBABILITIES
        task = weigher.discount, weigher.horizon, self.importance.intervals
        span = self.importance.sums.visit_range.joined(self.importance.span)
        estimator = ModelEstimator(self.log, *task, extrapolates=censored)
        return estimator.estimate(self.table, span, obstacle, is_answer=self._needs_model)

    @property
    def _is_plain(self) -> bool:
        """Whether episodes are independent and no weight is fitted, as most formulas assume."""
        fitted = len(self.targets) > 1 or self.weigher.is_fitted(self.targets)
        return self.log.groups is None and not fitted

    @property
    def _is_beyond_repair(self) -> bool:
        return any(isinstance(note, notes.Confounded | notes.FewGroups) for note in self.findings)

    @property
    def _needs_model(self) -> bool:
        unbounded = self.weighed.is_censored and not self.span.given
        return self.is_doubted or (unbounded and not self._is_beyond_repair)

    @property
    def _prefers_guarded(self) -> bool:
        balance = self.importance.balance
        if not self._is_plain:
            return False
        if balance.effective > balance.episodes * (1 - 1e-9):
            return True  # All weights are equal, and the guarded estimate is the plain mean.
        # Known weights tell how much of a table was missed, while scores allow for the worst.
        lacks = any(
            isinstance(n, notes.PositivityViolation) and n.severity >= Severity.WEAK
            for n in self.findings
        )
        return lacks and self.is_table and max(self.span.tails) == 1
