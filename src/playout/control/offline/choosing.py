"""Choosing, on the training episodes alone, between a table and rules."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from playout.control.offline.rules import (
    SHALLOWER,
    SIMPLER,
    LearnedRules,
    Training,
    learn_rules,
    rules_for,
    simplest_of,
    stages_told,
)
from playout.control.offline.tables import (
    FEWEST_TRIES,
    Improvement,
    by_safe_planning,
    by_weighted_tails,
)
from playout.core.arrays import Bools, Floats
from playout.core.errors import InputError
from playout.logs.log import Log
from playout.offpolicy.behavior import LOGGED, estimated_behavior
from playout.offpolicy.covariates import FEWEST_TO_FIT, FOLDS, MOST_FITTED_ACTIONS
from playout.offpolicy.weighing import Weigher
from playout.options.verbs import OFF_POLICY, TREE
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.policies.fitted import SHARPNESS, FittedPolicy, Rule, Rules
from playout.policies.table import PolicyTable
from playout.policies.tree import Leaf
from playout.results.labelling import listed_values
from playout.results.values import Values
from playout.stats.regression import SOME_ROWS, Regression

_STAGED = 0.2
"""If this share of short episodes go the whole way, they have stages, as a trial does."""
_MOST_ERROR = 0.3
"""A fit of a table's choices may have this share of the error of one guess for all states."""


class Learned(NamedTuple):
    policy: Policy
    constant: Floats
    """A score for always taking each action."""
    action_values: Values | None = None
    changed: int | None = None
    """For a table: the states in which its likeliest action is not the player's."""
    usable: float = 1.0
    """The share of the steps that it could learn from."""


@dataclass(frozen=True)
class OfflineLearner:
    weigher: Weigher
    method: str
    depth: int

    def learn(self, chosen: Bools) -> Learned:
        """Learn from the chosen episodes."""
        log = self.weigher.log
        if self.method == OFF_POLICY or self._needs_table:
            if not log.lists_states:
                raise InputError(
                    "off-policy fills a table, so it needs states that repeat and have no missing "
                    "cell. Use auto or tree, or --bins."
                )
            return self._table(chosen)
        training = self.training(chosen)
        # A regression on one column of names could tell nothing that the table does not.
        only_names = self._may_count and log.labels.is_text.tolist() == [True]
        errors = SHALLOWER if self.method == TREE else SIMPLER
        found = learn_rules(training, self.depth, self.method == TREE or only_names, errors)
        if self._may_count and self._table_is_better(training, found):
            return self._table(chosen)._replace(constant=found.constant)
        return Learned(self.ruled(training.log, found.rules), found.constant)

    def training(self, chosen: Bools) -> Training:
        behavior, rows = self.weigher.behavior, np.repeat(chosen, self.weigher.log.lengths)
        return Training(
            behavior.covariates.of_episodes(chosen),
            behavior.chances[rows],
            behavior.log_probabilities[rows],
            self.weigher.dropouts.log_ratios[rows],
            self.weigher.discount,
        )

    @property
    def _may_count(self) -> bool:
        """A table knows nothing but the state, so the player must have known no more."""
        log, behavior = self.weigher.log, self.weigher.behavior
        saw_more = behavior.kind == LOGGED and behavior.by_pair is None
        saw_more |= behavior.covariates.must_fit
        fits = self.method != TREE and log.lists_states and log.adjust is None
        return fits and not (saw_more and behavior.covariates.are_short and self._may_fit)

    @property
    def _may_fit(self) -> bool:
        covariates = self.weigher.behavior.covariates
        return len(covariates.log) >= FEWEST_TO_FIT and not covariates.obstacle

    @property
    def _needs_table(self) -> bool:
        """Over many steps a simple rule's errors add up, and the log cannot judge by how much."""
        log, covariates = self.weigher.log, self.weigher.behavior.covariates
        staged = covariates.are_short and np.mean(log.cut | (log.lengths == log.longest)) > _STAGED
        if log.longest > 1 and covariates.are_countable:
            staged = staged and stages_told(covariates) is not None
        fits = self._may_fit and (staged or (log.labels.values % 1).any())
        return self._may_count and not fits

    def _baseline(self, training: Log) -> Floats:
        behavior = self.weigher.behavior
        return estimated_behavior(training) if behavior.given is None else behavior.table

    def _planned(self, training: Log, baseline: Floats) -> Improvement:
        return by_safe_planning(training, baseline, self.weigher.discount, self.weigher.horizon)

    def _table_is_better(self, training: Training, rules: LearnedRules) -> bool:
        log, covariates = training.log, training.covariates
        states, validated = log.episodes.states, np.zeros(len(rules.validated))
        for fold in np.unique(covariates.folds):
            others = covariates.folds != fold
            rows = np.repeat(~others, log.lengths)
            if not others.any():
                return False
            part = log.select(others)
            table = self._planned(part, self._baseline(part)).policy[states[rows]]
            table = np.where(table.any(axis=1, keepdims=True), table, training.chances[rows])
            validated[rows] = (table * rules.scores[rows]).sum(axis=1)
        return simplest_of([rules.validated, validated], covariates.step_ranks, SIMPLER) == 1

    def ruled(self, training: Log, rules: Rules) -> Policy:
        """Where states are listed, the policy is a table too, for those who want to read one."""
        log = self.weigher.log
        policy = FittedPolicy.of(rules, log.labels.masks is not None)
        if not log.lists_states:
            return policy
        visits = training.pairs.visits
        table = CodedPolicy.asking(policy, log).probabilities * (visits > 0)[:, None]
        return self._listed(table, visits, rules)

    def _table(self, chosen: Bools) -> Learned:
        log, behavior = self.weigher.log, self.weigher.behavior
        training = log.select(chosen)
        baseline, pairs = self._baseline(training), training.pairs
        if self.method == OFF_POLICY:
            logs = behavior.log_probabilities[np.repeat(chosen, log.lengths)]
            found = by_weighted_tails(training, logs, baseline, self.weigher.discount)
        else:
            found = self._planned(training, baseline)
        usual, taken = (pairs.best(pairs.at(table)) for table in (baseline, found.policy))
        moved = pairs.at(baseline)[taken] < pairs.at(baseline)[usual]
        del baseline
        guesses = replace(rules_for(log, [_copy_of(training, found.policy)]), guesses=True)
        policy = self._listed(found.policy, pairs.by_state(found.visits), guesses)
        if (settled := found.settled(training)) is not None:
            policy = replace(policy, settled=settled[found.policy.any(axis=1)])
        if behavior.given is not None:
            policy = _filled_in(policy, behavior.given)
        figures = [found.values, *np.full((3, len(pairs)), np.nan)]
        return Learned(
            policy,
            _mean_advantages(training, found),
            listed_values(log, pairs.states, pairs.actions, figures, found.visits),
            len(np.unique(pairs.states[moved])),
            float(found.visits.sum()) / len(pairs.codes),
        )

    def _listed(self, table: Floats, visits: Floats, rules: Rules) -> PolicyTable:
        log, counts = self.weigher.log, visits[table.any(axis=1)].astype(np.int64)
        masked, listed = log.labels.masks is not None, PolicyTable.of(log, table)
        return replace(listed, visits=counts, elsewhere="rules", masked=masked, rules=rules)


def _copy_of(training: Log, table: Floats) -> Rule:
    """Fit a table's choices to its states, so that it has a sensible guess in others.

    If that does not foretell the choices, as where numbers are only names, the guess is the same
    everywhere. A new state is most like those that were seldom seen, so it takes their actions.
    """
    visits, actions = training.pairs.visits, table.shape[1]
    usual = np.average(table[visits > 0], axis=0, weights=1 / visits[visits > 0])
    everywhere = Leaf((usual ** (1 / SHARPNESS)).tolist(), 1.0)
    codes = np.random.default_rng(0).permutation(np.flatnonzero(visits))[:SOME_ROWS]
    if actions > MOST_FITTED_ACTIONS:
        return everywhere
    states = training.labels.take(codes)
    weights = np.minimum(visits[codes] / FEWEST_TRIES, 1)
    legal = np.ones((1, actions)) if states.masks is None else states.masks
    known = states.values, states.is_text, table[codes]
    stopping = np.arange(len(codes)) % FOLDS == FOLDS - 1
    rule = Regression.fit(*known, stopping, weights[:, None] * legal, logistic=True)
    if training.has_named_states:
        guesses = rule(states.values)
        errors = [weights @ ((table[codes] - one) ** 2).sum(axis=1) for one in (guesses, usual)]
        if errors[0] > _MOST_ERROR * errors[1]:
            return everywhere
    return rule


def _filled_in(learned: PolicyTable, given: Policy) -> PolicyTable:
    """The behavior policy may also cover states that the log never showed."""
    unseen = [state for state in given.states if not learned.lists(state)]
    if not unseen:
        return learned
    rows = given.answer(unseen)
    known = rows.sum(axis=1) > 0
    assert learned.visits is not None
    return replace(
        learned,
        settled=None if learned.settled is None else np.pad(learned.settled, (0, known.sum())),
        labels=[*learned.labels, *compress(unseen, known)],
        table=np.vstack([learned.table, rows[known]]),
        visits=np.append(learned.visits, np.zeros(known.sum(), np.int64)),
    )


def _mean_advantages(training: Log, found: Improvement) -> Floats:
    """Give each action's lead over the others of its state, as a mean over the visits."""
    pairs, actions = training.pairs, training.action_space.size
    known = ~np.isnan(found.values)
    values = np.where(known, found.values, 0)
    usual = pairs.by_state(values * pairs.shares(pairs.counts * known))
    visits = np.bincount(training.episodes.states, training.step_weights, len(training.labels))
    weights = visits[pairs.states] * known
    leads = np.bincount(pairs.actions, weights * (values - usual[pairs.states]), actions)
    totals = np.bincount(pairs.actions, weights, actions)
    return np.where(totals > 0, leads / np.maximum(totals, 1e-300), -np.inf)
