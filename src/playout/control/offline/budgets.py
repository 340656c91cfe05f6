"""Learning from a one-step log under requirements, by putting a price on each (Lagrange's method).

Regressions give each action's reward and slacks in each state, and the policy takes the action with
the best priced sum. The prices rise until held-out rows show that every requirement is met, as in
Angelopoulos and others (2021). Those rows also choose between the fitted policy and a few trees, so
the level of that test is measured, and not proven.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from playout.control.offline.choosing import Learned, OfflineLearner
from playout.control.offline.rules import action_scores, rules_for
from playout.control.offline.trees import best_tree
from playout.core.arrays import Bools, Floats
from playout.core.errors import InputError
from playout.offpolicy.covariates import FEWEST_TO_FIT
from playout.offpolicy.log_measures import LogMeasures
from playout.offpolicy.weighing import Weigher
from playout.options.measures import Requirement
from playout.options.verbs import OFF_POLICY, TREE
from playout.policies.fitted import Rule, Rules, near_best
from playout.policies.tree import Leaf
from playout.stats.regression import Regression
from playout.stats.scores import standard_error

_RESOLUTION = 1e4
"""Actions are mixed where their sums differ by under one part in so many of the scores' spread."""
_TRIES = 10
"""How often the prices are raised, and how often several are set in turn."""
_POINTS = 21
"""On the curve of the gain against the budget."""
_STEEPEST = np.pi / 2 - 1e-6
"""A price is the tangent of an angle, so that it can be sought between two ends."""
_TREES_SHARE = 0.95
"""A tree that keeps this share of the fitted policy's gain is preferred. The gains are fitted ones:
to choose by the held-out rewards, with `simplest_of`, would flatter the value that they give."""


class Budgeting:
    def __init__(
        self,
        learner: OfflineLearner,
        measures: LogMeasures,
        wanted: Sequence[Requirement],
        held: Bools,
    ) -> None:
        self._learner, self._measures, self._wanted, self._held = learner, measures, wanted, held
        self._log = log = learner.weigher.log
        self._covariates = covariates = learner.weigher.behavior.covariates
        if log.longest > 1 or learner.method == OFF_POLICY:
            raise InputError(
                "`learn --require` needs a log of single decisions (--one-step), and the method "
                "auto or tree. For longer episodes, check a policy with `evaluate --metric`."
            )
        if min(held.sum(), (~held).sum()) < FEWEST_TO_FIT / 2:
            raise InputError(
                f"--require needs {FEWEST_TO_FIT // 2} rows to learn from and as many to check. "
                "Give a longer log, or another --holdout."
            )
        covariates.check()
        self._states = log.labels.take(log.episodes.states)
        self._training = learner.training(np.ones(len(log), bool))
        self._rows, self._stopping = covariates.sample(np.flatnonzero(~held))
        rewards, reluctance = self._scores_by(learner.weigher)
        parts = [list(map(self._scores, measures.parts(one.measure))) for one in wanted]
        slacks = [one.slack(*own) for one, own in zip(wanted, parts, strict=True)]
        targets = [rewards - reluctance, *slacks]
        targets = [one - one.mean(axis=1, keepdims=True) for one in targets]
        self._rules = list(map(self._fit, targets))
        self._units = np.array([_RESOLUTION / (np.abs(one).mean() or 1) for one in targets])
        self._fitted = np.array([rule(self._states.values) for rule in self._rules])
        self._held_states, self._held_fitted = self._states.take(held), self._fitted[:, held]
        # The scores from here on are of the held-out rows.
        self._rewards, self._slacks = rewards[held], [one[held] for one in slacks]
        self._divisors = [(own[1] if own[1:] else np.ones_like(rewards))[held] for own in parts]
        self._weights = covariates.sampling[held] / covariates.sampling[held].sum()

    def learn(self) -> Learned:
        """Give the simplest tree that is nearly as good as the fitted policy, or else that."""
        only_trees, needs = self._learner.method == TREE, np.zeros(len(self._wanted))
        chosen, needs, _ = self._calibrated(self._priced, needs)
        enough = _TREES_SHARE * self._gain(chosen)
        for depth in range(self._learner.depth + 1):
            tree, _, is_met = self._calibrated(partial(self._tree, depth=depth), needs)
            if is_met and self._gain(tree) >= enough:
                chosen = tree
                break
            if only_trees and (not depth or (is_met and self._gain(tree) > self._gain(chosen))):
                chosen = tree
        means = [self._weights @ one for one in (self._rewards, *self._slacks)]
        shortfalls = np.minimum(means[1:], 0).sum(axis=0)
        constant = np.lexsort((means[0], shortfalls)).argsort().astype(float)
        return Learned(self._learner.ruled(self._log.select(~self._held), chosen), constant)

    def trade_off(self, confidence: float) -> list[dict[str, Any]]:
        """Give the held-out gain at each amount of the first measure, over that at the safest."""
        one, others, points = self._wanted[0], np.zeros(len(self._wanted) - 1), []
        ends = [self._chances(np.append(angle, others)) for angle in (_STEEPEST, -_STEEPEST)]
        groups = None if self._log.groups is None else self._log.groups[self._held]
        most, least = (self._mean(own, self._slacks[0]) for own in ends)
        for need in np.linspace(most, least, _POINTS):
            angle = self._angle(np.append(0, others), 0, need, -_STEEPEST)
            own = self._chances(np.append(angle, others))
            gains = ((own - ends[0]) * self._rewards).sum(axis=1) * self._weights * len(own)
            reach = ndtri((1 + confidence) / 2) * standard_error(gains, groups)
            if divisor := self._mean(own, self._divisors[0]):
                measure = one.limit + one.sign * self._mean(own, self._slacks[0]) / divisor
                points.append({"measure": measure, "gain": gains.mean(), "reach": reach})
        return points

    def _scores(self, part: str) -> Floats:
        if (by_action := self._measures.by_action(part)) is not None:
            return np.tile(by_action, (len(self._log), 1))
        return self._scores_by(self._measures.weigher(part))[0]

    def _scores_by(self, weigher: Weigher) -> tuple[Floats, Floats]:
        rows, rewards = np.arange(len(self._log)), weigher.log.episodes.rewards
        return action_scores(self._training, rows, weigher.expected_rewards, rewards)

    def _fit(self, scores: Floats) -> Rule:
        if not np.ptp(scores, axis=0).any():
            return Leaf(scores[0].tolist(), 1.0)
        rows, stopping, states = self._rows, self._stopping, self._states
        legal = 1 if states.masks is None else states.masks[rows]
        weights = self._covariates.sampling[rows, None] * legal
        return Regression.fit(states.values[rows], states.is_text, scores[rows], stopping, weights)

    def _prices(self, angles: Floats) -> Floats:
        return np.asarray(self._units * np.append(1, np.tan(angles)))

    def _chances(self, angles: Floats) -> Floats:
        sums = np.tensordot(self._prices(angles), self._held_fitted, 1)
        return near_best(sums, self._held_states.masks)

    def _mean(self, chances: Floats, scores: Floats) -> float:
        return float(self._weights @ np.einsum("sa,sa->s", chances, scores))

    def _angle(self, angles: Floats, place: int, need: float, least: float = 0.0) -> float:
        """Find the price at which one requirement has so much slack, or comes nearest to it."""
        from scipy.optimize import brentq  # It is slow to load.

        def spare(angle: float) -> float:
            own = np.where(np.arange(len(angles)) == place, angle, angles)
            return self._mean(self._chances(own), self._slacks[place]) - need

        if spare(least) >= 0:
            return least
        return _STEEPEST if spare(_STEEPEST) <= 0 else float(brentq(spare, least, _STEEPEST))

    def _priced(self, angles: Floats) -> Rules:
        prices = tuple(self._prices(angles).tolist())
        return replace(rules_for(self._log, self._rules), prices=prices)

    def _tree(self, angles: Floats, depth: int) -> Rules:
        rows, states = self._rows, self._states
        scores = np.tensordot(self._prices(angles) / self._units[0], self._fitted[:, rows], 1)
        weights = self._covariates.sampling[rows]
        tree = best_tree(states.values[rows], states.is_text, scores, weights, depth)
        return rules_for(self._log, [tree])

    def _gain(self, rules: Rules) -> float:
        """Give the fitted reward, less that of the policy that cares only for the requirements."""
        own = rules.probabilities(self._held_states.values, self._held_states.masks)
        safest = self._chances(np.full(len(self._wanted), _STEEPEST))
        return self._mean(own - safest, self._held_fitted[0])

    def _calibrated(
        self, make: Callable[[Floats], Rules], needs: Floats
    ) -> tuple[Rules, Floats, bool]:
        """Ask for more slack until the measures' intervals are within the limits.

        `make` turns prices into rules, and `needs` is the mean slack to aim at in each requirement.
        Give the last rules, their `needs`, and whether they were shown to meet the requirements.
        """
        angles, labels = np.zeros(len(needs)), self._log.labels
        for tries in range(_TRIES):
            for place in [*range(len(needs))] * (1 if len(needs) == 1 else _TRIES):
                angles[place] = self._angle(angles, place, needs[place])
            table = (rules := make(angles)).probabilities(labels.values, labels.masks)
            own, lacks = table[self._log.episodes.states[self._held]], []
            for one, divisors in zip(self._wanted, self._divisors, strict=True):
                found, _ = self._measures.estimate(one.measure, [table], self._held)
                found = self._measures.widened(one.measure, [table], found)
                end = found.low if one.sign > 0 else found.high
                if end is None:
                    return rules, needs, False
                lacks.append(-one.slack(end) * self._mean(own, divisors))
            if max(lacks) <= 0:
                return rules, needs, True
            reached = [self._mean(self._chances(angles), slacks) for slacks in self._slacks]
            # The steps grow, since a tree's share moves only when a question jumps to its next cut.
            more = np.maximum(needs, reached) + np.multiply(lacks, 1.01 * 1.5**tries)
            needs = np.where(np.greater(lacks, 0), more, needs)
        return rules, needs, False
