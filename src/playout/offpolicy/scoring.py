"""From importance weights, and a model if there is one, to estimates and one answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from playout.core.arrays import Floats
from playout.core.catalog import Labelled
from playout.evaluation.estimates import Intervals, assumed_range, range_record, tail_notes
from playout.notes import off_policy as notes
from playout.notes.base import Note
from playout.offpolicy.coverage import unsupported
from playout.offpolicy.importance import (
    DISCOUNTING_AWARE,
    DOUBLY_ROBUST,
    MODEL,
    ORDINARY,
    PER_DECISION,
    WEIGHTED,
    WEIGHTED_PER_DECISION,
    ImportanceSums,
)
from playout.offpolicy.values import importance_values
from playout.results.answer import Answer
from playout.results.values import Estimate
from playout.stats.intervals import FEWEST_RETURNS, ReturnRange
from playout.stats.likelihood import Histogram
from playout.stats.tallies import MEAN, WEIGHT, WEIGHT2
from playout.stats.weights import unscaled

_NAMES = (ORDINARY, WEIGHTED, PER_DECISION, WEIGHTED_PER_DECISION, DISCOUNTING_AWARE, DOUBLY_ROBUST)
GUARDED = "guarded"
_LEAST_MEAN_WEIGHT = 0.1
"""With less of the target's weight than this in sight, importance sampling cannot tell."""
_MOST_UNSEEN = 0.5
"""With more than this possibly unseen, the observed range cannot stand in for the true one."""
_EXCESS = 7.0
"""The log likelihood ratio at which the weights are taken to average more than 1."""
_FITTED_EXCESS = 1.5
"""Noise in fitted probabilities raises the mean weight, and the doubly robust value bears that."""
_SOUND_ESS = 100
_SOUND_PEAK = 0.05
"""The most of a variance that one episode may account for."""
_SOUND_UNSEEN = 4.0
"""A share of the weight, in units of 1 / sqrt(effective episodes)."""
_MOSTLY_UNSEEN = 25
"""An interval this many standard errors wide is mostly room for unseen weight."""


@dataclass(frozen=True)
class Evidence:
    """What is known about some episodes besides their weights."""

    probabilities: str
    """Where they came from: logged, given, counted or fitted."""
    target: Floats | None
    """None where states are not listed."""
    on_policy: bool = False
    notes: Sequence[Note] = ()
    """On the episodes, their probabilities and the model."""
    model: Estimate = field(default_factory=Estimate)
    robust: Estimate = field(default_factory=Estimate)
    """It has an interval only where the diagnostics support one."""
    plain: bool = True
    """Whether episodes are independent and no weight is fitted, as the usual formulas assume."""
    design_effect: float = 1.0


@dataclass(frozen=True)
class _Weights:
    episodes: int
    ess: float
    mean: float
    """NaN if too large for a float."""
    largest_share: float

    @classmethod
    def of(cls, sums: ImportanceSums) -> "_Weights":
        _, cells, scales, visits = sums.start.whole(1)
        total, squares, episodes = cells[0, 0, WEIGHT], cells[0, 0, WEIGHT2], int(visits.item())
        if not total:
            return cls(episodes, 0.0, 0.0, np.nan)
        mean = float(unscaled(total / episodes, scales.item()))
        return cls(episodes, float(total**2 / squares), mean, float(1 / total))


def episode_range(sums: ImportanceSums, intervals: Intervals) -> ReturnRange:
    """Give the range to allow for in the returns of the target's episodes."""
    observed = sums.episode_range
    observed = observed if observed.low <= observed.high else sums.visit_range
    return intervals.episode_range(observed.with_tails(sums.extremes.of_episodes()))


def importance_score(
    source: Labelled, sums: ImportanceSums, evidence: Evidence, intervals: Intervals, estimator: str
) -> Answer:
    weights, histogram, confidence = _Weights.of(sums), sums.histogram, intervals.confidence
    histogram = histogram.thinned(evidence.design_effect)
    span, unseen = episode_range(sums, intervals), histogram.unseen(confidence)
    visited = sums.visit_range.with_tails(sums.extremes.of_visits()).joined(span)
    heavy = span.tails.may_lack_variance
    model = Estimate(evidence.model.mean) if heavy else evidence.model
    wrong: list[Note] = [one for one in evidence.notes if isinstance(one, notes.WrongProbabilities)]
    if histogram.excess() > _EXCESS and (evidence.plain or not weights.mean < _FITTED_EXCESS):
        wrong.append(notes.ExcessWeight(weights.mean))
    robust = Estimate(evidence.robust.mean) if wrong else evidence.robust
    estimates, sound = _point_estimates(sums) | {DOUBLY_ROBUST: robust, MODEL: model}, False
    used = MODEL

    if wrong:
        value, said = model, [*wrong, notes.ModelOnly(model.mean is not None, heavy)]
    elif weights.mean < _LEAST_MEAN_WEIGHT:
        value, said = Estimate(), [notes.LittleOverlap(weights.mean)]
        if model.low is not None:
            said.append(notes.ModelAnswers())
    else:
        value, said = _likeliest(histogram, span, unseen, confidence)
        sound = evidence.plain and value.low is not None and _is_sound(weights, histogram)
        used = _choice(value, evidence, weights)
        if used == DOUBLY_ROBUST:
            value, said = robust, []
        else:
            value = replace(value, stderr=estimates[WEIGHTED].stderr if sound else None)
        said += tail_notes(span.tails)
        if not evidence.on_policy:
            said += _weight_notes(weights, unseen if used == GUARDED else None, value, estimates)
        if value.low is not None and evidence.plain and not sound:
            said.append(notes.OthersWithoutInterval())

    for name, terms in sums.terms.items():
        holds = sound and not heavy and terms.peak_share < _SOUND_PEAK
        estimates[name] = _with_interval(estimates[name], holds, confidence)
    tables, coverage = Answer.empty(source), dict[str, Any]()
    if evidence.target is not None:
        sound = sound or (evidence.on_policy and evidence.plain and not wrong)
        by_state, by_pair, bare = importance_values(
            source, sums, visited, confidence, estimator, sound
        )
        untried, coverage = unsupported(source, sums, evidence.target)
        tables = Answer(value, by_state, by_pair, [*untried, *(bare if evidence.plain else ())])
    if value.low is not None or model.low is not None:
        said.append(assumed_range(span))
    others = [one for one in evidence.notes if one not in wrong]
    diagnostics = {
        "ess": weights.ess,
        "mean_weight": None if np.isnan(weights.mean) else weights.mean,
        "max_weight_share": None if np.isnan(weights.largest_share) else weights.largest_share,
        "weight_shares": sums.histogram.concentration(),
        "unseen_weight": unseen,
        "value_from": None if value.mean is None else used,
        "probabilities": evidence.probabilities,
        "probabilities_doubted": bool(wrong),
        **coverage,
        "return_range": range_record(span, visited),
    }
    said += [*others, *tables.notes]
    return Answer(value, tables.states, tables.action_values, said, diagnostics, estimates)


def _choice(guarded: Estimate, evidence: Evidence, weights: _Weights) -> str:
    """Choose the narrower interval. Only the doubly robust one allows for fitting's errors."""
    unweighted = weights.ess > weights.episodes * (1 - 1e-9)  # Then it is the plain mean.
    if evidence.robust.low is None or (unweighted and evidence.plain):
        return GUARDED
    narrower = evidence.plain and 0 < _width(guarded) < _width(evidence.robust)
    return GUARDED if narrower else DOUBLY_ROBUST


def _width(found: Estimate) -> float:
    return 0 if found.low is None or found.high is None else found.high - found.low


def _point_estimates(sums: ImportanceSums) -> dict[str, Estimate]:
    """Give each estimator's mean and its usual standard error, which may not be trustworthy."""
    found = dict.fromkeys(_NAMES, Estimate())
    for name, terms in sums.terms.items():
        error = np.sqrt(max(terms.squares, 0) / max(terms.count * (terms.count - 1), 1))
        mean, error = unscaled(np.array([terms.mean, error]), terms.scale)
        if name in (WEIGHTED, WEIGHTED_PER_DECISION):
            start = sums.start.whole(1).cells[0, 0, MEAN]
            mean = start if name == WEIGHTED else sums.weighted_per_decision
        # With no weight at all, a sum of nothing would read as the value 0.
        if sums.any_weight:
            found[name] = Estimate.of(np.array([mean, error, np.nan, np.nan]))
    return found


def _likeliest(
    histogram: Histogram, span: ReturnRange, unseen: float, confidence: float
) -> tuple[Estimate, list[Note]]:
    mean, count = histogram.mean(), histogram.weighted_episodes
    mean = min(max(mean, span.low), span.high) if count else mean
    if histogram.episodes < 2:
        return Estimate(mean), [notes.OneEpisode()]
    if span.tails.unbounded:
        return Estimate(mean), []
    if not span.given:
        if count < FEWEST_RETURNS:
            return Estimate(mean), [notes.RangeUnknown(few_episodes=count)]
        if span.is_point:
            return Estimate(mean), [notes.RangeUnknown(only_return=span.low)]
        if unseen > _MOST_UNSEEN:
            return Estimate(mean), [notes.RangeUnknown()]
    least, most = span.stretched(mean, max(count, 1))
    low, high = histogram.interval(float(least), float(most), confidence)
    return Estimate(mean, None, max(min(low, mean), span.low), min(max(high, mean), span.high)), []


def _is_sound(weights: _Weights, histogram: Histogram) -> bool:
    """Say whether normal theory holds: many weights, none dominant, and little missing."""
    if weights.ess < _SOUND_ESS or weights.largest_share**2 * weights.ess >= _SOUND_PEAK:
        return False
    return bool(histogram.unseen(0.95) <= _SOUND_UNSEEN / np.sqrt(weights.ess))


def _with_interval(found: Estimate, holds: bool, confidence: float) -> Estimate:
    if not holds or found.mean is None or not found.stderr:
        return Estimate(found.mean)
    reach = float(ndtri((1 + confidence) / 2)) * found.stderr
    return replace(found, low=found.mean - reach, high=found.mean + reach)


def _weight_notes(
    weights: _Weights, unseen: float | None, value: Estimate, estimates: dict[str, Estimate]
) -> Iterator[Note]:
    """`unseen` is None where the value's interval leaves no room for unseen weight."""
    if weights.ess < 30 or weights.largest_share > 0.1:
        yield notes.UnevenWeights(weights.episodes, weights.ess, weights.largest_share)
    error = estimates[WEIGHTED].stderr
    if unseen is not None and (unseen > 0.15 or (error and _width(value) > _MOSTLY_UNSEEN * error)):
        yield notes.UnseenWeight(unseen)
