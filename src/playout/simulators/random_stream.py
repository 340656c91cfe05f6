"""The `rng` of a simulator: a NumPy generator that is cheap to seed anew for each episode.

Two kinds of single draw have quicker methods than NumPy's. Compiled code uses the same functions.
"""

import ctypes
import math
from typing import Any

import numpy as np
from numba import uint64

from playout.core.arrays import GOLDEN, Ints
from playout.core.hashing import mix
from playout.core.jit import njit

POLICY_STREAM = 0xD1B54A32D192ED03
"""An episode's seed, with these bits flipped, is that of its policy's draws."""
FEW_CHOICES = 1 << 31
"""`below` serves counts under this."""
SMALL_MEAN = 30
"""`poisson_by_inversion` serves means under this. Its time grows with the mean."""

_REALS = int, float, np.integer, np.floating
_RECIPROCALS = tuple(1 / count for count in range(1, 129))
"""A Poisson count of a small mean passes their number with a probability under 1e-38."""


def high_bits(rng: Any) -> int:
    """Give the first 32 bits of a draw."""
    return int(rng.random() * (1 << 32))


def below(rng: Any, count: int) -> int:
    """Draw a whole number from 0, by Lemire's method. NumPy's branches on a spare half draw."""
    while count > 1:
        product = high_bits(rng) * count
        rest = product & 0xFFFFFFFF
        if rest >= count or rest >= (1 << 32) % count:
            return product >> 32
    return 0


def poisson_by_inversion(rng: Any, mean: float) -> int:
    """It takes one draw, where NumPy takes one for each unit of the count."""
    while True:  # Rounding may leave a draw beyond the sum of all the probabilities.
        left, probability = rng.random(), math.exp(-mean)
        for count in range(len(_RECIPROCALS)):
            if left < probability:
                return count
            left -= probability
            probability *= mean * _RECIPROCALS[count]


class PlainGenerator(np.random.Generator):
    """Gives single draws as Python's numbers. NumPy's wrap round, and their True + True is True."""

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        least, end = (0, low) if high is None else (low, high)
        is_single = size is None and isinstance(least, _REALS) and isinstance(end, _REALS)
        if is_single and (dtype is np.int64 or dtype is int):
            count = int(end) - int(least) + endpoint
            if 0 < count < FEW_CHOICES:
                return int(least) + below(self, count)
        return plain_number(super().integers(low, high, size, dtype, endpoint))

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        if size is None and isinstance(lam, _REALS) and 0 <= lam < SMALL_MEAN:
            return poisson_by_inversion(self, float(lam))
        return super().poisson(lam, size)

    def __deepcopy__(self, memo: Any) -> "PlainGenerator":
        """A state may keep the generator. A copy of it would repeat the episode's draws."""
        return self

    def choice(self, *arguments: Any, **keywords: Any) -> Any:
        return plain_number(super().choice(*arguments, **keywords))


def plain_number(value: Any) -> Any:
    if isinstance(value, np.integer):
        return int(value)  # Far quicker than `item`.
    if isinstance(value, np.floating):
        return float(value)
    return bool(value) if isinstance(value, np.bool_) else value


class RandomStream:
    """A generator whose state compiled code and plain Python both read and write."""

    def __init__(self) -> None:
        self.rng = PlainGenerator(np.random.SFC64(0))
        address = self.rng.bit_generator.ctypes.state_address
        self.words = np.ctypeslib.as_array((ctypes.c_uint64 * 5).from_address(address))
        """SFC64's own memory: three words of state, a counter, and a spare half draw."""

    def reseed(self, seed: int) -> None:
        seed_words(self.words, 0, np.uint64(seed))


@njit(cache=True, forceinline=True, _nrt=False)
def seed_words(words: Ints, at: int, seed: Any) -> None:
    """Fill a generator's state by SplitMix64."""
    for word in range(3):
        words[at + word] = mix(seed + uint64(word + 1) * GOLDEN)
    words[at + 3], words[at + 4] = 1, 0


def episode_seed(seed: int, episode: int) -> int:
    return int(mix(np.uint64((seed + episode * int(GOLDEN)) % 2**64)))
