"""Testing the model's assumption that the logged state is all that matters.

If it is, then for a given state and action, the reward plus the next state's value is unrelated
to anything that came before.
"""

import numpy as np
from scipy.special import chdtrc

from playout.core.table import END
from playout.methods.fitted import Fit, Model
from playout.methods.history import History
from playout.stats.association import FALSE_ALARM, Sums, chance_of_sum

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
    ahead = discount * fit.states[np.maximum(outcomes.following, 0)] * (outcomes.following >= 0)
    ahead -= fit.pairs[outcomes.pairs]
    sums = Sums.empty(int(tested.sum()), 7)
    for history in History.through(log):
        batch, codes = history.log.episodes, outcomes.codes[history.rows]
        surprises, steps = batch.rewards + ahead[codes], groups[codes]
        covariates = [
            history.previous(surprises),
            history.earlier_sum(surprises),
            history.previous(batch.rewards),
            history.previous(batch.actions),
            history.previous(fit.states[batch.states]),
            history.lateness,
            history.order,
        ]
        sums.add(steps, surprises, covariates)

    correlations, spreads = sums.correlations()
    scores = correlations * np.sqrt(sums.counts)
    stand_out = (scores**2 > _STANDS_OUT).any(axis=1)
    rest = scores[~stand_out]
    pooled = np.nansum(rest, axis=0) ** 2 / np.maximum(np.isfinite(rest).sum(axis=0), 1)
    if (
        chance_of_sum(rest**2, np.ones(1)).min() < FALSE_ALARM
        or chdtrc(1, pooled.max()) < FALSE_ALARM / 100
    ):
        return np.inf
    effects = np.nanmax(np.abs(correlations[stand_out]), axis=1, initial=0) * spreads[stand_out, 0]
    return float(fit.uses[tested][stand_out] @ effects)
