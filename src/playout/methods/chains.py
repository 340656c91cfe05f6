"""A transition table as sparse matrices, and the linear algebra that exact answers need."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import bicgstab, spsolve

from playout.core.arrays import Bools, Floats
from playout.core.table import END, Table

_ALWAYS_DIRECT = 2000


@dataclass(frozen=True)
class Chain:
    """Where each row leads, what it pays on average, and its chance of ending the episode.

    A row is a state and action for a whole table, and a state once a policy has been applied.
    """

    moves: sparse.csr_array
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
        """Mix each state's rows by the weights in `policy`, which has a row for each state."""
        states, actions = (index.astype(np.int32) for index in np.nonzero(policy))
        where = (states, states * np.int32(policy.shape[1]) + actions)
        mix = sparse.csr_array((policy[states, actions], where), shape=(len(policy), policy.size))
        return Chain(mix @ self.moves, mix @ self.rewards, mix @ self.ending)

    def steps_to(self, targets: Bools) -> Floats:
        """Give each state's fewest steps to a target; infinity if it cannot reach one."""
        return _distances(self.moves.T, targets)

    def steps_from(self, origins: Bools) -> Floats:
        return _distances(self.moves, origins)

    def reaches(self, targets: Bools) -> Bools:
        return np.isfinite(self.steps_to(targets))

    def may_never_end(self) -> Bools:
        return self.reaches(~self.reaches(self.ending > 0))

    def values(self, discount: float, among: Bools) -> Floats:
        """Solve V = R + discount * P V on states that lead only to each other; 0 elsewhere."""
        values, rewards = np.zeros(len(among)), self.rewards[among]
        if not rewards.any():
            return values
        system = sparse.eye_array(len(rewards)) - discount * self.moves[among][:, among]
        values[among] = _solve(system.tocsc(), rewards)
        return values


def _distances(graph: sparse.sparray, origins: Bools) -> Floats:
    if not origins.any():
        return np.full(len(origins), np.inf)
    found = dijkstra(graph, indices=np.flatnonzero(origins), unweighted=True, min_only=True)
    return np.asarray(found)


def _solve(system: sparse.csc_array, rewards: Floats) -> Floats:
    # A large chain that mixes fast fills a direct solver's memory, but suits an iterative one.
    # One that mixes slowly, such as a grid, is the other way round.
    if len(rewards) > _ALWAYS_DIRECT:
        scale = np.abs(rewards).max()
        with np.errstate(all="ignore"):
            guess = bicgstab(system, rewards / scale, rtol=1e-15, maxiter=200)[0] * scale
            if np.abs(system @ guess - rewards).max() <= 1e-14 * np.abs(guess).max():
                return np.asarray(guess)
    return np.asarray(spsolve(system, rewards))
