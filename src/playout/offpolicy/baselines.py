"""Expected returns from each step of a log, which the doubly robust estimator corrects.

All are cross-fitted, so that no episode corrects itself. Good ones cut the variance, and where the
probabilities are fitted too, the errors of the two models multiply (Chernozhukov et al., 2018).
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.core.jit import njit
from playout.logs.log import Log
from playout.offpolicy.covariates import LARGE, Covariates
from playout.offpolicy.importance import bounded_weights
from playout.offpolicy.model import Model
from playout.stats.regression import Regression

SWEEPS = 2
_AHEAD = 25
"""A baseline need not be exact, so a large model, which is slow to solve, looks only so far."""


class Baseline(NamedTuple):
    """By step."""

    state_values: Floats
    action_values: Floats


def counted_baseline(
    covariates: Covariates,
    log: Log,
    targets: Sequence[Floats],
    discount: float,
    horizon: int | None,
) -> Baseline:
    """Use the table of frequencies. `targets` has one policy for all folds, or one for each."""
    pairs, folds = log.pairs, covariates.folds

    def values(fold: int) -> tuple[Floats, Floats]:
        target = targets[fold % len(targets)]
        if (folds != fold).any():
            model, chances = Model.of(log, horizon, folds != fold), pairs.at(target)
            ahead = min(log.longest, _AHEAD) if len(pairs) > LARGE else horizon
            found = model.values(model.under(chances), discount, ahead)
            if found is not None:
                usual = np.average(found[-1], weights=model.starts)
                guess = np.where(pairs.by_state(model.tries) > 0, found[-1], usual)
                values = _shrunk(model, found[-2:][0], discount, usual)
                return pairs.by_state(chances * values) + pairs.outside(target) * guess, values
        return np.zeros(len(log.labels)), np.zeros(len(pairs))

    with ThreadPoolExecutor(covariates.workers) as executor:
        found = list(executor.map(values, range(folds.max() + 1)))
    by_state, by_pair = map(np.array, zip(*found, strict=True))
    steps = np.repeat(folds, log.lengths)
    return Baseline(by_state[steps, log.episodes.states], by_pair[steps, pairs.codes])


def _shrunk(model: Model, later: Floats, discount: float, usual: float) -> Floats:
    """Give action values, drawn towards the usual value by as much of their spread as is noise."""
    tries, onward = model.tries, discount * model.ahead(later)
    gaps = np.where(tries > 0, model.chain.backup(later, discount) - usual, 0)
    repeats = np.maximum(tries - 1, 0)
    noise = model.variances(np.ones(len(tries)), onward) * tries @ repeats / max(repeats.sum(), 1)
    signal = max(tries @ gaps**2 - noise * np.count_nonzero(tries), 0) / tries.sum()
    return np.asarray(usual + gaps * tries * signal / np.maximum(tries * signal + noise, 1e-300))


Choice = Callable[[Ints, Floats, Floats], Floats]
"""Gives the target's probabilities at some steps, from those, their action values and returns."""


def fitted_baseline(
    covariates: Covariates,
    rewards: Floats,
    stages: Ints,
    log_probabilities: Floats | None,
    log_staying: Floats,
    discount: float,
    choose: Choice,
    sweeps: int = SWEEPS,
) -> Baseline:
    """Regress returns on what was known, from the last stage back to the first.

    The returns are corrected for the target's later actions, as in Retrace (Munos et al., 2016). A
    stage that holds several steps of an episode is fitted `sweeps` times. With no probabilities,
    the target is the behavior policy, and all its actions count as one.
    """
    batch, steps = covariates.log.episodes, len(rewards)
    width = 1 if log_probabilities is None else covariates.log.action_space.size
    actions = batch.actions * (width > 1)
    staying = np.exp(log_staying)
    found, traces = Baseline(np.zeros(steps), np.zeros(steps)), staying.copy()
    for stage in reversed(range(stages.max() + 1)):
        rows = np.flatnonzero(stages == stage)
        for _ in range(min(sweeps, np.ptp(batch.times[rows]) + 1)):
            returns = retrace(rewards, batch.bounds, *found, traces, discount)
            means = action_values(covariates, rows, returns, staying, width)
            target = choose(rows, means, returns[rows])
            taken = np.arange(len(rows)), actions[rows]
            found.state_values[rows] = (target * means).sum(axis=1)
            found.action_values[rows] = means[taken]
            if log_probabilities is not None:
                ratios = target[taken] * bounded_weights(-log_probabilities[rows])
                traces[rows] = np.minimum(ratios, 1) * staying[rows]
    return found


def action_values(
    covariates: Covariates, rows: Ints, returns: Floats, weights: Floats, width: int
) -> Floats:
    """Cross-fit some steps' returns after each of `width` actions. With 1, all count as one."""
    values, is_text = covariates.known
    actions, is_text = covariates.log.episodes.actions * (width > 1), np.append(is_text, True)

    def fit(training: Ints, predicted: Ints) -> Floats:
        used, held_out = covariates.sample(training)
        known = np.column_stack([values[used], actions[used]])
        counts = weights[used] * covariates.sampling[used]
        model = Regression.fit(known, is_text, returns[used, None], held_out, counts[:, None])
        known = np.column_stack([values[predicted], np.zeros(len(predicted))])
        means = np.empty((len(predicted), width))
        for action in range(width):
            known[:, -1] = action
            means[:, action] = model(known)[:, 0]
        return means

    return covariates.cross_fit(rows, fit)


@njit(cache=True, nogil=True)
def retrace(
    rewards: Floats,
    bounds: Ints,
    state_values: Floats,
    action_values: Floats,
    traces: Floats,
    discount: float,
) -> Floats:
    returns = np.empty(len(rewards))
    for episode in range(len(bounds) - 1):
        ahead = 0.0
        for step in range(bounds[episode + 1] - 1, bounds[episode] - 1, -1):
            returns[step] = rewards[step] + discount * ahead
            ahead = state_values[step] + traces[step] * (returns[step] - action_values[step])
    return returns
