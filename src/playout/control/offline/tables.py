"""A better policy table from a log alone."""

from dataclasses import dataclass

import numpy as np

from playout.control.off_policy import importance_weights
from playout.core.arrays import Bools, Floats
from playout.core.catalog import legal_actions
from playout.core.episodes import LONG_EPISODE
from playout.core.table import END
from playout.logs.log import Log
from playout.offpolicy.balance import ENOUGH
from playout.offpolicy.model import Model
from playout.policies.fitted import SHARPNESS
from playout.stats.returns import discounted_returns

FEWEST_TRIES = 5
CAUTION = 0.75
"""Standard errors of advantage that an action needs, for each factor of e by which the
behavior policy chose it less often than its usual one."""
_MOST_ITERATIONS = 20


@dataclass(frozen=True)
class Improvement:
    policy: Floats
    values: Floats
    """For each of the log's pairs; NaN where nothing was learned."""
    visits: Floats
    """The steps that each value rests on."""
    variances: Floats | None = None
    """Of the values, if they are known."""

    def settled(self, log: Log) -> Bools | None:
        """Mark the states whose likeliest action leads each other by two standard errors."""
        if self.variances is None or log.groups is not None:  # The variances ignore groups.
            return None
        pairs = log.pairs
        chosen = pairs.best(pairs.at(self.policy))
        leads = self.values[chosen] - self.values
        is_clear = leads > 2 * np.sqrt(self.variances + self.variances[chosen])
        rivals = legal_actions(log.labels, log.action_space.size).sum(axis=1) - 1
        return np.asarray(pairs.by_state(is_clear.astype(float)) == rivals)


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
    sampling = np.ones(len(log)) if log.weights is None else log.weights
    weights = importance_weights(steps, batch.bounds, batch.window, values, log_totals, sampling)
    used = weights > -np.inf
    pairs = log.pairs
    visits = np.bincount(pairs.codes[used], minlength=len(pairs)).astype(float)
    values, log_totals = pairs.at(values), pairs.at(log_totals)
    ranked = np.where(visits > 0, values, -np.inf)
    tied = ranked == ranked[pairs.best(ranked)]
    greedy = np.unique(pairs.best(np.where(tied, log_totals, -np.inf))[visits > 0])
    policy = baseline.copy()
    policy[pairs.states[greedy]] = 0
    policy[pairs.states[greedy], pairs.actions[greedy]] = 1
    return Improvement(policy, np.where(visits > 0, values, np.nan), visits)


def by_safe_planning(
    log: Log, baseline: Floats, discount: float, horizon: int | None
) -> Improvement:
    """Plan on the fitted model, and leave the behavior policy only where the log supports it.

    As in safe policy improvement with baseline bootstrapping (Laroche, Trichelair and Tachet des
    Combes, 2019), an action with few tries keeps the probability that it has in the baseline. That
    is a copy of the player, sharpened so that it leaves out the random actions. The rest goes to
    the best action, where the behavior policy's own preference counts as evidence: one that
    chose at random gives none, and a decided one is overruled only by a clear advantage.
    """
    model = Model.of(log, horizon)
    pairs, tries, rows = log.pairs, model.tries, model.rows
    # A little discount makes a stationary policy get on with it, and keeps a loop's value finite.
    discount = min(discount, 1 - 1 / (horizon or LONG_EPISODE))
    # If enough pairs were tried again, and always with the same outcome, one try tells all.
    shown = model.by_pair(rows.following >= END)
    certain = shown.max() <= 1 and not rows.squares.any() and (tries > 1).sum() >= ENOUGH
    free, played = (shown > 0) if certain else (tries >= FEWEST_TRIES), pairs.at(baseline)
    usual = pairs.best(np.where(free, played, -1))
    preference = np.log(np.maximum(played, 1e-6))
    reluctance = np.maximum(preference[usual] - preference, 0) * (not certain)
    # Where one try tells all, nothing is kept for the actions that were not tried.
    decided = certain & (pairs.by_state(tries * free) > 0)
    copy = baseline**SHARPNESS
    copy /= np.maximum(copy.sum(axis=1, keepdims=True), 1e-300)
    movable = np.where(decided, 1, pairs.by_state(pairs.at(copy) * free))[pairs.states]
    kept = pairs.at(copy) * ~free * ~decided[pairs.states]

    policy, earlier = pairs.at(copy), set()
    for _ in range(_MOST_ITERATIONS):
        values = model.under(policy).values(discount, np.ones(len(baseline), bool))
        action_values = model.chain.backup(values, discount)
        onward = discount * model.ahead(values)
        # One imagined outcome at the far end keeps a few equal ones from looking certain.
        spread = np.ptp(rows.means + onward) if len(onward) else 0
        variances = model.variances(np.ones(len(pairs)), onward) + (spread / (tries + 1)) ** 2
        errors = np.sqrt(variances + variances[usual])
        merits = np.where(free, action_values - CAUTION * reluctance * errors, -np.inf)
        # Of equals, the player's choice is taken. The actions' names never decide.
        liked = np.where(merits == merits[pairs.best(merits)], played, -1)
        best = liked == liked[pairs.best(liked)]
        if hash(best.tobytes()) in earlier:
            break
        earlier.add(hash(best.tobytes()))
        policy = kept + movable * pairs.shares(1.0 * best)
    policy[np.isclose(policy, 1, rtol=0, atol=1e-12)] = 1
    table = pairs.table(policy, copy * ~decided[:, None])
    return Improvement(table, action_values, tries, variances)
