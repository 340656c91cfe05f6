"""Whether neighbours in a series are more alike than independent draws would be."""

import numpy as np

from playout.core.arrays import Floats
from playout.stats.intervals import ReturnRange

_BLOCKS = (2, 8, 32, 128)
_FEWEST_UNUSUAL = 20
_ERRORS, _INFLATION = 4.5, 0.25


def is_serially_dependent(values: Floats) -> bool:
    """Say whether the sums of consecutive blocks clearly vary more than independence allows.

    It takes ranks, and measures the excess against its own spread over the blocks. So neither heavy
    tails nor a few rare values that meet by chance can pass for dependence.
    """
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if ReturnRange.of(values).is_point or len(values) - counts.max() < _FEWEST_UNUSUAL:
        return False
    centred = (counts.cumsum() - counts / 2)[places] / len(values) - 0.5  # The ranks.
    for size in _BLOCKS:
        blocks = centred[: len(centred) // size * size].reshape(-1, size)
        squares = (blocks**2).sum(axis=1)
        excess = blocks.sum(axis=1) ** 2 - squares
        if excess.sum() > max(_ERRORS * np.linalg.norm(excess), _INFLATION * squares.sum()):
            return True
    return False
