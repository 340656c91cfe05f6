"""The best stationary policy with no time limit, by policy iteration (Sutton and Barto, 4.3).

At discount 1 only policies that surely end their episodes compete. Iteration that starts from
one, and changes an action only for a strictly better one, stays among them unless some loop
pays on average. Then no policy is best: another lap always gains.
"""

from dataclasses import replace

import numpy as np

from playout.core.arrays import Bools, Floats, Ints, one_hot
from playout.core.table import Table
from playout.exact.chains import ALWAYS_DIRECT, Chain

ROUNDING = 1e-10
"""Values that differ by no more than this share count as equal."""


def best_policy(table: Table, discount: float) -> tuple[Floats, bool]:
    """Give the best policy, and whether no policy surely ends the episode from the start.

    The policy is by state code, with zeros where none is best. Of equally good ones, it is the one
    that ends its episodes soonest.
    """
    model, starts = Chain.of(table), table.start > 0
    allowed = np.isfinite(model.rewards).reshape(-1, table.actions)
    model = replace(model, rewards=np.where(allowed.ravel(), model.rewards, 0.0))
    ending, actions = _surely_ending(model, allowed)
    if discount == 1:
        allowed = ending
    cannot_end = not allowed[starts].any(axis=1).all()

    while True:
        best, tied, looping = _iterate(model, discount, allowed, actions)
        if not looping.any():
            break
        allowed = allowed & ~model.under(allowed.astype(float)).reaches(looping)[:, None]

    step_costs = replace(model, rewards=np.full(len(model.rewards), -1.0))
    best = _iterate(step_costs, discount, tied, best)[0]
    return _as_policy(best, allowed)[table.entries], cannot_end


def _surely_ending(model: Chain, allowed: Bools) -> tuple[Bools, Ints]:
    """Give the actions that keep an ending certain, and a policy among them that heads for it."""
    while True:
        chain = model.under(allowed.astype(float))
        steps = chain.steps_to(chain.ending > 0)
        risky = (model.transitions @ np.isinf(steps) > 0).reshape(allowed.shape)
        narrower = allowed & ~risky & np.isfinite(steps)[:, None]
        if (narrower == allowed).all():
            break
        allowed = narrower
    pairs, following = model.transitions.nonzero()
    advances = model.ending > 0
    advances[pairs[steps[following] < steps[pairs // allowed.shape[1]]]] = True
    expected = (model.transitions @ (np.nan_to_num(steps, posinf=0) + 1)).reshape(allowed.shape)
    expected[~(allowed & advances.reshape(allowed.shape))] = np.inf
    return allowed, expected.argmin(axis=1)


def _iterate(
    model: Chain, discount: float, allowed: Bools, actions: Ints
) -> tuple[Ints, Bools, Bools]:
    """Improve a policy until it is stable, or loops for ever.

    Gives its actions, the actions that are as good, and the states from which it loops.
    """
    states, live = np.arange(len(allowed)), np.count_nonzero(allowed, axis=1) > 0
    actions = np.where(allowed[states, actions], actions, allowed.argmax(axis=1))
    seen = set()
    while True:
        chain = model.under(_as_policy(actions, allowed))
        looping = live & chain.may_never_end() if discount == 1 else np.zeros_like(live)
        if looping.any():
            return actions, allowed, looping
        values = chain.values(discount, live)
        gains = np.where(allowed, model.backup(values, discount).reshape(allowed.shape), -np.inf)
        rounding = ROUNDING * (np.abs(chain.rewards) + chain.transitions @ np.abs(values))
        rounding += 1e-13 * _scales(chain, values)
        tied = allowed & (gains >= (gains.max(axis=1) - rounding)[:, None])
        stable = tied[states, actions] | ~live
        # Only rounding can bring a policy back, and then the policies between are as good.
        if stable.all() or hash(actions.tobytes()) in seen:
            tied[states, actions] = live
            return actions, tied, looping
        seen.add(hash(actions.tobytes()))
        actions = np.where(stable, actions, gains.argmax(axis=1))


def _scales(chain: Chain, values: Floats) -> Floats:
    """Give what each value's rounding error is a share of. A huge one upsets those before it."""
    sizes = np.abs(values)
    upset = chain.reaches(sizes > 1e-6 * sizes.max()) | (len(values) > ALWAYS_DIRECT)
    return np.asarray(np.where(upset, 1.0, 1e-6) * sizes.max())


def _as_policy(actions: Ints, allowed: Bools) -> Floats:
    return np.where(allowed.any(axis=1, keepdims=True), one_hot(actions, allowed.shape[1]), 0.0)
