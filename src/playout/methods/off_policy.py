"""Off-policy control by incremental weighted importance sampling (Sutton and Barto, 5.7)."""

import numpy as np
from numba import njit

from playout.core.arrays import Floats, Ints

_NEGLIGIBLE = 1e-100
"""A weight whose square, once faded, could underflow."""


@njit(cache=True, nogil=True, inline="always")
def _target_probability(values: Floats, state: int, action: int) -> float:
    """The target is greedy, and breaks a tie at random each time."""
    tied = 0
    for other in range(values.shape[1]):
        if values[state, other] > values[state, action]:
            return 0.0
        tied += values[state, other] == values[state, action]
    return 1 / tied


@njit(cache=True, nogil=True)
def importance_weights(
    steps: tuple[Ints, Ints, Floats, Floats, Ints],
    bounds: Ints,
    window: int,
    values: Floats,
    totals: Floats,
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
            ratio *= _target_probability(values, states[step], actions[step]) / chances[step]
            weights[step] = ratio

        ratio = 1.0
        for step in range(cut - 1, first - 1, -1):
            state, action, weight = states[step], actions[step], ratio
            if end > cut and step > first:
                weight *= weights[min(end, step + window) - 1]
            if weight > _NEGLIGIBLE:
                weights[step] = weight
                old = values[state, action] if totals[state, action] else 0.0
                totals[state, action] += weight
                values[state, action] = old + weight / totals[state, action] * (returns[step] - old)
            ratio *= _target_probability(values, state, action) / chances[step]
            if ratio == 0:
                break
        weights[cut:end] = 0
    return weights
