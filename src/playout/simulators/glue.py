"""Writing and compiling the few lines that carry values between a slot and a user's function."""

from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, njit, types
from numba.extending import register_jitable

from playout.simulators.arithmetic import first_argument, generic, plain, primitive
from playout.simulators.draws import generator_at
from playout.simulators.forms import Forms
from playout.simulators.layout import Layout, record

_LONGEST_VECTOR = 1 << 27
"""A compiled policy's `vector` follows the slot. It holds its own sizes, so any length will do."""


class Native(NamedTuple):
    """A compiled function from a slot's address to a whole number."""

    address: int
    dispatcher: Any
    """It owns the code and the constants."""


class Glue:
    """Its lines may use `slot`, `rng`, the functions below, and the names that it is given."""

    def __init__(self, forms: Forms, **scope: Any) -> None:
        self._slot = forms.slot
        self._scope = globals() | {"plain": plain, "generator_at": generator_at} | scope

    def constant(self, value: Any) -> str:
        name = f"constant{len(self._scope)}"
        self._scope[name] = value
        return name

    def array(self, field: str) -> str:
        return _viewed(f"slot.{field}", self._slot[field])

    def load(self, layout: Layout, field: str, copy: bool = False) -> str:
        """Give an expression for a field's value. Unless `copy`, its arrays are views."""

        def join(container: Any, parts: list[str]) -> str:
            return ("" if container is tuple else self.constant(container)) + _listed(tuple, parts)

        leaves = places(layout, field).items()
        values = (f"{at}.copy()" if copy and leaf.shape else at for at, leaf in leaves)
        return str(layout.nest(values, join))

    def compile(self, lines: list[str], rng: str = "rng") -> Native:
        """`rng` names the field that has the generator's state."""
        prologue = f"rng = generator_at(slot.{rng}.ctypes.data)"
        exec("\n    ".join(["def native(slot):", prologue, *lines]), self._scope)
        fields = {name: self._slot[name] for name in self._slot.names or ()}
        slot = _typed(record(fields | {"vector": (float, _LONGEST_VECTOR)}))
        compiler: Any = njit  # Python never calls the function, so it needs no wrappers.
        options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        dispatcher = compiler(types.int64(slot), **options)(self._scope["native"])
        (made,) = dispatcher.overloads.values()
        return Native(made.library.get_pointer_to_function(made.fndesc.llvm_func_name), dispatcher)


def store(layout: Layout, field: str, value: str) -> list[str]:
    """Give lines that store a value, and clear `sound` at a NaN or a number that it changes."""
    names = [f"{field}{place}" for place in range(len(layout.leaves))]
    lines = [f"{layout.nest(names, _listed)} = {value}"]
    for name, (at, leaf) in zip(names, places(layout, field).items(), strict=True):
        if leaf.ndim > 1:
            lines.append(f"if {name}.shape != {leaf.shape}: raise ValueError('a shape changes')")
        if leaf.shape:
            lines.append(f"sound &= put({at}, {name})")
        else:
            lines += [f"{at} = plain({name})", f"sound &= {at} == plain({name})"]
    return lines


def numbers(layout: Layout, field: str) -> list[str]:
    """Give an expression for each number in a field, those of arrays too."""
    leaves = places(layout, field).items()
    return [
        f"plain({at}{list(cell)})" if cell else at
        for at, leaf in leaves
        for cell in np.ndindex(leaf.shape)
    ]


def places(layout: Layout, field: str) -> dict[str, Any]:
    """Give an expression for each leaf of a field, with its dtype."""
    leaves = enumerate(layout.leaves)
    return {_viewed(f"slot.{field}.leaf{place}", leaf): leaf for place, leaf in leaves}


def _viewed(at: str, dtype: Any) -> str:
    return f"view({at}, np.{dtype.base.type.__name__})" if dtype.shape else at


def _typed(dtype: Any) -> Any:
    """Give Numba's type. Its records cannot hold arrays of flags, so those are of bytes."""
    if dtype.names:
        placed = dtype.fields.items()
        fields: Any = [(name, {"type": _typed(kind), "offset": at}) for name, (kind, at) in placed]
        return types.Record(fields, dtype.itemsize, True)
    return from_dtype(np.dtype(("u1", dtype.shape)) if dtype.shape and dtype.base == "?" else dtype)


def _listed(container: Any, parts: list[str]) -> str:
    return f"({', '.join(parts)},)"


@primitive
def view(context: Any, array: Any, dtype: Any) -> Any:
    """Give a record's array the usual type, which does not include its shape."""
    return types.Array(dtype.dtype, array.ndim, "C")(array, dtype), first_argument


@generic
def cells(value: Any) -> Any:
    """Make a flat sequence of a number, a tuple, a list or an array."""
    if isinstance(value, types.Number | types.Boolean):
        return lambda value: (value,)
    if isinstance(value, types.UniTuple) or getattr(value, "ndim", 0) == 1:
        return lambda value: value
    return lambda value: np.asarray(value).ravel()


@register_jitable
def put(target: Any, source: Any) -> bool:
    """Fill an array, and say if it holds no NaN. Floats may round, as Numba widens float32."""
    room, given, sound = cells(target), cells(source), True
    if len(room) != len(given):
        raise ValueError("an array changes its shape")
    for place, number in enumerate(given):
        room[place] = number
        sound &= number == number
        if room[place] != number and not isinstance(room[place], (np.float32, np.float64)):
            raise ValueError("an array changes its dtype")
    return sound
