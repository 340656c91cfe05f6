"""Holding a log's probabilities against all else that it shows, and mending what can be."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import bdtr, ndtr

from playout.core.arrays import Bools, Floats, Ints
from playout.logs.log import Log
from playout.logs.sheet import may_be_probability
from playout.logs.thresholds import MOST_LEVELS
from playout.notes import logs as notes
from playout.notes.base import Note
from playout.notes.off_policy import ConfoundedStrata
from playout.offpolicy.balance import ENOUGH
from playout.offpolicy.behavior import COUNTED, FITTED, ROUNDED, Behavior, stated_probabilities
from playout.offpolicy.confounding import Surprise, levels_differ, predictors, telling_levels
from playout.offpolicy.history import across_episodes, earlier_sum, within_episode
from playout.offpolicy.importance import bounded_weights
from playout.stats.independence import FALSE_ALARM, Association
from playout.stats.intervals import FEWEST_RETURNS

_TESTED_ACTIONS = 20
_MIXED = 0.25
"""The share of steps that must be in levels with more than one action, to compare within them."""


def refined(behavior: Behavior) -> Behavior:
    """Look at what counted or fitted probabilities leave unexplained, and fit to that too."""
    log, covariates = behavior.log, behavior.covariates
    if behavior.kind not in (COUNTED, FITTED) or covariates.obstacle or log.action_space.size == 1:
        return behavior
    if behavior.kind == COUNTED and log.longest > 1 and covariates.are_short:
        past = {str(place): pl.Series(cells) for place, cells in enumerate(covariates.past[0].T)}
        if predictors(past, _surprises(behavior), None):
            return refined(Behavior(replace(covariates, must_fit=True), None))
    if behavior.kind == COUNTED and log.groups is None:
        return behavior
    actions = log.episodes.actions
    shares = [
        covariates.level_shares(levels, actions[:, None] == _common_actions(log))
        for levels in telling_levels(covariates, list(_surprises(behavior)))
        if _are_mixed(levels, actions)
    ]
    if not shares:
        return behavior
    return Behavior(replace(covariates, shares=np.hstack(shares), must_fit=True), None)


@dataclass(frozen=True)
class BehaviorChecks:
    behavior: Behavior

    def notes(self, target: Floats) -> list[Note]:
        """Test the probabilities on the whole log, where they matter to the target."""
        if self.behavior.kind in (COUNTED, FITTED):
            return [*self._confounders, *self._dependence(target)]
        return self._contradictions

    def goes_with_action(self, cells: pl.Series) -> bool:
        """Say whether a column tells more of the action than its probabilities allow."""
        behavior, log = self.behavior, self.behavior.log
        surprises = _surprises if behavior.kind in (COUNTED, FITTED) else _weight_surprises
        return bool(predictors({cells.name: cells}, surprises(behavior), log.step_groups))

    @cached_property
    def _independent(self) -> Bools:
        """Mark the steps of a plain random sample of the episodes.

        Sampling weights are undone by rejection. Of groups that differ in their actions, one
        episode each is kept.
        """
        log, chosen = self.behavior.log, np.ones(len(self.behavior.log), bool)
        if log.weights is not None:
            chosen = np.random.default_rng(0).random(len(log)) * log.weights.max() < log.weights
        if log.groups is not None:
            first = log.episodes.actions[log.episodes.bounds[:-1]]
            alike = first == first[0]
            surprise = Surprise.of(alike, np.full(len(log), alike.mean()))
            if levels_differ(log.groups, surprise) < FALSE_ALARM:
                kept = np.flatnonzero(chosen)[np.unique(log.groups[chosen], return_index=True)[1]]
                chosen = np.isin(np.arange(len(log)), kept)
        return np.repeat(chosen, log.lengths)

    @cached_property
    def _contradictions(self) -> list[Note]:
        """Find the stated probability that the log's own frequencies contradict most clearly.

        Whoever played, and however they changed, 1/p summed over an action's uses in a state has
        the number of visits as its mean. Where p never varies, the uses are also binomial.
        """
        log, logs, kept = self.behavior.log, self.behavior.log_probabilities, self._independent
        pairs, inverse = log.pairs, bounded_weights(-logs) * kept
        taken, total, squares = (np.bincount(pairs.codes, x) for x in (kept, inverse, inverse**2))
        visits = pairs.by_state(taken.astype(float))[pairs.states]
        stated = stated_probabilities(pairs, logs)
        variance = np.maximum(squares - total, squares - 2 * total + visits)
        too_often = ndtr((visits * (1 + ROUNDED) - total) / np.sqrt(np.maximum(variance, 1e-12)))
        too_seldom = bdtr(taken, visits.astype(int), np.nan_to_num(stated) * (1 - ROUNDED))
        # Weights that are too large bias the estimate, and ones that are too small only widen it.
        tests = (notes.InflatedWeights, too_often), (notes.Contradicted, too_seldom)
        for kind, p_values in tests:
            worst = int(p_values.argmin())
            if 2 * len(pairs) * p_values[worst] < FALSE_ALARM:
                probability = taken[worst] / total[worst] if taken[worst] else stated[worst]
                figures = float(probability), float(taken[worst] / visits[worst])
                return [kind(self.behavior.kind, log.spell_pair(worst), *figures)]
        return []

    @cached_property
    def _confounders(self) -> list[Note]:
        behavior, log = self.behavior, self.behavior.log

        def holds_the_probabilities(cells: pl.Series) -> bool:
            if behavior.kind != COUNTED or not may_be_probability(cells.name):
                return False
            pairs = log.pairs
            return pl.DataFrame({"pair": pairs.codes, "cell": cells}).n_unique() == len(pairs)

        unused = {n: cells for n, cells in log.unused.items() if not holds_the_probabilities(cells)}
        if columns := predictors(unused, _surprises(behavior), log.step_groups):
            return [notes.Confounded(columns)]
        if log.weights is not None and not _is_drawn_by_outcome(behavior):
            weights = {"weight": pl.Series("weight", log.step_weights)}
            if predictors(weights, _surprises(behavior), log.step_groups):
                return [ConfoundedStrata()]
        return []

    def _dependence(self, target: Floats) -> Iterator[Note]:
        """Test that one unchanging policy chose each action from what its probability allows for.

        Then neither the episode's place in time nor its past tells whether the action is a usual
        one, or whether it is the target's.
        """
        behavior, log, batch = self.behavior, self.behavior.log, self.behavior.log.episodes
        usual, wanted = _usualness(behavior).residuals, target[batch.states, batch.actions]
        cells, pasts = batch.states, iter(within_episode(log, usual))
        if behavior.kind == FITTED:  # The fit has seen the step before, and not the whole episode.
            wanted = wanted - np.einsum("sa,sa->s", target[batch.states], behavior.chances)
            cells, pasts = behavior.covariates.stages, iter([earlier_sum(log, usual)])
        cells = np.where(self._independent, cells, -1).astype(np.int32)

        def depends_on(covariates: Iterable[Floats], fewest: int) -> bool:
            p_values = [
                Association.of(residuals, covariate, cells, fewest).p_value()
                for covariate in covariates
                for residuals in (usual, wanted)
            ]
            return any(2 * len(p_values) * p_value < FALSE_ALARM for p_value in p_values)

        if depends_on(across_episodes(log, usual * self._independent), FEWEST_RETURNS):
            yield notes.BehaviorDrifts(behavior.kind)
        if depends_on(pasts, ENOUGH):
            yield notes.BehaviorRemembers(behavior.kind)


def _is_drawn_by_outcome(behavior: Behavior) -> bool:
    """Say whether the action and the return set the sampling weight, as in a case-control study."""
    log, batch, firsts = behavior.log, behavior.log.episodes, behavior.log.episodes.bounds[:-1]
    assert log.weights is not None
    keys = behavior.covariates.ranks, np.add.reduceat(batch.rewards, firsts), batch.actions[firsts]
    return bool(np.count_nonzero(np.diff(log.weights[np.lexsort(keys)])) <= MOST_LEVELS)


def _are_mixed(levels: Ints, actions: Ints) -> bool:
    _, firsts, places = np.unique(levels, return_index=True, return_inverse=True)
    differs = actions != actions[firsts][places]
    return bool((np.bincount(places, differs)[places] > 0).mean() > _MIXED)


def _common_actions(log: Log) -> Ints:
    counts = np.bincount(log.episodes.actions)
    common = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return common[: 1 if len(common) == 2 else _TESTED_ACTIONS]


def _surprises(behavior: Behavior) -> Iterator[Surprise]:
    actions, (table, rows) = behavior.log.episodes.actions, _estimated(behavior)
    sampling = behavior.covariates.sampling
    for action in _common_actions(behavior.log):
        yield Surprise.of(actions == action, table[rows, action]).sampled(sampling)
    yield _usualness(behavior).sampled(sampling)


def _weight_surprises(behavior: Behavior) -> Iterator[Surprise]:
    """Where probabilities are stated: an action's 1/p if it was taken, or else 0, averages 1."""
    inverse = bounded_weights(-behavior.log_probabilities)
    for action in _common_actions(behavior.log):
        residuals = (behavior.log.episodes.actions == action) * inverse - 1
        yield Surprise(residuals, np.full(len(residuals), residuals.var()))


def _usualness(behavior: Behavior) -> Surprise:
    """How much likelier the action was than the player's actions there are on average."""
    table, rows = _estimated(behavior)
    squares, cubes = np.einsum("sa,sa->s", table, table), np.einsum("sa,sa,sa->s", *[table] * 3)
    taken = table[rows, behavior.log.episodes.actions]
    return Surprise(taken - squares[rows], np.maximum(cubes - squares**2, 0)[rows])


def _estimated(behavior: Behavior) -> tuple[Floats, Ints]:
    """Give rows of probabilities, and each step's row."""
    if behavior.kind == FITTED:
        return behavior.chances, np.arange(len(behavior.chances))
    return behavior.table, behavior.log.episodes.states
