"""Array types, numbers that many modules need, and room for states that are found as a run goes."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""2⁶⁴ over the golden ratio. Its multiples spread evenly over all 64-bit numbers."""
SLIGHTLY_OFF = 1e-6
"""A probability that a user gives may be off by this, through rounding."""
MOST_EXACT = 2.0**53
"""A float holds every whole number up to this."""
CELLS_AT_ONCE = 1_000_000
"""A table of states by actions is worked through in blocks of this size, to bound the memory."""

_Scalar = TypeVar("_Scalar", bound=np.generic)


def with_room(array: NDArray[_Scalar], rows: int) -> NDArray[_Scalar]:
    """Return `array`, or a zero-padded copy with at least `rows` rows.

    Growth is geometric, so adding rows one by one takes linear time.
    """
    if rows <= len(array):
        return array
    larger = np.zeros((max(rows, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def one_hot(choices: Ints, width: int) -> Floats:
    """Give a row for each choice, with all the probability in that column."""
    rows = np.zeros((len(choices), width))
    rows[np.arange(len(choices)), choices] = 1
    return rows


def logarithms(values: Floats) -> Floats:
    """Take logs of weights or probabilities, where 0 is expected and gives minus infinity."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def keep_pages() -> None:
    """Let batches reuse memory, where each would fault its pages in afresh at half the speed.

    Freeing one large block raises glibc's thresholds for handing memory back; see mallopt(3).
    """
    np.empty(30 << 20, np.uint8)
