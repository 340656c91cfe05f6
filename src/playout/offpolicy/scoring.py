"""From the sums of importance weights to the guarded estimate, the textbook's, and an answer."""

from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from playout.core.arrays import Floats
from playout.core.catalog import Labelled
from playout.evaluation.estimates import Intervals, assumed_range, range_record, tail_notes
from playout.notes import off_policy as notes
from playout.notes.base import Note
from playout.offpolicy.balance import ENOUGH, MOSTLY_UNSEEN, SOME_UNSEEN, Balance
from playout.offpolicy.importance import (
    DOUBLY_ROBUST,
    MODEL,
    WEIGHTED,
    WEIGHTED_PER_DECISION,
    ImportanceSums,
)
from playout.offpolicy.values import importance_values, untried_actions
from playout.results.answer import Answer
from playout.results.values import Estimate
from playout.stats.independence import FALSE_ALARM
from playout.stats.intervals import FEWEST_RETURNS, ReturnRange, from_standard_error
from playout.stats.likelihood import Histogram
from playout.stats.tallies import MEAN
from playout.stats.weights import unscaled

GUARDED = "guarded"
_LEAST_MEAN_WEIGHT = 0.1
"""With less of the target's weight than this in sight, importance sampling cannot tell."""


class Trust(IntEnum):
    """Which intervals the episodes allow. Each level adds to those before it."""

    NONE = auto()
    VALUE = auto()
    """Only the value's allows for groups, and for weights that were fitted."""
    NORMALISED = auto()
    """Only estimators that divide by the total weight allow for sampling weights."""
    ALL = auto()


class Chosen(NamedTuple):
    """The estimator that gives the value, and what there is to say of it."""

    name: str
    value: Estimate
    notes: list[Note]


@dataclass(frozen=True)
class ImportanceEstimates:
    sums: ImportanceSums
    intervals: Intervals
    design_effect: float = 1.0
    """How many episodes count as one, because of their groups."""

    @cached_property
    def balance(self) -> Balance:
        return Balance(*(figure[0] for figure in Balance.of(self.sums.start.whole(1))))

    @cached_property
    def span(self) -> ReturnRange:
        """The range to allow for in the returns of the target's episodes."""
        sums, observed = self.sums, self.sums.episode_range
        observed = observed if observed.low <= observed.high else sums.visit_range
        return self.intervals.episode_range(observed.with_tails(sums.extremes.of_episodes()))

    @cached_property
    def _histogram(self) -> Histogram:
        return self.sums.histogram.thinned(self.design_effect)

    @cached_property
    def _unseen(self) -> float:
        return self._histogram.unseen(self.intervals.confidence)

    @property
    def _is_sound(self) -> bool:
        return bool(self.balance.is_sound() and self.balance.is_even())

    @property
    def has_excess(self) -> bool:
        """Whether the weights clearly average more than 1, as right probabilities rule out."""
        return bool(self._histogram.excess() > -np.log(FALSE_ALARM))

    def weight_notes(self) -> list[Note]:
        episodes, _, effective, largest = map(float, self.balance)
        uneven = notes.UnevenWeights(int(episodes), effective, largest)
        return [uneven] if effective < ENOUGH else []

    def guarded(self, trust: Trust, on_policy: bool = False) -> Chosen:
        """Give the estimate by empirical likelihood, which allows for weight that was not seen."""
        if self.balance.mean < _LEAST_MEAN_WEIGHT:
            return Chosen(GUARDED, Estimate(), [notes.LittleOverlap(float(self.balance.mean))])
        histogram, span = self._histogram, self.span
        mean = min(max(histogram.mean(), span.low), span.high)
        obstacles = self._obstacles()
        said = [*obstacles, *tail_notes(span.tails)]
        if not on_policy:
            said += self.weight_notes()
            if self._unseen > SOME_UNSEEN:
                said.append(notes.UnseenWeight(self._unseen))
        if obstacles or span.tails.unbounded or trust == Trust.NONE:
            return Chosen(GUARDED, Estimate(mean), said)
        least, most = span.stretched(mean, max(histogram.weighted_episodes, 1))
        low, high = histogram.interval(float(least), float(most), self.intervals.confidence)
        ends = max(min(low, mean), span.low), min(max(high, mean), span.high)
        return Chosen(GUARDED, Estimate(mean, self._textbook(WEIGHTED, trust).stderr, *ends), said)

    def answer(
        self, source: Labelled, chosen: Chosen, trust: Trust, robust: Estimate, model: Estimate
    ) -> Answer:
        """Set the other estimates and the diagnostics beside the chosen one."""
        estimates = {name: self._textbook(name, trust) for name in self.sums.terms}
        said, balance = list(chosen.notes), self.balance
        if chosen.value.low is not None and trust > Trust.VALUE and not self._is_sound:
            said.append(notes.OthersWithoutInterval())
        if chosen.value.mean is None and model.low is not None:
            said.append(notes.ModelAnswers())
        if chosen.value.low is not None or model.low is not None:
            said.append(assumed_range(self.span))
        diagnostics = {
            "ess": float(balance.effective),
            "mean_weight": _or_none(balance.mean),
            "max_weight_share": _or_none(balance.largest_share),
            "weight_shares": self.sums.histogram.concentration(),
            "unseen_weight": self._unseen,
            "value_from": None if chosen.value.mean is None else chosen.name,
            "return_range": range_record(self.span, self._visited),
        }
        estimates |= {DOUBLY_ROBUST: robust, MODEL: model}
        answer = replace(Answer.empty(source), value=chosen.value, estimates=estimates)
        return answer.adding(said, diagnostics)

    def with_tables(
        self,
        answer: Answer,
        source: Labelled,
        target: Floats,
        estimator: str,
        trust: Trust,
        on_policy: bool = False,
    ) -> Answer:
        """Add the values of states and actions, and list the actions that were never tried."""
        sound = trust >= _needed_for(estimator) and (on_policy or self._is_sound)
        span, confidence = self._visited, self.intervals.confidence
        states, pairs = importance_values(source, self.sums, span, confidence, estimator, sound)
        said, coverage = untried_actions(source, self.sums, target)
        if trust > Trust.VALUE and (bare := int(np.isnan(states.figures[:, 2]).sum())):
            unbounded = span.tails.unbounded
            said.append(notes.WeightedStatesWithoutInterval(len(states), bare, unbounded))
        return replace(answer, states=states, action_values=pairs).adding(said, coverage)

    @cached_property
    def _visited(self) -> ReturnRange:
        return self.sums.visit_range.with_tails(self.sums.extremes.of_visits()).joined(self.span)

    def _obstacles(self) -> list[Note]:
        """Name what keeps the observed range from standing in for the true one."""
        span, count = self.span, self._histogram.weighted_episodes
        if self._histogram.episodes < 2:
            return [notes.OneEpisode()]
        if span.given or span.tails.unbounded:
            return []
        if count < FEWEST_RETURNS:
            return [notes.RangeUnknown(few_episodes=count)]
        if span.is_point:
            return [notes.RangeUnknown(only_return=span.low)]
        return [notes.RangeUnknown()] if self._unseen > MOSTLY_UNSEEN else []

    def _textbook(self, name: str, trust: Trust) -> Estimate:
        """Give one of the textbook's estimates. Its interval is the beta bound for its terms."""
        sums, terms = self.sums, self.sums.terms[name]
        if not sums.any_weight:  # A sum of nothing would read as the value 0.
            return Estimate()
        error = np.sqrt(max(terms.squares, 0) / max(terms.count * (terms.count - 1), 1))
        figures = terms.mean, error, terms.lowest - terms.mean, terms.highest - terms.mean
        mean, error, least, most = unscaled(np.array(figures), terms.scale)
        if name == WEIGHTED:
            mean = sums.start.whole(1).cells[0, 0, MEAN]
        elif name == WEIGHTED_PER_DECISION:
            mean = sums.weighted_per_decision
        if trust >= _needed_for(name) and self._is_sound:
            span = ReturnRange(mean + least, mean + most, tails=self.span.tails)
            ends = from_standard_error(mean, error, terms.count, span, self.intervals.confidence)
            if ends:
                return Estimate(float(mean), float(error), *ends)
        return Estimate(_or_none(mean))


def _needed_for(estimator: str) -> Trust:
    return Trust.NORMALISED if estimator in (WEIGHTED, WEIGHTED_PER_DECISION) else Trust.ALL


def _or_none(figure: Floats | float) -> float | None:
    return float(figure) if np.isfinite(figure) else None
