"""Testing the model's assumption that the logged state is all that matters.

If it is, then for a given state and action, the reward plus the next state's value is unrelated
to anything that came before.
"""

import numpy as np
from scipy.special import chdtrc

from playout.core.arrays import Floats
from playout.core.table import END
from playout.offpolicy.history import History
from playout.offpolicy.model import Fit, Model
from playout.stats.independence import FALSE_ALARM, Sums, summed_p_values

_FEWEST_TRIES = 30
_STANDS_OUT = 15.0
"""A pair with a larger chi-square statistic is allowed for singly."""


def hidden_effect(model: Model, fit: Fit, discount: float) -> float:
    """Give how far the past could move the value; infinity if its effect is widespread.

    A few pairs may depend on the past and hardly matter, as Blackjack's natural does.
    """
    outcomes, log = model.outcomes, model.outcomes.log
    tested = (model.tries >= _FEWEST_TRIES) & (fit.uses > 0)
    if not tested.any():
        return 0.0
    groups = np.where(tested, np.cumsum(tested) - 1, -1).astype(np.int32)[outcomes.pairs]
    groups[outcomes.following < END] = -1
    ahead = _ahead(model, fit, discount)
    sums = Sums.empty(int(tested.sum()), 7)
    for history in History.through(log):
        batch, codes = history.log.episodes, outcomes.codes[history.rows]
        td_errors, steps = batch.rewards + ahead[codes], groups[codes]
        covariates = [
            history.previous(td_errors),
            history.earlier_sum(td_errors),
            history.previous(batch.rewards),
            history.previous(batch.actions),
            history.previous(fit.states[batch.states]),
            history.lateness,
            history.order * log.timed,
        ]
        sums.add(steps, td_errors, covariates)

    correlations, spreads = sums.correlations()
    scores = correlations * np.sqrt(sums.counts)
    stand_out = (scores**2 > _STANDS_OUT).any(axis=1)
    rest = scores[~stand_out]
    pooled = np.nansum(rest, axis=0) ** 2 / np.maximum(np.isfinite(rest).sum(axis=0), 1)
    if (
        summed_p_values(rest**2, np.ones(1)).min() < FALSE_ALARM
        or chdtrc(1, pooled.max()) < FALSE_ALARM / 100
    ):
        return np.inf
    effects = np.nanmax(np.abs(correlations[stand_out]), axis=1, initial=0) * spreads[stand_out, 0]
    return float(fit.uses[tested][stand_out] @ effects)


def history_shift(model: Model, fit: Fit, target: Floats, discount: float) -> float:
    """Estimate how the value would move if each step's previous action had been the target's.

    A short log can hide a dependence on the past from any test. This is what the likeliest kind
    would do to the value; where there is none, it is only noise.
    """
    outcomes, tries = model.outcomes, model.tries
    ratios = target / np.maximum(model.pairs.shares(tries), 1e-12)
    ahead, totals = _ahead(model, fit, discount), np.zeros((4, len(tries)))
    for history in History.through(outcomes.log):
        codes, pairs = outcomes.codes[history.rows], model.pairs.codes[history.rows]
        seen = outcomes.following[codes] >= END
        td_errors = (history.log.episodes.rewards + ahead[codes])[seen]
        weights = 1 + history.previous(ratios[pairs] - 1)[seen]
        for total, values in zip(
            totals, (np.ones(len(weights)), td_errors, weights, weights * td_errors), strict=True
        ):
            np.add.at(total, pairs[seen], values)
    count, plain, weight, weighted = totals[:, totals[2] > 0]
    return float(fit.uses[totals[2] > 0] @ (weighted / weight - plain / count))


def _ahead(model: Model, fit: Fit, discount: float) -> Floats:
    """Give, for each outcome, what to add to its reward to get its TD error."""
    following = model.outcomes.following
    ahead = discount * fit.states[np.maximum(following, 0)] * (following >= 0)
    return np.asarray(ahead - fit.pairs[model.outcomes.pairs])
