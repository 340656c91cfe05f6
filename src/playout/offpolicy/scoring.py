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
from playout.notes.base import Note, Severity
from playout.notes.logs import Extrapolated, Holes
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
from playout.offpolicy.robust import SOUND_ESS, SOUND_PEAK
from playout.offpolicy.values import importance_values
from playout.results.answer import Answer
from playout.results.values import Estimate
from playout.stats.intervals import FEWEST_RETURNS, ReturnRange
from playout.stats.likelihood import Histogram
from playout.stats.tails import Tails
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
    robust_tails: Tails = field(default_factory=Tails)
    """What that interval allows for."""
    holds: bool = True
    """Not if something was found that no estimator allows for. Then none gets an interval."""
    extrapolates: bool = False
    """Whether only the short episodes were followed to their end, so that a model must answer."""
    plain: bool = True
    """Whether episodes are independent and no weight is fitted, as the usual formulas assume."""
    sampled: bool = False
    """Whether there are sampling weights, which only the weighted estimators allow for."""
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
    model = Estimate(evidence.model.mean) if heavy or not evidence.holds else evidence.model
    wrong: list[Note] = [one for one in evidence.notes if isinstance(one, notes.WrongProbabilities)]
    if histogram.excess() > _EXCESS and (evidence.plain or not weights.mean < _FITTED_EXCESS):
        wrong.append(notes.ExcessWeight(weights.mean))
    robust = evidence.robust if evidence.holds and not wrong else Estimate(evidence.robust.mean)
    estimates = _point_estimates(sums) | {DOUBLY_ROBUST: robust, MODEL: model}
    used, sound = MODEL, False

    if wrong:
        value, said = model, [*wrong, notes.ModelOnly(model.mean is not None, heavy)]
    elif evidence.extrapolates:
        value, said = model, [Extrapolated(model.mean is not None)]
    elif weights.mean < _LEAST_MEAN_WEIGHT:
        value, said = Estimate(), [notes.LittleOverlap(weights.mean)]
        if model.low is not None:
            said.append(notes.ModelAnswers())
    else:
        if _prefers_robust(evidence, weights):
            used, value, said = DOUBLY_ROBUST, robust, tail_notes(evidence.robust_tails)
        else:
            used, (value, said) = GUARDED, _likeliest(histogram, span, unseen, confidence)
            value = value if evidence.holds else Estimate(value.mean)
            said += tail_notes(span.tails)
        sound = evidence.plain and value.low is not None and _is_sound(weights, histogram)
        if sound and used == GUARDED:
            value = replace(value, stderr=estimates[WEIGHTED].stderr)
        if not evidence.on_policy:
            said += _weight_notes(weights, unseen if used == GUARDED else None, value, estimates)
        if value.low is not None and evidence.plain and not sound:
            said.append(notes.OthersWithoutInterval())

    for name, terms in sums.terms.items():
        holds = sound and (name in (WEIGHTED, WEIGHTED_PER_DECISION) or not evidence.sampled)
        holds = holds and not heavy and terms.peak_share < SOUND_PEAK
        estimates[name] = _with_interval(estimates[name], holds, confidence)
    tables, coverage = Answer.empty(source), dict[str, Any]()
    if evidence.target is not None:
        sound = sound or (evidence.on_policy and evidence.plain and not wrong)
        sound = sound and (estimator == WEIGHTED or not evidence.sampled)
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


def _prefers_robust(evidence: Evidence, weights: _Weights) -> bool:
    """Choose between the doubly robust interval and the guarded one, without seeing either."""
    if evidence.robust.low is None:
        return False
    if not evidence.plain:  # Only it allows for groups, and for the errors of a fit.
        return True
    unweighted = weights.ess > weights.episodes * (1 - 1e-9)  # Then the guarded is the plain mean.
    # Known weights tell how much of a table was missed, while scores must count each hole in full.
    holes = any(isinstance(one, Holes) and one.severity >= Severity.WEAK for one in evidence.notes)
    in_table = evidence.target is not None and max(evidence.robust_tails) == 1
    return not (unweighted or (holes and in_table))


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
    if weights.ess < SOUND_ESS or weights.largest_share**2 * weights.ess >= SOUND_PEAK:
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
