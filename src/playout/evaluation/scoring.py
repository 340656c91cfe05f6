"""From a prediction's tallies to estimates and notes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from playout.core.episodes import Counts, Limit
from playout.core.spaces import UNCODED_ACTIONS
from playout.evaluation.certainty import Certainty, certainty
from playout.evaluation.collectors.returns import EpisodeReturns
from playout.evaluation.collectors.states import StateReturns
from playout.evaluation.curve import Point
from playout.evaluation.distributions import distribution_of
from playout.evaluation.estimates import Intervals, assumed_range, range_record, tail_notes
from playout.evaluation.precision import Sampling, Seen, is_steady
from playout.evaluation.prediction import Prediction, collectors_for, predict
from playout.notes import evaluation as notes
from playout.notes.base import Note, Secondary
from playout.policies.coded import CodedPolicy
from playout.results.answer import Answer
from playout.results.labelling import estimated_values
from playout.results.values import Estimate, figures_of
from playout.sources.base import Source
from playout.stats.intervals import FEWEST_RETURNS, Figures, ReturnRange, estimate, means_only
from playout.stats.tallies import MEAN, Averaging

_AUDIT_VISITS = 5


class Valuation(NamedTuple):
    """What a policy's episodes say of its value."""

    value: Estimate
    observed: ReturnRange
    span: ReturnRange
    """The returns that were seen, with their tails; and those that its interval allows for."""
    certain: Certainty
    steady: bool

    @classmethod
    def of(
        cls, source: Source, policy: CodedPolicy, found: Prediction, intervals: Intervals
    ) -> "Valuation":
        returns = found[EpisodeReturns]
        observed = returns.range.with_tails(returns.extremes.of_episodes())
        cell, span = returns.tally.cell, intervals.episode_range(observed)
        if returns.averaging.step_size:  # Such an average never settles.
            return cls(Estimate(float(cell[MEAN])), observed, span, Certainty(), False)
        certain = certainty(source, policy, found.counts, returns.range)
        value = intervals.estimate(cell, observed, certain.start)
        return cls(value, observed, span, certain, is_steady(cell, span))


def evaluate_policy(sampling: Sampling, policy: CodedPolicy, averaging: Averaging) -> Answer:
    """Play a policy's episodes, and estimate its value and those of its states and actions."""
    source, intervals = sampling.runner.source, task_intervals(sampling)

    def look(found: Prediction) -> Seen:
        own = Valuation.of(source, policy, found, intervals)
        return Seen([own.value], own.steady, own.span.tails)

    collectors = collectors_for(source, sampling.options, averaging)
    found = predict(sampling.runner, policy, sampling.plan(averaging, look), collectors)
    answer = Answer.empty(source, notes.Endless(found.limit.steps))
    if not found.endless:
        own = Valuation.of(source, policy, found, intervals)
        curve = _convergence(found, own, intervals)
        answer = replace(score(source, found, own, intervals), curve=curve)
    answer = with_reports(answer, {policy.name: found}, source)
    if StateReturns in found:
        policy.audit(found[StateReturns].visits(len(source.labels)))
    elif sampling.options.average:
        audit_listed(policy)
    return sampling.judged(counted(answer, found.counts, found.limit), [answer.value])


def audit_listed(policy: CodedPolicy) -> None:
    """Refuse a policy whose answers change, where the visits to its states were not counted."""
    policy.audit(policy.probabilities.sum(axis=1).round() * _AUDIT_VISITS)


def task_intervals(sampling: Sampling) -> Intervals:
    return replace(sampling.intervals, task_range=sampling.runner.return_range)


def score(source: Source, found: Prediction, own: Valuation, intervals: Intervals) -> Answer:
    """Give a policy's value with those of its states and actions, and the notes on them."""
    returns, count, whole = found[EpisodeReturns], len(source.labels), own.span
    tallies = found[StateReturns] if StateReturns in found else StateReturns(1, Averaging())
    states, pairs = tallies.states.cells(count), tallies.pairs.cells(count)
    if source.action_space == UNCODED_ACTIONS:
        pairs = np.zeros_like(pairs)
    visited = returns.visit_range.with_tails(returns.extremes.of_visits()).joined(whole)
    said: list[Note] = []
    if returns.averaging.step_size:
        by_state, by_pair = means_only(states), means_only(pairs)
        said.append(notes.ConstantStepSize())
    else:
        certain = np.reshape(own.certain.states, (-1, 1))
        by_state = estimate(states, visited, intervals.confidence, certain)
        by_pair = estimate(pairs, visited, intervals.confidence, certain)
        said += [*_value_notes(own, found.counts.episodes), *_state_notes(by_state)]
        if visited.tails.unbounded and not whole.tails.unbounded:
            said += map(Secondary, tail_notes(visited.tails, "states and actions"))
        shown = own.value.low is not None or np.isfinite(by_state.low).any()
        if shown and not own.certain.start and not intervals.uses_task_range(own.observed):
            said.append(assumed_range(whole))
    return Answer(
        own.value,
        estimated_values(source, by_state, states, by_action=False),
        estimated_values(source, by_pair, pairs, by_action=True),
        [*said, *cut_notes(found.counts, found.limit, StateReturns in found)],
        diagnostics={
            "return_range": range_record(whole, visited),
            "run_on_steps": found.counts.run_on,
        },
        distribution=distribution_of(found, whole, intervals.confidence, own.certain.start),
    )


def with_reports(answer: Answer, by_policy: Mapping[str, Prediction], source: Source) -> Answer:
    """Add what each kind of collector has to report of these policies."""
    for collector in next(iter(by_policy.values())).collectors:
        kind = type(collector)
        found = {n: c for n, one in by_policy.items() for c in one.collectors if type(c) is kind}
        answer = kind.report(answer, found, source)
    return answer


def counted(answer: Answer, counts: Counts, limit: Limit) -> Answer:
    return answer.counting(counts.episodes, counts.steps, truncated(counts, limit))


def truncated(counts: Counts, limit: Limit) -> int:
    """Count the episodes that the task's own time limit cut. A safety cap is no part of it."""
    return counts.cut if limit.kind == "horizon" else counts.stopped


def cut_notes(counts: Counts, limit: Limit, by_state: bool = True) -> Iterator[Note]:
    if counts.capped and limit.kind == "horizon":
        tells_time = by_state and limit.steps > 1 and not limit.run_on and not counts.stopped
        yield notes.CutByHorizon(counts.cut, counts.episodes, limit.steps, tells_time)
    if counts.capped and limit.kind == "discount":
        yield notes.CutByDiscount(counts.capped, counts.episodes, limit.steps)
    if counts.stopped and by_state:
        yield notes.CouldNotRunOn(counts.stopped, counts.episodes)


def _value_notes(own: Valuation, episodes: int) -> Iterator[Note]:
    if own.certain.start:
        yield notes.Exact()
    elif own.value.low is None and episodes < FEWEST_RETURNS:
        yield notes.TooFewEpisodes(episodes)
    elif own.value.low is None and not own.span.tails.unbounded:
        yield notes.EqualReturns(episodes, own.span.low)
    yield from tail_notes(own.span.tails)


def _state_notes(figures: Figures) -> Iterator[Note]:
    few, equal = int(figures.too_few.sum()), int(figures.all_equal.sum())
    if few or equal:
        visited = int(np.count_nonzero(~np.isnan(figures.mean)))
        yield notes.StatesWithoutInterval(visited, few, equal, FEWEST_RETURNS)


def _convergence(found: Prediction, own: Valuation, intervals: Intervals) -> list[Point]:
    """Give the value as it stood at points in the run, allowing for the whole run's tails."""
    returns, points = found[EpisodeReturns], {}
    last = found.counts, returns.tally.cell, returns.range
    for counts, cell, observed in [*returns.history, last]:
        value = intervals.estimate(cell, observed.with_tails(own.observed.tails), own.certain.start)
        if returns.averaging.step_size:
            value = Estimate(value.mean)
        figures = figures_of(value)
        points[counts.episodes] = {"episodes": counts.episodes, "steps": counts.steps, **figures}
    return list(points.values())
