"""Dataclasses, dicts with fixed keys and Enums' members, as a type of Numba's.

One that nothing edits is a plain value, as a tuple is. One that is edited is a reference, so that
an edit shows under each of its names, as in Python. What is not defined here does not compile.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed, lower_builtin, lower_constant
from numba.core.imputils import lower_getattr_generic as lower_getattr
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, overload, overload_method, register_jitable, register_model

from playout.core.labels import unwrapped
from playout.simulators.arithmetic import INLINED, bare, first_argument, generic, plain, primitive
from playout.simulators.layout import Node

MEMBER = ("__position",)
"""The one field of an Enum's member. An IntEnum's members have Numba's own type instead."""


class Struct(types.Type):
    def __init__(self, structs: "Structs", container: Any, fields: Mapping[Any, Any]) -> None:
        self.structs, self.container, self.fields = structs, container, dict(fields)
        self.names, self.values = tuple(fields), types.Tuple(tuple(fields.values()))
        super().__init__(f"{type(self).__name__} {container.__name__}{self.fields}")

    @property
    def key(self) -> Any:
        return self.structs, self.container, self.names, self.values


class Reference(Struct):
    pass


_ADDRESSES = [("meminfo", types.MemInfoPointer(types.voidptr)), ("cell", types.voidptr)]
register_model(Struct)(lambda of, kind: models.StructModel(of, kind, [("values", kind.values)]))
register_model(Reference)(lambda of, kind: models.StructModel(of, kind, _ADDRESSES))


class Structs:
    """What compiling has found out about each kind of struct.

    A kind needs one type wherever it is made. So a field takes the widest type of all that is put
    in it, and a kind that is edited anywhere is a reference everywhere. Code that fails to compile
    before that is known is tried again, if `revisions` has grown.
    """

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes, self.revisions = list(nodes), 0
        self._orders = {
            frozenset(one.keys): one.keys for one in self.nodes if one.container is dict
        }
        self._widths: dict[Any, Any] = {}
        self._edited: set[Any] = set()

    def fits_a_dict(self, keys: Iterable[Any]) -> bool:
        """Say whether these are some of the keys of a dict in the state or the observation."""
        return any(map(frozenset(keys).issubset, self._orders))

    def in_order(self, keys: Sequence[Any]) -> tuple[Any, ...]:
        return self._orders.get(frozenset(keys), tuple(keys))

    def type_of(self, container: Any, fields: Mapping[Any, Any], constant: bool = False) -> Struct:
        kind, setter = (container, frozenset(fields)), container.__setattr__
        if hasattr(setter, "__code__") and not is_generated(setter):
            raise TypingError(f"{container.__name__} has a `__setattr__` of its own")
        names = self.in_order(list(fields)) if container is dict else fields
        wide = {name: self._widened(kind, name, fields[name]) for name in names}
        return (Reference if kind in self._edited and not constant else Struct)(
            self, container, wide
        )

    def allow_edit(self, struct: Struct, name: Any, value: Any) -> None:
        """Raise unless a value can be put in a field as it is."""
        kind, container = (struct.container, frozenset(struct.names)), struct.container
        is_dataclass = dataclasses.is_dataclass(container)
        is_open = container is dict or (is_dataclass and not container.__dataclass_params__.frozen)
        if is_open and name in struct.names:
            self.revisions += kind not in self._edited
            self._edited.add(kind)
            if (
                self._widened(kind, name, value) == struct.fields[name]
                and type(struct) is Reference
            ):
                return
        raise TypingError(f"it changes `{name}` of a constant, or adds it, or changes its type")

    def _widened(self, kind: Any, name: Any, given: Any) -> Any:
        given = types.unliteral(bare(given))
        known = self._widths.get((kind, name), given)
        if isinstance(given, types.Array):  # A constant one is read-only, which must not spread.
            return given
        wide = cpu_target.typing_context.unify_pairs(known, given)
        self.revisions += wide not in (None, known)
        self._widths[kind, name] = wide = wide or given
        return wide


class Constant:
    """A global struct, which is a value even if others of its kind are references."""

    def __init__(self, structs: Structs, container: Any, fields: Mapping[Any, Any]) -> None:
        kinds = {name: typeof(value) for name, value in fields.items()}
        self.fields, self._numba_type_ = fields, structs.type_of(container, kinds, constant=True)


def _values(context: Any, builder: Any, kind: Any, struct: Any) -> Any:
    if isinstance(kind, Reference):
        return builder.load(_cell(context, builder, kind, struct))
    return builder.extract_value(struct, 0) if isinstance(kind, Struct) else struct


def _cell(context: Any, builder: Any, kind: Struct, struct: Any) -> Any:
    pointer = context.get_value_type(kind.values).as_pointer()
    return builder.bitcast(builder.extract_value(struct, 1), pointer)


def _fields(kind: Any) -> dict[Any, Any]:
    return kind.fields if isinstance(kind, Struct) else dict(zip(kind.fields, kind, strict=True))


def _made(context: Any, builder: Any, kind: Any, items: Any, on_stack: bool = False) -> Any:
    """`items` has the type and the value for each field. It takes references of its own to them."""
    inner, values = kind.values if isinstance(kind, Struct) else kind, []
    for name, field in _fields(kind).items():
        values.append(context.cast(builder, items[name][1], items[name][0], field))
        context.nrt.incref(builder, field, values[-1])
    packed = context.make_tuple(builder, inner, values)
    if not isinstance(kind, Struct):
        return packed
    struct = context.make_helper(builder, kind)
    if not isinstance(kind, Reference):
        struct.values = packed
        return struct._getvalue()
    if on_stack and not context.data_model_manager[inner].contains_nrt_meminfo():
        struct.cell = builder.bitcast(cgutils.alloca_once(builder, packed.type), cgutils.voidptr_t)
    else:
        size = cgutils.intp_t(context.get_abi_sizeof(packed.type))
        release = builder.bitcast(_releasing(context, builder.module, inner), cgutils.voidptr_t)
        struct.meminfo = context.nrt.meminfo_new_varsize_dtor(builder, size, release)
        struct.cell = context.nrt.meminfo_data(builder, struct.meminfo)
    builder.store(packed, _cell(context, builder, kind, struct._getvalue()))
    return struct._getvalue()


def _releasing(context: Any, module: Any, values: Any) -> Any:
    """Define a function that drops the references in a cell."""
    kind = ir.FunctionType(ir.VoidType(), [context.get_value_type(values).as_pointer()])
    function = ir.Function(module, kind, module.get_unique_name("release"))
    function.linkage, builder = "internal", ir.IRBuilder(function.append_basic_block())
    context.nrt.decref(builder, values, builder.load(function.args[0]))
    builder.ret_void()
    return function


def making(
    structs: Structs, container: Any, names: Sequence[Any], on_stack: bool = False
) -> Callable[..., Any]:
    """Give a function from a tuple of structs, and a tuple of values for `names`, to a new struct.

    Later fields replace earlier ones. If `container` is None, it is that of the first struct,
    which may be a named tuple. A struct that is `on_stack` must not outlive its function.
    """

    def typer(context: Any, bases: Any, values: Any) -> Any:
        bases = types.Tuple(tuple(map(bare, bases)))
        own = container or class_of(bases[0])
        if any(_is_dict(base) != (container is dict) for base in bases):
            return None
        fields = {name: kind for base in bases for name, kind in _fields(base).items()}
        if container is None and not set(names) <= set(fields):
            return None
        fields |= zip(names, values, strict=True)
        if issubclass(own, tuple):
            kind = types.BaseTuple.from_types(list(map(types.unliteral, fields.values())), own)
        else:
            kind = structs.type_of(own, fields)

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            rows = zip(bases, cgutils.unpack_tuple(builder, arguments[0], len(bases)), strict=True)
            sources = [(_fields(base), _values(context, builder, base, one)) for base, one in rows]
            items = {
                name: (field, builder.extract_value(row, place))
                for given, row in [*sources, (dict(zip(names, values, strict=True)), arguments[1])]
                for place, (name, field) in enumerate(given.items())
            }
            return _made(context, builder, kind, items, on_stack)

        return kind(bases, values), build

    return primitive(typer)


def assigning(names: Sequence[Any], by_key: bool) -> Callable[..., Any]:
    """Give a function that puts a tuple of values in a struct's attributes, or under its keys."""

    def typer(context: Any, struct: Any, values: Any) -> Any:
        kind = bare(struct)
        if not isinstance(kind, Struct) or by_key != (kind.container is dict):
            raise TypingError(f"it changes `{names[0]}` of something outside its state")
        for name, value in zip(names, values, strict=True):
            kind.structs.allow_edit(kind, name, value)

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            cell = _cell(context, builder, kind, arguments[0])
            for place, name in enumerate(names):
                at = cgutils.gep_inbounds(builder, cell, 0, kind.names.index(name))
                field, given = kind.fields[name], builder.extract_value(arguments[1], place)
                value = context.cast(builder, given, values[place], field)
                context.nrt.incref(builder, field, value)
                context.nrt.decref(builder, field, builder.load(at))
                builder.store(value, at)
            return context.get_dummy_value()

        return types.none(kind, values), build

    return primitive(typer)


def opening(node: Node) -> Callable[..., Any]:
    """Give a function from a struct or an IntEnum's member to its parts, if it fits a node."""

    @generic
    def parts(value: Any) -> Any:
        if class_of(value) is not node.container:
            return None
        if isinstance(bare(value), types.EnumMember):
            return lambda value: (plain(value),)
        return (
            (lambda value: values_of(value)) if bare(value).names in (node.keys, MEMBER) else None
        )

    return parts


def placing(enum: Any) -> Callable[..., Any]:
    """Give a function from a member of an Enum, or an IntEnum's value, to its position.

    Other values pass as they are.
    """
    numbers = tuple(map(unwrapped, enum or ()))

    @generic
    def position(value: Any) -> Any:
        is_number = isinstance(value, types.Integer | types.Boolean)
        if enum is None or not (class_of(value) is enum or (is_number and issubclass(enum, int))):
            return None if isinstance(value, Struct) else lambda value: value
        if isinstance(value, Struct):
            return lambda value: values_of(value)[0]
        return lambda value: index(numbers, plain(value))

    return position


@primitive
def address(context: Any, value: Any) -> Any:
    """Give the address of a list or a struct that can be edited, and otherwise 0."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not isinstance(kind, Reference | types.List):
            return cgutils.intp_t(0)
        where = builder.extract_value(arguments[0], int(isinstance(kind, Reference)))
        return builder.ptrtoint(where, cgutils.intp_t)

    return types.intp(kind := bare(value)), build


def int_member(enum: Any) -> Callable[..., Any]:
    """Give a function from a number to the member of an IntEnum that has it."""
    return primitive(
        lambda context, number: (typeof(next(iter(enum)))(types.int64), first_argument)
    )


def class_of(kind: Any) -> Any:
    return getattr(bare(kind), "container", None) or getattr(bare(kind), "instance_class", None)


@primitive
def values_of(context: Any, struct: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = _values(context, builder, signature.args[0], arguments[0])
        return impl_ret_borrowed(context, builder, signature.return_type, values)

    return bare(struct).values(bare(struct)), build


@generic
def index(items: Any, item: Any) -> Any:
    """Numba cannot call this method on a constant tuple, but it can on an argument."""
    return lambda items, item: items.index(item)


@primitive
def _unified(context: Any, values: Any) -> Any:
    kind = types.UniTuple(context.unify_types(*values), len(values))
    return kind(kind), first_argument


@lower_constant(Struct)  # type: ignore[untyped-decorator]
def _constant(context: Any, builder: Any, kind: Struct, constant: Any) -> Any:
    items = {
        name: (typeof(value), context.get_constant_generic(builder, typeof(value), value))
        for name, value in constant.fields.items()
    }
    return _made(context, builder, kind, items)


@infer_getattr
class _Attributes(AttributeTemplate):
    key = Struct

    def generic_resolve(self, kind: Struct, name: str) -> Any:  # type: ignore[override]
        return None if kind.container is dict else kind.fields.get(name)


@lower_getattr(Struct)  # type: ignore[untyped-decorator]
def _attribute(context: Any, builder: Any, kind: Struct, struct: Any, name: str) -> Any:
    value = builder.extract_value(_values(context, builder, kind, struct), kind.names.index(name))
    return impl_ret_borrowed(context, builder, kind.fields[name], value)


@lower_builtin(operator.is_, Struct, Struct)  # type: ignore[untyped-decorator]
def _is(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    first, second = signature.args
    if first.container is not second.container:
        return cgutils.false_bit
    if first.names == MEMBER:
        return builder.icmp_signed("==", *(builder.extract_value(one, [0, 0]) for one in arguments))
    raise TypingError("it asks whether two objects are the same one")


def _are_comparable(a: Any, b: Any) -> bool:
    """Say whether `==` compares their fields, and nothing else."""
    if not (isinstance(a, Struct) and isinstance(b, Struct)) or a.key[1:3] != b.key[1:3]:
        return False
    if dataclasses.is_dataclass(container := a.container):
        every = all(field.compare for field in dataclasses.fields(container))
        return every and is_generated(container.__eq__)
    return container is dict or container.__eq__ in (object.__eq__, str.__eq__)


def is_generated(method: Any) -> bool:
    """Say whether `dataclass` wrote a method."""
    return hasattr(method, "__code__") and method.__code__.co_filename == "<string>"


@overload(operator.eq, **INLINED)
def _equal(a: Any, b: Any) -> Any:
    return (lambda a, b: values_of(a) == values_of(b)) if _are_comparable(a, b) else None


@overload(operator.ne, **INLINED)
def _unequal(a: Any, b: Any) -> Any:
    return (lambda a, b: values_of(a) != values_of(b)) if _are_comparable(a, b) else None


@generic
def deep_copy(value: Any) -> Any:
    if isinstance(value, types.List):
        return lambda value: [deep_copy(item) for item in value]
    if isinstance(value, types.Array):
        return lambda value: value.copy()
    if isinstance(value, Struct):
        make = making(value.structs, value.container, value.names)
        return lambda value: make((), deep_copy(values_of(value)))
    if isinstance(value, types.BaseTuple):
        parts = "".join(f"deep_copy(value[{place}]), " for place in range(len(value)))
        own = getattr(value, "instance_class", None)
        return eval(f"lambda value: {'own' if own else ''}({parts})", globals() | {"own": own})
    is_plain = isinstance(value, types.Number | types.Boolean | types.EnumMember)
    return (lambda value: value) if is_plain else None


# What dicts can do.


def _is_dict(kind: Any) -> bool:
    return isinstance(kind, Struct) and kind.container is dict


@overload(operator.getitem, prefer_literal=True, **INLINED)
def _item(struct: Any, key: Any) -> Any:
    if not _is_dict(struct):
        return None
    if isinstance(key, types.Literal):
        place = struct.names.index(key.literal_value)
        return lambda struct, key: values_of(struct)[place]
    keys = struct.names
    return lambda struct, key: _unified(values_of(struct))[index(keys, key)]


@overload(operator.setitem, prefer_literal=True, **INLINED)
def _set_item(struct: Any, key: Any, value: Any) -> Any:
    if _is_dict(struct) and isinstance(key, types.Literal):
        assign = assigning([key.literal_value], by_key=True)
        return lambda struct, key, value: assign(struct, (value,))
    if not _is_dict(struct) or len(set(struct.values)) > 1:
        return None
    keys, assign = struct.names, assigning(struct.names, by_key=True)
    items = "".join(f"value if at == {n} else old[{n}], " for n in range(len(keys)))
    put = eval(f"lambda at, value, old: ({items})")
    put = register_jitable(forceinline=True)(put)
    return lambda struct, key, value: assign(
        struct, put(index(keys, key), value, values_of(struct))
    )


@overload_method(Struct, "get", prefer_literal=True, **INLINED)
def _get(struct: Any, key: Any, default: Any = None) -> Any:
    if isinstance(key, types.Literal):
        has = key.literal_value in struct.names
        return eval(f"lambda struct, key, default=None: {'struct[key]' if has else 'default'}")
    keys = struct.names
    return lambda struct, key, default=None: struct[key] if _has(keys, key) else default


@generic
def _has(items: Any, item: Any) -> Any:
    return lambda items, item: item in items


@overload(operator.or_, **INLINED)
def _union(a: Any, b: Any) -> Any:
    merge = _is_dict(a) and _is_dict(b) and making(a.structs, dict, ())
    return (lambda a, b: merge((a, b), ())) if merge else None


@overload_method(Struct, "update", **INLINED)
def _update(struct: Any, other: Any) -> Any:
    assign = _is_dict(other) and assigning(other.names, by_key=True)
    return (lambda struct, other: assign(struct, values_of(other))) if assign else None


def _dict_method(name: str, body: Callable[[Any], Callable[..., Any] | None]) -> None:
    def choose(struct: Any) -> Any:
        return body(struct) if _is_dict(struct) else None

    overload_method(Struct, name, **INLINED)(choose)


def _copy(kind: Struct) -> Callable[[Any], Any]:
    make = making(kind.structs, dict, ())
    return lambda struct: make((struct,), ())


def _snapshots(kind: Struct) -> dict[str, Callable[[Any], Any]]:
    keys = kind.names
    return {
        "keys": lambda struct: keys,
        "values": lambda struct: _unified(values_of(struct)),
        "items": lambda struct: list(zip(keys, _unified(values_of(struct)))),  # noqa: B905
    }


@functools.cache
def viewing(name: str, at_once: bool) -> Callable[..., Any]:
    """Give `values` or `items`, to go through once. Unless `at_once`, it shows edits meanwhile."""

    @generic
    def view(struct: Any) -> Any:
        if not isinstance(struct, Reference):
            return eval(f"lambda struct: struct.{name}()")
        keys, live = struct.names, {"values": _live_values, "items": _live_items}[name]
        return _snapshots(struct)[name] if at_once else lambda struct: live(struct, keys)

    return view


@register_jitable
def _live_values(struct: Any, keys: Any) -> Any:
    for place in range(len(keys)):
        yield _unified(values_of(struct))[place]


@register_jitable
def _live_items(struct: Any, keys: Any) -> Any:
    for place in range(len(keys)):
        yield keys[place], _unified(values_of(struct))[place]


_dict_method("copy", _copy)
_dict_method("keys", lambda kind: _snapshots(kind)["keys"])
_dict_method("values", lambda kind: _snapshots(kind)["values"] if type(kind) is Struct else None)
_dict_method("items", lambda kind: _snapshots(kind)["items"] if type(kind) is Struct else None)
