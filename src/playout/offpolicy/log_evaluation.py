"""Estimating a policy's value from a log."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from playout.core.arrays import Floats
from playout.evaluation.distributions import from_sketch
from playout.evaluation.estimates import Intervals
from playout.logs.log import Log
from playout.notes.base import Note
from playout.notes.logs import CutInLog, CutShort, PerhapsMisread, ProbabilitiesUsed
from playout.notes.off_policy import MarkovModel, WrongProbabilities
from playout.offpolicy.behavior import Behavior
from playout.offpolicy.importance import WEIGHTED, check_defined, weighted_guessing
from playout.offpolicy.log_prediction import Question, importance_sums, unfinished
from playout.offpolicy.model import Outcomes
from playout.offpolicy.model_estimate import model_estimate
from playout.offpolicy.scoring import Evidence, episode_range, importance_score
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.results.answer import Answer
from playout.results.distribution import Distribution
from playout.stats.guessing import Guessing
from playout.stats.intervals import ReturnRange
from playout.stats.returns import episode_returns
from playout.stats.sketch import Counted, Sketch


class Scored(NamedTuple):
    answer: Answer
    span: ReturnRange
    """The range that its intervals allow for in an episode's return."""


@dataclass(frozen=True)
class LogEvaluator:
    """Scores policies on one log, which has been cut to its horizon."""

    behavior: Behavior
    discount: float
    horizon: int | None
    intervals: Intervals
    workers: int
    every_visit: bool = False
    estimator: str = WEIGHTED

    @property
    def log(self) -> Log:
        return self.behavior.log

    def coded(self, given: Policy) -> CodedPolicy:
        """Put a target policy on the log's states, and check that it has an action where needed."""
        log, policy = self.log, CodedPolicy.asking(given, self.log)
        if not policy.probabilities.any(axis=1).all():
            check_defined(policy, log.episodes, self.behavior.log_ratios(log, policy.probabilities))
        policy.audit(log.pairs.visits)
        return policy

    def guessing(self, target: CodedPolicy) -> Guessing:
        if target.guessed is None:
            return Guessing()
        log_ratios = self.behavior.log_ratios(self.log, target.probabilities)
        return weighted_guessing(target, self.log.episodes, log_ratios)

    def score(self, part: Log, target: Floats | None) -> Scored:
        """Score a target, or else the behavior policy, on some or all of the log's episodes."""
        behavior, intervals = self.behavior, self.intervals
        if target is None:  # The behavior policy's own value needs no probabilities.
            policy, log_ratios = behavior.table, np.zeros(len(part.pairs.codes))
        else:
            policy, log_ratios = target, behavior.log_ratios(part, target)
        question = Question(policy, self.discount, self.horizon, self.every_visit)
        outcomes = Outcomes.of(part, self.horizon)
        sums = importance_sums(outcomes, log_ratios, question, self.workers)
        del log_ratios
        span = sums.visit_range.joined(intervals.episode_range(sums.episode_range))
        with ThreadPoolExecutor(min(self.workers, 2)) as executor:
            tests = executor.submit(lambda: [] if target is None else list(behavior.tested(target)))

            def only_answer() -> bool:
                return any(isinstance(note, WrongProbabilities) for note in tests.result())

            fit = executor.submit(model_estimate, outcomes, question, span, intervals, only_answer)
        model, model_notes = fit.result()
        notes = [*map(PerhapsMisread, part.cautions), *tests.result(), *self._cut_short(part)]
        evidence = Evidence(behavior.kind, policy, target is None, [*notes, *model_notes], model)
        answer = importance_score(part, sums, evidence, intervals, self.estimator)
        facts: list[Note] = [] if target is None else [ProbabilitiesUsed(behavior.kind)]
        if part.cut.any():
            facts.append(CutInLog(int(part.cut.sum()), len(part)))
        if model.low is not None:
            facts.append(MarkovModel())
        return Scored(counted(answer.adding(facts), part), episode_range(sums, intervals))

    def own_distribution(self, span: ReturnRange) -> Distribution | None:
        """Give the distribution of the logged returns, if any episode was finished."""
        batch, unknown = self.log.episodes, unfinished(self.log, self.horizon)
        if unknown.all():
            return None
        returns = episode_returns(batch.rewards, batch.bounds, batch.window, self.discount)
        sketch = Sketch()
        sketch.add(Counted.of(returns[~unknown]))
        return from_sketch(sketch, span, self.intervals.confidence, int(unknown.sum()))

    def _cut_short(self, part: Log) -> Iterator[Note]:
        lengths = part.lengths[unfinished(part, self.horizon)]
        if len(lengths):
            yield CutShort(len(lengths), int(lengths.min()), int(lengths.max()))


def counted(answer: Answer, log: Log) -> Answer:
    return answer.counting(len(log), len(log.episodes.states), int(np.count_nonzero(log.cut)))
