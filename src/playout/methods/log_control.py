"""A better policy from a log alone."""

from dataclasses import dataclass

import numpy as np

from playout.core.arrays import Floats, one_hot
from playout.logs.log import Log
from playout.methods.fitted import Outcomes
from playout.methods.off_policy import importance_weights
from playout.stats.returns import discounted_returns

_FEWEST_TRIES = 5
_CAUTION = 0.75
"""Standard errors of advantage that an action needs, for each factor of e by which the player
chose it less often than their usual one."""
_MOST_ITERATIONS = 20
_LONGEST_VIEW = 1000


@dataclass(frozen=True)
class Improvement:
    policy: Floats
    values: Floats
    """By state and action; NaN where nothing was learned."""
    visits: Floats
    """The steps that each value rests on."""


def by_weighted_tails(
    log: Log, log_probabilities: Floats, baseline: Floats, discount: float
) -> Improvement:
    """Run the book's off-policy control over the episodes in order (Sutton and Barto, 5.7).

    A state that no tail reached keeps the baseline's actions.
    """
    batch = log.episodes
    returns, owners, _, _ = discounted_returns(batch.rewards, batch.bounds, batch.window, discount)
    values, log_totals = np.zeros(baseline.shape), np.full(baseline.shape, -np.inf)
    steps = (batch.states, batch.actions, returns, log_probabilities, owners)
    used = importance_weights(steps, batch.bounds, batch.window, values, log_totals) > -np.inf
    visits = np.bincount(log.pairs[used], minlength=baseline.size).reshape(baseline.shape)
    ranked = np.where(visits > 0, values, -np.inf)
    tied = ranked == ranked.max(axis=1, keepdims=True)
    greedy = one_hot(np.where(tied, log_totals, -np.inf).argmax(axis=1), baseline.shape[1])
    policy = np.where(visits.any(axis=1, keepdims=True), greedy, baseline)
    return Improvement(policy, np.where(visits > 0, values, np.nan), visits.astype(float))


def by_safe_planning(
    log: Log, baseline: Floats, discount: float, horizon: int | None
) -> Improvement:
    """Plan on the fitted model, and leave the player's behaviour only where the log supports it.

    As in safe policy improvement with baseline bootstrapping (Laroche, Trichelair and Tachet des
    Combes, 2019), an action with few tries keeps the probability that the player gave it. The rest
    goes to the best action, where the player's own preference counts as evidence: a player who
    chose at random gives none, and a decided one is overruled only by a clear advantage.
    """
    model = Outcomes.of(log, horizon).model()
    tries, following = model.tries.reshape(baseline.shape), model.outcomes.following
    # A little discount makes a stationary policy get on with it, and keeps a loop's value finite.
    discount = min(discount, 1 - 1 / (horizon or _LONGEST_VIEW))
    free, states = tries >= _FEWEST_TRIES, np.arange(len(baseline))
    usual = np.where(free, baseline, -1).argmax(axis=1)[:, None]
    preference = np.log(np.maximum(baseline, 1e-6))
    reluctance = np.maximum(np.take_along_axis(preference, usual, 1) - preference, 0)
    movable = (baseline * free).sum(axis=1)

    policy, earlier = baseline, set()
    for _ in range(_MOST_ITERATIONS):
        chain = model.chain.under(model.within_support(policy))
        values = chain.values(discount, np.ones(len(baseline), bool))
        pairs = (model.chain.rewards + discount * (model.chain.moves @ values)).reshape(tries.shape)
        onward = discount * values[np.maximum(following, 0)] * (following >= 0)
        # One imagined outcome at the far end keeps a few equal ones from looking certain.
        reach = np.ptp((model.rewards + onward)[model.counts > 0])
        variances = model.variances(np.ones(tries.size), onward).reshape(tries.shape)
        variances += (reach / (tries + 1)) ** 2
        errors = np.sqrt(variances + np.take_along_axis(variances, usual, 1))
        best = np.where(free, pairs - _CAUTION * reluctance * errors, -np.inf).argmax(axis=1)
        if hash(best.tobytes()) in earlier:
            break
        earlier.add(hash(best.tobytes()))
        policy = baseline * ~free
        policy[states, best] += movable
    policy[np.isclose(policy, 1, rtol=0, atol=1e-12)] = 1
    return Improvement(policy, np.where(tries > 0, pairs, np.nan), tries)
