"""Off-policy control by incremental weighted importance sampling (Sutton and Barto, 5.7)."""

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.core.jit import njit


@njit(cache=True, nogil=True, inline="always")
def _log_target(values: Floats, state: int, action: int) -> float:
    """Give the target's log probability. It is greedy, and breaks a tie at random each time."""
    tied = 0
    for other in range(values.shape[1]):
        if values[state, other] > values[state, action]:
            return -np.inf
        tied += values[state, other] == values[state, action]
    return 0.0 if tied == 1 else -float(np.log(tied))


@njit(cache=True, nogil=True)
def importance_weights(
    steps: tuple[Ints, Ints, Floats, Floats, Ints],
    bounds: Ints,
    window: int,
    values: Floats,
    log_totals: Floats,
    sampling_weights: Floats | None = None,
) -> Floats:
    """Run the book's algorithm over a batch, and give the log weight that it put on each step.

    `steps` holds each step's state, action, return, log behaviour probability and owner; an
    episode whose owner is negative is skipped. `values` and `log_totals` are the book's Q and log
    C, and change as it goes. Only the tail from an episode's last non-greedy action has weight.
    That starts from the episode's sampling weight, if a log gives one.
    """
    states, actions, returns, log_behavior, owners = steps
    log_weights = np.full(len(states), -np.inf)
    for episode in range(len(bounds) - 1):
        first, end = bounds[episode], bounds[episode + 1]
        if owners[first] < 0:
            continue
        cut = min(end, first + window)
        # A return that reaches into the run-on takes the ratios of those steps too.
        ratio = 0.0
        for step in range(cut, end):
            ratio += _log_target(values, states[step], actions[step]) - log_behavior[step]
            log_weights[step] = ratio

        ratio = 0.0 if sampling_weights is None else np.log(sampling_weights[episode])
        for step in range(cut - 1, first - 1, -1):
            state, action, weight = states[step], actions[step], ratio
            if end > cut and step > first:
                weight += log_weights[min(end, step + window) - 1]
            if weight > -np.inf:
                log_weights[step] = weight
                old = values[state, action] if log_totals[state, action] > -np.inf else 0.0
                log_totals[state, action] = np.logaddexp(log_totals[state, action], weight)
                share = np.exp(weight - log_totals[state, action])
                values[state, action] = old + share * (returns[step] - old)
            ratio += _log_target(values, state, action) - log_behavior[step]
            if ratio == -np.inf:
                break
        log_weights[cut:end] = -np.inf
    return log_weights
