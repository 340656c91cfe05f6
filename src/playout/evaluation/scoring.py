"""From a prediction's tallies to estimates and notes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from playout.core.episodes import Counts, Limit
from playout.core.spaces import UNCODED_ACTIONS
from playout.evaluation.certainty import certainty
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
from playout.results.labelling import estimated_values, four_figures
from playout.results.values import Estimate, figures_of
from playout.sources.base import Source
from playout.stats.intervals import FEWEST_RETURNS, Figures, estimate, means_only
from playout.stats.tallies import Averaging

_AUDIT_VISITS = 5


def evaluate_policy(sampling: Sampling, policy: CodedPolicy, averaging: Averaging) -> Answer:
    """Play a policy's episodes, and estimate its value and those of its states and actions."""
    source, intervals = sampling.runner.source, task_intervals(sampling)

    def look(found: Prediction) -> Seen:
        returns = found[EpisodeReturns]
        cell, span = returns.cell, returns.observed
        certain = span.is_point and certainty(source, policy, found.counts, span).start
        allowed = intervals.episode_range(span)
        value = intervals.estimate(cell, span, certain)
        return Seen([value], is_steady(cell, allowed), allowed.tails)

    collectors = collectors_for(source, sampling.options, averaging)
    found = predict(sampling.runner, policy, sampling.plan(averaging, look), collectors)
    answer = score(source, policy, found, intervals)
    answer = replace(answer, curve=_convergence(found, intervals, exact=answer.value.stderr == 0))
    answer = with_reports(answer, {policy.name: found}, source)
    if StateReturns in found:
        policy.audit(found[StateReturns].visits(len(source.labels)))
    elif sampling.options.average:
        policy.audit(policy.probabilities.sum(axis=1).round() * _AUDIT_VISITS)
    return sampling.judged(counted(answer, found.counts, found.limit), [answer.value])


def task_intervals(sampling: Sampling) -> Intervals:
    return replace(sampling.intervals, task_range=sampling.runner.return_range)


def score(source: Source, policy: CodedPolicy, found: Prediction, intervals: Intervals) -> Answer:
    """Estimate values from the episodes that a policy played."""
    if found.endless:
        return Answer.empty(source, notes.Endless(found.limit.steps))
    returns, count = found[EpisodeReturns], len(source.labels)
    tallies = found[StateReturns] if StateReturns in found else StateReturns(1, Averaging())
    start, states, pairs = (
        returns.cell[None],
        tallies.states.cells(count),
        tallies.pairs.cells(count),
    )
    if source.action_space == UNCODED_ACTIONS:
        pairs = np.zeros_like(pairs)
    whole = intervals.episode_range(returns.observed)
    visited = returns.visit_range.with_tails(returns.extremes.of_visits()).joined(whole)
    said: list[Note] = []
    if returns.averaging.step_size is None:
        certain = certainty(source, policy, found.counts, returns.range)
        overall = estimate(start, whole, intervals.confidence, certain.start)
        by_state, by_pair = (
            estimate(cells, visited, intervals.confidence, np.reshape(certain.states, (-1, 1)))
            for cells in (states, pairs)
        )
        if certain.start:
            said.append(notes.Exact())
        elif overall.too_few.any():
            said.append(notes.TooFewEpisodes(found.counts.episodes))
        elif overall.all_equal.any():
            said.append(notes.EqualReturns(found.counts.episodes, whole.low))
        said += [*tail_notes(whole.tails), *_state_notes(by_state)]
        if visited.tails.unbounded and not whole.tails.unbounded:
            said += map(Secondary, tail_notes(visited.tails, "states and actions"))
        shown = np.isfinite(overall.low).any() or np.isfinite(by_state.low).any()
        if shown and not certain.start and not intervals.uses_task_range(returns.observed):
            said.append(assumed_range(whole))
    else:
        overall, by_state, by_pair = (means_only(cells) for cells in (start, states, pairs))
        said.append(notes.ConstantStepSize())
    exact = overall.stderr.item() == 0
    return Answer(
        Estimate.of(np.ravel(four_figures(overall))),
        estimated_values(source, by_state, states, by_action=False),
        estimated_values(source, by_pair, pairs, by_action=True),
        [*said, *cut_notes(found.counts, found.limit, StateReturns in found)],
        {"return_range": range_record(whole, visited), "run_on_steps": found.counts.run_on},
        distribution=distribution_of(found, whole, intervals.confidence, exact),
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


def _state_notes(figures: Figures) -> Iterator[Note]:
    few, equal = int(figures.too_few.sum()), int(figures.all_equal.sum())
    if few or equal:
        visited = int(np.count_nonzero(~np.isnan(figures.mean)))
        yield notes.StatesWithoutInterval(visited, few, equal, FEWEST_RETURNS)


def _convergence(found: Prediction, intervals: Intervals, exact: bool) -> list[Point]:
    """Give the value as it stood at points in the run, allowing for the whole run's tails."""
    if found.endless:
        return []
    returns, points = found[EpisodeReturns], {}
    tails = returns.observed.tails
    for counts, cell, observed in [*returns.history, (found.counts, returns.cell, returns.range)]:
        value = intervals.estimate(cell, observed.with_tails(tails), exact)
        if returns.averaging.step_size:
            value = Estimate(value.mean)
        figures = figures_of(value)
        points[counts.episodes] = {"episodes": counts.episodes, "steps": counts.steps, **figures}
    return list(points.values())
