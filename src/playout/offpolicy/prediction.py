"""Playing one policy on a simulator, and weighing its episodes for another."""

from dataclasses import replace

import numpy as np

from playout.core.arrays import Floats, logarithms
from playout.core.episodes import Episodes
from playout.evaluation.collectors.bins import crowded_bin
from playout.evaluation.collectors.guesses import with_guesses
from playout.evaluation.precision import PEAK, Sampling, Seen
from playout.evaluation.prediction import Plan, carry_out
from playout.evaluation.scoring import counted, cut_notes
from playout.notes.evaluation import Endless
from playout.offpolicy.importance import (
    WEIGHTED,
    ImportanceSums,
    Part,
    StepRatios,
    check_defined,
    weighted_guessing,
)
from playout.offpolicy.scoring import ImportanceEstimates, Trust
from playout.policies.coded import CodedPolicy
from playout.results.answer import Answer
from playout.results.values import Estimate
from playout.run.runner import Runner
from playout.stats.tallies import Averaging


def evaluate_off_policy(
    sampling: Sampling,
    target: CodedPolicy,
    behavior: CodedPolicy,
    averaging: Averaging,
    estimator: str,
) -> Answer:
    """Estimate the target's values from episodes that the behavior policy plays."""
    source, intervals, limit = sampling.runner.source, sampling.intervals, sampling.limit

    def look(sums: ImportanceSums) -> Seen:
        # Where the weights are not sound, the interval may never narrow.
        value = ImportanceEstimates(sums, intervals).guarded(Trust.ALL).value
        steady = bool(intervals.return_range) or sums.terms[WEIGHTED].peak_share <= PEAK
        return Seen([value if value.stderr else Estimate()], steady, sums.extremes.of_episodes())

    sums = _predict(sampling.runner, behavior, target, sampling.plan(averaging, look))
    visits = sums.states.whole(len(source.labels)).visits[:, 0]
    for policy in (target, behavior):
        policy.audit(visits)
    if limit.exceeded(sums.counts):
        return counted(Answer.empty(source, Endless(limit.steps)), sums.counts, limit)
    found = ImportanceEstimates(sums, intervals)
    answer = found.answer(source, found.guarded(Trust.ALL), Trust.ALL, Estimate(), Estimate())
    answer = found.with_tables(answer, source, target.probabilities, estimator, Trust.ALL)
    answer = answer.adding([], {"probabilities": "given", "probabilities_doubted": False})
    answer = with_guesses(answer, {target.name: sums.guessing})
    answer = answer.adding([*cut_notes(sums.counts, limit), *crowded_bin(source, visits)])
    earlier = [point for point in sums.curve if point["episodes"] < sums.counts.episodes]
    answer = replace(counted(answer, sums.counts, limit), curve=[*earlier, sums.point])
    return sampling.judged(answer, [answer.value])


def _log_ratios(target: CodedPolicy, behavior: CodedPolicy, batch: Episodes) -> Floats:
    states, actions = behavior.shape
    if states * actions > len(batch.states):
        return logarithms(target.of_steps(batch) / behavior.of_steps(batch))
    with np.errstate(divide="ignore", invalid="ignore"):  # Those pairs are not in the batch.
        by_pair = np.log(target.probabilities[:states] / behavior.probabilities[:states])
    return by_pair.take(batch.states * np.int32(actions) + batch.actions)


def _predict(
    runner: Runner, behavior: CodedPolicy, target: CodedPolicy, plan: Plan
) -> ImportanceSums:
    settings = behavior.shape[1], plan.discount, plan.averaging.every_visit
    scales = ImportanceSums(*settings)  # It stays empty, and so is light to send to workers.

    def summarise(batch: Episodes) -> Part:
        log_ratios = _log_ratios(target, behavior, batch)
        check_defined(target, batch, log_ratios)
        steps = StepRatios(log_ratios, np.zeros(len(batch), bool))
        part = scales.summarise(batch, steps, len(behavior.labels))
        return replace(part, guessing=weighted_guessing(target, batch, log_ratios))

    return carry_out(runner, plan.job(behavior, summarise), plan, ImportanceSums(*settings))
