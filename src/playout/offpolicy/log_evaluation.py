"""Estimating a policy's value from a log."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from playout.core.arrays import Bools
from playout.evaluation.distributions import from_sketch
from playout.evaluation.estimates import Intervals
from playout.logs.log import Log
from playout.notes import logs as notes
from playout.notes.base import Note
from playout.notes.off_policy import MarkovModel, Misfit, WrongProbabilities
from playout.offpolicy.behavior import COUNTED, FITTED, LOGGED
from playout.offpolicy.dropouts import unfinished
from playout.offpolicy.importance import (
    DOUBLY_ROBUST,
    MODEL,
    WEIGHTED,
    ImportanceSums,
    check_defined,
    weighted_guessing,
)
from playout.offpolicy.log_prediction import Question, importance_sums
from playout.offpolicy.model import Outcomes
from playout.offpolicy.model_estimate import model_estimate
from playout.offpolicy.robust import Scores, tails_of_scores
from playout.offpolicy.scoring import Evidence, episode_range, importance_score
from playout.offpolicy.weighing import Targets, Weigher
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.results.answer import Answer
from playout.results.distribution import Distribution
from playout.results.values import Estimate
from playout.stats.extremes import Extremes
from playout.stats.guessing import Guessing
from playout.stats.intervals import ReturnRange
from playout.stats.returns import episode_returns
from playout.stats.scores import FEWEST_GROUPS, design_effect, student_factor
from playout.stats.sketch import Counted, Sketch

_REFITTING = 1.25
"""Each fold's policy was learned on the other folds, so their scores are not independent."""
_BEYOND_REPAIR = notes.Confounded, notes.FewGroups
"""No estimator allows for these, so none gets an interval."""


class Scored(NamedTuple):
    answer: Answer
    span: ReturnRange
    """The range that its intervals allow for in an episode's return."""
    scores: Scores | None
    """Only where their interval holds."""

    def less(self, other: "Scored", confidence: float) -> Estimate | None:
        """Give the paired difference, if both have scores."""
        if self.scores is None or other.scores is None:
            return None
        scores = replace(self.scores, inflation=max(self.scores.inflation, other.scores.inflation))
        return scores.less(other.scores, (self.span, other.span), confidence)


@dataclass(frozen=True)
class LogEvaluator:
    weigher: Weigher
    intervals: Intervals
    every_visit: bool = False
    estimator: str = WEIGHTED
    refitted: Mapping[str, Targets] = field(default_factory=dict)
    """By name, for a policy that was learned from all these episodes: each fold's stand-in."""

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

    def score(self, targets: Targets, chosen: Bools | None = None) -> Scored:
        """Score a target, or else the behavior policy, on all the episodes or the chosen ones.

        A target that was learned from all of them is followed by each fold's stand-in for it.
        """
        itself, targets = targets[:1], targets[1:] or targets
        weigher, intervals, part = self.weigher, self.intervals, self.log
        behavior, workers = weigher.behavior, weigher.behavior.covariates.workers
        log_ratios, staying = weigher.log_ratios(targets), weigher.log_staying
        rows = slice(None) if chosen is None else np.repeat(chosen, part.lengths)
        part = part if chosen is None else part.select(chosen)
        staying = None if staying is None else staying[rows]
        target = targets[0] if targets else behavior.table
        question = Question(target, weigher.discount, weigher.horizon, self.every_visit)
        with ThreadPoolExecutor(1) as executor:
            summing = executor.submit(
                importance_sums, part, log_ratios[rows], staying, question, workers
            )
            scores, sums = weigher.scores(targets, log_ratios), summing.result()
        del log_ratios
        if len(targets) > 1:
            own = weigher.scores(itself, weigher.log_ratios(itself), tested=False)
            drift = float(np.average(own.scores - scores.scores, weights=self.log.weights))
            scores = replace(scores, inflation=_REFITTING, drift=drift)
        if scores.misfit is not None:
            scores = replace(scores, scores=scores.scores - scores.misfit.size)
        scores = scores if chosen is None else scores.select(chosen)
        scores = scores if part.weights is None else scores.sampled(part.weights)
        span = self._span(sums, scores)

        with ThreadPoolExecutor(1) as executor:  # It tests while this thread fits the model.
            tests = executor.submit(lambda: weigher.checks.notes(target) if targets else [])
            model, model_notes = self._model(part, question, targets, sums, scores, tests.result)
        said = [*map(notes.PerhapsMisread, part.cautions), *tests.result()]
        said += self._on_episodes(part, scores)
        robust, one_policy = scores.estimate(span, intervals.confidence), len(targets) <= 1
        holds, extrapolates = not _any(said, *_BEYOND_REPAIR), scores.is_lost and not span.given
        plain = holds and one_policy and part.groups is None and not weigher.is_fitted(targets)
        evidence = Evidence(
            behavior.kind,
            target if part.lists_states and one_policy else None,
            on_policy=not targets,
            notes=[*said, *model_notes],
            model=model,
            robust=robust,
            robust_tails=tails_of_scores(span.tails),
            holds=holds,
            extrapolates=holds and extrapolates,
            plain=plain,
            sampled=part.weights is not None,
            design_effect=_design_effect(scores, intervals.confidence),
        )
        answer = importance_score(part, sums, evidence, intervals, self.estimator)
        if not np.isnan(logged := float(np.average(scores.returns, weights=part.weights))):
            answer = answer.adding([], {"player_value": logged})
        facts = list(self._facts(part, answer, bool(targets)))
        paired = answer.value.low is not None and answer.estimates[DOUBLY_ROBUST].low is not None
        return Scored(counted(answer.adding(facts), part), span, scores if paired else None)

    def own_distribution(self, span: ReturnRange) -> Distribution | None:
        """Give the distribution of the logged returns, if any episode was finished."""
        log, unknown = self.log, unfinished(self.log, self.weigher.horizon)
        if unknown.all():
            return None
        batch, discount = log.episodes, self.weigher.discount
        returns = episode_returns(batch.rewards, batch.bounds, batch.window, discount)[~unknown]
        if log.weights is not None:  # Take as many returns, at the population's even quantiles.
            order = np.argsort(returns)
            ranks = log.weights[~unknown][order].cumsum()
            evenly = (np.arange(len(ranks)) + 0.5) * ranks[-1] / len(ranks)
            returns = returns[order][np.searchsorted(ranks, evenly)]
        sketch = Sketch()
        sketch.add(Counted.of(returns))
        made = from_sketch(sketch, span, self.intervals.confidence, int(unknown.sum()))
        return replace(made, has_intervals=log.groups is None and log.weights is None)

    def _span(self, sums: ImportanceSums, scores: Scores) -> ReturnRange:
        """Give the range for the scores. All episodes show its tails, not the target's alone."""
        span, returns = episode_range(sums, self.intervals), scores.returns
        if span.given:
            return span
        every = Extremes.of(self.log.episodes, self.weigher.discount, returns[~np.isnan(returns)])
        return span.with_tails(every.of_episodes())

    def _on_episodes(self, part: Log, scores: Scores) -> Iterator[Note]:
        if part.groups is not None and len(np.unique(part.groups)) < FEWEST_GROUPS:
            yield notes.FewGroups(part.grouped_by, len(np.unique(part.groups)), FEWEST_GROUPS)
        if scores.misfit is not None:
            yield Misfit(scores.misfit.columns)
        if scores.holes.any():
            yield notes.Holes(min(float(scores.holes.mean()), 1))
        if (dropouts := self.weigher.dropouts) is None:
            return
        if scores.is_lost:
            lengths = self.log.lengths[dropouts.lost]
            yield notes.NotFollowed(min(float(scores.lost.mean()), 1), int(lengths.min()))
        if columns := self.weigher.predictors_of_leaving:
            yield notes.Confounded(columns, "Leaving early")

    def _model(
        self,
        part: Log,
        question: Question,
        targets: Targets,
        sums: ImportanceSums,
        scores: Scores,
        tested: Callable[[], list[Note]],
    ) -> tuple[Estimate, list[Note]]:
        """Give the value in the table of frequencies, or else what the baseline expects."""
        weigher, behavior, intervals = self.weigher, self.weigher.behavior, self.intervals
        countable = behavior.covariates.are_countable
        if not countable or len(targets) > 1:
            tells = targets and (countable or behavior.covariates.are_short) and not scores.is_lost
            return Estimate(float(scores.direct.mean()) if tells else None), []
        model, said = model_estimate(
            weigher.outcomes if part is self.log else Outcomes.of(part, weigher.horizon),
            question,
            sums.visit_range.joined(intervals.episode_range(sums.episode_range)),
            intervals,
            is_answer=lambda: _any(tested(), WrongProbabilities) or scores.is_lost,
            extrapolates=scores.is_lost,
        )
        varying = targets and behavior.kind == LOGGED and behavior.by_pair is None
        if model.low is None or (part.groups is None and not varying):
            return model, said
        ignored = "the logged probabilities, which vary within a state" if varying else "the groups"
        return Estimate(model.mean), [notes.ModelIgnores(ignored)] if targets else []

    def _facts(self, part: Log, answer: Answer, off_policy: bool) -> Iterator[Note]:
        kind, cut = self.weigher.behavior.kind, unfinished(part, self.weigher.horizon)
        if (
            off_policy
            and answer.value.low is not None
            and answer.diagnostics["value_from"] != MODEL
        ):
            yield notes.ValueFrom(answer.diagnostics["value_from"], kind)
        if off_policy and kind in (COUNTED, FITTED):
            state = part.state_space.columns if len(part.labels) > 1 else ()
            yield notes.NothingUnlogged((*state, *part.adjust_columns))
        if part.groups is not None:
            yield notes.Grouped(part.grouped_by, len(np.unique(part.groups)))
        if cut.any():
            yield notes.LeavingIsLogged(int(cut.sum()), len(part))
        if part.lists_states and (at_horizon := int((part.cut & ~cut).sum())):
            yield notes.CutInLog(at_horizon, len(part))
        if answer.estimates[MODEL].low is not None:
            yield MarkovModel()


def counted(answer: Answer, log: Log) -> Answer:
    return answer.counting(len(log), len(log.episodes.states), int(np.count_nonzero(log.cut)))


def _any(said: Sequence[Note], *kinds: type) -> bool:
    return any(isinstance(note, kinds) for note in said)


def _design_effect(scores: Scores, confidence: float) -> float:
    """Give how many episodes count as one in importance sampling, because of their groups."""
    groups, weights, returns = scores.groups, scores.weights, np.nan_to_num(scores.returns)
    if groups is None or not weights.any():
        return 1.0
    influences = weights * (returns - np.average(returns, weights=weights))
    effect = max(design_effect(influences, groups), design_effect(weights, groups))
    return effect * student_factor(groups, confidence) ** 2
