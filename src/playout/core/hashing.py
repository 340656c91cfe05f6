"""The one hash table of compiled code, and the hash that turns a counter into random bits."""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from playout.core.arrays import GOLDEN, Ints
from playout.core.jit import njit
from playout.core.storing import stored


@njit(cache=True, inline="always")
def mix(bits: Any) -> Any:
    """SplitMix64's output function, which turns multiples of `GOLDEN` into random bits."""
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return bits ^ (bits >> uint64(31))


@stored("hashed keys", 1, "size", "keys", "slots")
class Entries(NamedTuple):
    """A `HashTable` as kernels take it. A thread may go on using it while the table grows."""

    size: int
    keys: Ints
    """By code. The first `size` are in use."""
    slots: Ints
    """Codes plus 1, placed by open addressing. Any above `size` were added later."""

    @classmethod
    def empty(cls, capacity: int) -> "Entries":
        return cls(0, np.empty(capacity, np.int64), np.zeros(3 * capacity, np.int32))


@stored("hash table", 1, "entries")
class HashTable:
    """Gives 64-bit keys the codes 0, 1, 2 and so on, in the order in which they are first added."""

    def __init__(self, capacity: int = 1024) -> None:
        self.entries = Entries.empty(capacity)

    def __len__(self) -> int:
        return self.entries.size

    @property
    def keys(self) -> Ints:
        """Each code's key."""
        return self.entries.keys[: len(self)]

    def add(self, keys: Ints) -> Ints:
        """Give each key's code, which is a new one if need be."""
        keys, codes, done = np.ascontiguousarray(keys, np.int64), np.empty(len(keys), np.int32), 0
        while True:
            done, size = _add(self.entries, keys, codes, done)
            self.entries = self.entries._replace(size=size)
            if done == len(keys):
                return codes
            known, self.entries = self.keys, Entries.empty(2 * size)
            self.add(known)


@njit(cache=True, forceinline=True, _nrt=False)  # Counting references would cost more than it does.
def find(keys: Ints, slots: Ints, size: int, key: Any) -> tuple[int, Any]:
    """Give a key's code and its slot; or else -1, and the free slot where it belongs."""
    slot = (uint64(key) * GOLDEN >> uint64(32)) * uint64(len(slots)) >> uint64(32)
    code = slots[slot] - 1
    while 0 <= code < size and keys[uint64(code)] != key:
        slot = (slot if slot else uint64(len(slots))) - uint64(1)
        code = slots[slot] - 1
    return code if code < size else -1, slot


@njit(cache=True, nogil=True)
def _add(entries: Entries, new: Ints, codes: Ints, first: int) -> tuple[int, int]:
    """Code the keys from `first` on, until the table is full. Give how far it got, and the size."""
    size, keys, slots = entries
    for row in range(first, len(new)):
        code, slot = find(keys, slots, size, new[row])
        if code < 0:
            if size == len(keys):
                return row, size
            code, size = size, size + 1
            keys[code], slots[slot] = new[row], size
        codes[row] = code
    return len(new), size
