"""A policy's exact values, by dynamic programming (Sutton and Barto, section 4.1)."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from playout.core.arrays import Floats
from playout.core.table import Table
from playout.exact.chains import Chain


class Exact(NamedTuple):
    """Values by state code. One that does not exist is NaN."""

    start: float
    states: Floats
    pairs: Floats


def exact_values(
    table: Table, probabilities: Floats, discount: float, horizon: int | None
) -> Exact:
    """Evaluate a policy, given as action probabilities by state code (zeros where it has none).

    Under a horizon, a state's value is the expected return of that many steps from it, or of the
    steps that are left where the state tells the time. With none, at discount 1, a state from
    which the episode may never end has no value.
    """
    too_late = np.zeros(len(table.shown), bool)
    if horizon and horizon > 1 and table.tells_time(horizon):
        table, too_late = table.ending_at(horizon), table.earliest >= horizon
    model, policy = Chain.of(table), probabilities[table.shown]
    chain = model.under(policy)

    if horizon is None:
        known = ~chain.reaches(np.isnan(chain.rewards))
        if discount == 1:
            known &= ~chain.may_never_end()
        values = later = np.where(known, chain.values(discount, known), np.nan)
    else:
        for later, values in pairwise(chain.sweeps(discount, horizon)):
            if np.array_equal(values, later, equal_nan=True):
                break
    pairs = model.backup(later, discount).reshape(policy.shape)
    pairs[~np.isfinite(pairs)] = np.nan
    pairs[too_late] = values[too_late] = np.nan

    starts, shares = table.start > 0, _shares(table, chain, horizon)
    start = float(table.start[starts] @ values[starts])
    return Exact(start, shares @ values, shares @ pairs)


def _shares(table: Table, chain: Chain, horizon: int | None) -> sparse.csr_array:
    """Split each label, in a row, among the states that show it, as the policy's visits do."""
    visits = np.zeros(len(table.shown))
    if len(table.labels) < len(table.shown):
        present = table.start
        for _ in range(horizon or len(visits)):  # Hidden states come from card games, which end.
            visits += present
            present = present @ chain.transitions
            if not present.any():
                break
    visits[table.entries[np.bincount(table.shown, visits) == 0]] = 1
    shares, used = visits / np.bincount(table.shown, visits)[table.shown], np.flatnonzero(visits)
    shape = len(table.labels), len(visits)
    return sparse.csr_array((shares[used], (table.shown[used], used)), shape)
