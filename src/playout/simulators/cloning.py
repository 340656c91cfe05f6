"""Copies of a user's functions for Numba to compile, so that their own are untouched."""

import inspect
import weakref
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from enum import Enum
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher

from playout.core.labels import unwrapped
from playout.simulators.arithmetic import inner_function
from playout.simulators.containers import Classes, with_plain_spreads
from playout.simulators.measures import MeasureNames
from playout.simulators.objects import Holder, is_container_class, is_object, survey, unbound
from playout.simulators.rewriting import Settings, is_numpy, pipeline
from playout.simulators.structs import MEMBER, Constant, Structs
from playout.user_code.bytecode import (
    enclosed,
    instructions,
    is_users,
    plain_function,
    reachable,
    references,
)
from playout.user_code.digests import fingerprint

_MOST_KEYS = 64
"""A global dict is searched key by key, so a larger one is quicker in plain Python."""
_compiled_as: weakref.WeakKeyDictionary[Dispatcher, str] = weakref.WeakKeyDictionary()


def refresh_jitted(*functions: Any) -> None:
    """Recompile the user's own `njit` helpers where a value that they froze may have changed."""
    jitted = dict.fromkeys(one for one in survey(*functions).values if isinstance(one, Dispatcher))
    for helper in sorted(jitted, key=lambda one: len(reachable(one))):  # Callees come first.
        digest = fingerprint(*survey(helper).values)
        if _compiled_as.get(helper) != digest and helper.signatures:
            helper.recompile()
        _compiled_as[helper] = digest


class Cloner:
    def __init__(
        self,
        structs: Structs,
        *entries: Any,
        arrays: bool = False,
        measures: tuple[str, ...] = (),
        shows: Any = None,
    ) -> None:
        """`arrays` says that some entry is given NumPy arrays. For the others, see `Settings`."""
        _, values, read = survey(*entries, *(node.container for node in structs.nodes))
        self._shows, self.measures = shows, MeasureNames(measures, set())
        self._uses_numpy = arrays or any(map(is_numpy, values))
        self._classes = Classes(structs, filter(is_container_class, values), read, self._converted)
        self._holders: dict[int, Holder] = {}
        self.clones: dict[Any, Any] = {}

    def entry(self, given: Any, numpy_arguments: Sequence[int] = ()) -> Any:
        if given is None:
            return None
        bound = unbound(given)
        if plain_function(function := bound.func if bound else given) is None:
            raise TypeError(f"a {type(function).__name__} is not a plain function")
        return self._bind(given, bound) if bound else self._clone(given, numpy_arguments)

    @property
    def precision(self) -> float:
        """The relative difference from plain Python that rounding can explain."""
        forms = (form for clone in self.clones.values() for form in clone.overloads.values())
        kinds = (kind for form in forms for kind in form.type_annotation.typemap.values())
        single = any(getattr(kind, "dtype", kind) == types.float32 for kind in kinds)
        return 1e-4 if single else 1e-9

    def _bind(self, given: Any, bound: Any) -> Any:
        """Make a function of the arguments that are left, with the others as constants."""
        key = given if isinstance(given, MethodType) else id(given)
        if key in self.clones:
            return self.clones[key]
        parameters = inspect.signature(given).parameters.values()
        free = [one.name for one in parameters if one.kind < one.VAR_POSITIONAL]
        scope = {one.name: one.default for one in parameters if one.default is not one.empty}
        fixed = [name for name in scope if name not in free]
        leading = {f"_bound{place}": value for place, value in enumerate(bound.args)}
        listed = ", ".join(f"{name}={name}" if name in scope else name for name in free)
        passed = ", ".join([*leading, *free, *(f"{name}={name}" for name in fixed)])
        constants = leading | {name: scope[name] for name in fixed} | {"_inner": bound.func}
        exec(f"def _outer({listed}):\n    return _inner({passed})", scope)
        self.clones[key] = inner_function(scope["_outer"], forceinline=True)
        scope |= {name: self._converted(value) for name, value in constants.items()}
        return self.clones[key]

    def _converted(self, value: Any) -> Any:
        if plain_function(value):
            return self._clone(value)
        if (parts := self._fields(value)) is not None:
            converted = {self._converted(key): self._converted(part) for key, part in parts.items()}
            return Constant(self._classes.structs, type(value), converted)
        is_class = is_container_class(value) and not issubclass(value, tuple | int)
        if is_class or is_object(value) or (isinstance(value, ModuleType) and is_users(value)):
            return self._holders.setdefault(id(value), Holder(value, self._converted))
        if (bound := unbound(value)) and plain_function(bound.func):
            return self._bind(value, bound)
        if type(value) is np.ndarray:  # Numba would let an attribute's frozen copy be written to.
            value = value.view()
            value.flags.writeable = False
        if isinstance(value, tuple) and hasattr(value, "_make"):
            return value._make(map(self._converted, value))
        if type(value) not in (list, tuple) or not value:
            return value
        # Numba takes no list as a global, and cannot index a tuple of mixed types.
        items = list(map(self._converted, value))
        mixed = type(value) is list and set(map(type, items)) == {int, float}
        return tuple(map(float, items) if mixed else items)

    def _fields(self, value: Any) -> dict[Any, Any] | None:
        """Give the fields of a value that is to be a constant struct."""
        if isinstance(value, Enum):
            return None if isinstance(value, int) else {MEMBER[0]: unwrapped(value)}
        if type(value) is dict:
            return value if 0 < len(value) <= _MOST_KEYS else None
        in_state = any(type(value) is node.container for node in self._classes.structs.nodes)
        if is_dataclass(value) and in_state:
            return {field.name: getattr(value, field.name) for field in fields(value)}
        return None

    def _clone(self, given: Any, numpy_arguments: Sequence[int] | None = None) -> Any:
        if given in self.clones:
            return self.clones[given]
        function = plain_function(given)
        assert function
        code, scope = function.__code__, dict(function.__globals__)
        cells = {name: CellType() for name in code.co_freevars}
        defaults = function.__defaults__
        copy = FunctionType(
            with_plain_spreads(code), scope, function.__name__, defaults, tuple(cells.values())
        )
        copy.__kwdefaults__ = function.__kwdefaults__
        if function is given:
            _check_statements(function)
            shows = function is self._shows
            settings = Settings(
                numpy_arguments, self._uses_numpy, self._classes, self.measures, shows
            )
            options = {"forceinline": True, "pipeline_class": pipeline(settings)}
        else:  # Plain Python too runs this with Numba's arithmetic.
            kept = given.targetoptions.keys() & {"fastmath", "error_model"}
            options = {name: given.targetoptions[name] for name in kept}
            options |= {"locals": given.locals, "pipeline_class": pipeline(None)}
        self.clones[given] = inner_function(copy, boundscheck=True, **options)
        outer = function.__globals__ | enclosed(function)
        for name in {reference.path[0] for reference in references(function)}:
            if name in cells:
                cells[name].cell_contents = self._converted(outer[name])
            else:
                scope[name] = self._converted(outer[name])
        return self.clones[given]


def _check_statements(function: FunctionType) -> None:
    """Refuse the statements to which compiled code would give another meaning."""
    code = function.__code__
    line = code.co_firstlineno
    for step in instructions(code):
        line = (step.positions and step.positions.lineno) or line
        place = f'File "{code.co_filename}", line {line}'
        if step.opname == "PUSH_EXC_INFO":
            raise TypeError(f"`try` would catch the checks on its arithmetic\n{place}")
        if step.opname == "STORE_DEREF" and step.argval in code.co_freevars:
            raise TypeError(f"a change to a `nonlocal` variable would be lost\n{place}")
