"""The `rng` of a simulator: a NumPy generator that is cheap to seed anew for each episode."""

import ctypes
from typing import Any

import numpy as np

from playout.core.arrays import GOLDEN

_WORD = 2**64 - 1
POLICY_STREAM = 0xD1B54A32D192ED03
"""An episode's seed, with these bits flipped, is that of its policy's draws."""


class PlainGenerator(np.random.Generator):
    """Gives single draws as Python's numbers. NumPy's wrap round, and their True + True is True."""

    def integers(self, *arguments: Any, **keywords: Any) -> Any:
        return plain_number(super().integers(*arguments, **keywords))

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
        """Fill the state by SplitMix64. The compiled loop does the same."""
        self.words[:] = *(_mix(seed + n * int(GOLDEN) & _WORD) for n in (1, 2, 3)), 1, 0


def episode_seed(seed: int, episode: int) -> int:
    return _mix(seed + episode * int(GOLDEN) & _WORD)


def _mix(bits: int) -> int:
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & _WORD
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & _WORD
    return bits ^ bits >> 31
