"""Learning rules that carry over to new states: a constant action, a tree or a regression.

At each step, every action gets a doubly robust score for taking it and following the rules after.
The rule for a stage is fitted to those, from the last stage back. Where the state does not tell the
stage, one rule serves all steps. It is improved a few times over, as in policy iteration; or, where
episodes are long, just once, from the player's own returns.

A copy of the player is the baseline: a rule is taken only if it does at least as well.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from playout.control.offline.tables import CAUTION
from playout.control.offline.trees import best_tree
from playout.core.arrays import Bools, Floats, Ints
from playout.logs.log import Log
from playout.logs.thresholds import MOST_LEVELS
from playout.offpolicy.baselines import SWEEPS, fitted_baseline
from playout.offpolicy.covariates import Covariates
from playout.policies.fitted import Rule, Rules, Stages, best_of
from playout.stats.paired import margin
from playout.stats.regression import SOME_ROWS, Regression
from playout.stats.scores import standard_error

SIMPLER, SHALLOWER = 1.5, 0.5
"""Standard errors by which a rule must beat a simpler one: under `auto`, and under `tree`."""
_LEAST_VIEW = 20
_DECIDED = 0.1
"""With less reluctance than this on average, the player has no preference worth copying."""

Fit = Callable[[Ints, Bools], Rule]
"""Fits a rule to some steps, of which the marked ones are for early stopping."""


@dataclass(frozen=True)
class Training:
    """The episodes to learn from."""

    covariates: Covariates
    chances: Floats
    log_probabilities: Floats
    log_staying: Floats
    discount: float

    @property
    def log(self) -> Log:
        return self.covariates.log


class LearnedRules(NamedTuple):
    rules: Rules
    scores: Floats
    """For each step and action, times the step's sampling weight."""
    validated: Floats
    """For each step, the score that the rule got when it was fitted without that step's fold."""
    constant: Floats
    """Each action's mean score."""


def learn_rules(training: Training, depth: int, only_trees: bool, errors: float) -> LearnedRules:
    """A rule must beat a simpler one by so many standard `errors`."""
    covariates, log = training.covariates, training.log
    covariates.check()
    states, actions = log.labels.take(log.episodes.states), log.action_space.size
    values, legal = states.values, states.masks
    told = stages_told(covariates)
    stages = np.zeros(len(values), np.int8) if told is None else covariates.stages
    scores, validated = np.zeros((len(values), actions)), np.zeros(len(values))
    rules, means = dict[int, Rule](), np.zeros((stages.max() + 1, actions))

    taken = 1.0 * (log.episodes.actions[:, None] == np.arange(actions))
    # Over many steps a tree's coarse errors add up, and the scores do not show that.
    deepest = depth if only_trees or covariates.are_short else 0
    halved = replace(covariates, ranks=covariates.ranks % 2)
    sampling = covariates.sampling[:, None]

    def tree(targets: Floats, most: int) -> Fit:
        def fit(rows: Ints, _: Bools) -> Rule:
            return best_tree(values[rows], states.is_text, targets[rows], sampling[rows, 0], most)

        return fit

    def regression(targets: Floats, logistic: bool) -> Fit:
        def fit(rows: Ints, held_out: Bools) -> Rule:
            own = targets[rows] if logistic else targets[rows] - targets[rows].mean(axis=1)[:, None]
            weights = sampling[rows] * (1 if legal is None else legal[rows])
            return Regression.fit(
                values[rows], states.is_text, own, held_out, weights, logistic=logistic
            )

        return fit

    def copying(rows: Ints) -> Fit | None:
        """Fit the player's likeliest action. One who has none is copied by choosing at random."""
        if _reluctance(training.chances[rows]).mean() > _DECIDED:
            return tree(taken, depth) if only_trees else regression(taken, True)
        return None if covariates.are_short else tree(np.ones(taken.shape), 0)

    def probabilities(rule: Rule, rows: Ints) -> Floats:
        return best_of(rule(values[rows]), None if legal is None else legal[rows])

    def validate(fit: Fit, rows: Ints) -> Floats:
        def scored(others: Ints, own: Ints) -> Floats:
            rule = fit(*covariates.sample(others))
            return np.asarray((probabilities(rule, own) * scores[own]).sum(axis=1))

        # With many steps, two folds rank the rules as well as five, in a quarter of the time.
        folded = halved if len(rows) > SOME_ROWS else covariates
        return np.asarray(folded.cross_fit(rows, scored) * sampling[rows, 0])

    def choose(rows: Ints, action_values: Floats, returns: Floats) -> Floats:
        stage = stages[rows[0]]
        plain, reluctance = action_scores(training, rows, action_values, returns)
        scores[rows], means[stage] = plain - reluctance, sampling[rows, 0] @ plain / len(values)
        groups, fits = covariates.step_ranks[rows], [tree(scores, n) for n in range(deepest + 1)]
        copy = copying(rows)
        if copy and deepest and not only_trees:
            fits.append(tree(taken, depth))  # A copy that one can read may do as well.
        if not only_trees:
            fits.append(regression(scores, False))
        each = [validate(fit, rows) for fit in fits]
        if copy:
            copied = validate(copy, rows)
            # In long episodes the scores tell only what one changed step is worth, so a rule
            # that is level with the copy may be far worse in play. There it must lead clearly.
            lead = 0 if covariates.are_short else float(margin(1, len(log)))
            kept = [n for n, own in enumerate(each) if _leads(own - copied, groups, lead)]
            fits, each = [*(fits[n] for n in kept), copy], [*(each[n] for n in kept), copied]
        place = simplest_of(each, groups, errors)
        rules[stage], validated[rows] = fits[place](*covariates.sample(rows)), each[place]
        return probabilities(rules[stage], rows)

    weights = training.log_probabilities, training.log_staying
    discount, sweeps = training.discount, SWEEPS
    if not covariates.are_short:
        # What lies far ahead is more noise than guidance, and the log knows only the player's.
        discount, sweeps = min(discount, 1 - 1 / max(log.lengths.mean(), _LEAST_VIEW)), 1
    fitted_baseline(covariates, log.episodes.rewards, stages, *weights, discount, choose, sweeps)
    found = rules_for(log, [rules[stage] for stage in sorted(rules)], told)
    return LearnedRules(found, scores * sampling, validated, means.sum(axis=0))


def rules_for(log: Log, rules: Sequence[Rule], stages: Stages | None = None) -> Rules:
    space, actions = log.state_space, tuple(log.action_space.members)
    return Rules(space.columns, space.clock, log.labels.categories, actions, rules, stages)


def simplest_of(candidates: Sequence[Floats], groups: Ints, errors: float) -> int:
    """Give the first whose mean score is within so many standard errors of the best."""
    best = max(candidates, key=np.sum)
    return next(n for n, own in enumerate(candidates) if _leads(own - best, groups, -errors))


def _leads(gaps: Floats, groups: Ints, errors: float) -> bool:
    """Say whether the mean gap is at least so many standard errors."""
    return bool(gaps.mean() >= errors * standard_error(gaps, groups))


def action_scores(
    training: Training, rows: Ints, action_values: Floats, returns: Floats
) -> tuple[Floats, Floats]:
    """Give each action's score, and what is taken off it because the player seldom chose it.

    As in the table, the player's preference counts as evidence. It also keeps a rule to
    actions that the log supports.
    """
    log, sampling = training.log, training.covariates.sampling[rows]
    count = sampling.sum() ** 2 / (sampling @ sampling)
    taken = np.arange(len(rows)), log.episodes.actions[rows]
    residuals = (returns - action_values[taken]) * np.exp(training.log_staying[rows])
    scores = action_values.copy()
    scores[taken] += residuals / np.maximum(np.exp(training.log_probabilities[rows]), count**-0.5)
    chances = np.maximum(training.chances[rows], 0.1 / count)
    errors = max(residuals.std(), 0.1 * returns.std(), 1e-9) / np.sqrt(count * chances)
    reluctance = CAUTION * _reluctance(chances) * errors
    if log.labels.masks is not None:  # The next best will be taken, so such an action is average.
        legal = log.labels.masks[log.episodes.states[rows]]
        scores = np.where(legal, scores, np.mean(action_values, axis=1, where=legal)[:, None])
        reluctance *= legal
    return scores, reluctance


def _reluctance(chances: Floats) -> Floats:
    logs = np.log(np.maximum(chances, 1e-6))
    return np.asarray(logs.max(axis=1, keepdims=True) - logs)


def stages_told(covariates: Covariates) -> Stages | None:
    """Find a column of the state, such as the clock, whose every value has only one stage."""
    log, stages = covariates.log, covariates.stages
    for column in reversed(range(len(log.state_space.columns)) if stages.any() else ()):
        cells = log.labels.values[log.episodes.states, column]
        values, firsts, codes = np.unique(cells, return_index=True, return_inverse=True)
        few = len(values) <= MOST_LEVELS and not np.isnan(values).any()
        if few and (stages[firsts][codes] == stages).all():
            return Stages(column, values.tolist(), stages[firsts].tolist())
    return None
