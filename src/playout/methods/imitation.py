"""The logged player's policy, as well as a log can tell it."""

import numpy as np

from playout.core.arrays import Floats
from playout.logs.log import Log
from playout.methods.players import frequencies, stated_probabilities


def imitate(log: Log) -> Floats:
    """Give action probabilities by state, and zeros for a state that was never visited."""
    counts = log.pair_counts()
    counted = frequencies(counts)
    if log.log_probabilities is None:
        return counted
    # Logged probabilities that never vary are the policy itself. What they leave goes evenly to
    # the actions that were not seen.
    untried = counts == 0
    known = np.where(untried, 0, stated_probabilities(log, log.log_probabilities, counts))
    rest = np.maximum(1 - known.sum(axis=1, keepdims=True), 0)
    whole = known + untried * rest / np.maximum(untried.sum(axis=1, keepdims=True), 1)
    total = whole.sum(axis=1, keepdims=True)
    fits = (np.abs(total - 1) < 0.01) & counts.any(axis=1, keepdims=True)
    return np.where(fits, np.where(whole < 1e-9, 0, whole / np.maximum(total, 0.5)), counted)
