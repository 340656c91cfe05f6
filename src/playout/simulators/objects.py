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
        self._held_thing, self.__convert = thing, convert

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, self.__convert(_attribute(self._held_thing, name)))


def held(value: Any) -> Any:
    """Give what a `Holder` stands for. Any other value stands for itself."""
    return value._held_thing if isinstance(value, Holder) else value


class Survey(NamedTuple):
    functions: list[FunctionType]
    values: list[Any]
    """Each time that they are met, so that their order shows which name has which."""
    read: set[str]
    """The names of the attributes that the functions read."""


def is_container_class(value: Any) -> bool:
    """Say whether a value is a dataclass, a named tuple's class or an Enum."""
    if not isinstance(value, type):
        return False
    return (
        dataclasses.is_dataclass(value) or issubclass(value, enum.Enum) or hasattr(value, "_fields")
    )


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
    values, met, names, asked = list[Any](), set[Any](), {"__post_init__"}, set[tuple[int, str]]()
    pending, objects = list(entries), list[Any]()
    while pending:
        for value in pending:  # It grows.
            values.append(value)
            if (key := value if isinstance(value, MethodType) else id(value)) in met:
                continue
            met.add(key)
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
            elif isinstance(value, property | enum.Enum):
                pending.append(getattr(value, "fget", type(value)))
            elif is_container_class(value):
                objects.append(value)
                pending += _definition(value)
        pending = []
        for thing, name in itertools.product(objects, sorted(names)):
            if (id(thing), name) not in asked:
                asked.add((id(thing), name))
                with contextlib.suppress(Exception):  # Numba will say so, if it is needed.
                    pending.append(_attribute(thing, name))
    return Survey(functions, values, names)


def _definition(container: Any) -> list[Any]:
    if issubclass(container, enum.Enum):
        return [[(member.name, member.value) for member in container]]
    if not dataclasses.is_dataclass(container):
        return [container._fields, container._field_defaults]
    fields = dataclasses.fields(container)
    defaults = (one for field in fields for one in (field.default, field.default_factory))
    return [[(a.name, a.init, a.kw_only, a.compare) for a in fields], *defaults]


def _attribute(thing: Any, name: str) -> Any:
    """Read an attribute that compiled code can freeze, which a property that varies is not."""
    if name.startswith("__") and name != "__post_init__":
        raise AttributeError(name)
    if isinstance(thing, ModuleType | type):
        return getattr(thing, name)
    found, value = inspect.getattr_static(thing, name), getattr(thing, name)
    plain = isinstance(found, FunctionType | staticmethod | classmethod | MemberDescriptorType)
    computed = hasattr(found, "__get__") and not plain
    if computed and fingerprint(value) != fingerprint(getattr(thing, name)):
        raise AttributeError(name)
    return value
