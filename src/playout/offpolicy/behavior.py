"""The behavior policy of a log: the probabilities with which its actions were taken."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from playout.core.arrays import Floats, logarithms
from playout.core.errors import InputError
from playout.logs.log import Log
from playout.logs.pairs import Pairs
from playout.offpolicy.balance import ENOUGH
from playout.offpolicy.covariates import Covariates
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy

GIVEN, LOGGED, COUNTED, FITTED = "given", "logged", "counted", "fitted"

ROUNDED = 0.01
"""Stated probabilities may be off by this share, because they were rounded."""
_NEAR_ZERO, _FEWEST_NEAR_ZERO = 0.04, 5
"""A probability under this share of a uniform one counts as 0, unless the log has so many actions
that were taken with as low a probability."""
_LOW = 0.2
"""Under this share of an even probability, a fitted one is calibrated."""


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

    @cached_property
    def table(self) -> Floats:
        """The action probabilities by state: as given, or else as counted."""
        pairs = self.log.pairs
        if self.given is None:
            return pairs.table(_frequencies(self.log))
        policy = CodedPolicy.asking(self.given, self.log)
        policy.audit(pairs.visits)
        never = pairs.at(policy.probabilities) == 0
        if never.any():
            pair = int(never.argmax())
            state = pairs.states[pair]
            if not policy.probabilities[state].any():
                cause = policy.fault(state).args[0]
                raise InputError(f"--behavior does not cover the log: {cause}")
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
        chances = covariates.chances(covariates.known, taken, legal) + 1e-12
        chances *= True if legal is None else legal
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    @cached_property
    def log_probabilities(self) -> Floats:
        """Of each step's action."""
        log = self.log
        if self.kind == FITTED:
            return np.log(self._calibrated())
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

    def unsupported(self, target: Floats) -> Floats:
        """Give each step the target's probability of an action that the player would not take."""
        log, states, kind = self.log, self.log.episodes.states, self.kind
        if kind != FITTED and self.covariates.are_countable:
            untried = log.pairs.outside(target) * (log.pairs.visits >= ENOUGH)
            return np.asarray(untried[states])
        if kind == LOGGED:  # No other action has more than what this one leaves.
            others = 1 - np.exp(self.log_probabilities)
            chances = np.repeat(others[:, None], target.shape[1], axis=1)
            chances[np.arange(len(states)), log.episodes.actions] = 1 - others
        else:
            chances = self.chances
        wanted = target[states]
        lowest = np.sort(self._of_taken(chances)[self._of_taken(wanted) > 0])
        least = lowest[_FEWEST_NEAR_ZERO - 1 :].min(initial=_NEAR_ZERO / target.shape[1])
        return np.asarray((wanted * (chances < least)).sum(axis=1))

    def _calibrated(self) -> Floats:
        """Give each action's fitted probability; or, if that is low, how often such ones came true.

        A model is least sure at its extremes, and one wrong there would outweigh all the others.
        What lies lower than the actions that were taken is reported as `unsupported`.
        """
        from scipy.optimize import isotonic_regression  # It is slow to load.

        actions, own = self.log.episodes.actions, self._of_taken(self.chances)
        low = own < _LOW / self.chances.shape[1]
        for action in np.unique(actions[low]):
            places = np.unique(self.chances[:, action], return_inverse=True)[1]
            counts = np.bincount(places, self.covariates.sampling)
            rates = np.bincount(places, self.covariates.sampling * (actions == action)) / counts
            rising = isotonic_regression(rates, weights=counts).x[places]
            own = np.where(low & (actions == action), np.maximum(own, rising), own)
        return own

    def _of_taken(self, by_action: Floats) -> Floats:
        return by_action[np.arange(len(by_action)), self.log.episodes.actions]


def estimated_behavior(log: Log) -> Floats:
    """Give the policy as well as a log can tell it, and zeros in a state that it never shows."""
    pairs, counted = log.pairs, _frequencies(log)
    if log.log_probabilities is None:
        return pairs.table(counted)
    # Logged probabilities that never vary are the policy itself. What they leave goes evenly to
    # the actions that were not seen.
    known = stated_probabilities(pairs, log.log_probabilities)
    untried = pairs.shape[1] - pairs.by_state(np.ones(len(pairs)))
    each = np.maximum(1 - pairs.by_state(known), 0) / np.maximum(untried, 1)
    total = pairs.by_state(known) + each * untried
    fits = (np.abs(total - 1) < ROUNDED) & (pairs.visits > 0)
    total = np.maximum(total, 0.5)
    known = np.where(known < 1e-9, 0, known / total[pairs.states])
    elsewhere = np.where(fits & (each >= 1e-9), each / total, 0)
    return pairs.table(np.where(fits[pairs.states], known, counted), elsewhere[:, None])


def stated_probabilities(pairs: Pairs, log_probabilities: Floats) -> Floats:
    """Give each pair's logged probability where it never varies; NaN elsewhere."""
    lowest, highest = np.full(len(pairs), np.inf), np.full(len(pairs), -np.inf)
    np.minimum.at(lowest, pairs.codes, log_probabilities)
    np.maximum.at(highest, pairs.codes, log_probabilities)
    return np.where(highest - lowest < 1e-6, np.exp(np.minimum(lowest, 0)), np.nan)


def _frequencies(log: Log) -> Floats:
    """Give each pair's share of its state's steps, in the population that was sampled."""
    return log.pairs.shares(np.bincount(log.pairs.codes, log.step_weights).astype(float))
