"""What a user's function refers to, read from its bytecode."""

import dis
import functools
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

_LIBRARIES = sys.stdlib_module_names | {"numpy", "scipy", "numba", "gymnasium", "playout"}
_LIBRARIES |= {"_pytest"}  # An `assert` in a user's test refers to the whole of pytest's state.
_STANDARD = Path(sysconfig.get_path("stdlib"))


class Reference(NamedTuple):
    path: tuple[str, ...]
    """A global or enclosed name, and then any attributes of modules."""
    value: Any
    line: int


def home_of(code: Any) -> str:
    """Name the module of a function, class or module."""
    # A type that C code has made, such as SWIG's, may have none.
    attribute = "__name__" if issubclass(type(code), ModuleType) else "__module__"
    return str(getattr(code, attribute, "builtins"))


def is_users(code: Any) -> bool:
    """Say whether code may be the user's, installed or not, as it is no library's that we know."""
    return home_of(code) == "__main__" or home_of(code).partition(".")[0] not in _LIBRARIES


def is_own_code(code: Any) -> bool:
    """Say whether code is the user's, and not from an installed package."""
    home = home_of(code)
    if home == "__main__" or (top := home.partition(".")[0]) in _LIBRARIES:
        return home == "__main__"
    # A compiled module may have no file of its own, so ask its package.
    module, package = sys.modules.get(home), sys.modules.get(top)
    path = getattr(module, "__file__", None) or getattr(package, "__file__", None)
    return not (path and _is_installed(path))


@functools.cache
def _is_installed(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path or _STANDARD in Path(path).parents


def plain_function(thing: Any) -> FunctionType | None:
    """Give the user's Python function that this is, or that Numba has wrapped in it."""
    thing = thing.py_func if type(thing).__name__ == "CPUDispatcher" else thing
    if not isinstance(thing, FunctionType):
        return None
    # Playout itself makes parts of simulators, as closures.
    ours = str(thing.__module__).startswith("playout.") and "<locals>" in thing.__qualname__
    return thing if ours or is_users(thing) else None


def wrapped(thing: Any) -> FunctionType | None:
    """Give the user's function inside a library's wrapper, such as `lru_cache` or `vectorize`."""
    if not callable(thing) or isinstance(thing, type):
        return None
    attributes = getattr(thing, "__dict__", {})
    inner = attributes.get("__wrapped__", attributes.get("pyfunc"))
    return inner and (plain_function(inner) or wrapped(inner))


def enclosed(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:  # Not yet assigned.
            continue
    return found


@functools.lru_cache(1024)
def instructions(code: CodeType) -> tuple[dis.Instruction, ...]:
    """List some code's instructions, and then those of the functions that it defines."""
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return (*dis.get_instructions(code), *(step for one in inner for step in instructions(one)))


def references(function: FunctionType) -> Iterator[Reference]:
    """List each use of a global or an enclosed variable, with its value now."""
    scopes = {"LOAD_GLOBAL": function.__globals__, "LOAD_DEREF": enclosed(function)}
    found: Reference | None = None
    for step in instructions(function.__code__):
        if step.opname == "EXTENDED_ARG":
            continue
        attribute = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
        if found and attribute and isinstance(found.value, ModuleType):
            try:
                value = getattr(found.value, step.argval, None)
            except ImportError:  # A lazy module, which the function may never come to use.
                value = None
            found = Reference((*found.path, step.argval), value, found.line)
            continue
        if found:
            yield found
        found = None
        if step.opname in scopes and step.argval in scopes[step.opname]:
            line = step.positions.lineno if step.positions else None
            found = Reference((step.argval,), scopes[step.opname][step.argval], line or 0)


def reachable(*roots: Any) -> list[FunctionType]:
    """List the user's functions among these, and all of theirs that they call."""
    found: list[FunctionType] = []
    pending = list(roots)
    while pending:
        thing = pending.pop()
        if isinstance(thing, functools.partial | MethodType):
            pending.append(thing.func if isinstance(thing, functools.partial) else thing.__func__)
        elif (function := plain_function(thing) or wrapped(thing)) and function not in found:
            found.append(function)
            pending += [reference.value for reference in references(function)]
    return found
