"""Comparing policies on one log, episode by episode where their weights allow it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from playout.core.arrays import Floats
from playout.evaluation.collectors.guesses import with_guesses
from playout.evaluation.estimates import difference, paired_difference
from playout.evaluation.ranking import each_confidence, rank
from playout.logs.log import Log
from playout.notes.base import Note, Secondary, Severity, verdict
from playout.offpolicy.importance import WEIGHTED, log_weights
from playout.offpolicy.log_evaluation import LogEvaluator
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.policies.table import PolicyTable
from playout.results.answer import Answer
from playout.results.values import Estimate
from playout.stats.intervals import ReturnRange
from playout.stats.returns import episode_returns
from playout.stats.tallies import Averaging

_KEPT_PROBABILITIES = 20_000_000


class Influence(NamedTuple):
    """One policy's part in a comparison."""

    weights: Floats
    """By episode, scaled to average 1."""
    influences: Floats
    """Each episode's pull on the weighted estimate."""
    value: float
    untried: float
    """The share of the policy's episodes that need an action which the log never tried."""

    @classmethod
    def of(cls, log: Log, log_ratios: Floats, target: Floats, discount: float) -> "Influence":
        batch, firsts = log.episodes, log.episodes.bounds[:-1]
        so_far, of_states, _, _ = log_weights(log_ratios, batch.bounds, batch.window)
        returns = episode_returns(batch.rewards, batch.bounds, batch.window, discount)
        weights = np.exp(of_states[firsts] - of_states[firsts].max())
        weights /= weights.mean()
        value = float(weights @ returns / len(log))
        arriving = np.roll(so_far, 1)
        arriving[firsts] = 0
        holes = log.pairs.outside(target)[batch.states]
        untried = holes[holes > 0] @ np.exp(np.minimum(arriving[holes > 0], 700)) / len(log)
        return cls(weights, weights * (returns - value), value, min(float(untried), 1.0))


def compare_on_log(
    evaluator: LogEvaluator, policies: Sequence[Policy]
) -> tuple[Answer, PolicyTable]:
    """Rank the policies, and give the first one's table."""
    log, confidence = evaluator.log, evaluator.intervals.confidence

    # A policy's table may be far larger than the log, and is then made anew when it is needed.
    @lru_cache(max(1, _KEPT_PROBABILITIES // (len(log.labels) * log.action_space.size)))
    def coded(place: int) -> CodedPolicy:
        return evaluator.coded(policies[place])

    @cache
    def influence(place: int) -> Influence:
        target = coded(place).probabilities
        return Influence.of(
            log, evaluator.behavior.log_ratios(log, target), target, evaluator.discount
        )

    @cache
    def wide(place: int) -> Estimate:
        """Give a value whose interval holds together with all the other policies'."""
        stricter = replace(evaluator.intervals, confidence=1 - (1 - confidence) / len(policies))
        scored = replace(evaluator, intervals=stricter).score(log, coded(place).probabilities)
        return scored.answer.value

    def subtract(later: int, earlier: int) -> Estimate:
        pair = answers[later], answers[earlier]
        if any(one.value.mean is None for one in pair):
            return Estimate()
        if all(map(_can_pair, pair)):
            level = each_confidence(confidence, len(policies))
            return _paired(influence(later), influence(earlier), scores[later].span, level)
        return difference(wide(later), wide(earlier), independent=False)

    scores, guessing = [], {}
    for place, policy in enumerate(policies):
        scores.append(evaluator.score(log, coded(place).probabilities))
        guessing[policy.name] = evaluator.guessing(coded(place))
    answers = [one.answer for one in scores]
    ranking = rank([policy.name for policy in policies], subtract)
    answer = replace(
        answers[0],
        values=[one.value for one in answers],
        differences=ranking.differences,
        best=ranking.best,
        runner_up=ranking.runner_up,
        lead=ranking.lead,
        notes=[*ranking.notes, *_notes(policies, answers)],
    )
    return with_guesses(answer, guessing), coded(0).table(log)


def _can_pair(answer: Answer) -> bool:
    """The weighted estimate has an interval only where its weights are sound."""
    return answer.estimates[WEIGHTED].low is not None and verdict(answer.notes) == "ok"


def _paired(one: Influence, other: Influence, span: ReturnRange, level: float) -> Estimate:
    """Subtract episode by episode. Where the two seldom part, allow for one more such episode."""
    low, high, gap = span.low, span.high, one.value - other.value
    terms = gap + one.influences - other.influences
    most = (high - low) * max(float(np.abs(one.weights - other.weights).max()), 1.0)
    most = max(most, float(np.abs(terms).max()))
    found = paired_difference(Averaging().overall(terms)[0, 0], -most, most, level)
    assert found.low is not None
    assert found.high is not None
    # What the log never tried could return anything in the range.
    below = one.untried * (one.value - low) + other.untried * (high - other.value)
    above = one.untried * (high - one.value) + other.untried * (other.value - low)
    return Estimate(gap, found.stderr, found.low - below, found.high + above)


def _notes(policies: Sequence[Policy], answers: Sequence[Answer]) -> list[Note]:
    """Say what is wrong with each policy's value, and then once what holds for them all."""
    common = set.intersection(*({str(note) for note in one.notes} for one in answers))
    own: list[Note] = []
    shared: dict[str, Note] = {}
    for policy, answer in zip(policies, answers, strict=True):
        for note in answer.notes:
            # One value that is not known leaves the other differences, so it is only weak.
            if str(note) in common or note.severity == Severity.ASSUMPTION:
                shared.setdefault(str(note), Secondary(note, Severity.WEAK))
            elif verdict(answer.notes) != "ok":
                own.append(Secondary(note, Severity.WEAK, policy.name))
    return [*own, *shared.values()]
