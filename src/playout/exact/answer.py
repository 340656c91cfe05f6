"""A policy's exact values, or the best policy's, as an answer."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from playout.core.arrays import Bools, Floats
from playout.core.catalog import legal_actions
from playout.core.episodes import LONGEST_EPISODE
from playout.core.errors import at_step
from playout.exact.average import average_values, best_for_average
from playout.exact.chains import Chain
from playout.exact.finite_horizon import best_stationary
from playout.exact.optimal import best_policy
from playout.exact.values import Exact, exact_values
from playout.notes.base import Note
from playout.notes.exact import BetterWithClock, MayNeverEnd, NoBestPolicy
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.policies.table import PolicyTable
from playout.results.answer import Answer
from playout.results.labelling import values_of
from playout.results.values import Estimate, Values
from playout.sources.base import Tabular
from playout.sources.faults import bad_reward, spell_pair, unusable

_AUDIT_VISITS = 100


def solve_table(
    source: Tabular, policy: Policy | None, discount: float, horizon: int | None, average: bool
) -> tuple[Answer, PolicyTable]:
    """Give the values and the table of a policy, or of the best one if none is given."""
    table, steps = source.table, horizon if (horizon or 0) <= LONGEST_EPISODE else None
    values: Callable[[Floats], Exact] = partial(average_values, table)
    if not average:
        values = partial(exact_values, table, discount=discount, horizon=steps)
    if policy is not None:
        coded = CodedPolicy.asking(policy, source)
        coded.audit(np.bincount(table.shown, table.reachable()) * _AUDIT_VISITS)
        if np.isnan((exact := values(coded.probabilities)).start):
            _check_policy(source, coded, steps)
        return _answer(source, exact, MayNeverEnd()), coded.table(source)

    _check_rewards(source, table.earliest[table.pairs // table.actions] < (steps or np.inf))
    if average:
        best = best_for_average(table)
        answer = _answer(source, values(best), MayNeverEnd())
    elif steps:
        best, with_clock, proven = best_stationary(table, discount, steps)
        exact = values(best)
        as_good = math.isclose(exact.start, with_clock, rel_tol=1e-9, abs_tol=1e-12)
        answer = _answer(source, exact, MayNeverEnd()).adding(
            [] if as_good else [BetterWithClock(with_clock, proven)],
            {"value_with_clock": with_clock, "proven_best": proven},
        )
    else:
        best, cannot_end = best_policy(table, discount)
        answer = _answer(source, values(best), NoBestPolicy(cannot_end))
    legal = legal_actions(source.labels, table.actions)  # A lacking action stands for the first.
    lacking, best = (best * ~legal).sum(axis=1), best * legal
    best[np.arange(len(best)), legal.argmax(axis=1)] += lacking
    return answer, PolicyTable.of(source, best)


def _answer(source: Tabular, exact: Exact, if_unknown: Note) -> Answer:
    def exactly(values: Floats, by_action: bool) -> Values:
        return values_of(source, [values, np.zeros_like(values), values, values], None, by_action)

    pairs = np.where(legal_actions(source.labels, source.table.actions), exact.pairs, np.nan)
    tables = exactly(exact.states[:, None], by_action=False), exactly(pairs, by_action=True)
    if np.isnan(exact.start):
        return Answer(Estimate(), *tables, [if_unknown])
    return Answer(Estimate(exact.start, 0.0, exact.start, exact.start), *tables, [])


def _check_policy(source: Tabular, coded: CodedPolicy, horizon: int | None) -> None:
    """Raise where episodes first meet a state that has no action, or an unusable reward."""
    table, policy = source.table, coded.probabilities[source.table.shown]
    chain = Chain.of(table).under(policy)
    steps = np.where(np.isnan(chain.rewards), chain.steps_from(table.start > 0), np.inf)
    if steps.min() < (horizon or np.inf):
        state, step = steps.argmin(), int(steps.min())
        if not policy[state].any():
            raise at_step(coded.fault(table.shown[state]), step)
        here = (table.pairs // table.actions == state) & (policy.ravel()[table.pairs] > 0)
        _check_rewards(source, here, step)


def _check_rewards(source: Tabular, among: Bools, step: int | None = None) -> None:
    """Raise at the first unusable reward among the marked outcomes."""
    table = source.table
    bad = among & unusable(table.rewards)
    if bad.any():
        state, action = divmod(table.pairs[bad.argmax()], table.actions)
        where = spell_pair(source, table.shown[state], action)
        fault = bad_reward(where, float(table.rewards[bad.argmax()]))
        raise fault if step is None else at_step(fault, step)
