"""Value iteration (Sutton and Barto, section 4.4) for a bounded number of sweeps."""

from typing import NamedTuple

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.core.jit import njit

_CONVERGED = 1e-8


class Edges(NamedTuple):
    """The transitions between states, in any order. What a pair's probabilities lack is an end."""

    pairs: Ints
    """A state's code times the number of actions, plus the action's."""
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
    reference: int,
) -> None:
    """Bring `values` nearer the best, in place. A reward of minus infinity bars an action.

    A state is worth at least its entry in `stops`, which is what it pays to stop there. A discount
    of 1 asks for the long run, and the values are then relative to that of the `reference` state.
    """
    states, actions = rewards.shape
    ahead, gain = np.zeros(states * actions), 0.0
    # Half steps keep a periodic chain from going round for ever (Puterman, section 8.5.4).
    rate = 0.5 if discount == 1 else 1.0
    for _ in range(sweeps):
        for row in range(len(edges.pairs)):
            ahead[edges.pairs[row]] += edges.probabilities[row] * values[edges.following[row]]
        moved = False
        for turn in range(reference, reference + states):
            state = turn if turn < states else turn - states
            best = stops[state]
            for action in range(actions):
                pair = state * actions + action
                best, ahead[pair] = max(best, rewards[state, action] + discount * ahead[pair]), 0.0
            if best > -np.inf:
                if discount == 1 and state == reference:
                    gain = best - values[state]
                change = best - gain - values[state]
                moved |= abs(change) > _CONVERGED * abs(best)
                values[state] += rate * change
        if not moved:
            return
