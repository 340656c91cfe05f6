"""The verbs on a log."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from playout.control.offline.choosing import OfflineLearner
from playout.control.offline.scoring import is_small, learn_from_log, refit
from playout.core.arrays import Bools, Floats
from playout.core.errors import InputError
from playout.evaluation.collectors.bins import crowded_bin
from playout.evaluation.collectors.guesses import with_guesses
from playout.evaluation.estimates import Intervals
from playout.logs.provenance import provenance_of
from playout.logs.splitting import random_ranks
from playout.notes.logs import HowRead
from playout.offpolicy.behavior import Behavior
from playout.offpolicy.behavior_checks import refined
from playout.offpolicy.covariates import Covariates
from playout.offpolicy.dropouts import common_horizon
from playout.offpolicy.levels import levels_of, with_levels
from playout.offpolicy.log_comparison import compare_on_log
from playout.offpolicy.log_evaluation import LogEvaluator
from playout.offpolicy.log_measures import LogMeasures, with_outcomes
from playout.offpolicy.weighing import Weigher
from playout.options.shared import LogOptions
from playout.options.verbs import (
    AUTO,
    DEPTH,
    HOLDOUT,
    OFF_POLICY,
    TREE,
    CompareOptions,
    EvaluateOptions,
    LearnOptions,
)
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.policies.fitted import FittedPolicy
from playout.policies.table import PolicyTable
from playout.problems.explaining import Played
from playout.problems.log_policies import log_with_policies
from playout.problems.policies import with_policy_bins
from playout.problems.portraits import choices_of, effects_on_log
from playout.problems.setup import Setup
from playout.results.answer import Answer
from playout.results.findings import Findings
from playout.run.choosing import usable_cores
from playout.run.jobs import stream

_HOLDOUT_FOR_LIMITS = 0.3
"""More rows are held out than usual, since their interval decides how much of a budget is used."""


class OfflineProblem:
    def __init__(self, options: LogOptions, seed: int) -> None:
        self._read, given, self._notes, own = log_with_policies(with_policy_bins(options))
        self._targets, log = given.targets, with_outcomes(self._read, options.measures)
        self._horizon = common_horizon(log) if options.horizon == "default" else options.horizon
        self._seed, self._log = seed, log.cut_at(self._horizon) if self._horizon else log
        # Only `learn` has a seed. The other verbs give the same answer every time.
        folding = next((origin.seed for origin in own.values()), 0)
        ranks = random_ranks(log, stream(seed, 0) if isinstance(options, LearnOptions) else folding)
        covariates = Covariates(self._log, ranks, options.workers or usable_cores())
        behavior = Behavior(covariates, given.behavior)
        if self._targets or isinstance(options, LearnOptions):
            behavior = refined(behavior)
        weigher = Weigher(behavior, options.discount, self._horizon)
        refitted = {self._targets[place].name: refit(weigher, one) for place, one in own.items()}
        intervals = Intervals(options.confidence, options.return_range)
        self._evaluator = LogEvaluator(weigher, intervals, refitted=refitted)
        self._measures = LogMeasures(self._evaluator, options.measures)
        self._by: str = getattr(options, "by", None) or ""
        self._levels = levels_of(weigher, self._by) if self._by else {}

    def evaluate(self, options: EvaluateOptions) -> Findings:
        setup = self._setup(options, f"{options.visits}-visit")
        evaluator = replace(
            self._evaluator, every_visit=options.visits == "every", estimator=options.estimator
        )
        target = evaluator.coded(self._targets[0]) if self._targets else None
        targets = evaluator.targets(target) if target else []
        answer, span, scores = evaluator.score(targets)
        answer = self._measures.report(answer, [targets])
        answer = self._by_level(answer, lambda own, chosen: own.score(targets, chosen).answer)
        if target is None:  # The question is about whoever played.
            answer = replace(answer, distribution=evaluator.own_distribution(span))
            return setup.findings(answer, self._table(evaluator.weigher.behavior.table))
        answer = replace(answer, gain=evaluator.lead(answer.value, scores, [], None)[1])
        answer = with_guesses(answer, {target.name: evaluator.guessing(target)})
        return setup.findings(answer, self._kept(target))

    def compare(self, options: CompareOptions) -> Findings:
        evaluator, policies = self._evaluator, self._targets
        answer = compare_on_log(evaluator, policies)
        if options.measures:
            each = [evaluator.targets(evaluator.coded(one)) for one in policies]
            answer = self._measures.report(answer, each)
        answer = self._by_level(answer, lambda own, chosen: compare_on_log(own, policies, chosen))
        kept = [self._kept(CodedPolicy.asking(one, self._log)) for one in policies]
        answer = answer.adding([], {} if options.sizes else choices_of(kept, answer.states))
        return self._setup(options, "paired").findings(answer, kept[0])

    def learn(self, options: LearnOptions) -> Findings:
        method, holdout = options.method, options.holdout
        if method not in (AUTO, TREE, OFF_POLICY):
            raise InputError(
                f"{method} must play its own episodes. On a log, use auto, tree or off-policy."
            )
        if holdout is None and (options.require or not is_small(self._log)):
            holdout = _HOLDOUT_FOR_LIMITS if options.require else HOLDOUT
        learner = OfflineLearner(self._evaluator.weigher, method, options.depth or DEPTH)
        answer, policy = learn_from_log(
            self._evaluator, learner, holdout, self._measures, options.requirements
        )
        if (rules := getattr(policy, "rules", None)) and not (rules.are_trees or rules.guesses):
            answer = answer.adding([], effects_on_log(policy, self._log))
        how = method, learner.depth, options.discount
        ranks = self._evaluator.weigher.behavior.covariates.ranks
        origin = provenance_of(self._read, stream(self._seed, 0), ranks, holdout, how)
        setup = replace(self._setup(replace(options, holdout=holdout), method), seed=self._seed)
        return setup.findings(answer, replace(policy, provenance=origin))

    def played(self, episodes: int) -> Played:
        """Give the first episodes. Probabilities that were not logged come from all of them."""
        first, evaluator, ratios = self._log.part(slice(episodes)), self._evaluator, None
        if first.weights is not None:
            raise InputError(
                "`explain` cannot show sampling weights. To go without them, pass --column weight= "
                "with no name, in place of any --column weight=NAME."
            )
        if self._targets:
            logs = evaluator.weigher.log_ratios([evaluator.coded(self._targets[0]).probabilities])
            ratios = [np.exp(logs[: len(first.episodes.rewards)])]
        return Played(first.name, first, [first.episodes], ratios)

    def _by_level(self, answer: Answer, ask: Callable[[LogEvaluator, Bools], Answer]) -> Answer:
        return (
            with_levels(answer, self._evaluator, self._by, self._levels, ask)
            if self._by
            else answer
        )

    def _kept(self, policy: CodedPolicy) -> Policy:
        """Give a policy as the result holds it."""
        if self._log.lists_states or isinstance(policy.origin, PolicyTable):
            return replace(policy.table(self._log), provenance=self._targets[0].provenance)
        if isinstance(policy.origin, FittedPolicy):
            return policy.origin
        return self._table(np.zeros((0, policy.shape[1])))

    def _table(self, probabilities: Floats) -> PolicyTable:
        return PolicyTable.of(self._log, probabilities[: None if self._log.lists_states else 0])

    def _setup(self, options: LogOptions, method: str) -> Setup:
        log, notes = self._log, [*self._notes, *map(HowRead, self._log.notes)]
        notes += crowded_bin(log, log.pairs.visits, learning=isinstance(options, LearnOptions))
        return Setup(options, method, log.name, "log", self._horizon, notes)
