"""From a comparison's tallies to each policy's value, and the differences between them."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from playout.core.episodes import Counts
from playout.evaluation.certainty import certainty
from playout.evaluation.collectors.returns import EpisodeReturns
from playout.evaluation.collectors.states import StateReturns
from playout.evaluation.comparison import Comparison, compare
from playout.evaluation.distributions import distribution_of
from playout.evaluation.estimates import Intervals, assumed_range, paired_difference, tail_notes
from playout.evaluation.precision import Sampling, Seen, is_steady
from playout.evaluation.prediction import collectors_for
from playout.evaluation.ranking import Ranking, each_confidence, rank
from playout.evaluation.scoring import counted, cut_notes, score, task_intervals, with_reports
from playout.notes.base import Note, verdict
from playout.notes.evaluation import AssumedDifferences, Endless, Exact, NoIntervals
from playout.policies.coded import CodedPolicy
from playout.results.answer import Answer
from playout.results.distribution import Distribution
from playout.results.values import Estimate
from playout.sources.base import Source
from playout.stats.differences import DifferenceExtremes, allowed_range
from playout.stats.intervals import FEWEST_RETURNS, ReturnRange
from playout.stats.tails import Tails
from playout.stats.tallies import MEAN, Averaging

_AUDIT_VISITS = 5


def compare_policies(sampling: Sampling, policies: Sequence[CodedPolicy]) -> Answer:
    """Play the policies on the same random numbers, and rank them."""
    source, limit, intervals = sampling.runner.source, sampling.limit, task_intervals(sampling)

    def look(found: Comparison) -> Seen:
        return _Paired(source, policies, found, intervals).seen()

    collectors = collectors_for(source, sampling.options, Averaging())
    found = compare(sampling.runner, policies, sampling.plan(Averaging(), look), collectors)
    for policy in policies:
        policy.audit(policy.probabilities.sum(axis=1).round() * _AUDIT_VISITS)
    paired, total = _Paired(source, policies, found, intervals), sum(found.each, Counts())
    by_name = dict(zip(paired.names, found.predictions, strict=True))
    if stuck := [name for name, one in by_name.items() if one.endless]:
        unknown = [Estimate()] * len(policies)
        answer = Answer.empty(source, Endless(limit.steps, f"An episode of {stuck[0]}"))
        answer = replace(answer, values=unknown, differences=unknown[1:])
    else:
        ranking, values = paired.ranking(), paired.values()
        answer = replace(
            score(source, policies[0], found.predictions[0], intervals),
            value=values[0],
            values=values,
            differences=ranking.differences,
            best=ranking.best,
            runner_up=ranking.runner_up,
            lead=ranking.lead,
            distributions=paired.distributions(),
            notes=[
                *ranking.notes,
                *paired.notes(values),
                *cut_notes(total, limit, StateReturns in found.predictions[0]),
            ],
        )
        answer = sampling.judged(with_reports(answer, by_name, source), ranking.differences)
    return counted(answer, replace(total, episodes=found.each[0].episodes), limit)


@dataclass(frozen=True)
class _Paired:
    """Use it while the source is open."""

    source: Source
    policies: Sequence[CodedPolicy]
    found: Comparison
    intervals: Intervals

    @property
    def names(self) -> list[str]:
        return [policy.name for policy in self.policies]

    @functools.cached_property
    def tails(self) -> list[Tails]:
        given = self.intervals.return_range
        return [
            Tails() if given else one[EpisodeReturns].observed.tails
            for one in self.found.predictions
        ]

    @functools.cached_property
    def certain(self) -> list[bool]:
        """For each policy, whether nothing is random under it."""
        each = zip(self.policies, self.found.each, self.found.spans, strict=True)
        return [
            span.is_point and certainty(self.source, policy, counts, span).start
            for policy, counts, span in each
        ]

    def values(self) -> list[Estimate]:
        return [self._value(place) for place in range(len(self.names))]

    def distributions(self) -> list[Distribution]:
        intervals, made = self.intervals, []
        for place, one in enumerate(self.found.predictions):
            span = intervals.episode_range(self.found.spans[place].with_tails(self.tails[place]))
            made.append(distribution_of(one, span, intervals.confidence, self.certain[place]))
        return [one for one in made if one]

    def ranking(self) -> Ranking:
        return rank(self.names, self._difference)

    def seen(self) -> Seen:
        steady = all(
            is_steady(self.found.cells[place, place], self.intervals.episode_range(span))
            for place, span in enumerate(self.found.spans)
        )
        return Seen(self.ranking().differences, steady, functools.reduce(Tails.joined, self.tails))

    def notes(self, values: Sequence[Estimate]) -> list[Note]:
        if all(self.certain):
            return [Exact(several=True)]
        if self.intervals.uses_task_range(self._observed):
            return [NoIntervals()] if any(value.low is None for value in values) else []
        notes = [assumed_range(self._span.with_tails(functools.reduce(Tails.joined, self.tails)))]
        if self._has_range:
            if self._extremes:
                notes.append(AssumedDifferences())
            for name, tails in zip(self.names, self.tails, strict=True):
                notes += tail_notes(tails, name)
        lacking = any(value.low is None for value in values) and verdict(notes) == "ok"
        if lacking or not self._has_range:
            notes.append(NoIntervals())
        return notes

    @functools.cached_property
    def _observed(self) -> ReturnRange:
        return functools.reduce(ReturnRange.joined, self.found.spans)

    @functools.cached_property
    def _span(self) -> ReturnRange:
        return self.intervals.episode_range(self._observed)

    @property
    def _has_range(self) -> bool:
        enough = self.found.counts.episodes >= FEWEST_RETURNS
        return self._span.given or (enough and not self._span.is_point)

    @property
    def _extremes(self) -> DifferenceExtremes | None:
        """A range that was given holds for episodes that have not come, so it is not narrowed."""
        return None if self._span.given else self.found.extremes

    def _allowed(self, place: int) -> tuple[float, float]:
        """Give the range to allow for in a policy's returns. All the policies' inform it."""
        mean = self.found.cells[place, place, MEAN]
        low, high = self._span.stretched(mean, self.found.counts.episodes)
        return float(low), float(high)

    def _value(self, place: int) -> Estimate:
        own, intervals = self.found.spans[place].with_tails(self.tails[place]), self.intervals
        if own.is_point and self._has_range and not intervals.return_range:
            intervals = replace(intervals, return_range=self._allowed(place))
        return intervals.estimate(self.found.cells[place, place], own, self.certain[place])

    def _difference(self, later: int, earlier: int) -> Estimate:
        cell = self.found.cells[later, earlier]
        mean = float(cell[MEAN])
        if self.certain[later] and self.certain[earlier]:
            return Estimate(mean, 0.0, mean, mean)
        if not self._has_range:
            return Estimate(mean)
        subtracted = Tails(below=self.tails[earlier].above, above=self.tails[earlier].below)
        tails = self.tails[later].joined(subtracted)
        heaps = self._extremes.of(later, earlier) if self._extremes else None
        ends = allowed_range(heaps, mean, self.found.counts.episodes, self._allowed(later), tails)
        level = each_confidence(self.intervals.confidence, len(self.names))
        found = paired_difference(cell, ends[0], ends[1], level)
        return replace(
            found,
            stderr=None if tails.unbounded else found.stderr,
            low=found.low if tails.below < math.inf else None,
            high=found.high if tails.above < math.inf else None,
        )
