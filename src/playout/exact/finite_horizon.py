"""The best stationary policy under a horizon.

Backward induction gives the best policy that may look at the clock, and so an upper bound. The best
one that may not is hard to find in general (Littman, 1994). It is sought by branch and bound,
which on small tables also proves that none is better.
"""

from typing import NamedTuple

import numpy as np

from playout.core.arrays import Bools, Floats, Ints, one_hot
from playout.core.jit import njit
from playout.core.table import Table
from playout.exact.chains import MOST_WORK, Chain
from playout.exact.optimal import ROUNDING, best_policy
from playout.exact.sweeps import Edges

_WORK_PER_CALL = 30_000
_MOST_KEPT_VALUES = 5_000_000


class _Plan(NamedTuple):
    """The best play among some allowed actions, with a clock."""

    value: float
    regrets: Floats
    """By label and action: what taking it at each visit in turn would lose, summed over visits."""
    actions: Ints
    """The stationary policy that is most like it."""


def best_stationary(table: Table, discount: float, horizon: int) -> tuple[Floats, float, bool]:
    """Give the policy, the best value with a clock, and whether the policy is proven best.

    Of equally good policies, prefer the one that is best with no time limit.
    """
    search = _Search(table, discount, horizon)
    clocked = search.plan(search.usable)
    if table.tells_time(horizon):
        return best_policy(table.ending_at(horizon), discount)[0], clocked.value, True
    unlimited = best_policy(table, discount)[0]
    search.offer(np.where(unlimited.any(axis=1), unlimited.argmax(axis=1), clocked.actions))
    proven = not search.is_beaten_by(clocked) or search.branch_and_bound()
    return one_hot(search.best, table.actions), clocked.value, proven


class _Search:
    """Keeps the `best` stationary policy that it has been offered."""

    def __init__(self, table: Table, discount: float, horizon: int) -> None:
        self._table, self._horizon, model = table, horizon, Chain.of(table)
        matrix, finite = model.transitions, np.isfinite(model.rewards)
        self._edges = Edges(matrix.indptr, matrix.indices, discount * matrix.data)
        self._rewards = np.where(finite, model.rewards, 0.0)
        sizes = np.abs(self._rewards[self._rewards != 0])
        self._scale = float(np.median(sizes)) if len(sizes) else 0.0
        self.usable: Bools = finite.reshape(-1, table.actions)[table.entries]
        self.best: Ints = np.zeros(0, np.int64)
        self._value, self._work = -np.inf, 0

    def plan(self, allowed: Bools) -> _Plan:
        table = self._table
        kept = min(self._horizon, max(1, _MOST_KEPT_VALUES // len(self._rewards)))
        value, by_state, work = _induct(
            self._edges, self._rewards, allowed[table.shown], table.start, self._horizon, kept
        )
        self._work += work + _WORK_PER_CALL
        regrets = np.zeros(allowed.shape)
        np.add.at(regrets, table.shown, by_state)
        return _Plan(value, regrets, np.where(allowed, regrets, np.inf).argmin(axis=1))

    def is_beaten_by(self, plan: _Plan) -> bool:
        return plan.value > self._value + ROUNDING * (abs(plan.value) + 1e-3 * self._scale)

    def offer(self, actions: Ints) -> None:
        plan = self.plan(one_hot(actions, self._table.actions) > 0)
        if self.is_beaten_by(plan):
            self.best, self._value = actions, plan.value

    def branch_and_bound(self) -> bool:
        """Fix one state's action after another. Say whether the search was completed."""
        pending = [self.usable]
        while pending and self._work < MOST_WORK:
            allowed = pending.pop()
            plan, undecided = self.plan(allowed), allowed.sum(axis=1) > 1
            if self.is_beaten_by(plan):
                self.offer(plan.actions)
            if self.is_beaten_by(plan) and undecided.any():
                # The state whose best action depends most on the clock.
                losses = plan.regrets[np.arange(len(allowed)), plan.actions]
                state = np.where(undecided, losses, -np.inf).argmax()
                for action in np.argsort(-plan.regrets[state]):
                    if allowed[state, action]:
                        pending.append(allowed.copy())
                        pending[-1][state] = np.arange(allowed.shape[1]) == action
        return not pending


@njit(cache=True)
def _induct(
    edges: Edges, rewards: Floats, allowed: Bools, start: Floats, horizon: int, kept: int
) -> tuple[float, Floats, int]:
    """Give the best value with a clock, each pair's regret under that play, and the work done.

    The edges' probabilities include the discount. The value is exact. The regrets only guide a
    search, so with more than `kept` steps left they make do with the values of the whole horizon.
    """
    (states, actions), (bounds, following, probabilities) = allowed.shape, edges
    pair_values, choices = np.empty((kept, states, actions)), np.zeros((kept, states), np.int32)
    values, work = np.zeros(states), 0
    for left in range(horizon):
        later, values, last = values, np.zeros(states), min(left, kept - 1)
        for state in range(states):
            best = -np.inf
            for action in range(actions):
                pair = state * actions + action
                value = rewards[pair]
                for row in range(np.uint64(bounds[pair]), np.uint64(bounds[pair + 1])):
                    value += probabilities[row] * later[np.uint32(following[row])]
                pair_values[last, state, action] = value
                if allowed[state, action] and value > best:
                    values[state] = best = value
                    choices[last, state] = action
        work += len(rewards) + len(following)
        if (values == later).all():
            break

    # Every state is given a faint visit at the outset, so that those off the route get an action.
    present, regrets = start + 1e-12, np.zeros((states, actions))
    for left in range(horizon - 1, -1, -1):
        now, arriving = min(left, last), np.zeros(states)
        for state in range(states):
            if present[state] > 1e-18:
                choice = choices[now, state]
                for action in range(actions):
                    loss = pair_values[now, state, choice] - pair_values[now, state, action]
                    regrets[state, action] += present[state] * loss
                pair = state * actions + choice
                for row in range(bounds[pair], bounds[pair + 1]):
                    arriving[following[row]] += present[state] * probabilities[row]
        present, work = arriving, work + len(rewards)
        if not present.any():
            break
    return float((start * values).sum()), regrets, work
