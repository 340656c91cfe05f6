"""Rewriting a function's dataclasses, dicts, named tuples and Enums into operations on structs."""

import copy
import dataclasses
import dis
import functools
import inspect
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from numba import types
from numba.core import ir

from playout.simulators.arithmetic import (
    COMPARISONS,
    EXTREMES,
    first_argument,
    generic,
    inner_function,
    primitive,
)
from playout.simulators.editing import Editor
from playout.simulators.objects import held, is_container_class
from playout.simulators.structs import (
    Struct,
    Structs,
    assigning,
    class_of,
    deep_copy,
    is_generated,
    making,
    placing,
    values_of,
    viewing,
)
from playout.user_code.bytecode import home_of

_DTYPES = {int: np.int64, float: np.float64, bool: np.bool_}
_ORDERED = {"keys", "values", "items"}
_NOTHING = inner_function(lambda value: None, forceinline=True)


class Classes:
    """The user's dataclasses, named tuples and Enums that some code deals in."""

    def __init__(
        self, structs: Structs, classes: Iterable[Any], read: set[str], convert: Callable[..., Any]
    ) -> None:
        """`read` has the attributes that the code reads. `convert` makes a value a constant."""
        self.structs, self.classes, self.read, self.convert = structs, set(classes), read, convert
        self.members = {name for name in read if any(_is_member(one, name) for one in self.classes)}
        """The names of their methods, properties and constants."""
        self._member = functools.cache(self._make_member)

    def finding(self, name: str, is_called: bool) -> Callable[..., Any]:
        """Give a function from a value to one of its members, as a function of that value."""

        def typer(context: Any, value: Any) -> Any:
            found = self._member(class_of(value), name, is_called)
            return types.Dispatcher(found)(value), lambda context, *_: context.get_dummy_value()

        return primitive(typer)

    def _make_member(self, owner: Any, name: str, is_called: bool) -> Any:
        found = inspect.getattr_static(owner, name, None) if _is_member(owner, name) else None
        if name == "__post_init__" and not found:
            return _NOTHING
        if is_called and isinstance(found, FunctionType):
            return self.convert(found)
        if is_called or not _is_member(owner, name):
            return inner_function(
                eval(f"lambda value, *given: value.{name}{'(*given)' * is_called}")
            )
        if issubclass(owner, Enum):
            table, position = self.convert([getattr(one, name) for one in owner]), placing(owner)
            return inner_function(lambda member: table[position(member)], forceinline=True)
        if isinstance(found, property):
            return self.convert(found.fget)
        constant = self.convert(found)
        return inner_function(lambda value: constant, forceinline=True)


def _is_member(owner: Any, name: str) -> bool:
    if owner in (None, dict) or (hasattr(tuple, name) and issubclass(owner, tuple)):
        return False
    if issubclass(owner, Enum):
        return name not in owner.__members__ and hasattr(next(iter(owner)), name)
    fields = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
    is_field = name in getattr(owner, "_fields", [field.name for field in fields])
    return hasattr(owner, name) and not is_field and name != "_replace"


@generic
def _shallow_copy(value: Any) -> Any:
    if isinstance(value, Struct) and value.container is not dict:
        make = making(value.structs, None, ())
        return lambda value: make((value,), ())
    return lambda value: value.copy()


@generic
def _as_tuple(value: Any) -> Any:
    is_flat = isinstance(value, Struct) and all(one in types.number_domain for one in value.values)
    return (lambda value: values_of(value)) if is_flat and value.container is not dict else None


@primitive
def _as_number(context: Any, value: Any) -> Any:
    """Numba cannot index by an IntEnum's member, nor multiply it by a float."""
    kind = types.int64 if isinstance(value, types.IntEnumMember) else value
    return kind(kind), first_argument


_COPIERS: dict[Any, Any] = {
    copy.copy: _shallow_copy,
    copy.deepcopy: deep_copy,
    dataclasses.astuple: _as_tuple,
}


def _is_rewritten(function: Any) -> bool:
    return any(function is one for one in (dataclasses.replace, *_COPIERS))


def _is_eager(function: Any) -> bool:
    return any(function is one for one in (sum, min, max, list, sorted))


def with_plain_spreads(code: CodeType) -> CodeType:
    """Make `{**state}` a plain call of `update`, as it is for sets. Numba refuses it for dicts."""
    steps = bytearray(code.co_code)
    for step in dis.get_instructions(code):
        if step.opname == "DICT_UPDATE":
            steps[step.offset] = dis.opmap["SET_UPDATE"]
    return code.replace(co_code=bytes(steps))


class ContainerRewriter(Editor):
    def __init__(self, code: Any, classes: Classes) -> None:
        super().__init__(code)
        self._classes, self._structs = classes, classes.structs
        calls = [one.value for one in self.assigning("call")]
        self._callees = {id(call): self.constant(call.func) for call in calls}
        self._attributes = {id(call): self.definition(call.func) for call in calls}
        self._called = set(map(id, self._attributes.values()))
        self._has_int_enums = any(issubclass(one, int) for one in classes.classes)
        self._spread = {a.value.name for a in self._attributes.values() if self._is_spreading(a)}
        """The dicts that are written as `{**state, ...}`."""
        uses = [(one.value.value, False) for one in self.assigning("getiter")]
        uses += [(a.args[0], True) for a in calls if a.args and _is_eager(self._callees[id(a)])]
        self._at_once = {id(self.definition(one)): how for one, how in uses if one.is_temp}
        """For what is made only to be gone through, whether no other code runs meanwhile."""

    def rewritten(self, statement: Any) -> Any:
        if isinstance(statement, ir.SetAttr):
            assign = assigning([statement.attr], by_key=False)
            self.call(assign, statement.target, self.row([statement.value]))
            return None
        value: Any = statement.value if isinstance(statement, ir.Assign) else statement
        operation = getattr(value, "op", "")
        if isinstance(statement, ir.Assign) and _is_rewritten(self.constant(statement.target)):
            statement.value = self.new(None)  # Numba has no type for it, and `_call` does its work.
        elif self._has_int_enums and (operation == "getitem" or isinstance(value, ir.SetItem)):
            value.index = self.call(_as_number, value.index)
        elif self._has_int_enums and operation in ("binop", "inplace_binop"):
            if value.fn not in (*COMPARISONS, operator.is_, operator.is_not, operator.contains):
                value.lhs, value.rhs = (self.call(_as_number, a) for a in (value.lhs, value.rhs))
        elif operation == "build_map":
            statement.value = self._dict(value, statement.target.name in self._spread)
        elif operation == "getiter":
            value.value = self._listed(value.value)
        elif operation == "getattr":
            statement.value = self._attribute(value)
        elif operation == "call" and not value.vararg:
            statement.value = self._call(value)
        return statement

    def _is_spreading(self, attribute: Any) -> bool:
        if getattr(attribute, "op", "") != "getattr" or attribute.attr != "update":
            return False
        is_literal = getattr(self.definition(attribute.value), "op", "") == "build_map"
        return is_literal and attribute.value.is_temp

    def _dict(self, literal: Any, is_spread: bool) -> Any:
        items = {self.constant(key): value for key, value in literal.items}
        if not ((items or is_spread) and self._structs.fits_a_dict(items)):
            return literal
        if self._structs.in_order(list(items)) != tuple(items) and _ORDERED & self._classes.read:
            raise TypeError("a dict's keys are written in two orders, and it is gone through")
        return self._make(dict, [], items)

    def _attribute(self, read: Any) -> Any:
        is_called = id(read) in self._called
        if read.attr in self._classes.members and self.constant(read.value) is None:
            member = self.call(self._classes.finding(read.attr, is_called), read.value)
            return member if is_called else self.call(member, read.value)
        # `_call` does the work of these.
        is_spread = read.attr == "update" and read.value.name in self._spread
        return self.new(None) if is_called and (read.attr == "_replace" or is_spread) else read

    def _call(self, call: Any) -> Any:
        function, attribute = held(self._callees[id(call)]), self._attributes[id(call)]
        is_method = getattr(attribute, "op", "") == "getattr" and function is None
        method, owner = (attribute.attr, attribute.value) if is_method else (None, call.func)
        if method in self._classes.members:
            call.args = [owner, *call.args]
        elif method in ("values", "items") and id(call) in self._at_once:
            return self.call(viewing(method, self._at_once[id(call)]), owner)
        elif method in EXTREMES and not (call.args or call.kws):
            return self.call(EXTREMES[method], owner)
        elif method == "_replace":
            return self._make(None, [owner], dict(call.kws))
        elif method == "update" and owner.name in self._spread:
            return self.new(self._make(dict, [owner, *call.args], {}), owner)
        elif method == "update" and call.kws and not call.args:
            assign = assigning([name for name, _ in call.kws], by_key=True)
            return self.call(assign, owner, self.row([value for _, value in call.kws]))
        elif function is dict and (call.args or call.kws):
            return self._make(dict, call.args, dict(call.kws))
        elif function is dataclasses.replace:
            return self._initialised(self._make(None, call.args, dict(call.kws)))
        elif any(function is one for one in _COPIERS):
            return self.call(_COPIERS[function], *call.args)
        elif function is list or function is len:
            call.args = list(map(self._listed, call.args))
        elif isinstance(function, type) and dataclasses.is_dataclass(function):
            return self._initialised(self._make(function, [], self._fields(function, call)))
        elif is_container_class(function) and getattr(function, "_field_defaults", None):
            given = {*function._fields[: len(call.args)], *dict(call.kws)}  # Numba has no defaults.
            left = (item for item in function._field_defaults.items() if item[0] not in given)
            call.kws = [*call.kws, *((a, self.new(self._classes.convert(b))) for a, b in left)]
        elif isinstance(function, type) and issubclass(function, Enum):
            values = self.new(self._classes.convert([member.value for member in function]))
            return self.call(_member_of, self._listed(call.func), values, *call.args)
        elif method or home_of(function).startswith("numpy"):
            call.args = list(map(self._dtype, call.args))
            call.kws = [(name, self._dtype(value)) for name, value in call.kws]
        return call

    def _make(self, container: Any, bases: Sequence[Any], items: Mapping[Any, Any]) -> Any:
        make = making(self._structs, container, list(items))
        return self.call(make, self.row(bases), self.row(items.values()))

    def _fields(self, container: Any, call: Any) -> dict[str, Any]:
        """Give what a dataclass's constructor would put in each field."""
        fields = dataclasses.fields(container)
        signature = inspect.signature(container)
        if not is_generated(container.__init__) or {a.name for a in fields if a.init} != set(
            signature.parameters
        ):
            raise TypeError(f"{container.__name__} has a constructor of its own")
        given, items = signature.bind(*call.args, **dict(call.kws)).arguments, {}
        for field in fields:
            if field.name in given:
                items[field.name] = given[field.name]
            elif field.default_factory is not dataclasses.MISSING:
                factory = self.new(self._classes.convert(field.default_factory))
                made = ir.Expr.call(factory, [], (), call.loc)
                self._callees[id(made)], self._attributes[id(made)] = field.default_factory, None
                items[field.name] = self.new(self._call(made))
            else:  # With no default, `__post_init__` will set it.
                default = 0 if field.default is dataclasses.MISSING else field.default
                items[field.name] = self.new(self._classes.convert(default))
        return items

    def _initialised(self, made: Any) -> Any:
        if any(hasattr(one, "__post_init__") for one in self._classes.classes):
            self.call(self.call(self._classes.finding("__post_init__", True), made), made)
        return made

    def _listed(self, variable: Any) -> Any:
        """Put an Enum's members in the place of the Enum."""
        found = held(self.constant(variable))
        is_enum = isinstance(found, type) and issubclass(found, Enum)
        return self.new(self._classes.convert(tuple(found))) if is_enum else variable

    def _dtype(self, variable: Any) -> Any:
        """Numba does not take `int` for a dtype."""
        found = self.constant(variable)
        return (
            self.new(_DTYPES[found]) if isinstance(found, type) and found in _DTYPES else variable
        )


@generic
def _member_of(members: Any, values: Any, value: Any) -> Any:
    return lambda members, values, value: members[values.index(value)]
