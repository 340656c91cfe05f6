"""From a comparison's tallies to each policy's value, and the differences between them."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from playout.core.episodes import Counts
from playout.evaluation.collectors.states import StateReturns
from playout.evaluation.comparison import Comparison, compare
from playout.evaluation.distributions import distribution_of
from playout.evaluation.estimates import Intervals, assumed_range, paired_difference, tail_notes
from playout.evaluation.precision import Sampling, Seen
from playout.evaluation.prediction import collectors_for
from playout.evaluation.ranking import Ranking, each_confidence, rank
from playout.evaluation.scoring import (
    Valuation,
    audit_listed,
    counted,
    cut_notes,
    score,
    task_intervals,
    with_reports,
)
from playout.notes.base import Note
from playout.notes.evaluation import AssumedDifferences, Endless, Exact, NoIntervals
from playout.policies.coded import CodedPolicy
from playout.results.answer import Answer
from playout.results.distribution import Distribution
from playout.results.values import Estimate
from playout.sources.base import Source
from playout.stats.intervals import FEWEST_RETURNS, ReturnRange
from playout.stats.tails import Tails
from playout.stats.tallies import MEAN, Averaging


def compare_policies(sampling: Sampling, policies: Sequence[CodedPolicy]) -> Answer:
    """Play the policies on the same random numbers, and rank them."""
    source, limit, intervals = sampling.runner.source, sampling.limit, task_intervals(sampling)

    def look(found: Comparison) -> Seen:
        return _Paired(source, policies, found, intervals).seen()

    collectors = collectors_for(source, sampling.options, Averaging())
    found = compare(sampling.runner, policies, sampling.plan(Averaging(), look), collectors)
    for policy in policies:
        audit_listed(policy)
    total, first = sum(found.each, Counts()), found.predictions[0]
    by_name = {policy.name: one for policy, one in zip(policies, found.predictions, strict=True)}
    if stuck := [name for name, one in by_name.items() if one.endless]:
        unknown = [Estimate()] * len(policies)
        answer = Answer.empty(source, Endless(limit.steps, f"An episode of {stuck[0]}"))
        answer = replace(answer, values=unknown, differences=unknown[1:])
    else:
        paired = _Paired(source, policies, found, intervals)
        ranking, cuts = paired.ranking(), cut_notes(total, limit, StateReturns in first)
        answer = replace(
            score(source, first, paired.each[0], intervals),
            values=[own.value for own in paired.each],
            distributions=list(paired.distributions()),
            notes=[*paired.notes(), *cuts],
        )
        answer = with_reports(ranking.put_into(answer), by_name, source)
        answer = sampling.judged(answer, ranking.differences)
    return counted(answer, replace(total, episodes=first.counts.episodes), limit)


class _Paired:
    def __init__(
        self, source: Source, policies: Sequence[CodedPolicy], found: Comparison, given: Intervals
    ) -> None:
        self._found, self._given, self._names = found, given, [one.name for one in policies]
        self._observed = functools.reduce(ReturnRange.joined, found.spans)
        self._span, count = given.episode_range(self._observed), found.counts.episodes
        if count >= FEWEST_RETURNS and not self._observed.is_point:
            # If a policy's returns are all equal, the others' show how far off a rare one may be.
            low, high = self._span.stretched(found.cells.diagonal()[MEAN].mean(), count)
            given = replace(given, task_range=(float(low), float(high)))
        self.each = [
            Valuation.of(source, policy, one, given)
            for policy, one in zip(policies, found.predictions, strict=True)
        ]
        self._tails = functools.reduce(Tails.joined, (own.span.tails for own in self.each))
        # A range that was given holds for episodes that have not come, so it is not narrowed.
        self._extremes = None if self._span.given else found.extremes

    def ranking(self) -> Ranking:
        return rank(self._names, self._difference)

    def seen(self) -> Seen:
        return Seen(self.ranking().differences, all(own.steady for own in self.each), self._tails)

    def distributions(self) -> Iterator[Distribution]:
        for found, own in zip(self._found.predictions, self.each, strict=True):
            span = self._given.episode_range(own.observed)
            if made := distribution_of(found, span, self._given.confidence, own.certain.start):
                yield made

    def notes(self) -> Iterator[Note]:
        if all(own.certain.start for own in self.each):
            yield Exact(several=True)
            return
        if not self._given.uses_task_range(self._observed):
            yield assumed_range(self._span.with_tails(self._tails))
        if any(own.value.low is None for own in self.each) and not self._tails.unbounded:
            yield NoIntervals()
        elif self._extremes:
            yield AssumedDifferences()
        for name, own in zip(self._names, self.each, strict=True):
            yield from tail_notes(own.span.tails, name)

    def _difference(self, later: int, earlier: int) -> Estimate:
        cell, own, other = self._found.cells[later, earlier], self.each[later], self.each[earlier]
        if own.certain.start and other.certain.start:
            return Estimate(mean := float(cell[MEAN]), 0.0, mean, mean)
        heaps = self._extremes.of(later, earlier) if self._extremes else None
        level = each_confidence(self._given.confidence, len(self.each))
        return paired_difference(cell, heaps, self._span, (own.span.tails, other.span.tails), level)
