"""Writing and compiling the few lines that carry values between a slot and a user's function."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core.imputils import impl_ret_borrowed
from numba.extending import register_jitable
from numba.np.arrayobj import make_array, populate_array

from playout.core.masks import dimension_sizes
from playout.simulators.arithmetic import first_argument, generic, plain, primitive
from playout.simulators.draws import generator_at
from playout.simulators.forms import Forms
from playout.simulators.layout import Layout, Node
from playout.simulators.linking import translated
from playout.simulators.structs import MEMBER, Structs, address, int_member, making, opening


class Glue:
    """Its lines may use `slot`, `rng`, a policy's `vector`, this module, and the given names."""

    def __init__(self, forms: Forms, structs: Structs, **scope: Any) -> None:
        self._forms, self._slot, self._structs = forms, forms.slot, structs
        helpers = {"plain": plain, "generator_at": generator_at, "address": address}
        self._scope = globals() | helpers | scope

    def constant(self, value: Any) -> str:
        name = f"constant{len(self._scope)}"
        self._scope[name] = value
        return name

    def array(self, field: str) -> str:
        return _viewed(f"slot.{field}", self._slot[field])

    def load(self, layout: Layout, field: str, copy: bool = False) -> str:
        """Give an expression for a field's value. Unless `copy`, its arrays are views."""
        leaves = places(layout, field).items()
        values = (
            f"copied({at.replace(field, 'copy')}, {at})" if copy and leaf.shape else at
            for at, leaf in leaves
        )
        return str(layout.nest(values, self._joined))

    def action(self, code: str) -> list[str]:
        """Give lines that set `action` to what the user's code takes for a code, or for the Box."""
        forms, space = self._forms, self._forms.actions
        if space.form[0] == "array":
            lines = [f"action = {self.array('box_copy')}"]
            if forms.box is not None:
                lines.append(f"put(action, {self.array('box')})")
            for part, size in enumerate(dimension_sizes(space) if forms.box is None else ()):
                stride = math.prod(dimension_sizes(space)[part + 1 :])
                lines.append(f"action[{part}] = {code} // {stride} % {size} + {space.low[part]}")
            shape = tuple(space.form[1])
            return lines if len(shape) == 1 else [*lines, f"action = action.reshape({shape})"]
        if space.has_values:
            code = f"{self.constant(tuple(map(int, space.enum)))}[{code}]"
        return [
            f"action = {self._joined(Node(space.enum, (), ()), [code]) if space.enum else code}"
        ]

    def store(self, layout: Layout, field: str, value: str) -> list[str]:
        """Give lines that store a value, and clear `sound` at a NaN or a number that it changes."""
        lines, leaves, alike = [f"{field} = {value}"], [], defaultdict(list)

        def unpack(node: Node | None, name: str) -> None:
            if node is None:
                return leaves.append(name)
            if node.container.__hash__ is None or dataclasses.is_dataclass(node.container):
                alike[node].append(f"address({name})")
            parts = [f"{name}_{place}" for place in range(len(node.parts))]
            opened = name if node.is_sequence else f"{self.constant(opening(node))}({name})"
            lines.append(f"{', '.join(parts)}, = {opened}")
            for part, inner in zip(parts, node.parts, strict=True):
                unpack(inner, part)
            return None

        unpack(layout.nesting, field)
        if field == "state":  # One thing in two places would be loaded as two.
            lines += [f"sound &= distinct(({', '.join(a)}))" for a in alike.values() if a[1:]]
        return lines + store_leaves(layout, field, leaves)

    def _joined(self, node: Node, parts: list[str]) -> str:
        container, listed = node.container, "".join(f"{part}, " for part in parts)
        if node.is_sequence:
            named = self.constant(container) if node.keys else ""
            return f"[{listed}]" if container is list else f"{named}({listed})"
        if issubclass(container, int):
            return f"{self.constant(int_member(container))}({listed})"
        make = making(self._structs, container, node.keys or MEMBER, on_stack=True)
        return f"{self.constant(make)}((), ({listed}))"

    def compile(self, name: str, lines: list[str], rng: str = "rng") -> bytes:
        """Give a function from a slot to a whole number. `rng` names its generator's field."""
        prologue = f"rng = generator_at(slot.{rng})"
        exec("\n    ".join(["def native(slot, vector):", prologue, *lines]), self._scope)
        arguments = _typed(self._slot), types.CPointer(types.float64)
        return bytes(translated(self._scope["native"], name, arguments, types.int64, nrt=True))


def store_leaves(layout: Layout, field: str, names: Iterable[str]) -> list[str]:
    lines = []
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


@primitive
def view(context: Any, array: Any, dtype: Any) -> Any:
    """Give a record's array the usual type, which does not include its shape."""
    return types.Array(dtype.dtype, array.ndim, "C")(array, dtype), first_argument


@primitive
def flat(context: Any, array: Any) -> Any:
    """Do as `ravel` does to a contiguous array, without its call out of the compiled loop."""
    kind = array.copy(ndim=1)

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        old, new = make_array(array)(context, builder, given[0]), make_array(kind)(context, builder)
        populate_array(new, old.data, [old.nitems], [old.itemsize], old.itemsize, old.meminfo)
        return impl_ret_borrowed(context, builder, kind, new._getvalue())

    return kind(array), build


@generic
def cells(value: Any) -> Any:
    """Make a flat sequence of a number, a tuple, a list or an array."""
    if isinstance(value, types.Number | types.Boolean):
        return lambda value: (value,)
    if isinstance(value, types.UniTuple) or getattr(value, "ndim", 0) == 1:
        return lambda value: value
    if getattr(value, "layout", "") == "C":
        return lambda value: flat(value)
    return lambda value: np.asarray(value).ravel()


@register_jitable(forceinline=True)
def distinct(addresses: Any) -> bool:
    found = True
    for place, one in enumerate(addresses):
        for earlier in range(place):
            found &= (one != addresses[earlier]) | (one == 0)
    return found


@register_jitable(forceinline=True)
def copied(target: Any, source: Any) -> Any:
    for place in range(source.size):
        target.flat[place] = source.flat[place]
    return target


@register_jitable(forceinline=True)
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
