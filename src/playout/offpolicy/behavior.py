"""The behavior policy of a log: the probabilities with which its actions were taken."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from playout.core.arrays import Bools, Floats, Ints, logarithms
from playout.core.errors import InputError
from playout.logs.log import Log
from playout.logs.sheet import may_be_probability
from playout.notes import logs as notes
from playout.notes.base import Note
from playout.notes.off_policy import WrongProbabilities
from playout.offpolicy.behavior_tests import contradiction, dependence_notes, stated_probabilities
from playout.offpolicy.confounding import Surprise, predictors, telling_levels
from playout.offpolicy.covariates import MOST_STAGES, Covariates
from playout.offpolicy.history import History
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.stats.independence import FALSE_ALARM
from playout.stats.scores import design_effect

GIVEN, LOGGED, COUNTED, FITTED = "given", "logged", "counted", "fitted"

_NEAR_ZERO, _FEWEST_NEAR_ZERO = 0.04, 5
"""A probability under this share of an even one is a hole, unless so many as low were taken."""
_MANY_VISITS = 30
"""An action that was not tried in so many visits is a hole, and not bad luck."""
_TESTED_ACTIONS, _MIXED, _CLUSTERED = 20, 0.25, 1.5


@dataclass(frozen=True)
class Behavior:
    covariates: Covariates
    given: Policy | None

    @property
    def log(self) -> Log:
        return self.covariates.log

    @property
    def kind(self) -> str:
        """Where the probabilities come from."""
        if self.given is not None:
            return GIVEN
        if self.log.log_probabilities is not None:
            return LOGGED
        return COUNTED if self.covariates.are_countable else FITTED

    def refined(self) -> "Behavior":
        """Look at what counted or fitted probabilities leave unexplained, and fit to that too."""
        log, covariates = self.log, self.covariates
        if self.kind in (GIVEN, LOGGED) or covariates.obstacle or log.action_space.size == 1:
            return self
        short = 1 < log.lengths.max() <= MOST_STAGES
        if self.kind == COUNTED and short:
            past = {str(n): pl.Series(cells) for n, cells in enumerate(covariates.past[0].T)}
            if predictors(past, self._surprises(), None):
                return Behavior(replace(covariates, must_fit=True), None).refined()
        if self.kind == COUNTED and log.groups is None:
            return self
        actions = log.episodes.actions
        taken = actions[:, None] == self._common_actions

        def is_mixed(levels: Ints) -> bool:
            """Where whole groups were assigned an action, there is nothing to compare within."""
            _, firsts, places = np.unique(levels, return_index=True, return_inverse=True)
            differs = actions != actions[firsts][places]
            return bool((np.bincount(levels, differs)[levels] > 0).mean() > _MIXED)

        telling = telling_levels(covariates, list(self._surprises()))
        shares = [covariates.level_shares(levels, taken) for levels in telling if is_mixed(levels)]
        if not shares:
            return self
        return Behavior(replace(covariates, shares=np.hstack(shares), must_fit=True), None)

    @cached_property
    def table(self) -> Floats:
        """The action probabilities by state: as given, or else as counted."""
        pairs = self.log.pairs
        if self.given is None:
            return pairs.table(pairs.shares(pairs.counts))
        policy = CodedPolicy.asking(self.given, self.log)
        policy.audit(pairs.visits)
        never = pairs.at(policy.probabilities) == 0
        if never.any():
            pair = int(never.argmax())
            state = pairs.states[pair]
            if not policy.probabilities[state].any():
                raise InputError(
                    f"--behavior does not cover the log: {policy.fault(state).args[0]}"
                )
            raise InputError(
                f"The log has action {self.log.spell_pair(pair)}, which --behavior never takes. "
                "Give the policy that played, with its exploration, or leave --behavior out."
            )
        return policy.probabilities

    @cached_property
    def chances(self) -> Floats:
        """Every action's probability at each step, as well as it can be told."""
        log, batch, covariates = self.log, self.log.episodes, self.covariates
        if self.given is not None:
            return self.table[batch.states]
        if covariates.are_countable:
            return estimated_behavior(log)[batch.states]
        covariates.check()
        taken = batch.actions[:, None] == np.arange(log.action_space.size)
        legal = None if log.labels.masks is None else log.labels.masks[batch.states]
        if taken.shape[1] == 2 and legal is None:
            second = covariates.chances(covariates.known, taken[:, 1:])
            return np.hstack([1 - second, second])
        chances = covariates.chances(covariates.known, taken, legal) + 1e-12
        chances *= True if legal is None else legal
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    @cached_property
    def log_probabilities(self) -> Floats:
        """Of each step's action."""
        log = self.log
        if self.kind == FITTED:
            # An action that was taken is possible. One so unlikely is reported as a hole.
            return np.log(np.maximum(self._of_taken(self.chances), 0.5 / len(self.chances)))
        if self.kind == LOGGED:
            assert log.log_probabilities is not None
            return log.log_probabilities
        return logarithms(log.pairs.at(self.table))[log.pairs.codes]

    @cached_property
    def by_pair(self) -> Floats | None:
        """Each pair's probability, if the logged state decides it."""
        pairs = self.log.pairs
        if self.kind in (GIVEN, COUNTED):
            return pairs.at(self.table)
        if self.kind == FITTED:
            return None
        stated = stated_probabilities(pairs, self.log_probabilities)
        return None if np.isnan(stated).any() else stated

    def log_ratios(self, target: Floats) -> Floats:
        ratios = logarithms(self.log.pairs.at(target))[self.log.pairs.codes]
        ratios -= self.log_probabilities
        return ratios

    def largest_ratio(self, target: Floats) -> float | None:
        """Give the largest ratio of any step, if every action of the target's is accounted for."""
        pairs = self.log.pairs
        if self.by_pair is None or not self.covariates.are_countable or pairs.outside(target).any():
            return None
        return float((pairs.at(target) / np.maximum(self.by_pair, 1e-300)).max())

    def holes(self, target: Floats) -> Floats:
        """Give, for each step, the target's chance of an action that the player would not take."""
        log, states, kind = self.log, self.log.episodes.states, self.kind
        if kind != FITTED and self.covariates.are_countable:
            untried = log.pairs.outside(target) * (log.pairs.visits >= _MANY_VISITS)
            return np.asarray(untried[states])
        if kind == LOGGED:  # No other action has more than what this one leaves.
            others = 1 - np.exp(self.log_probabilities)
            chances = np.repeat(others[:, None], target.shape[1], axis=1)
            chances[np.arange(len(states)), log.episodes.actions] = 1 - others
        else:
            chances = self.chances
        wanted = target[states]
        lowest = np.sort(self._of_taken(chances)[self._of_taken(wanted) > 0])
        least = lowest[_FEWEST_NEAR_ZERO - 1 :][:1].min(initial=_NEAR_ZERO / target.shape[1])
        return np.asarray((wanted * (chances < least)).sum(axis=1))

    def tested(self, target: Floats) -> Iterator[Note]:
        """Test the probabilities on the whole log, where they matter to the target."""
        yield from self._faults
        log, doubted = self.log, any(isinstance(one, WrongProbabilities) for one in self._faults)
        # Over many steps a model has little of the past, and the tests by state are the sharper.
        by_state = log.adjust is None and log.unbinned is None and log.lengths.max() > MOST_STAGES
        if self.kind == COUNTED or (self.kind == FITTED and by_state and not doubted):
            yield from dependence_notes(self._independent[0], target, self.kind)

    @cached_property
    def _faults(self) -> list[Note]:
        if self.kind in (COUNTED, FITTED):
            return list(self._confounding())
        log, steps = self._independent
        if clash := contradiction(log.pairs, self.log_probabilities[steps]):
            note = notes.Inflated if clash.inflates else notes.Contradicted
            return [note(self.kind, log.spell_pair(clash.pair), clash.stated, clash.frequency)]
        return []

    @cached_property
    def _independent(self) -> tuple[Log, Bools | slice]:
        """Give the log and its steps; or, if groups share their actions, an episode of each."""
        log = self.log
        first = log.episodes.actions[log.episodes.bounds[:-1]]
        if log.groups is None or design_effect(1.0 * (first == first[0]), log.groups) < _CLUSTERED:
            return log, slice(None)
        chosen = np.zeros(len(log), bool)
        chosen[np.unique(log.groups, return_index=True)[1]] = True
        return log.select(chosen), np.repeat(chosen, log.lengths)

    def _confounding(self) -> Iterator[Note]:
        log = self.log
        groups = None if log.groups is None else np.repeat(log.groups, log.lengths)
        if columns := predictors(self._unused, self._surprises(), groups):
            yield notes.Confounded(columns)
        if self.kind != FITTED:
            return
        history = History(log, slice(0, len(log)), slice(None), log.episodes.times)
        past = {"time": history.order} if log.timed else {}
        if log.lengths.max() > 1:
            past["habit"] = history.earlier_sum(self._usualness().residuals)
        series = {name: pl.Series(name, cells) for name, cells in past.items()}
        for name in predictors(series, self._surprises(), groups, 10 * FALSE_ALARM):
            yield (
                notes.BehaviorDrifts(FITTED) if name == "time" else notes.BehaviorRemembers(FITTED)
            )

    @property
    def _unused(self) -> dict[str, pl.Series]:
        """Leave out a column of probabilities that the state and the action decide."""
        pairs = self.log.pairs

        def is_decided(cells: pl.Series) -> bool:
            return pl.DataFrame({"pair": pairs.codes, "cell": cells}).n_unique() == len(pairs)

        return {
            name: cells
            for name, cells in self.log.unused.items()
            if not (self.kind == COUNTED and may_be_probability(cells.name) and is_decided(cells))
        }

    def _surprises(self) -> Iterator[Surprise]:
        actions, (table, rows) = self.log.episodes.actions, self._estimated
        for action in self._common_actions:
            yield Surprise.of(actions == action, table[rows, action])
        yield self._usualness()

    @property
    def _common_actions(self) -> Ints:
        counts = np.bincount(self.log.episodes.actions)
        common = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return common[: 1 if len(common) == 2 else _TESTED_ACTIONS]

    def _usualness(self) -> Surprise:
        """How much likelier the action was than the player's actions there are on average."""
        table, rows = self._estimated
        squares, cubes = np.einsum("sa,sa->s", table, table), np.einsum("sa,sa,sa->s", *[table] * 3)
        taken = table[rows, self.log.episodes.actions]
        return Surprise(taken - squares[rows], np.maximum(cubes - squares**2, 0)[rows])

    @property
    def _estimated(self) -> tuple[Floats, Ints]:
        """Give rows of probabilities, and each step's row."""
        if self.kind == FITTED:
            return self.chances, np.arange(len(self.chances))
        return self.table, self.log.episodes.states

    def _of_taken(self, by_action: Floats) -> Floats:
        return by_action[np.arange(len(by_action)), self.log.episodes.actions]


def estimated_behavior(log: Log) -> Floats:
    """Give the policy as well as a log can tell it, and zeros in a state that it never shows."""
    pairs = log.pairs
    counted = pairs.shares(pairs.counts)
    if log.log_probabilities is None:
        return pairs.table(counted)
    # Logged probabilities that never vary are the policy itself. What they leave goes evenly to
    # the actions that were not seen.
    known = stated_probabilities(pairs, log.log_probabilities)
    untried = pairs.shape[1] - pairs.by_state(np.ones(len(pairs)))
    each = np.maximum(1 - pairs.by_state(known), 0) / np.maximum(untried, 1)
    total = pairs.by_state(known) + each * untried
    fits = (np.abs(total - 1) < 0.01) & (pairs.visits > 0)
    total = np.maximum(total, 0.5)
    known = np.where(known < 1e-9, 0, known / total[pairs.states])
    elsewhere = np.where(fits & (each >= 1e-9), each / total, 0)
    return pairs.table(np.where(fits[pairs.states], known, counted), elsewhere[:, None])
