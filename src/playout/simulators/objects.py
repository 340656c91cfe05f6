"""Methods, partials and the objects behind them, as plain functions and constants."""

import dataclasses
import enum
import functools
import inspect
from collections.abc import Collection, Iterator
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from playout.user_code.bytecode import instructions, is_own_code, reachable, references
from playout.user_code.digests import fingerprint


class Holder(ModuleType):
    """Stands for an object. Numba reads a module's attributes as constants, and sets none."""


class Bound(NamedTuple):
    """What a call adds to its own arguments."""

    function: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


class Survey(NamedTuple):
    functions: list[FunctionType]
    values: list[Any]
    attributes: set[str]
    """The name of every attribute that the functions read."""


def is_object(value: Any) -> bool:
    """Say whether a value is a bundle of the user's settings and methods."""
    if isinstance(value, type | enum.Enum | tuple | list | dict | int | float | str):
        return False
    plain = isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(value)
    return plain or is_own_code(type(value))


def unbound(given: Any) -> Bound | None:
    """Take apart a method, a partial or an object that can be called."""
    if isinstance(given, functools.partial):
        inner = unbound(given.func) or Bound(given.func, (), {})
        return Bound(inner.function, inner.arguments + given.args, inner.keywords | given.keywords)
    if isinstance(given, MethodType):
        return Bound(given.__func__, (given.__self__,), {})
    call = inspect.getattr_static(type(given), "__call__", None) if callable(given) else None
    if isinstance(call, FunctionType) and is_object(given) and is_own_code(call):
        return Bound(call, (given,), {})
    return None


def attributes_of(thing: Any, names: Collection[str]) -> Iterator[tuple[str, Any]]:
    """List those of some attributes that an object has, but for a property that varies."""
    for name in sorted(names):
        found = inspect.getattr_static(thing, name, dataclasses.MISSING)
        if found is dataclasses.MISSING or name.startswith("__"):
            continue
        plain = isinstance(found, FunctionType | staticmethod | classmethod | MemberDescriptorType)
        try:
            value = getattr(thing, name)
            computed = hasattr(found, "__get__") and not plain
            if not computed or fingerprint(value) == fingerprint(getattr(thing, name)):
                yield name, value
        except Exception:  # Numba will say so, if it is needed.
            continue


def survey(*entries: Any) -> Survey:
    """List these, the user's functions that they call, and every value that those refer to."""
    found, seen, asked = Survey([], [], set()), dict[Any, Any](), dict[int, set[str]]()
    pending, objects = list(entries), list[Any]()
    while pending:
        for value in pending:  # It grows.
            key = value if isinstance(value, MethodType) else id(value)
            if key in seen:
                continue
            seen[key] = value
            found.values.append(value)
            if bound := unbound(value):
                pending += [bound.function, *bound.arguments, *bound.keywords.values()]
            if is_object(value):
                objects.append(value)
            elif isinstance(value, tuple | list) and any(map(callable, value)):
                pending += value
            for function in reachable(value) if callable(value) else ():
                if function not in found.functions:
                    found.functions.append(function)
                    found.attributes.update(_attribute_names(function))
                    pending += [reference.value for reference in references(function)]
                    pending += [
                        *(function.__defaults__ or ()),
                        *(function.__kwdefaults__ or {}).values(),
                    ]
        pending = []
        for thing in objects:
            new = found.attributes - asked.get(id(thing), set())
            asked[id(thing)] = set(found.attributes)
            pending += [value for _, value in attributes_of(thing, new)]
            getters = (inspect.getattr_static(thing, name, None) for name in sorted(new))
            pending += [getter.fget for getter in getters if isinstance(getter, property)]
    return found


def _attribute_names(function: FunctionType) -> set[str]:
    steps = instructions(function.__code__)
    return {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
