"""The doubly robust estimate (Jiang and Li, 2016), and when its interval can be believed.

With W(t) the product of the ratios up to step t, and V and Q a baseline's values, an episode's
score is the sum of discount^t (W(t - 1) V(t) + W(t) (R(t) - Q(t))). Scores are kept by episode, so
that groups are allowed for and two policies are subtracted episode by episode.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.core.jit import njit
from playout.logs.log import Log
from playout.notes.off_policy import Misfit
from playout.offpolicy.balance import ENOUGH, NEGLIGIBLE, SOME_UNSEEN, Balance
from playout.offpolicy.covariates import MOST_STAGES
from playout.offpolicy.importance import LARGEST_LOG_WEIGHT
from playout.results.values import Estimate
from playout.stats.intervals import ReturnRange
from playout.stats.scores import design_effect, extremes, reaches, standard_error
from playout.stats.tails import FEW_VALUES, Tails

_UNSUPPORTED_DEVIATIONS = 2.0
"""Where returns have no plain bounds, those that the log lacks may be so many deviations off."""
_TAIL_SHARE = 1 / 8
"""A tail's stretch allows for the worst shape that the returns admit. A score takes this share of
it, which is about what log-normal returns need."""


@dataclass(frozen=True)
class Scores:
    """A score for each episode, and what an interval for their mean must allow for."""

    values: Floats
    groups: Ints | None
    imagined: Floats
    """How far below the mean one more score may lie, and how far above."""
    biases: Floats
    """How far below the scores' true mean the value may lie, and how far above."""
    inflation: float = 1.0
    """What the error is multiplied by, where the scores are not independent."""

    def __sub__(self, other: "Scores") -> "Scores":
        return Scores(
            self.values - other.values,
            self.groups,
            np.maximum(self.imagined, other.imagined[::-1]),
            self.biases + other.biases[::-1],
            max(self.inflation, other.inflation),
        )

    def __mul__(self, factor: float) -> "Scores":
        sides = slice(None, None, -1 if factor < 0 else 1)
        imagined, biases = (abs(factor) * one[sides] for one in (self.imagined, self.biases))
        return Scores(factor * self.values, self.groups, imagined, biases, self.inflation)

    def estimate(self, confidence: float, least: float = -np.inf, most: float = np.inf) -> Estimate:
        mean = min(max(float(self.values.mean()), least), most)
        noise = reaches(self.values, self.groups, self.imagined, confidence)
        below, above = map(float, noise * self.inflation + self.biases)
        error = standard_error(self.values, self.groups) * self.inflation
        return Estimate(mean, error, max(mean - below, least), min(mean + above, most))


class Weighed(NamedTuple):
    """One policy's figures, by episode."""

    misfit: Misfit | None
    """Its bias has been taken off the scores, and as much again may remain."""
    scores: Floats
    weights: Floats
    censored: Floats
    """The weight that goes on past where any episode was followed."""
    unsupported: Floats
    """The weight that goes to actions which the player does not take."""
    returns: Floats
    """NaN if the episode was cut short."""
    expected: Floats
    """The baseline's return for the first action."""
    direct: Floats
    """The baseline's return for the target."""

    def part(self, chosen: Bools | None, sampling: Floats | None) -> "Weighed":
        """Give the chosen episodes, or all, under the log's sampling weights if it has any."""
        rows = slice(None) if chosen is None else chosen
        part = Weighed(self.misfit, *(figures[rows] for figures in self[1:]))
        return part if sampling is None else part._sampled(sampling[rows])

    def _sampled(self, weights: Floats) -> "Weighed":
        """Weigh the episodes by sampling weights, so that plain means are the population's.

        A weighted mean is a ratio, and each score becomes its influence on that.
        """
        shares = weights / weights.mean()

        def influences(values: Floats) -> Floats:
            mean = np.average(values, weights=shares)
            return np.asarray(mean + shares * (values - mean))

        return self._replace(
            scores=influences(self.scores),
            direct=influences(self.direct),
            weights=shares * self.weights,
            censored=shares * self.censored,
            unsupported=shares * self.unsupported,
        )

    @property
    def mean(self) -> float | None:
        """The estimate, unless the weights were too large or too small to keep."""
        limit = np.exp(LARGEST_LOG_WEIGHT - 1)
        return float(self.scores.mean()) if 1 / limit < self.weights.max() < limit else None

    @property
    def is_censored(self) -> bool:
        """Whether enough episodes go on past where any was followed for that to matter."""
        return bool(self.censored.mean() > NEGLIGIBLE / np.sqrt(len(self.censored)))

    def has_interval(self, log: Log, balance: Balance, span: ReturnRange) -> bool:
        """Say whether the weights are many, even and nearly complete, and the range is known."""
        if not span.given and (span.tails.unbounded or span.is_point or self.is_censored):
            return False
        missing = float(self.unsupported.mean() + self.censored.mean())
        sound = balance.is_sound(missing, design_effect(self.weights, log.groups))
        even = log.longest <= MOST_STAGES or balance.is_even()
        return bool(sound and even and missing < SOME_UNSEEN)

    def imagined(self, span: ReturnRange) -> Floats:
        """Give how far out one more score may lie: as far as the furthest residual, weighted.

        In a heavy tail those are far too rare to be met with a large weight. There it is the
        furthest score that was seen, stretched, or else the residual alone.
        """
        seen = (self.returns - self.expected)[~np.isnan(self.returns)]
        below = max(-seen.min(initial=0), self.expected.min() - span.low)
        residuals = np.array([below, max(seen.max(initial=0), span.high - self.expected.max())])
        stretched = np.maximum(extremes(self.scores) * tails_of_scores(span.tails), residuals)
        typical = self.weights @ self.weights / self.weights.sum()
        return np.asarray(np.where(np.array(span.tails) > 1, stretched, typical * residuals))

    def margins(self, span: ReturnRange) -> Floats:
        """Give how far what the log does not show could move the value, down and up."""
        mean = min(max(float(self.scores.mean()), span.low), span.high)
        room = lacking = np.array([mean - span.low, span.high - mean])
        # If few episodes lack overlap, that may be noise in the fit, so the interval widens less.
        share = self.unsupported.mean() * min(self.unsupported.sum() / ENOUGH, 1)
        if share and not span.given and len(np.unique(self.returns)) > FEW_VALUES:
            # The episodes of greatest weight are those most like the ones that the log lacks.
            squares = np.average(np.nan_to_num(self.returns - mean) ** 2, weights=self.weights**2)
            lacking = np.minimum(room, _UNSUPPORTED_DEVIATIONS * np.sqrt(squares))
        left = 0.0 if self.misfit is None else abs(self.misfit.bias)
        return np.asarray(self.censored.mean() * room + share * lacking + left)


def tails_of_scores(returns: Tails) -> Tails:
    """Give by how much the furthest scores are stretched, for returns with such tails."""
    return Tails(*(1 + (one - 1) * _TAIL_SHARE for one in returns))


@njit(cache=True, nogil=True)
def robust_scores(steps: tuple[Floats, ...], bounds: Ints, discount: float) -> Floats:
    """Give rows of scores, weights, those before the last staying, unsupported ones and returns."""
    rewards, log_ratios, log_staying, unsupported, state_values, action_values = steps
    found = np.zeros((5, len(bounds) - 1))
    for episode in range(len(bounds) - 1):
        log_weight, weight, decay = 0.0, 1.0, 1.0
        score = arrived = lacking = total = 0.0
        for step in range(bounds[episode], bounds[episode + 1]):
            score += decay * weight * state_values[step]
            lacking += weight * unsupported[step]
            log_weight += log_ratios[step]
            weight = arrived = np.exp(min(log_weight, LARGEST_LOG_WEIGHT))
            if log_staying[step]:
                log_weight += log_staying[step]
                weight = np.exp(min(log_weight, LARGEST_LOG_WEIGHT))
            score += decay * weight * (rewards[step] - action_values[step])
            total += decay * rewards[step]
            decay *= discount
        found[0, episode], found[1, episode], found[2, episode] = score, weight, arrived
        found[3, episode], found[4, episode] = lacking, total
    return found
