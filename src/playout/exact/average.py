"""The long-run reward per step, exactly, and the policy that has the most.

A policy's gain g and bias h solve g = P g and g + h = R + P h. Nothing here takes a limit of powers
of P, so a periodic chain needs no care; and each closed class of states has a gain of its own.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from playout.core.arrays import Bools, Floats, Ints, one_hot
from playout.core.errors import InputError
from playout.core.table import Table
from playout.exact.chains import Chain
from playout.exact.optimal import ROUNDING
from playout.exact.values import Exact


def average_values(table: Table, probabilities: Floats) -> Exact:
    """Give a policy's gain from each state, and after each action. It is NaN where it may end."""
    model, policy, starts = Chain.of(table), probabilities[table.shown], table.start > 0
    chain = model.under(policy)
    met = np.isfinite(chain.steps_from(starts))
    _refuse_ending((chain.ending > 0) & met, "Under this policy an episode")
    known = ~chain.reaches(np.isnan(chain.rewards) | (chain.ending > 0))
    gains = np.full(len(known), np.nan)
    if known.any():
        gains[known] = _gain_and_bias(_among(chain, known, known))[0]
    pairs = np.where(model.ending > 0, np.nan, model.transitions @ gains).reshape(policy.shape)
    start = float(table.start[starts] @ gains[starts])
    return Exact(start, gains[table.entries], pairs[table.entries])


def best_for_average(table: Table) -> Floats:
    """Give, by state code, the policy with the greatest gain from every state that never ends."""
    model, actions = Chain.of(table), table.actions
    anywhere = model.under(np.ones((len(table.shown), actions)))
    _refuse_ending((anywhere.ending > 0) & table.reachable(), "An episode")
    known = ~anywhere.reaches((anywhere.ending > 0) | ~np.isfinite(anywhere.rewards))
    probabilities = np.zeros((len(known), actions))
    model = _among(model, np.repeat(known, actions), known)
    probabilities[known] = one_hot(_iterate(model, actions), actions)
    return probabilities[table.entries]


def _gain_and_bias(chain: Chain) -> tuple[Floats, Floats]:
    """Solve a chain that never ends. The bias is 0 in the first state of each closed class."""
    _, classes = connected_components(chain.transitions, connection="strong")
    rows, columns = chain.transitions.nonzero()
    transient = np.isin(classes, classes[rows[classes[rows] != classes[columns]]])
    first = np.unique(classes, return_index=True)[1][classes]
    states = np.arange(len(classes))
    is_first = first == states

    # The first state's bias is known, so its place among the unknowns goes to the class's gain.
    others = np.flatnonzero(~is_first)
    less_gain = sparse.csr_array(
        (-np.ones(len(others)), (others, first[others])), chain.transitions.shape
    )
    transitions = sparse.csr_array(
        chain.transitions @ sparse.diags_array(1.0 * ~is_first) + less_gain
    )
    solved = replace(chain, transitions=transitions).values(1, ~transient)
    gain, bias = np.where(transient, 0, solved[first]), np.where(is_first, 0, solved)
    if transient.any():
        least = gain[~transient].min()  # Measured from this, a single gain stays exact.
        above = chain.transitions @ np.where(transient, 0, gain - least)
        gain[transient] = least + replace(chain, rewards=above).values(1, transient)[transient]
        on_the_way = chain.rewards - gain + chain.transitions @ bias
        bias += replace(chain, rewards=on_the_way).values(1, transient)
    return gain, bias


def _iterate(model: Chain, width: int) -> Ints:
    """Improve a policy until it is stable: for a better gain, and failing that a better bias."""
    actions: Ints = model.rewards.reshape(-1, width).argmax(axis=1)
    states, seen = np.arange(len(actions)), set[int]()
    # Only rounding can bring an earlier policy back, and then the policies between are as good.
    while (mark := hash(actions.tobytes())) not in seen:
        seen.add(mark)
        gain, bias = _gain_and_bias(model.under(one_hot(actions, width)))
        scores = (model.transitions @ gain).reshape(-1, width)
        best = scores >= scores.max(axis=1, keepdims=True) - ROUNDING * np.abs(gain).max()
        if best[states, actions].all():
            scores = np.where(best, model.backup(bias, 1).reshape(-1, width), -np.inf)
            sizes = (np.abs(model.rewards) + model.transitions @ np.abs(bias)).reshape(-1, width)
            best = scores >= (scores.max(axis=1) - ROUNDING * sizes[states, actions])[:, None]
        actions = np.where(best[states, actions], actions, scores.argmax(axis=1))
    return actions


def _among(chain: Chain, rows: Bools, states: Bools) -> Chain:
    """Keep some rows that lead only to these states, and make each sum to 1 despite rounding."""
    transitions = chain.transitions[rows][:, states]
    transitions = sparse.csr_array(sparse.diags_array(1 / transitions.sum(axis=1)) @ transitions)
    return Chain(transitions, chain.rewards[rows], chain.ending[rows])


def _refuse_ending(ending: Bools, subject: str) -> None:
    if ending.any():
        raise InputError(
            f"{subject} can end, and --average needs a task that never does. Leave it out for the "
            "return of an episode, or make the task begin again in place of ending."
        )
