"""Off-policy control by incremental weighted importance sampling (Sutton and Barto, 5.7)."""

import numpy as np
from numba import njit

from playout.core.arrays import Floats, Ints


@njit(cache=True, nogil=True, inline="always")
def _target_action(values: Floats, preferences: Floats, state: int) -> int:
    best = 0
    for action in range(1, values.shape[1]):
        gap = values[state, action] - values[state, best]
        if gap > 0 or (gap == 0 and preferences[state, action] > preferences[state, best]):
            best = action
    return best


@njit(cache=True, nogil=True)
def importance_weights(
    steps: tuple[Ints, Ints, Floats, Floats, Ints],
    bounds: Ints,
    window: int,
    values: Floats,
    totals: Floats,
    preferences: Floats,
) -> Floats:
    """Run the book's algorithm over a batch, and give the weight that it put on each step.

    `steps` holds each step's state, action, return, behaviour probability and owner; an episode
    whose owner is negative is skipped. `values` and `totals` are the book's Q and C, and change as
    it goes. The target is greedy, so only the tail from an episode's last other action has weight.
    """
    states, actions, returns, chances, owners = steps
    weights = np.zeros(len(states))
    for episode in range(len(bounds) - 1):
        first, end = bounds[episode], bounds[episode + 1]
        if owners[first] < 0:
            continue
        cut = min(end, first + window)
        # A return that reaches into the run-on takes the ratios of those steps too.
        ratio = 1.0
        for step in range(cut, end):
            if actions[step] != _target_action(values, preferences, states[step]):
                break
            ratio /= chances[step]
            weights[step] = ratio

        ratio = 1.0
        for step in range(cut - 1, first - 1, -1):
            state, action, weight = states[step], actions[step], ratio
            if end > cut and step > first:
                weight *= weights[min(end, step + window) - 1]
            if weight > 0:
                weights[step] = weight
                totals[state, action] += weight
                error = returns[step] - values[state, action]
                values[state, action] += weight / totals[state, action] * error
            if action != _target_action(values, preferences, state):
                break
            ratio /= chances[step]
        weights[cut:end] = 0
    return weights
