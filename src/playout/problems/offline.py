"""The verbs on a log."""

from dataclasses import replace

from playout.control.holdout import learn_from_log
from playout.core.errors import InputError
from playout.evaluation.collectors.bins import crowded_bin
from playout.evaluation.collectors.guesses import with_guesses
from playout.evaluation.estimates import Intervals
from playout.notes.base import Note
from playout.notes.logs import HowRead
from playout.offpolicy.behavior import Behavior
from playout.offpolicy.log_comparison import compare_on_log
from playout.offpolicy.log_evaluation import LogEvaluator
from playout.offpolicy.log_prediction import common_horizon
from playout.options.shared import LogOptions
from playout.options.verbs import (
    AUTO,
    HOLDOUT,
    OFF_POLICY,
    CompareOptions,
    EvaluateOptions,
    LearnOptions,
)
from playout.policies.table import PolicyTable
from playout.problems.log_policies import log_with_policies
from playout.problems.policies import with_policy_bins
from playout.problems.setup import Setup
from playout.results.findings import Findings
from playout.run.choosing import usable_cores


class OfflineProblem:
    def __init__(self, options: LogOptions, seed: int) -> None:
        log, (self._targets, behavior) = log_with_policies(with_policy_bins(options))
        horizon = common_horizon(log) if options.horizon == "default" else options.horizon
        self._log, self._seed = log.cut_at(horizon) if horizon else log, seed
        self._evaluator = LogEvaluator(
            Behavior(self._log, behavior),
            options.discount,
            horizon,
            Intervals(options.confidence, options.return_range),
            options.workers or usable_cores(),
        )

    def evaluate(self, options: EvaluateOptions) -> Findings:
        log, setup = self._log, self._setup(options, f"{options.visits}-visit")
        evaluator = replace(
            self._evaluator, every_visit=options.visits == "every", estimator=options.estimator
        )
        if not self._targets:  # The question is about whoever played.
            answer, span = evaluator.score(log, None)
            answer = replace(answer, distribution=evaluator.own_distribution(span))
            return setup.findings(answer, PolicyTable.of(log, evaluator.behavior.table))
        target = evaluator.coded(self._targets[0])
        answer = evaluator.score(log, target.probabilities).answer
        answer = with_guesses(answer, {target.name: evaluator.guessing(target)})
        return setup.findings(answer, target.table(log))

    def compare(self, options: CompareOptions) -> Findings:
        answer, first = compare_on_log(self._evaluator, self._targets)
        return self._setup(options, "paired").findings(answer, first)

    def learn(self, options: LearnOptions) -> Findings:
        method, holdout = options.method, HOLDOUT if options.holdout is None else options.holdout
        if method not in (AUTO, OFF_POLICY):
            raise InputError(
                f"{method} must play its own episodes. On a log, use auto or off-policy."
            )
        answer, policy = learn_from_log(self._evaluator, method, holdout, self._seed)
        setup = self._setup(replace(options, holdout=holdout), method)
        return replace(setup, seed=self._seed).findings(answer, policy)

    def _setup(self, options: LogOptions, method: str) -> Setup:
        log, notes = self._log, list[Note](map(HowRead, self._log.notes))
        notes += crowded_bin(log, log.pairs.visits, learning=isinstance(options, LearnOptions))
        return Setup(options, method, log.name, "log", self._evaluator.horizon, notes)
