"""Where compiled code keeps an episode, and the lines of code that read and write it there."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable
from numba.np.numpy_support import carray

from playout.core.spaces import Space
from playout.simulators.arithmetic import plain, primitive
from playout.simulators.layout import ARRAY, TUPLE, Layout

RNG_WORDS = 5


@dataclass(frozen=True)
class Memory:
    """A row of words. The state comes first, and the properties say where the rest begins.

    A compiled policy's `vector` follows it.
    """

    state: Layout
    observation: Layout
    names: tuple[str, ...]
    """Of the measures that `step` may give. One that it has not given is NaN."""
    action: Layout | None
    """An action from a Box. It is followed by room for the copy that `step` gets."""
    mask: Layout | None

    @classmethod
    def of(
        cls, state: Layout, seen: Layout, names: tuple[str, ...], actions: Space, masked: bool
    ) -> "Memory":
        box = actions.form[0] == "array"
        action = Layout(ARRAY, shape=tuple(actions.form[1]), dtype=actions.form[2]) if box else None
        mask = Layout(ARRAY, shape=(actions.size,), dtype="bool") if masked else None
        return cls(state, seen, names, action, mask)

    @cached_property
    def observation_at(self) -> int:
        return self.state.words

    @cached_property
    def measures_at(self) -> int:
        return self.observation_at + self.observation.words

    @cached_property
    def action_at(self) -> int:
        return self.measures_at + len(self.names)

    @cached_property
    def mask_at(self) -> int:
        return self.action_at + (2 * self.action.words if self.action else 0)

    @cached_property
    def policy_rng_at(self) -> int:
        return self.mask_at + (self.mask.words if self.mask else 0)

    @cached_property
    def words(self) -> int:
        return self.policy_rng_at + RNG_WORDS


class Glue:
    """Writes code for functions whose arguments `words` and `reals` both point at a `Memory`."""

    def __init__(self, **scope: Any) -> None:
        self.scope = scope | {
            "carray": carray,
            "plain": plain,
            "address": _address,
            "put_array": _put_array,
        }
        self._serial = itertools.count()

    def constant(self, value: Any) -> str:
        name = f"constant{next(self._serial)}"
        self.scope[name] = value
        return name

    def load(self, layout: Layout, at: int, copy: bool = False) -> str:
        """Give an expression. Unless `copy`, its arrays are views of the memory."""
        if layout.kind == TUPLE:
            parts = "".join(f"{self.load(*placed, copy)}, " for placed in _placed(layout, at))
            return (
                f"{'' if layout.container is tuple else self.constant(layout.container)}({parts})"
            )
        if layout.kind == ARRAY:
            dtype = self.constant(np.dtype(layout.dtype).type)
            return (
                f"carray(address(words, {at}), {layout.shape}, {dtype}){'.copy()' if copy else ''}"
            )
        return {"b": f"(words[{at}] != 0)", "i": f"words[{at}]", "f": f"reals[{at}]"}[layout.kind]

    def numbers(self, layout: Layout, at: int) -> Iterator[tuple[str, int | None]]:
        """Give an expression for each number, or for each array made flat, with its size."""
        if layout.kind == TUPLE:
            for placed in _placed(layout, at):
                yield from self.numbers(*placed)
        elif layout.kind == ARRAY:
            size = math.prod(layout.shape)
            yield self.load(Layout(ARRAY, shape=(size,), dtype=layout.dtype), at), size
        else:
            yield self.load(layout, at), None

    def store(self, layout: Layout, at: int, value: str, numbers: list[str]) -> list[str]:
        """Give lines that store a value and clear `sound` at a NaN. Add each number's name."""
        if layout.kind == TUPLE:
            names = [f"part{next(self._serial)}" for _ in layout.parts]
            lines = [f"{', '.join(names)}, = {value}"]
            for name, (part, start) in zip(names, _placed(layout, at), strict=True):
                lines += self.store(part, start, name, numbers)
            return lines
        if layout.kind == ARRAY:
            size = math.prod(layout.shape)
            flat = self.load(Layout(ARRAY, shape=(size,), dtype=layout.dtype), at)
            numbers += (f"plain({flat}[{place}])" for place in range(size))
            return [f"sound &= put_array({self.load(layout, at)}, {value})"]
        numbers.append(value)
        if layout.kind == "f":
            return [f"reals[{at}] = float(plain({value}))", f"sound &= reals[{at}] == reals[{at}]"]
        return [f"words[{at}] = plain({value})"]

    def define(self, signature: str, lines: list[str]) -> Any:
        exec("\n    ".join([f"def {signature}:", *lines]), self.scope)
        return self.scope[signature.partition("(")[0]]


def _placed(layout: Layout, at: int) -> Iterator[tuple[Layout, int]]:
    starts = itertools.accumulate((part.words for part in layout.parts), initial=at)
    return zip(layout.parts, starts, strict=False)


@primitive
def _address(context: Any, words: Any, offset: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.gep(arguments[0], [arguments[1]])
        return builder.bitcast(pointer, context.get_value_type(types.voidptr))

    return types.voidptr(words, types.int64), build


def array_or_tuple(items: Any, dtype: Any = None) -> Any:
    """`np.array`. When compiled it leaves a tuple of floats as it is, for `put_array` to round."""
    return np.array(items, dtype)


@overload(array_or_tuple, strict=False)
def _array_or_tuple(items: Any, dtype: Any = None) -> Any:
    if isinstance(items, types.UniTuple) and items.dtype == types.float64:
        return lambda items, dtype=None: items
    if dtype is None or isinstance(dtype, types.Omitted | types.NoneType):
        return lambda items, dtype=None: np.array(items)
    return array_or_tuple


def _put_array(target: Any, source: Any) -> bool:
    """Store an array, list or tuple, and say if it holds no NaN. It is for compiled code."""
    raise NotImplementedError


@overload(_put_array, strict=False)
def _putting(target: Any, source: Any) -> Any:
    def from_tuple(target: Any, source: Any) -> bool:
        if target.shape != (len(source),):
            raise ValueError("an array changes its shape")
        sound = True
        for place in range(len(source)):
            target[place] = source[place]
            sound &= source[place] == source[place]
        return sound

    if isinstance(source, types.UniTuple):
        return from_tuple
    if isinstance(source, types.List):
        return lambda target, source: _copy_array(target, np.array(source))
    return lambda target, source: _copy_array(target, source)


@register_jitable
def _copy_array(target: Any, source: Any) -> bool:
    """Numba widens float32 where NumPy does not, so floats may round."""
    if source.shape != target.shape:
        raise ValueError("an array changes its shape")
    cells, sound = target.flat, True
    for place, number in enumerate(source.flat):
        cells[place] = number
        sound &= number == number
        if cells[place] != number and not isinstance(cells[place], (np.float32, np.float64)):
            raise ValueError("an array changes its dtype")
    return sound
