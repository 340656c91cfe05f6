"""Copies of a user's functions for Numba to compile, so that their own are untouched."""

import inspect
import weakref
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from numba import njit, types
from numba.core.dispatcher import Dispatcher

from playout.simulators.objects import Bound, Holder, attributes_of, is_object, survey, unbound
from playout.simulators.rewriting import is_numpy, pipeline
from playout.user_code.bytecode import (
    enclosed,
    instructions,
    is_users,
    plain_function,
    reachable,
    references,
)
from playout.user_code.digests import fingerprint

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
        self, *entries: Any, arrays: bool = False, measures: tuple[str, ...] = (), shows: Any = None
    ) -> None:
        """`arrays` says that some entry is given NumPy arrays. For `shows`, see `pipeline`."""
        self._shows = shows
        self._survey, self._measures = survey(*entries), measures
        self._uses_numpy = arrays or any(map(is_numpy, self._survey.values))
        self._numpy_arguments: dict[Any, tuple[int, ...]] = {}
        self._holders: dict[int, tuple[Any, Holder]] = {}
        self.clones: dict[Any, Any] = {}

    def entry(self, function: Any, numpy_arguments: tuple[int, ...] = ()) -> Any:
        if function is None:
            return None
        if bound := unbound(function):
            return self._bind(function, bound)
        if plain_function(function) is None:
            raise TypeError(f"a {type(function).__name__} is not a plain function")
        self._numpy_arguments[function] = numpy_arguments
        return self._clone(function)

    @property
    def precision(self) -> float:
        """The relative difference from plain Python that rounding can explain."""
        forms = (form for clone in self.clones.values() for form in clone.overloads.values())
        kinds = (kind for form in forms for kind in form.type_annotation.typemap.values())
        single = any(getattr(kind, "dtype", kind) == types.float32 for kind in kinds)
        return 1e-4 if single else 1e-9

    def _bind(self, given: Any, bound: Bound) -> Any:
        """Make a function of the arguments that are left, with the others as constants."""
        key = given if isinstance(given, MethodType) else id(given)
        if key in self.clones:
            return self.clones[key]
        if plain_function(bound.function) is None:
            raise TypeError(f"a {type(bound.function).__name__} is not a plain function")
        parameters = inspect.signature(given).parameters.values()
        free = [one for one in parameters if one.kind < one.VAR_POSITIONAL]
        defaults = {one.name: one.default for one in parameters if one.default is not one.empty}
        fixed = {name: one for name, one in defaults.items() if name not in {p.name for p in free}}
        names = [f"_bound{place}" for place in range(len(bound.arguments))]
        listed = (f"{one.name}={one.name}" if one.name in defaults else one.name for one in free)
        passed = [*names, *(one.name for one in free), *(f"{name}={name}" for name in fixed)]
        scope = dict(defaults)
        exec(f"def bound({', '.join(listed)}):\n    return _inner({', '.join(passed)})", scope)
        clone = self.clones[key] = njit(scope["bound"])
        constants = fixed | dict(zip(names, bound.arguments, strict=True))
        scope |= {name: self._converted(value) for name, value in constants.items()}
        scope["_inner"] = self._clone(bound.function)
        return clone

    def _holder(self, thing: Any) -> Holder:
        if id(thing) not in self._holders:
            holder = Holder(type(thing).__name__)
            self._holders[id(thing)] = thing, holder
            for name, value in attributes_of(thing, self._survey.attributes):
                setattr(holder, name, self._converted(value))
        return self._holders[id(thing)][1]

    def _converted(self, value: Any) -> Any:
        if plain_function(value):
            return self._clone(value)
        if (bound := unbound(value)) and plain_function(bound.function) and not is_object(value):
            return self._bind(value, bound)
        if is_object(value):
            return self._holder(value)
        if type(value) is np.ndarray:  # Numba would let an attribute's frozen copy be written to.
            value = value.view()
            value.flags.writeable = False
        if type(value) not in (list, tuple) or not value:
            return value
        # Numba takes no list as a global, and cannot index a tuple of mixed types.
        items = list(map(self._converted, value))
        mixed = type(value) is list and set(map(type, items)) == {int, float}
        return tuple(map(float, items) if mixed else items)

    def _clone(self, given: Any) -> Any:
        if given in self.clones:
            return self.clones[given]
        function = plain_function(given)
        assert function
        code, scope = function.__code__, dict(function.__globals__)
        cells = {name: CellType() for name in code.co_freevars}
        defaults = function.__defaults__
        copy = FunctionType(code, scope, function.__name__, defaults, tuple(cells.values()))
        copy.__kwdefaults__ = function.__kwdefaults__
        if function is given:
            _check_statements(function)
            count = code.co_argcount + code.co_kwonlyargcount if self._uses_numpy else 0
            compiler = pipeline(
                numpy_arguments=self._numpy_arguments.get(function, tuple(range(count))),
                numpy_helpers=self._uses_numpy,
                measures=self._measures,
                shows=function is self._shows,
            )
            clone = njit(boundscheck=True, forceinline=True, pipeline_class=compiler)(copy)
        else:  # Plain Python too runs this with Numba's arithmetic.
            options = {
                k: v for k, v in given.targetoptions.items() if k in ("fastmath", "error_model")
            }
            clone = njit(boundscheck=True, locals=given.locals, **options)(copy)
        self.clones[given] = clone
        outer, found = function.__globals__ | enclosed(function), dict[str, Any]()
        for path, value, _ in references(function):
            root = outer[path[0]]
            if len(path) > 1 and is_users(root):  # The user's own module is copied too.
                holder = found.setdefault(path[0], ModuleType(root.__name__))
                for name in path[1:-1]:
                    holder = vars(holder).setdefault(name, ModuleType(name))
                setattr(holder, path[-1], self._converted(value))
            else:
                found[path[0]] = self._converted(root)
        for name, value in found.items():
            if name in cells:
                cells[name].cell_contents = value
            else:
                scope[name] = value
        return clone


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
