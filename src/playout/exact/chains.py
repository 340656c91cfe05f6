"""A transition table as sparse matrices, and the linear algebra that exact answers need."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import bicgstab, spsolve, spsolve_triangular

from playout.core.arrays import Bools, Floats
from playout.core.table import END, Table

MOST_WORK = 300_000_000
"""Transitions that can be looked at in about a second."""
ALWAYS_DIRECT = 2000
_MOST_TERMS = 10_000


@dataclass(frozen=True)
class Chain:
    """Where each row leads, what it pays on average, and its probability of ending the episode.

    A row is a state and action for a whole table, and a state once a policy has been applied.
    """

    transitions: sparse.csr_array
    rewards: Floats
    ending: Floats

    @classmethod
    def of(cls, table: Table) -> "Chain":
        shape = (len(table.offsets) - 1, len(table.shown))
        on = table.following != END
        where = (table.pairs[on].astype(np.int32), table.following[on])
        return cls(
            sparse.csr_array((table.probabilities[on], where), shape=shape),
            np.bincount(table.pairs, table.probabilities * table.rewards).astype(float),
            np.bincount(table.pairs, table.probabilities * ~on).astype(float),
        )

    def under(self, policy: Floats) -> "Chain":
        """Mix each state's rows by the weights in `policy`, which has a row for each state.

        The reward is NaN in a state that has no action, or whose reward is not finite.
        """
        states, actions = (index.astype(np.int32) for index in np.nonzero(policy))
        where = (states, states * np.int32(policy.shape[1]) + actions)
        mix = sparse.csr_array((policy[states, actions], where), shape=(len(policy), policy.size))
        rewards = mix @ self.rewards
        rewards[~policy.any(axis=1) | ~np.isfinite(rewards)] = np.nan
        return Chain(mix @ self.transitions, rewards, mix @ self.ending)

    def backup(self, later: Floats, discount: float) -> Floats:
        """Give each row's value, from the values of the states that follow it."""
        return np.asarray(self.rewards + discount * (self.transitions @ later))

    def sweeps(self, discount: float, horizon: int) -> Iterator[Floats]:
        """Give the states' values with 0, 1, and so on up to `horizon` steps left."""
        values = np.zeros(len(self.rewards))
        yield values
        for _ in range(horizon):
            values = self.backup(values, discount)
            yield values

    def steps_to(self, targets: Bools) -> Floats:
        """Give each state's fewest steps to a target; infinity if it cannot reach one."""
        return _distances(self.transitions.T, targets)

    def steps_from(self, origins: Bools) -> Floats:
        return _distances(self.transitions, origins)

    def reaches(self, targets: Bools) -> Bools:
        return np.isfinite(self.steps_to(targets))

    def may_never_end(self) -> Bools:
        return self.reaches(~self.reaches(self.ending > 0))

    def values(self, discount: float, among: Bools) -> Floats:
        """Solve V = R + discount * P V on states that lead only to each other; 0 elsewhere."""
        values, rewards = np.zeros(len(among)), self.rewards[among]
        if not rewards.any():
            return values
        transitions = self.transitions if among.all() else self.transitions[among][:, among]
        values[among] = _solve(discount * transitions, rewards)
        return values


def _distances(graph: sparse.sparray, origins: Bools) -> Floats:
    if not origins.any():
        return np.full(len(origins), np.inf)
    found = dijkstra(graph, indices=np.flatnonzero(origins), unweighted=True, min_only=True)
    return np.asarray(found)


def _solve(transitions: sparse.csr_array, rewards: Floats) -> Floats:
    """Solve V = R + M V.

    A direct solver suits a chain that is like a grid or a line, but fills memory on a large one
    that mixes well. So a large one is solved by substitution if it only leads forwards, as with a
    clock; by a series if its episodes are short; and by a Krylov solver if it mixes.
    """
    system = (sparse.eye_array(len(rewards)) - transitions).tocsc()
    if len(rewards) > ALWAYS_DIRECT:
        if not sparse.tril(transitions, -1).nnz:
            return np.asarray(spsolve_triangular(system, rewards, lower=False))
        if (summed := _power_series(transitions, rewards)) is not None:
            return summed
        scale = np.abs(rewards).max()
        with np.errstate(all="ignore"):
            guess = bicgstab(system, rewards / scale, rtol=1e-14, maxiter=200)[0] * scale
            if np.abs(system @ guess - rewards).max() <= 1e-13 * np.abs(guess).max():
                return np.asarray(guess)
    return np.asarray(spsolve(system, rewards))


def _power_series(transitions: sparse.csr_array, rewards: Floats) -> Floats | None:
    """Sum R + M R + M M R + ..., unless the terms shrink too slowly."""
    total, term = rewards.copy(), rewards
    size = np.abs(term).sum()
    for _ in range(_MOST_TERMS // 25):
        for _ in range(25):
            term = transitions @ term
            total += term
        before, size = size, np.abs(term).sum()
        if np.abs(term).max() <= 1e-14 * np.abs(total).max():
            return total
        if size > 0.9 * before:
            break
    return None
