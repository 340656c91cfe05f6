"""Where compiled code keeps an episode, and the lines of code that read and write it there.

An episode lives in a slot, which is a row of 8-byte words. Every compiled function of a simulator
or a policy takes only a slot's address. Its generators' states are there too, so many episodes can
take turns, and a copy of a slot before and after a step is all that a replay needs.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numba.extending import overload, register_jitable
from numba.np.numpy_support import carray

from playout.core.arrays import Ints
from playout.core.spaces import Space
from playout.simulators.arithmetic import plain, primitive
from playout.simulators.draws import generator_at
from playout.simulators.layout import ARRAY, TUPLE, Layout

RNG_WORDS = 5

# The first words of a slot. ACTION, REWARD and DONE are those of the latest step.
SEED, TIME, ACTION, REWARD, DONE, KEY, RNG = range(7)
"""TIME counts steps from the task's start. KEY is the place in `shape` of what the state shows."""
POLICY_RNG = RNG + RNG_WORDS
STATE = POLICY_RNG + RNG_WORDS

OUTSIDE, UNSOUND, FAILED = range(-1, -4, -1)
"""In place of a key: no table has room for the observation; the state holds NaN or has no legal
action; the start or the step did not finish."""
NO_ACTION = -1
"""What a compiled policy gives where it leaves the answer, or the error, to plain Python."""


@dataclass(frozen=True)
class Memory:
    """The rest of a slot, from STATE on. A compiled policy's `vector` follows it."""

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
        return STATE + self.state.words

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
    def words(self) -> int:
        return self.mask_at + (self.mask.words if self.mask else 0)

    def measures_in(self, slots: Ints) -> list[dict[str, float]]:
        """Read the measures that each slot's latest step gave."""
        rows = slots[:, self.measures_at : self.action_at].view(np.float64).tolist()
        pairs = (zip(self.names, row, strict=True) for row in rows)
        return [{name: x for name, x in row if not math.isnan(x)} for row in pairs]


class Native(NamedTuple):
    """A compiled function from a slot's address to a whole number."""

    address: int
    dispatcher: Any
    """It owns the code and the constants."""


class Glue:
    """Writes and compiles a `Native`. In its lines, `words` and `reals` both point at the slot."""

    def __init__(self, **scope: Any) -> None:
        self.scope = scope | {
            "as_reals": _as_reals,
            "carray": carray,
            "plain": plain,
            "address": _address,
            "generator_at": generator_at,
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
            ((flat, size),) = self.numbers(layout, at)
            numbers += (f"plain({flat}[{place}])" for place in range(size or 0))
            return [f"sound &= put_array({self.load(layout, at)}, {value})"]
        numbers.append(value)
        if layout.kind == "f":
            return [f"reals[{at}] = float(plain({value}))", f"sound &= reals[{at}] == reals[{at}]"]
        return [f"words[{at}] = plain({value})"]

    def compile(self, lines: list[str], rng_at: int = RNG) -> Native:
        """The lines may also use `rng`, whose state is at that place in the slot."""
        prologue = f"reals, rng = as_reals(words), generator_at(address(words, {rng_at}))"
        exec("\n    ".join(["def native(words):", prologue, *lines]), self.scope)
        signature = types.int64(types.CPointer(types.int64))
        compiler: Any = njit  # Python never calls the function, so it needs no wrappers.
        options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        dispatcher = compiler(signature, **options)(self.scope["native"])
        (made,) = dispatcher.overloads.values()
        return Native(made.library.get_pointer_to_function(made.fndesc.llvm_func_name), dispatcher)


def _placed(layout: Layout, at: int) -> Iterator[tuple[Layout, int]]:
    starts = itertools.accumulate((part.words for part in layout.parts), initial=at)
    return zip(layout.parts, starts, strict=False)


@primitive
def _address(context: Any, words: Any, offset: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.gep(arguments[0], [arguments[1]])
        return builder.bitcast(pointer, context.get_value_type(types.voidptr))

    return types.voidptr(words, types.int64), build


@primitive
def _as_reals(context: Any, words: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.float64)(words), build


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
