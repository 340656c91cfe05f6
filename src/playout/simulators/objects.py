"""Methods, partials and the objects behind them, as plain functions and constants."""

import contextlib
import dataclasses
import enum
import functools
import inspect
import itertools
from collections.abc import Callable
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from playout.user_code.bytecode import (
    instructions,
    is_own_code,
    plain_function,
    references,
    wrapped,
)
from playout.user_code.digests import fingerprint


class Holder(ModuleType):
    """Stands for an object or module. Numba reads its attributes as constants, and sets none."""

    def __init__(self, thing: Any, convert: Callable[[Any], Any]) -> None:
        super().__init__(type(thing).__name__)
        self.__thing, self.__convert = thing, convert

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, self.__convert(_attribute(self.__thing, name)))


class Survey(NamedTuple):
    functions: list[FunctionType]
    values: list[Any]


def is_object(value: Any) -> bool:
    """Say whether a value is a bundle of the user's settings and methods."""
    if isinstance(value, type | enum.Enum | tuple | list | dict | int | float | str):
        return False
    plain = isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(value)
    return plain or is_own_code(type(value))


def unbound(given: Any) -> "functools.partial[Any] | None":
    """Write a method, a partial or an object that can be called as a partial of a function."""
    if isinstance(given, functools.partial):  # A partial of a partial is made flat.
        return functools.partial(unbound(given.func) or given.func, *given.args, **given.keywords)
    if isinstance(given, MethodType):
        return functools.partial(given.__func__, given.__self__)
    call = inspect.getattr_static(type(given), "__call__", None) if callable(given) else None
    if isinstance(call, FunctionType) and is_object(given) and is_own_code(call):
        return functools.partial(call, given)
    return None


def survey(*entries: Any) -> Survey:
    """List the user's functions that these call, and every value that those refer to.

    Of an object, it follows the attributes whose names any of the functions reads.
    """
    functions: list[FunctionType] = []
    values, names, asked = dict[Any, Any](), set[str](), set[tuple[int, str]]()
    pending, objects = list(entries), list[Any]()
    while pending:
        for value in pending:  # It grows.
            if (key := value if isinstance(value, MethodType) else id(value)) in values:
                continue
            values[key] = value
            if bound := unbound(value):
                pending += [bound.func, *bound.args, *bound.keywords.values()]
            elif (function := plain_function(value) or wrapped(value)) is not None:
                functions.append(function)
                steps = instructions(function.__code__)
                names |= {one.argval for one in steps if one.opname in ("LOAD_ATTR", "LOAD_METHOD")}
                pending += [reference.value for reference in references(function)]
                pending += [
                    *(function.__defaults__ or ()),
                    *(function.__kwdefaults__ or {}).values(),
                ]
            if is_object(value):
                objects.append(value)
            elif isinstance(value, tuple | list) and any(map(callable, value)):
                pending += value
        pending = []
        for thing, name in itertools.product(objects, sorted(names)):
            if (id(thing), name) not in asked:
                asked.add((id(thing), name))
                with contextlib.suppress(Exception):  # Numba will say so, if it is needed.
                    pending.append(_attribute(thing, name))
    return Survey(functions, list(values.values()))


def _attribute(thing: Any, name: str) -> Any:
    """Read an attribute that compiled code can freeze, which a property that varies is not."""
    if name.startswith("__"):
        raise AttributeError(name)
    if isinstance(thing, ModuleType):
        return getattr(thing, name)
    found, value = inspect.getattr_static(thing, name), getattr(thing, name)
    plain = isinstance(found, FunctionType | staticmethod | classmethod | MemberDescriptorType)
    computed = hasattr(found, "__get__") and not plain
    if computed and fingerprint(value) != fingerprint(getattr(thing, name)):
        raise AttributeError(name)
    return value
