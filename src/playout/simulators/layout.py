"""The form of a simulator's state or observation: a flat record, and how to nest its fields.

Only this file knows which containers a user's values may have. Others see numbers and arrays.
"""

import itertools
import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from playout.core.arrays import Ints
from playout.core.errors import InputError, TooLarge
from playout.core.spaces import nested, numbers_in
from playout.simulators.random_stream import plain_number

MOST_PARTS = 256
NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_FORMATS = {bool: "?7x", int: "q", float: "d"}
"""How `struct` writes each of Python's numbers as an 8-byte word."""
PLAIN = set(_FORMATS)

Nesting = tuple[Any, ...] | None
"""None for a leaf, which is a number or an array. Otherwise a class, and each part's nesting."""


def _joined(container: Any, parts: list[Any]) -> Any:
    return tuple(parts) if container is tuple else container(*parts)


@dataclass(frozen=True)
class Layout:
    nesting: Nesting
    leaves: tuple[np.dtype[Any], ...]
    """An array's dtype includes its shape."""

    @classmethod
    def of(cls, value: Any) -> "Layout":
        if isinstance(value, np.ndarray):
            return cls(None, (np.dtype((value.dtype, value.shape)),))
        if not isinstance(value, tuple):
            return cls(None, (np.dtype(type(value)),))
        parts, container = list(map(cls.of, value)), type(value)
        nesting = container if hasattr(value, "_fields") else tuple, *(p.nesting for p in parts)
        return cls(nesting, tuple(leaf for part in parts for leaf in part.leaves))

    def nest(self, leaves: Iterable[Any], join: Callable[[Any, list[Any]], Any] = _joined) -> Any:
        """Put something in the place of each leaf. `join` makes a container from its parts."""
        return _nest(self.nesting, iter(leaves), join)

    def widened(self, other: "Layout") -> "Layout":
        """Give the layout that holds both. Raises ValueError if they nest or measure otherwise."""
        if self.outline != other.outline:
            raise ValueError(other)
        pairs = zip(self.leaves, other.leaves, strict=True)
        wide = (np.dtype((np.promote_types(a.base, b.base), a.shape)) for a, b in pairs)
        return replace(self, leaves=tuple(wide))

    @cached_property
    def outline(self) -> Any:
        """Each leaf's shape, in nested lists."""
        return self.nest((leaf.shape for leaf in self.leaves), lambda _, parts: parts)

    @cached_property
    def form(self) -> Any:
        """The nesting, as a `Space` has it."""
        forms = (["array", [*a.shape], a.base.name] if a.shape else ["int"] for a in self.leaves)
        return self.nest(forms, lambda _, parts: ["tuple", parts])

    @cached_property
    def kinds(self) -> str:
        """NumPy's kind for each number, those of arrays too."""
        return "".join(leaf.base.kind * math.prod(leaf.shape) for leaf in self.leaves)

    @cached_property
    def has_arrays(self) -> bool:
        return any(leaf.shape for leaf in self.leaves)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return record({f"leaf{place}": leaf for place, leaf in enumerate(self.leaves)})

    def build(self, numbers: Iterator[Any]) -> Any:
        return self.nest(self._leaves_from(numbers))

    def read(self, records: Any) -> list[Any]:
        """Give the value that each of some records holds."""
        return list(map(self.nest, records.copy().tolist()))

    def unpack(self, words: Ints) -> Any:
        return self.read(words.view(self.dtype))[0]

    def pack(self, numbers: Sequence[Any]) -> Ints:
        """Write a value's numbers as compiled code has them. Raises ValueError for other ones."""
        if len(numbers) != len(self.kinds):
            raise ValueError(numbers)
        words = np.zeros(self.dtype.itemsize // 8, np.int64)
        words.view(self.dtype)[0] = tuple(self._leaves_from(iter(numbers)))
        return words

    def pack_loosely(self, state: Any) -> list[int]:
        """Write a state with each number's type beside it, since plain Python may vary them."""
        numbers, words = flat_numbers(state), []
        if (self.has_arrays or len(numbers) != len(self.kinds)) and (
            Layout.of(state).form != self.form
        ):
            raise InputError(
                "the simulator's state changes its nesting, or an array's shape or dtype, "
                "which exploring starts cannot keep. Use --method epsilon-greedy."
            )
        try:
            for number in numbers:
                (bits,) = struct.unpack("q", struct.pack(_FORMATS[type(number)], number))
                words += [list(_FORMATS).index(type(number)), bits]
        except struct.error:
            raise TooLarge(
                "the simulator's state holds a whole number beyond 64 bits, which is the limit "
                "for exploring starts. Make it a float, or use --method epsilon-greedy."
            ) from None
        return words

    def unpack_loosely(self, words: Ints) -> Any:
        formats = "".join(list(_FORMATS.values())[kind] for kind in words[::2])
        return self.build(iter(struct.unpack(formats, words[1::2].tobytes())))

    def _leaves_from(self, numbers: Iterator[Any]) -> list[Any]:
        return [
            nested(["array", leaf.shape, leaf.base], numbers) if leaf.shape else next(numbers)
            for leaf in self.leaves
        ]


def _nest(nesting: Nesting, leaves: Iterator[Any], join: Callable[[Any, list[Any]], Any]) -> Any:
    if nesting is None:
        return next(leaves)
    return join(nesting[0], [_nest(part, leaves, join) for part in nesting[1:]])


def record(fields: Mapping[str, Any]) -> np.dtype[Any]:
    """Give a structured dtype in which each field fills a whole number of 8-byte words."""
    sizes = (8 * math.ceil(np.dtype(field).itemsize / 8) for field in fields.values())
    *offsets, size = itertools.accumulate(sizes, initial=0)
    listed = {"names": [*fields], "formats": [*fields.values()], "offsets": offsets}
    return np.dtype(listed | {"itemsize": size}, align=True)  # type: ignore


def flat_numbers(value: Any) -> tuple[Any, ...]:
    """Give `numbers_in`, at once for the usual number or tuple of numbers."""
    parts = value if isinstance(value, tuple) else (value,)
    return parts if PLAIN.issuperset(map(type, parts)) else numbers_in(value)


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
