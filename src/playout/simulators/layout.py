"""The form of a simulator's state or observation: a flat record, and how to nest its fields.

A value is flattened at the edge of the user's code. The loops see only numbers and arrays.
"""

import copy
import dataclasses
import itertools
import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import Ints
from playout.core.errors import InputError, TooLarge
from playout.core.labels import key_name, unwrapped
from playout.core.spaces import nested, numbers_in
from playout.simulators.random_stream import plain_number

NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_FORMATS = {bool: "?7x", int: "q", float: "d"}
"""How `struct` writes each of Python's numbers as an 8-byte word."""
PLAIN = set(_FORMATS)


class Node(NamedTuple):
    """A container. An Enum's member counts as one, whose only part is its number."""

    container: Any
    keys: tuple[Any, ...]
    """A dict's keys or a class's fields."""
    parts: tuple["Node | None", ...]
    """None for a leaf, which is a number or an array."""

    @property
    def is_sequence(self) -> bool:
        return issubclass(self.container, tuple | list)

    def join(self, parts: list[Any]) -> Any:
        container = self.container
        if self.is_sequence:
            return container(*parts) if self.keys else container(parts)
        if container is dict:
            return dict(zip(self.keys, parts, strict=True))
        if issubclass(container, Enum):
            return (
                container(*parts) if issubclass(container, int) else _members(container)[parts[0]]
            )
        made = object.__new__(container)  # As in copying, `__post_init__` must not run again.
        for name, part in zip(self.keys, parts, strict=True):
            object.__setattr__(made, name, part)
        return made


@lru_cache
def _members(enum: Any) -> dict[int, Enum]:
    return dict(enumerate(enum))


def _opened(value: Any) -> tuple[Node, Sequence[Any]]:
    """Give a container, with no nodes for its parts yet, and those parts. Raises ValueError."""
    container, keys = type(value), tuple[Any, ...]()
    if isinstance(value, Enum):
        parts = [unwrapped(value)]
    elif container is dict and all(isinstance(key, str | int | Enum) for key in value):
        keys, parts = tuple(value), list(value.values())
    elif container in (tuple, list) or (isinstance(value, tuple) and hasattr(value, "_fields")):
        keys, parts = getattr(value, "_fields", ()), value
    elif dataclasses.is_dataclass(container):
        keys = tuple(field.name for field in dataclasses.fields(value))
        if not set(getattr(value, "__dict__", ())) <= set(keys) <= set(_attributes(value)):
            raise ValueError(f"a {container.__name__} has other attributes than its fields")
        parts = [getattr(value, key) for key in keys]
    else:
        raise ValueError(f"it holds a {container.__name__}")
    return Node(container, keys, ()), parts


def _attributes(instance: Any) -> list[str]:
    """Name those that a dataclass's instance has, in its slots or not."""
    fields = (field.name for field in dataclasses.fields(instance) if hasattr(instance, field.name))
    return list(dict.fromkeys([*fields, *getattr(instance, "__dict__", ())]))


def _is_leaf(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biuf"
    return isinstance(value, NUMBERS) and not isinstance(value, Enum)


def _nesting_of(value: Any, met: set[int]) -> Node | None:
    if _is_leaf(value):
        return None
    node, parts = _opened(value)
    if not parts:
        raise ValueError(f"it holds an empty {node.container.__name__}")
    if type(value).__hash__ is None:  # It can be edited, and its flat copies would then part.
        if id(value) in met:
            raise ValueError(f"it holds one {node.container.__name__} in two places")
        met.add(id(value))
    return node._replace(parts=tuple(_nesting_of(part, met) for part in parts))


def _leaves_in(value: Any, nesting: Node | None) -> Iterator[Any]:
    if nesting is None and _is_leaf(value):
        yield value
        return
    node, parts = _opened(value)
    if nesting is None or len(parts) != len(nesting.parts):
        raise ValueError("its length or its nesting changes")
    if not (node.is_sequence and nesting.is_sequence):
        if node.container is not nesting.container or set(node.keys) != set(nesting.keys):
            raise ValueError("its keys or its classes change")
        parts = [value[key] for key in nesting.keys] if node.container is dict else parts
    for part, inner in zip(parts, nesting.parts, strict=True):
        yield from _leaves_in(part, inner)


@dataclass(frozen=True)
class Layout:
    nesting: Node | None
    leaves: tuple[np.dtype[Any], ...]
    """An array's dtype includes its shape. There are none for values that cannot be flattened."""

    @classmethod
    def of(cls, *values: Any) -> "Layout":
        """Give the layout that holds them all, with the first's order of keys.

        Raises ValueError, which says why there is none.
        """
        nesting, *_ = [_nesting_of(value, set()) for value in values]
        leaves = []
        for alike in zip(*(_leaves_in(value, nesting) for value in values), strict=True):
            if len(shapes := set(map(np.shape, alike))) > 1:
                raise ValueError("an array changes its shape")
            kinds = (getattr(leaf, "dtype", type(leaf)) for leaf in alike)
            leaves.append(np.dtype((np.result_type(*set(kinds)), shapes.pop())))
        return cls(nesting, tuple(leaves))

    def nest(
        self, leaves: Iterable[Any], join: Callable[[Node, list[Any]], Any] = Node.join
    ) -> Any:
        """Put something in the place of each leaf. `join` makes a container from its parts."""
        return _nest(self.nesting, iter(leaves), join)

    def numbers(self, value: Any) -> tuple[Any, ...]:
        """List a value's numbers in this order. Raises ValueError if it has another layout."""
        if self.is_flat and type(value) is tuple and PLAIN.issuperset(map(type, value)):
            leaves: Sequence[Any] = value
        else:
            leaves = list(_leaves_in(value, self.nesting))
            if [getattr(leaf, "shape", ()) for leaf in leaves] != [a.shape for a in self.leaves]:
                raise ValueError("an array changes its shape")
        if len(leaves) != len(self.leaves):
            raise ValueError("its length changes")
        return flat_numbers(tuple(leaves))

    def leaves_in(self, value: Any) -> Iterator[Any]:
        return _leaves_in(value, self.nesting)

    def keeps_dtypes(self, value: Any) -> bool:
        """Say whether a value's arrays have the dtypes that they would be rebuilt with."""
        pairs = zip(_leaves_in(value, self.nesting), self.leaves, strict=True)
        return all(leaf.dtype == kept.base for leaf, kept in pairs if kept.shape)

    @property
    def types(self) -> list[str]:
        return [leaf.base.name for leaf in self.leaves]

    def of_types(self, types: Sequence[Any]) -> "Layout":
        pairs = zip(types, self.leaves, strict=True)
        return replace(self, leaves=tuple(np.dtype((name, leaf.shape)) for name, leaf in pairs))

    @cached_property
    def nodes(self) -> list[Node]:
        found: list[Node] = []
        self.nest(itertools.repeat(None), lambda node, _: found.append(node))
        return found

    @cached_property
    def is_flat(self) -> bool:
        """Whether it is one sequence of numbers."""
        return len(self.nodes) == 1 and self.nodes[0].is_sequence and not self.has_arrays

    @cached_property
    def form(self) -> Any:
        """The nesting, as a `Space` has it."""

        def join(node: Node, parts: list[Any]) -> list[Any]:
            if issubclass(node.container, Enum):
                names = [member.name for member in node.container]
                return ["int"] if issubclass(node.container, int) else ["enum", names]
            if node.is_sequence:
                return ["tuple", parts]
            return ["dict", [[key_name(a), b] for a, b in zip(node.keys, parts, strict=True)]]

        forms = (["array", [*a.shape], a.base.name] if a.shape else ["int"] for a in self.leaves)
        return self.nest(forms, join)

    @cached_property
    def names(self) -> list[str]:
        """For each number, the fields, keys and positions that lead to it."""

        def join(node: Node, parts: list[list[str]]) -> list[str]:
            if issubclass(node.container, Enum):
                return [""]
            keys = map(key_name, node.keys or range(len(parts)))
            pairs = zip(keys, parts, strict=True)
            return [f"{key}_{name}" if name else str(key) for key, own in pairs for name in own]

        cells = ([*map(str, range(math.prod(a.shape)))] if a.shape else [""] for a in self.leaves)
        return list(self.nest(cells, join))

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
        leaves = [
            nested(["array", leaf.shape, leaf.base], numbers) if leaf.shape else next(numbers)
            for leaf in self.leaves
        ]
        return self.nest(leaves)

    def read(self, records: Any) -> list[Any]:
        """Give the value that each of some records holds."""
        return list(map(self.nest, records.copy().tolist()))

    def unpack(self, words: Ints) -> Any:
        return self.read(words.view(self.dtype))[0]

    def pack_loosely(self, state: Any) -> list[int]:
        """Write a state with each number's type beside it, since plain Python may vary them."""
        words: list[int] = []
        try:
            numbers = self.numbers(state)
            if self.has_arrays and not self.keeps_dtypes(state):
                raise ValueError("an array changes its dtype")
            for number in numbers:
                (bits,) = struct.unpack("q", struct.pack(_FORMATS[type(number)], number))
                words += [list(_FORMATS).index(type(number)), bits]
        except ValueError as error:
            raise InputError(
                f"exploring starts cannot keep the simulator's state, since {error}. Use "
                "--method epsilon-greedy."
            ) from None
        except struct.error:
            raise TooLarge(
                "the simulator's state holds a whole number beyond 64 bits, which is the limit "
                "for exploring starts. Make it a float, or use --method epsilon-greedy."
            ) from None
        return words

    def unpack_loosely(self, words: Ints) -> Any:
        formats = "".join(list(_FORMATS.values())[kind] for kind in words[::2])
        return self.build(iter(struct.unpack(formats, words[1::2].tobytes())))


OPAQUE = Layout(None, ())
"""For values that cannot be flattened. They are only ever copied."""


def _nest(node: Node | None, leaves: Iterator[Any], join: Callable[[Node, list[Any]], Any]) -> Any:
    if node is None:
        return next(leaves)
    return join(node, [_nest(part, leaves, join) if part else next(leaves) for part in node.parts])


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


def as_state(given: Any, copies: dict[int, Any] | None = None) -> Any:
    """Give a copy that shares nothing editable with `given`, and has Python's numbers for NumPy's.

    `copies` is as `deepcopy`'s memo: what is in two places stays one thing, unless it is an array.
    """
    kind = type(given)
    if kind in PLAIN or (isinstance(given, tuple) and PLAIN.issuperset(map(type, given))):
        return given
    if isinstance(given, Enum):
        return given
    if _is_leaf(given):
        return plain_number(given[()]) if getattr(given, "ndim", 1) == 0 else copy.copy(given)
    copies = {} if copies is None else copies
    if id(given) in copies:
        return copies[id(given)]
    if kind is tuple or (isinstance(given, tuple) and hasattr(given, "_make")):
        return getattr(given, "_make", tuple)([as_state(part, copies) for part in given])
    if kind is list:
        made: Any = copies.setdefault(id(given), [])
        made += [as_state(part, copies) for part in given]
    elif kind is dict and all(isinstance(key, str | int | Enum) for key in given):
        made = copies.setdefault(id(given), {})
        made |= {key: as_state(part, copies) for key, part in given.items()}
    elif dataclasses.is_dataclass(kind):
        made = copies[id(given)] = object.__new__(kind)
        for name in _attributes(given):
            object.__setattr__(made, name, as_state(getattr(given, name), copies))
    else:
        made = copy.deepcopy(given, copies)
    return made


def holds_nan(state: Any, met: frozenset[int] = frozenset()) -> bool:
    if isinstance(state, np.ndarray):
        return state.dtype.kind == "f" and math.isnan(state.min(initial=0))
    parts = state if isinstance(state, tuple | float) else unwrapped(state)
    if not isinstance(parts, tuple | list) or id(state) in met:
        return isinstance(state, float) and math.isnan(state)
    return any(
        part != part if type(part) in PLAIN else holds_nan(part, met | {id(state)})
        for part in parts
    )
