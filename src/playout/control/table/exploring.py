"""Where a round's steps go: to pairs that need more counts, and to rivals that need a check."""

import math

import numpy as np

from playout.control.table.assessment import Assessment
from playout.control.table.branches import Groups
from playout.control.table.rounds import Rounds
from playout.core.arrays import one_hot

_EVEN_SHARE = 0.3
"""Of the restarts, or of a walk's actions: what goes to all alike, so that none is left out."""
_MOST_CHECKED, _USEFUL = 0.8, 300
"""The check gets up to that share of a round. It gets half as much if all the steps so far could
have given each open rival this many returns, since with fewer it can settle little. With a fixed
share, FrozenLake8x8 takes half as long again."""


def count_more(rounds: Rounds, found: Assessment, steps: int) -> None:
    """Play half from the usual start, and half wherever more tries would tell most."""
    soft, model = found.sampling_policy, found.model
    rounds.count(soft, steps - steps // 2, typical=True)
    if rounds.can_restart and not rounds.source.hides:
        startable = rounds.matters(len(soft))[:, None]
        even = model.legal * startable
        needs = found.closeness * startable
        wanted = _EVEN_SHARE * even / even.sum() + (1 - _EVEN_SHARE) * needs / (needs.sum() or 1)
        rounds.count_from(wanted, soft, steps // 2)
    else:  # Random play seldom gets far down a corridor of choices, but a route does.
        rounds.count(model.route(model.legal / (model.tries + 1))[0], steps // 2)


def check_rivals(rounds: Rounds, found: Assessment, steps: int) -> int:
    """Try the actions that are not yet ruled out, and say how many of a round's steps that took."""
    policy, evidence, legal = found.policy, found.bounds.evidence, found.model.legal
    undecided = (found.bounds.highs > found.tolerance) & rounds.matters(len(policy))[:, None]
    if not undecided.any():
        return 0
    chosen, visits = one_hot(policy, legal.shape[1]), rounds.played.visitation(len(policy))
    length = np.clip(visits.sum(), 1, rounds.return_limit.steps)
    returns_each = float(rounds.played.counts.work / length / undecided.sum())
    steps = math.ceil(steps * _MOST_CHECKED * returns_each / (returns_each + _USEFUL))
    wanted = (undecided | (chosen > 0)) & undecided.any(axis=1, keepdims=True)
    if rounds.can_restart:
        is_open, walker = wanted.any(axis=1), None
        shares = is_open / is_open.sum()
        if rounds.source.hides:
            even = _EVEN_SHARE * legal / legal.sum(axis=1, keepdims=True)
            walker = (1 - _EVEN_SHARE) * chosen + even
            np.divide(shares, np.maximum(visits, shares), out=shares, where=shares > 0)
        others = wanted & (np.arange(legal.shape[1]) != evidence.references[:, None])
        groups = Groups.of(evidence.references, others, shares)
        evidence.add(rounds.branch(policy, groups, walker, steps))
        return steps
    # The walk heads for the least checked pairs, and now and then departs on its way there.
    needs = wanted / (found.bounds.counts + 1)
    walker, arrived, nearness = found.model.route(needs)
    walker[arrived] = chosen[arrived]
    rates = np.maximum(2 * nearness / max(visits.sum(), 2), arrived / 2)  # So most walks depart.
    np.divide(needs * rates[:, None], needs.sum(axis=1, keepdims=True), out=needs, where=wanted)
    evidence.add(rounds.depart(policy, walker, needs, steps))
    return steps
