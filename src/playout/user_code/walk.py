"""The one walk over users' objects: all the code and values that they refer to.

It follows the user's own code, and the package that an environment comes from. At any other
installed package it stops: it reads an instance's data, as pickling would, but none of its code.
"""

import contextlib
import dataclasses
import enum
import functools
import marshal
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from playout.user_code.bytecode import (
    enclosed,
    home_of,
    instructions,
    is_own_code,
    is_users,
    plain_function,
    references,
    wrapped,
)
from playout.user_code.loading import FILE_MODULE
from playout.user_code.networks import network_parts

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
LONG = 100
"""A container of more items than this is read in one piece, if it holds only plain data."""
NOTHING = marshal.dumps(None, 2)
"""The content of None, and of whatever may differ between like objects, as a generator does."""

_ATOMS = {type(None), bool, int, float, complex, str, bytes}
_CONTAINERS = (list, tuple, dict, set, frozenset)
_CODE = (FunctionType, type, ModuleType)

_Named = Iterable[tuple[str, Any]]


class Visit(NamedTuple):
    name: str
    """The nearest global, attribute or function that leads to it."""
    thing: Any
    content: bytes
    """What it holds itself, alike in every process. Its parts have visits of their own."""
    library: str = ""
    """The installed package that it belongs to, if that package's code is not followed."""


def walk(*roots: Any, stop: Callable[[Any], bool] = lambda thing: False) -> Iterator[Visit]:
    """Visit the roots and all that they refer to, but for the parts of whatever `stop` picks."""
    reader, counts = _Reader(), Counter[str]()
    seen: dict[Any, tuple[Any, str]] = {}  # Each object is kept, so that its id stays its own.
    pending = [("", root) for root in reversed(roots)]
    while pending:
        name, thing = pending.pop()
        kind = type(thing)
        # Data is read under each of its names, since a copy need not share it between them.
        key = id(thing) if issubclass(kind, (*_CODE, gym.Env)) else (id(thing), name)
        if kind in _ATOMS:
            yield Visit(name, thing, marshal.dumps(thing, 2))
        elif issubclass(kind, (*GENERATORS, EnvSpec)):
            yield Visit(name, thing, NOTHING)
        elif issubclass(kind, ModuleType) and not reader.follows(thing):
            yield Visit(name, thing, NOTHING, reader.library(thing))
        elif key in seen:
            yield Visit(name, None, seen[key][1].encode())
        else:
            try:
                content, parts = (b"", []) if stop(thing) else reader.read(name, thing)
            except Exception:  # An open file, a lock or a lazy module, say.
                content, parts = b"", []
            # Whether equal values are one object may differ between processes.
            if parts and not issubclass(kind, tuple | np.dtype):
                counts[name] += 1
                seen[key] = thing, f"again {name} {counts[name]}"
            # An environment's attributes come and go, and their names already tell them apart.
            header = f"{kind.__name__} {0 if issubclass(kind, gym.Env) else len(parts)}"
            yield Visit(name, thing, header.encode() + content, reader.library(thing))
            pending += reversed(parts)


def things_in(*roots: Any) -> list[Any]:
    """List what the roots refer to, quickly: it leaves out the items of very large containers."""
    return [visit.thing for visit in walk(*roots, stop=_is_bulk)]


def _is_bulk(thing: Any) -> bool:
    return type(thing) is np.ndarray or (type(thing) in _CONTAINERS and len(thing) > LONG**2)


class _Reader:
    def __init__(self) -> None:
        self._made: set[type] = set()
        """The classes of the environments that have been met."""
        self._homes: set[str] = set()
        """Their modules, or their whole packages unless those are Playout's own libraries."""

    def follows(self, code: FunctionType | type | ModuleType) -> bool:
        home = home_of(code)
        if home.startswith("gymnasium.envs.") and self._made:
            return home != EnvSpec.__module__  # The registry differs from process to process.
        return home in self._homes or home.partition(".")[0] in self._homes or is_own_code(code)

    def library(self, thing: Any) -> str:
        if type(thing) in _CONTAINERS:  # Most things are, and they need no looking up.
            return "builtins"
        code = thing if issubclass(type(thing), _CODE) else type(thing)
        return "" if self.follows(code) else home_of(code).partition(".")[0]

    def read(self, name: str, thing: Any) -> tuple[bytes, list[tuple[str, Any]]]:
        """Give an object's own content, and its parts with their names."""
        kind = type(thing)
        if issubclass(kind, gym.Env):
            return b"", list(self._of_environment(thing))
        if issubclass(kind, _CODE):
            label = f"{home_of(thing)} {thing.__name__}".encode()
            if self.follows(thing):
                return label, list(self._of_code(thing))
            return label, [(name, part) for part in _given_to(thing)]
        if kind is CodeType:
            return thing.co_code, [(name, thing.co_names), (name, thing.co_consts)]
        if issubclass(kind, np.ndarray | np.generic) and thing.dtype.kind not in "OV":
            return f"{thing.shape}{thing.dtype}".encode() + thing.tobytes(), []
        if kind in (list, tuple, dict) and len(thing) > LONG:
            with contextlib.suppress(ValueError):  # Plain data goes far faster in one piece.
                return marshal.dumps(thing, 2), []
        return b"", [(name, part) for part in self._parts(thing)]

    def _parts(self, thing: Any) -> Iterable[Any]:
        kind = type(thing)
        if kind in (list, tuple):
            return list(thing)
        if issubclass(kind, set | frozenset):
            return sorted(thing, key=lambda one: [visit.content for visit in walk(one)])
        if kind in (dict, np.lib.npyio.NpzFile):
            return list(thing.items())
        if issubclass(kind, np.ndarray | np.generic):  # Of objects, or of records with padding.
            names = thing.dtype.names
            return [thing[field] for field in names] if names else [thing.tolist()]
        if kind is MethodType:
            return thing.__func__, thing.__self__
        if kind in (staticmethod, classmethod):
            return [thing.__func__]
        if kind is property:
            return thing.fget, thing.fset
        if kind is functools.cached_property:
            return [thing.func]
        if issubclass(kind, enum.Enum):
            return kind, thing.name, thing.value
        if (parts := network_parts(thing)) is not None:
            return kind, *parts
        if self.follows(kind):  # Not by its pickle, which may leave something out.
            bases: Any = (*_CONTAINERS, int, float, str, bytes)
            plain = [base(thing) for base in bases if issubclass(kind, base)]
            return kind, *plain, *_attributes(thing)
        if inner := wrapped(thing):
            return [inner]
        if dataclasses.is_dataclass(kind):
            return [getattr(thing, one.name) for one in dataclasses.fields(kind) if one.init]
        return _pickled_parts(thing)

    def _of_environment(self, env: gym.Env[Any, Any]) -> _Named:
        for kind in type(env).__mro__:
            if issubclass(kind, gym.Env):
                self._made.add(kind)
                self._homes.add(home_of(kind).split(".")[0] if is_users(kind) else home_of(kind))
        yield from ((f"{type(env).__name__}.{name}", value) for name, value in _attributes(env))
        yield "the environment's class", type(env)

    def _of_code(self, code: Any) -> _Named:
        if isinstance(code, FunctionType):
            yield from self._of_function(code)
        elif isinstance(code, type):
            yield code.__name__, code.__bases__
            for name, value in sorted(vars(code).items()):  # Pickling changes their order.
                # What an environment's constructor did is in its attributes.
                done = name == "__init__" and code in self._made
                if _is_member(code, name, value) and not done:
                    yield f"{code.__name__}.{name}", value
        else:
            for name, value in list(vars(code).items()):
                if not name.startswith("__") and not issubclass(type(value), ModuleType | gym.Env):
                    yield _global_name(code.__name__, name), value

    def _of_function(self, function: FunctionType) -> _Named:
        name, cells = function.__code__.co_qualname, enclosed(function)
        yield name, (function.__code__, function.__defaults__, function.__kwdefaults__)
        yield name, (vars(function), _imported_in(function))
        for path, value, _ in references(function):
            root = cells[path[0]] if path[0] in cells else function.__globals__[path[0]]
            if len(path) == 1 and path[0] in cells:
                yield f"{path[0]} in {name}", value
            elif len(path) == 1:
                yield _global_name(home_of(function), path[0]), value
            else:
                # A library's attribute, such as sys.argv, counts only if the user has replaced it.
                replaced = type(value) is FunctionType and is_own_code(value)
                yield ".".join(path), value if replaced or self.follows(root) else root


def _given_to(code: Any) -> list[Any]:
    """An installed function may have been made for the user, with their values in it."""
    if not isinstance(code, FunctionType):
        return []
    if plain_function(code) is None:
        return [wrapped(code)]
    return [code.__code__, code.__defaults__, *enclosed(code).values()]


def _pickled_parts(thing: Any) -> list[Any]:
    try:
        reduced = thing.__reduce_ex__(4)
    except Exception:
        return _attributes(thing)
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if issubclass(type(part), Iterator) else part for part in reduced]


def _imported_in(function: FunctionType) -> list[ModuleType | None]:
    """List the modules that a function imports as it runs, with None for any not yet loaded."""
    package = function.__globals__.get("__package__")
    steps = instructions(function.__code__)
    names = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
    return list(map(sys.modules.get, (*names, *(f"{package}.{name}" for name in names))))


def _attributes(thing: Any) -> list[tuple[str, Any]]:
    found = dict(getattr(thing, "__dict__", {}))
    for kind in type(thing).__mro__:
        for name in vars(kind) if "__slots__" in vars(kind) else ():
            if isinstance(vars(kind)[name], MemberDescriptorType):
                found[name] = getattr(thing, name, None)
    return sorted(found.items(), key=lambda item: item[0])


def _is_member(kind: type, name: str, value: Any) -> bool:
    """Leave out Python's own bookkeeping."""
    if name.startswith(("__", "_abc_")) or (issubclass(kind, enum.Enum) and name.startswith("_")):
        return type(value) is FunctionType
    return type(value) is not MemberDescriptorType


def _global_name(module: str, name: str) -> str:
    return name if module.startswith(("__main__", FILE_MODULE)) else f"{module}.{name}"
