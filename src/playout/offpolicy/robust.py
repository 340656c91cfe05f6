"""The doubly robust estimate (Jiang and Li, 2016), and when its interval can be believed.

With W(t) the product of the ratios up to step t, and V and Q a baseline's values, an episode's
score is the sum of discount^t (W(t - 1) V(t) + W(t) (R(t) - Q(t))). Scores are kept by episode, so
that groups are allowed for and two policies are subtracted episode by episode.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.core.jit import njit
from playout.logs.log import Log
from playout.offpolicy.baselines import Baseline
from playout.offpolicy.covariates import MOST_STAGES
from playout.offpolicy.misfit import Bias
from playout.results.values import Estimate
from playout.stats.intervals import ROUNDING, ReturnRange
from playout.stats.scores import FEWEST_GROUPS, extremes, reaches, standard_error
from playout.stats.tails import FEW_VALUES, Tails

_FEWEST_EFFECTIVE = 30
SOUND_ESS, SOUND_PEAK = 100, 0.05
"""A peak is the heaviest episode's share of the squared weights. Over many steps the weights have
heavier tails than any sample shows, so these are asked of them."""
_MOST_SHORTFALL = 3.0
"""Standard errors by which the weights may average less than they should."""
_MOST_HOLES = 0.15
_SURE_HOLE = 40
"""If fewer episodes lack overlap, that may be noise in the fit, so the interval widens less."""
_HOLE_DEVIATIONS = 2.0
"""Where returns have no plain bounds, a hole's mean may be off by so many standard deviations."""
_TAIL_SHARE = 1 / 8
"""A tail's stretch allows for the worst shape that the returns admit. A score takes this share of
it, which is about what log-normal returns need."""
_HUGE = 1e60


@dataclass(frozen=True)
class Scores:
    """One policy's figures, by episode."""

    scores: Floats
    weights: Floats
    returns: Floats
    """NaN if the episode was cut short."""
    expected: Floats
    """The baseline's return for the first action."""
    direct: Floats
    """The baseline's return for the target."""
    holes: Floats
    """The weight that goes to actions which the player does not take."""
    lost: Floats
    """The weight that goes where no episode was followed."""
    groups: Ints | None
    steps: int
    """Of the longest episode."""
    inflation: float = 1.0
    """What the standard error is multiplied by, where the policy itself was fitted."""
    drift: float = 0.0
    """Where the folds' policies stand in for one: how much more its own scores average.

    Those flatter it, so they move only an end of the interval, and only outwards.
    """
    misfit: Bias | None = None
    """The bias that was found. It is taken off the scores, and as much again may remain."""

    @classmethod
    def of(
        cls,
        log: Log,
        steps: tuple[Floats, Floats, Floats],
        baseline: Baseline,
        cut: tuple[Bools, Bools],
        discount: float,
    ) -> "Scores":
        """`steps` has the log ratios of acting and of staying, and the target's chance of a hole.

        `cut` marks the episodes that were cut short, and those of them that none stands in for.
        """
        batch, firsts = log.episodes, log.episodes.bounds[:-1]
        scores, weights, arrived, holes, returns = robust_scores(
            (batch.rewards, *steps, *baseline), batch.bounds, discount
        )
        returns[cut[0]] = np.nan
        expected, direct = baseline.action_values[firsts], baseline.state_values[firsts]
        figures = scores, weights, returns, expected, direct, holes, arrived * cut[1]
        return cls(*figures, log.groups, log.longest)

    def select(self, chosen: Bools) -> "Scores":
        found = ((field.name, getattr(self, field.name)) for field in fields(self))
        kept: dict[str, Any] = {name: x[chosen] for name, x in found if isinstance(x, np.ndarray)}
        return replace(self, **kept)

    def sampled(self, weights: Floats) -> "Scores":
        """Weigh the episodes by sampling weights, so that plain means are the population's.

        A weighted mean is a ratio, and each score becomes its influence on that.
        """
        shares = weights / weights.mean()

        def influences(values: Floats) -> Floats:
            mean = np.average(values, weights=shares)
            return np.asarray(mean + shares * (values - mean))

        return replace(
            self,
            scores=influences(self.scores),
            direct=influences(self.direct),
            weights=shares * self.weights,
            holes=shares * self.holes,
            lost=shares * self.lost,
        )

    @property
    def is_lost(self) -> bool:
        """Whether enough episodes go on past where any was followed for that to matter."""
        return bool(self.lost.mean() > 0.1 / np.sqrt(len(self.lost)))

    def is_supported(self, span: ReturnRange) -> bool:
        """Say whether the interval holds: the weights must be many, even and nearly complete."""
        if span.tails.unbounded or (span.is_point and not span.given):
            return False
        if self.groups is not None and len(np.unique(self.groups)) < FEWEST_GROUPS:
            return False
        if self.is_lost and not span.given:
            return False  # A longer episode may return more than any that was seen.
        squares = float(self.weights @ self.weights)
        effective, peak = self.weights.sum() ** 2 / squares, self.weights.max() ** 2 / squares
        if self.steps <= MOST_STAGES:
            even = effective >= _FEWEST_EFFECTIVE
        else:
            even = effective >= SOUND_ESS and peak < SOUND_PEAK
        unknown = self.holes.mean() + self.lost.mean()
        allowed = _MOST_SHORTFALL * standard_error(self.weights, self.groups)
        complete = 1 - unknown - self.weights.mean() <= allowed + 0.1 / np.sqrt(effective)
        return bool(even and complete and unknown < _MOST_HOLES)

    def estimate(self, span: ReturnRange, confidence: float) -> Estimate:
        if not 1 / _HUGE < self.weights.max() < _HUGE:
            return Estimate()
        mean = float(self.scores.mean())
        if not self.is_supported(span):
            return Estimate(mean)
        residuals = self._residuals(span)
        unseen = _imagined(self.scores, residuals, _typical(self.weights) * residuals, span.tails)
        margins = self._margins(span) + _outwards(self.drift)
        below, above = self._reaches(self.scores, unseen, confidence) + margins
        mean = min(max(mean, span.low), span.high)
        low, high = max(mean - below, span.low), min(mean + above, span.high)
        return Estimate(mean, self._error(self.scores), float(low), float(high))

    def less(
        self, other: "Scores", spans: tuple[ReturnRange, ReturnRange], confidence: float
    ) -> Estimate:
        """Subtract episode by episode. If the two seldom differ, allow for one more that does."""
        gaps, parting = self.scores - other.scores, self.weights - other.weights
        span = spans[0].joined(spans[1])
        residuals = np.maximum(self._residuals(span), other._residuals(span))
        mine, theirs = (max(_typical(np.maximum(one, 0)), 1.0) for one in (parting, -parting))
        weighted = np.maximum(mine * residuals, theirs * residuals[::-1])
        tails = Tails(max(span.tails), max(span.tails))
        unseen = _imagined(gaps, np.full(2, residuals.max()), weighted, tails)
        margins = self._margins(span) + other._margins(span)[::-1]
        margins += _outwards(self.drift - other.drift)
        below, above = self._reaches(gaps, unseen, confidence) + margins
        mean = float(gaps.mean())
        return Estimate(mean, self._error(gaps), float(mean - below), float(mean + above))

    def _error(self, scores: Floats) -> float:
        return standard_error(scores, self.groups) * self.inflation

    def _reaches(self, scores: Floats, imagined: Floats, confidence: float) -> Floats:
        return reaches(scores, self.groups, imagined, confidence) * self.inflation

    def _residuals(self, span: ReturnRange) -> Floats:
        """Give how far a return may fall below what the baseline expects, and rise above it."""
        residuals = (self.returns - self.expected)[~np.isnan(self.returns)]
        below = max(-residuals.min(), self.expected.min() - span.low, 0)
        above = max(residuals.max(), span.high - self.expected.max(), 0)
        return np.array([below, above])

    def _margins(self, span: ReturnRange) -> Floats:
        """Allow for what the log does not show, and for what a misfit may have left."""
        mean = min(max(float(self.scores.mean()), span.low), span.high)
        room = np.array([mean - span.low, span.high - mean])
        holes, in_hole = self.holes.mean() * min(self.holes.sum() / _SURE_HOLE, 1), room
        if holes and not span.given and len(np.unique(self.returns)) > FEW_VALUES:
            # The episodes of greatest weight are those at the edge of a hole.
            squares = np.average(np.nan_to_num(self.returns - mean) ** 2, weights=self.weights**2)
            in_hole = np.minimum(room, _HOLE_DEVIATIONS * np.sqrt(squares))
        left = 0.0 if self.misfit is None else abs(self.misfit.size)
        return np.asarray(self.lost.mean() * room + holes * in_hole + left)


def tails_of_scores(returns: Tails) -> Tails:
    """Give by how much the furthest scores are stretched, for returns with such tails."""
    return Tails(*(1 + (one - 1) * _TAIL_SHARE for one in returns))


def _imagined(scores: Floats, residuals: Floats, weighted: Floats, tails: Tails) -> Floats:
    """Give how far out one more score may lie: as far as the furthest residuals, `weighted`.

    In a heavy tail those are far too rare to be met with a large weight. There it is the furthest
    score that was seen, stretched, or else the residual alone.
    """
    stretched = np.maximum(extremes(scores) * tails_of_scores(tails), residuals)
    return np.where(np.array(tails) > 1, stretched, weighted)


def _typical(weights: Floats) -> float:
    """Give the mean weight of one of the target's own episodes."""
    return float(weights @ weights / weights.sum()) if weights.max() > ROUNDING else 0.0


def _outwards(shift: float) -> Floats:
    return np.array([max(-shift, 0), max(shift, 0)])


@njit(cache=True, nogil=True)
def robust_scores(steps: tuple[Floats, ...], bounds: Ints, discount: float) -> Floats:
    """Give rows of scores, final weights, those before the last staying, holes and returns."""
    rewards, log_ratios, log_staying, holes, state_values, action_values = steps
    found = np.zeros((5, len(bounds) - 1))
    for episode in range(len(bounds) - 1):
        log_weight, weight, decay = 0.0, 1.0, 1.0
        score = arrived = hole = total = 0.0
        for step in range(bounds[episode], bounds[episode + 1]):
            score += decay * weight * state_values[step]
            hole += weight * holes[step]
            log_weight += log_ratios[step]
            weight = arrived = min(np.exp(log_weight), _HUGE)
            if log_staying[step]:
                log_weight += log_staying[step]
                weight = min(np.exp(log_weight), _HUGE)
            score += decay * weight * (rewards[step] - action_values[step])
            total += decay * rewards[step]
            decay *= discount
        found[0, episode], found[1, episode], found[2, episode] = score, weight, arrived
        found[3, episode], found[4, episode] = hole, total
    return found
