"""A simulator's state or observation: its form, and the same as a row of 8-byte words."""

import functools
import itertools
import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from playout.core.arrays import Ints
from playout.core.errors import InputError, TooLarge
from playout.core.spaces import numbers_in
from playout.simulators.random_stream import plain_number

MOST_PARTS = 256
NUMBERS = (int, float, np.integer, np.floating, np.bool_)
ARRAY, TUPLE = "array", "tuple"

PLAIN = {bool, int, float}
_WIDENING = "bif"


@dataclass(frozen=True)
class Layout:
    """A number takes a word, and an array as many as its bytes fill."""

    kind: str
    """`b` true or false, `i` a whole number, `f` a float, or else ARRAY or TUPLE."""
    parts: tuple["Layout", ...] = ()
    container: Any = tuple
    """Or a named tuple's class."""
    shape: tuple[int, ...] = ()
    dtype: str = ""

    @classmethod
    def of(cls, state: Any) -> "Layout":
        if isinstance(state, tuple):
            named = hasattr(state, "_fields")
            return cls(TUPLE, tuple(map(cls.of, state)), type(state) if named else tuple)
        if isinstance(state, np.ndarray):
            return cls(ARRAY, shape=state.shape, dtype=state.dtype.name)
        return cls(_kind(state))

    def widened(self, other: "Layout") -> "Layout":
        """Give the layout that holds both. Raises ValueError if they nest or measure otherwise."""
        if self.kind in _WIDENING and other.kind in _WIDENING:
            return Layout(max(self.kind, other.kind, key=_WIDENING.index))
        if (self.kind, self.shape) != (other.kind, other.shape):
            raise ValueError(other)
        if self.kind == ARRAY:
            return replace(self, dtype=np.result_type(self.dtype, other.dtype).name)
        pairs = zip(self.parts, other.parts, strict=True)
        return replace(self, parts=tuple(mine.widened(theirs) for mine, theirs in pairs))

    @functools.cached_property
    def leaves(self) -> tuple["Layout", ...]:
        """The numbers and the arrays, in order."""
        inner = (leaf for part in self.parts for leaf in part.leaves)
        return tuple(inner) if self.kind == TUPLE else (self,)

    @functools.cached_property
    def is_flat(self) -> bool:
        """Whether it is a number, or a tuple of numbers."""
        return all(part.kind in _WIDENING for part in self.parts or (self,))

    @functools.cached_property
    def kinds(self) -> str:
        """`b`, `i` or `f` for each number, those of arrays too."""
        if self.kind == ARRAY:
            return np.dtype(self.dtype).kind.replace("u", "i") * math.prod(self.shape)
        return "".join(part.kinds for part in self.parts) if self.kind == TUPLE else self.kind

    @functools.cached_property
    def words(self) -> int:
        if self.kind == ARRAY:
            return -(-len(self.kinds) * np.dtype(self.dtype).itemsize // 8)
        return sum(part.words for part in self.parts) if self.kind == TUPLE else 1

    @property
    def form(self) -> list[Any]:
        """The nesting, as a `Space` has it."""
        if self.kind == TUPLE:
            return ["tuple", [part.form for part in self.parts]]
        return ["array", list(self.shape), self.dtype] if self.kind == ARRAY else ["int"]

    def build(self, numbers: Iterator[Any]) -> Any:
        if self.kind == TUPLE:
            return self._joined([part.build(numbers) for part in self.parts])
        if self.kind == ARRAY:
            cells = list(itertools.islice(numbers, len(self.kinds)))
            return np.array(cells, self.dtype).reshape(self.shape)
        return next(numbers)

    def unpack(self, words: Ints) -> Any:
        """Read what compiled code wrote at the start of these words."""
        if self.kind == ARRAY:
            return (
                words[: self.words].view(self.dtype)[: len(self.kinds)].reshape(self.shape).copy()
            )
        if self.is_flat:
            numbers = _reader(self.kinds).unpack(words[: self.words].tobytes())
            return self._joined(numbers) if self.kind == TUPLE else numbers[0]
        starts = itertools.accumulate((part.words for part in self.parts), initial=0)
        pairs = zip(self.parts, starts, strict=False)
        return self._joined([part.unpack(words[start:]) for part, start in pairs])

    def pack(self, numbers: Sequence[Any]) -> Ints:
        """Write a value's numbers as compiled code has them. Raises ValueError for other ones."""
        if len(numbers) != len(self.kinds):
            raise ValueError(numbers)
        left, parts = iter(numbers), []
        for leaf in self.leaves:
            if leaf.kind == ARRAY:
                parts.append(leaf.build(left).tobytes().ljust(8 * leaf.words, b"\0"))
            else:
                parts.append(
                    _reader(leaf.kind).pack((float if leaf.kind == "f" else int)(next(left)))
                )
        return np.frombuffer(b"".join(parts), np.int64)

    def pack_loosely(self, state: Any) -> list[int]:
        """Write a state with each number's kind beside it, since plain Python may vary them."""
        parts = state if isinstance(state, tuple) else (state,)
        if not (self.is_flat and PLAIN.issuperset(map(type, parts))):
            if Layout.of(state).form != self.form:
                raise InputError(
                    "the simulator's state changes its nesting, or an array's shape or dtype, "
                    "which exploring starts cannot keep. Use --method epsilon-greedy."
                )
            parts = numbers_in(state)
        words: list[int] = []
        for part in parts:
            kind = _kind(part)
            bits = struct.unpack("q", struct.pack("d", part))[0] if kind == "f" else int(part)
            if not -(2**63) <= bits < 2**63:
                raise TooLarge(
                    "the simulator's state holds a whole number beyond 64 bits, which is the limit "
                    "for exploring starts. Make it a float, or use --method epsilon-greedy."
                )
            words += [_WIDENING.index(kind), bits]
        return words

    def unpack_loosely(self, words: Ints) -> Any:
        kinds = "".join(_WIDENING[kind] for kind in words[::2])
        return self.build(iter(_reader(kinds).unpack(words[1::2].tobytes())))

    def _joined(self, parts: Any) -> Any:
        return tuple(parts) if self.container is tuple else self.container(*parts)


def as_state(given: Any) -> Any:
    """Give a state that shares no array with `given`, and has Python's numbers for NumPy's.

    Give None if it is not a state.
    """
    if isinstance(given, tuple):
        if not 0 < len(given) <= MOST_PARTS:
            return None
        if PLAIN.issuperset(map(type, given)):
            return given
        parts = list(map(as_state, given))
        if any(part is None for part in parts):
            return None
        return getattr(given, "_make", tuple)(parts)
    if isinstance(given, np.ndarray):
        if given.dtype.kind not in "biuf":
            return None
        return given.copy() if given.ndim else given.item()
    return plain_number(given) if isinstance(given, NUMBERS) else None


def holds_nan(state: Any) -> bool:
    if isinstance(state, tuple):
        return any(part != part if type(part) in PLAIN else holds_nan(part) for part in state)
    if isinstance(state, np.ndarray):
        return state.dtype.kind == "f" and math.isnan(state.min(initial=0))
    return bool(state != state)


@functools.lru_cache
def _reader(kinds: str) -> struct.Struct:
    return struct.Struct("<" + "".join({"b": "?7x", "i": "q", "f": "d"}[kind] for kind in kinds))


def _kind(part: Any) -> str:
    if isinstance(part, bool | np.bool_):
        return "b"
    return "i" if isinstance(part, int | np.integer) else "f"
