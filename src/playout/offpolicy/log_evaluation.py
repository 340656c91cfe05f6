"""Estimating a policy's value from a log."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from playout.core.arrays import Bools, Floats
from playout.evaluation.distributions import from_sketch
from playout.evaluation.estimates import Intervals, difference
from playout.logs.log import Log
from playout.notes import logs as notes
from playout.notes.base import Note
from playout.offpolicy.behavior import COUNTED, FITTED
from playout.offpolicy.dropouts import unfinished
from playout.offpolicy.evidence import Evidence
from playout.offpolicy.importance import MODEL, WEIGHTED, check_defined, weighted_guessing
from playout.offpolicy.log_prediction import importance_sums
from playout.offpolicy.robust import Scores, Weighed
from playout.offpolicy.scoring import Chosen, ImportanceEstimates
from playout.offpolicy.weighing import Targets, Weigher
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.results.answer import Answer
from playout.results.distribution import Distribution
from playout.results.values import Estimate
from playout.stats.guessing import Guessing
from playout.stats.intervals import ReturnRange
from playout.stats.returns import episode_returns
from playout.stats.scores import design_effect, student_factor
from playout.stats.sketch import Counted, Sketch


class Scored(NamedTuple):
    answer: Answer
    span: ReturnRange
    """The range that its intervals allow for in an episode's return."""
    scores: Scores | None
    """Only where their interval holds."""


@dataclass(frozen=True)
class LogEvaluator:
    weigher: Weigher
    intervals: Intervals
    every_visit: bool = False
    estimator: str = WEIGHTED
    refitted: Mapping[str, Targets] = field(default_factory=dict)
    """By name, for a policy that was learned from all these episodes: each fold's stand-in."""
    kept: dict[tuple[int, ...], Weighed] | None = None
    """If given, each target's figures are kept here, to score several parts of the log."""

    @property
    def log(self) -> Log:
        return self.weigher.log

    def coded(self, given: Policy) -> CodedPolicy:
        """Put a target policy on the log's states, and check that it has an action where needed."""
        log, policy = self.log, CodedPolicy.asking(given, self.log)
        if not policy.probabilities.any(axis=1).all():
            check_defined(policy, log.episodes, self.weigher.log_ratios([policy.probabilities]))
        policy.audit(log.pairs.visits)
        return policy

    def targets(self, policy: CodedPolicy) -> Targets:
        return [policy.probabilities, *self.refitted.get(policy.name, [])]

    def guessing(self, target: CodedPolicy) -> Guessing:
        if target.guessed is None:
            return Guessing()
        log_ratios = self.weigher.log_ratios([target.probabilities])
        return weighted_guessing(target, self.log.episodes, log_ratios)

    def value(self, targets: Targets, chosen: Bools | None) -> tuple[Estimate, Scores | None]:
        """Give only the value and the scores that `score` would, which is quicker."""
        evidence = self._evidence(targets, chosen)
        value = evidence.choose().value
        return value, None if value.low is None else evidence.scores

    def lead(
        self, value: Estimate, scores: Scores | None, others: Targets, chosen: Bools | None
    ) -> tuple[Estimate, Estimate]:
        """Give another target's value, and the lead over it of a value that has these scores."""
        other, theirs = self.value(others, chosen)
        if scores and theirs:
            return other, (scores - theirs).estimate(self.intervals.confidence)
        # Both come from the same episodes and so move together. To take them as independent
        # only makes the interval wider than it need be.
        return other, difference(value, other, independent=True)

    def score(self, targets: Targets, chosen: Bools | None = None) -> Scored:
        """Score a target, or else the behavior policy, on all the episodes or the chosen ones.

        A target that was learned from all of them is followed by each fold's stand-in for it.
        """
        evidence = self._evidence(targets, chosen)
        log, importance, trust = evidence.log, evidence.importance, evidence.trust
        found, (model, on_model) = evidence.choose(), evidence.model
        answer = importance.answer(log, found, trust, evidence.robust, model)
        diagnostics: dict[str, object] = {"probabilities": self.weigher.behavior.kind}
        diagnostics["probabilities_doubted"] = evidence.is_doubted
        if not np.isnan(logged := np.average(evidence.weighed.returns, weights=log.weights)):
            diagnostics["player_value"] = float(logged)
        answer = answer.adding([*evidence.findings, *on_model], diagnostics)
        if evidence.is_table:
            how = self.estimator, trust, not targets
            answer = importance.with_tables(answer, log, evidence.table, *how)
        answer = counted(answer.adding(list(self._facts(log, found, bool(targets)))), log)
        return Scored(answer, evidence.span, None if found.value.low is None else evidence.scores)

    def own_distribution(self, span: ReturnRange) -> Distribution | None:
        """Give the distribution of the logged returns, if any episode was finished."""
        log, unknown = self.log, unfinished(self.log, self.weigher.horizon)
        if unknown.all():
            return None
        batch, discount = log.episodes, self.weigher.discount
        returns = episode_returns(batch.rewards, batch.bounds, batch.window, discount)[~unknown]
        if log.weights is not None:  # Take as many returns, at the population's even quantiles.
            evenly, weights = (np.arange(len(returns)) + 0.5) / len(returns), log.weights[~unknown]
            returns = np.quantile(returns, evenly, weights=weights, method="inverted_cdf")
        sketch = Sketch()
        sketch.add(Counted.of(returns))
        made = from_sketch(sketch, span, self.intervals.confidence, int(unknown.sum()))
        return replace(made, has_intervals=log.groups is None and log.weights is None)

    def _evidence(self, targets: Targets, chosen: Bools | None) -> Evidence:
        weigher, itself, targets = self.weigher, targets[:1], targets[1:] or targets
        log = self.log if chosen is None else self.log.select(chosen)
        rows = slice(None) if chosen is None else np.repeat(chosen, self.log.lengths)
        log_ratios = weigher.log_ratios(targets)
        ratios = log_ratios[rows], weigher.dropouts.log_ratios[rows]
        with ThreadPoolExecutor(1) as executor:
            summing = executor.submit(importance_sums, log, *ratios, weigher, self.every_visit)
            weighed = self._weigh(targets, log_ratios, chosen, tested=True)
        design = _design_effect(weighed, log, self.intervals.confidence)
        importance = ImportanceEstimates(summing.result(), self.intervals, design)
        optimism = 0.0
        if len(targets) > 1:
            own = self._weigh(itself, weigher.log_ratios(itself), chosen, tested=False)
            optimism = float(own.scores.mean() - weighed.scores.mean())
        return Evidence(weigher, log, targets, weighed, importance, optimism)

    def _weigh(
        self, targets: Targets, log_ratios: Floats, chosen: Bools | None, tested: bool
    ) -> Weighed:
        if self.kept is None:
            return self.weigher.weigh(targets, log_ratios, chosen, tested)
        key = (tested, *(hash(table.tobytes()) for table in targets))
        if key not in self.kept:
            self.kept[key] = self.weigher.weigh_all(targets, log_ratios, tested)
        return self.kept[key].part(chosen, self.log.weights)

    def _facts(self, part: Log, found: Chosen, off_policy: bool) -> Iterator[Note]:
        kind, cut = self.weigher.behavior.kind, unfinished(part, self.weigher.horizon)
        if off_policy and found.value.low is not None and found.name != MODEL:
            yield notes.ValueFrom(found.name, kind)
        if off_policy and kind in (COUNTED, FITTED):
            state = part.state_space.columns if len(part.labels) > 1 else ()
            yield notes.NothingUnlogged((*state, *part.adjust_columns))
        if part.groups is not None:
            yield notes.Grouped(part.grouped_by, len(np.unique(part.groups)))
        if cut.any():
            yield notes.LeavingIsLogged(int(cut.sum()), len(part))
        if part.lists_states and (at_horizon := int((part.cut & ~cut).sum())):
            yield notes.CutInLog(at_horizon, len(part))


def counted(answer: Answer, log: Log) -> Answer:
    return answer.counting(len(log), len(log.episodes.states), int(np.count_nonzero(log.cut)))


def _design_effect(weighed: Weighed, log: Log, confidence: float) -> float:
    """Give how many episodes count as one in importance sampling, because of their groups."""
    groups, weights, returns = log.groups, weighed.weights, np.nan_to_num(weighed.returns)
    if groups is None or not weights.any():
        return 1.0
    influences = weights * (returns - np.average(returns, weights=weights))
    effect = max(design_effect(influences, groups), design_effect(weights, groups))
    return effect * student_factor(groups, confidence) ** 2
