"""Holding a log's probabilities against all else that it shows, and mending what can be."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from playout.core.arrays import Bools, Floats, Ints
from playout.logs.log import Log
from playout.logs.sheet import may_be_probability
from playout.notes import logs as notes
from playout.notes.base import Note
from playout.notes.off_policy import ConfoundedStrata, WrongProbabilities
from playout.offpolicy.behavior import COUNTED, FITTED, GIVEN, LOGGED, Behavior
from playout.offpolicy.behavior_tests import contradiction, dependence_notes
from playout.offpolicy.confounding import Surprise, predictors, telling_levels
from playout.offpolicy.history import History
from playout.stats.independence import FALSE_ALARM
from playout.stats.scores import design_effect

_TESTED_ACTIONS = 20
_MIXED = 0.25
"""The share of steps that must be in levels with more than one action, to compare within them."""
_CLUSTERED = 1.5
_FEW_STRATA = 50


def refined(behavior: Behavior) -> Behavior:
    """Look at what counted or fitted probabilities leave unexplained, and fit to that too."""
    log, covariates = behavior.log, behavior.covariates
    if behavior.kind in (GIVEN, LOGGED) or covariates.obstacle or log.action_space.size == 1:
        return behavior
    if behavior.kind == COUNTED and log.longest > 1 and covariates.are_short:
        past = {str(place): pl.Series(cells) for place, cells in enumerate(covariates.past[0].T)}
        if predictors(past, _surprises(behavior), None):
            return refined(Behavior(replace(covariates, must_fit=True), None))
    if behavior.kind == COUNTED and log.groups is None:
        return behavior
    actions = log.episodes.actions
    taken = actions[:, None] == _common_actions(log)
    shares = [
        covariates.level_shares(levels, taken)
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
        kind, log, found = self.behavior.kind, self.behavior.log, self._for_any_target
        # Over many steps a model has little of the past, and the tests by state are the sharper.
        by_state = (
            log.adjust is None and log.unbinned is None and not self.behavior.covariates.are_short
        )
        doubted = any(isinstance(note, WrongProbabilities) for note in found)
        if kind == COUNTED or (kind == FITTED and by_state and not doubted):
            return [*found, *dependence_notes(_independent(log)[0], target, kind)]
        return found

    @cached_property
    def _for_any_target(self) -> list[Note]:
        behavior, kind = self.behavior, self.behavior.kind
        if kind in (COUNTED, FITTED):
            return [*self._confounders(), *(self._history() if kind == FITTED else ())]
        log, steps = _independent(behavior.log)
        if clash := contradiction(log.pairs, behavior.log_probabilities[steps]):
            note = notes.Inflated if clash.inflates else notes.Contradicted
            return [note(kind, log.spell_pair(clash.pair), clash.stated, clash.frequency)]
        return []

    def _confounders(self) -> Iterator[Note]:
        log, pairs = self.behavior.log, self.behavior.log.pairs

        def holds_the_probabilities(cells: pl.Series) -> bool:
            if self.behavior.kind != COUNTED or not may_be_probability(cells.name):
                return False
            return pl.DataFrame({"pair": pairs.codes, "cell": cells}).n_unique() == len(pairs)

        unused = {n: cells for n, cells in log.unused.items() if not holds_the_probabilities(cells)}
        if columns := predictors(unused, _surprises(self.behavior), log.step_groups):
            yield notes.Confounded(columns)
        elif log.weights is not None and not _is_drawn_by_outcome(self.behavior):
            weights = {"weight": pl.Series("weight", log.step_weights)}
            if predictors(weights, _surprises(self.behavior), log.step_groups):
                yield ConfoundedStrata()

    def _history(self) -> Iterator[Note]:
        log = self.behavior.log
        history = History(log, slice(0, len(log)), slice(None))
        past = {"time": history.order} if log.timed else {}
        if log.longest > 1:
            past["habit"] = history.earlier_sum(_usualness(self.behavior).residuals)
        series = {name: pl.Series(name, cells) for name, cells in past.items()}
        for name in predictors(
            series, _surprises(self.behavior), log.step_groups, 10 * FALSE_ALARM
        ):
            note = notes.BehaviorDrifts if name == "time" else notes.BehaviorRemembers
            yield note(FITTED)


def _independent(log: Log) -> tuple[Log, Bools | slice]:
    """Give a plain random sample of the episodes, and its steps.

    Sampling weights are undone by rejection. Of groups that share their actions, one is kept each.
    """
    first, chosen = log.episodes.actions[log.episodes.bounds[:-1]], np.ones(len(log), bool)
    if log.weights is not None:
        chosen = np.random.default_rng(0).random(len(log)) * log.weights.max() < log.weights
    if (
        log.groups is not None
        and design_effect(1.0 * (first == first[0]), log.groups) >= _CLUSTERED
    ):
        kept = np.flatnonzero(chosen)[np.unique(log.groups[chosen], return_index=True)[1]]
        chosen = np.isin(np.arange(len(log)), kept)
    if chosen.all():
        return log, slice(None)
    return log.select(chosen), np.repeat(chosen, log.lengths)


def _is_drawn_by_outcome(behavior: Behavior) -> bool:
    """Say whether the action and the return set the sampling weight, as in a case-control study."""
    log, batch, firsts = behavior.log, behavior.log.episodes, behavior.log.episodes.bounds[:-1]
    assert log.weights is not None
    keys = behavior.covariates.ranks, np.add.reduceat(batch.rewards, firsts), batch.actions[firsts]
    return bool(np.count_nonzero(np.diff(log.weights[np.lexsort(keys)])) <= _FEW_STRATA)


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
