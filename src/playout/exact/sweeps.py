"""Value iteration (Sutton and Barto, section 4.4) for a bounded number of sweeps."""

from typing import NamedTuple

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.core.jit import njit

_CONVERGED = 1e-8


class Edges(NamedTuple):
    """The transitions between states. What a pair's probabilities lack is that of an end."""

    bounds: Ints
    """Pair `state * actions + action` has the rows from its bound up to the next."""
    following: Ints
    probabilities: Floats


@njit(cache=True, nogil=True)
def sweep(
    edges: Edges,
    rewards: Floats,
    stops: Floats,
    discount: float,
    values: Floats,
    sweeps: int,
    in_place: bool,
) -> None:
    """Bring `values` nearer the best. A reward of minus infinity bars an action.

    A state is worth at least its entry in `stops`, which is what it pays to stop there. Sweeps
    `in_place` converge sooner, and any others look exactly one step further each. A discount of 1
    asks for the long run, in which only the differences between values have a meaning.
    """
    (states, actions), (bounds, following, probabilities) = rewards.shape, edges
    # Half steps keep a periodic chain from going round for ever (Puterman, section 8.5.4).
    rate = 0.5 if discount == 1 else 1.0
    for turn in range(sweeps):
        earlier, moved = values if in_place else values.copy(), False
        for place in range(states):
            state = place if turn % 2 else states - 1 - place
            best = stops[state]
            for action in range(actions):
                if rewards[state, action] > -np.inf:
                    pair, ahead = state * actions + action, 0.0
                    for row in range(np.uint64(bounds[pair]), np.uint64(bounds[pair + 1])):
                        ahead += probabilities[row] * earlier[np.uint32(following[row])]
                    best = max(best, rewards[state, action] + discount * ahead)
            if best > -np.inf:
                moved |= abs(best - values[state]) > _CONVERGED * abs(best)
                values[state] += rate * (best - values[state])
        if not moved:
            return
