"""Arithmetic for compiled code that gives Python's value, or else raises.

Numba's whole numbers wrap round, its `math` functions give NaN where Python's raise, and it
widens small NumPy types where NumPy does not. A rule here takes the types of Numba's own result
and of the operands. It gives the type of the right result and a function that computes it from
the operands, or None where Numba's result is right already.

It is always safe to raise, because plain Python then decides.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, overload, register_jitable
from numba.np.arrayobj import extents_may_overlap, get_array_memory_extents
from numba.np.numpy_support import as_dtype, from_dtype

from playout.core.arrays import MOST_EXACT

Amendment = tuple[Any, Callable[..., Any]] | None
Rule = Callable[..., Amendment]

INLINED: Any = {"strict": False, "jit_options": {"forceinline": True}}
"""The options of an overload that is to vanish into its caller."""
_WHOLE = types.Integer, types.Boolean
_REAL = *_WHOLE, types.Float
_TOO_LARGE = "a whole number does not fit its type"


def primitive(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Make a Numba intrinsic, which is called without its first argument."""
    return intrinsic(typer)


def generic(choose: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function for compiled code, from one that picks a body for its arguments' types."""
    overload(choose, **INLINED)(choose)
    return choose


def inner_function(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python never calls, and so needs no wrappers."""
    compiler: Any = njit
    return compiler(no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)(function)


def bare(kind: Any) -> Any:
    """Give a type without the None that it may also be."""
    return kind.type if isinstance(kind, types.Optional) else kind


def first_argument(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return impl_ret_borrowed(context, builder, signature.return_type, arguments[0])


@functools.cache
def amending(rule: Rule, *settings: Any) -> Callable[..., Any]:
    """Give a compiled function from Numba's result and two operands to the right result."""

    def typer(context: Any, result: Any, left: Any, right: Any) -> Any:
        kinds = [_as_number(bare(kind)) for kind in (left, right)]
        amendment = rule(*settings, result, *kinds)
        if amendment is None:
            return result(result, left, right), first_argument
        kind, function = amendment
        if function in _INSTRUCTIONS:  # These need no compiling, which takes 30 ms for each.
            return kind(result, kind, kind), _INSTRUCTIONS[function]

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return context.compile_internal(builder, function, kind(*kinds), arguments[1:])

        return kind(result, *kinds), build

    return primitive(typer)


@primitive
def plain(context: Any, number: Any) -> Any:
    """Widen a flag, a small NumPy number or an IntEnum's member to 64 bits."""
    if isinstance(number, types.IntEnumMember):
        return types.int64(types.int64), first_argument
    if not (_is_small(number) or number == types.boolean):
        return number(number), first_argument
    wide = types.float64 if isinstance(number, types.Float) else types.int64
    if number != types.uint64:
        return wide(wide), first_argument

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        negative = builder.icmp_signed("<", arguments[0], arguments[0].type(0))
        _raise_if(context, builder, negative, OverflowError, _TOO_LARGE)
        return arguments[0]

    return wide(number), build


def _as_number(kind: Any) -> Any:
    return kind.dtype if isinstance(kind, types.IntEnumMember) else kind


def _raise_if(context: Any, builder: Any, condition: Any, error: type, message: str) -> None:
    with builder.if_then(condition, likely=False):
        context.call_conv.return_user_exc(builder, error, (message,))


def _is_small(kind: Any) -> bool:
    """Say whether a type is one of NumPy's that no Python number has."""
    return isinstance(kind, types.Integer | types.Float) and (
        types.unliteral(kind) not in (types.int64, types.float64)
    )


def _bounds(kind: Any) -> tuple[int, int]:
    return int(kind.minval), min(int(kind.maxval), 2**63 - 1)


# Operations on 64-bit whole numbers.


def _without_overflow(instruction: str) -> Callable[..., Any]:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        outcome = getattr(builder, f"{instruction}_with_overflow")(*arguments[-2:])
        _raise_if(context, builder, builder.extract_value(outcome, 1), OverflowError, _TOO_LARGE)
        return builder.extract_value(outcome, 0)

    return build


def _checked(operation: Any) -> Callable[..., Any]:
    signature = types.int64(types.int64, types.int64)
    return primitive(lambda context, a, b: (signature, _INSTRUCTIONS[operation]))


_INSTRUCTIONS: dict[Any, Any] = {
    operator.add: _without_overflow("sadd"),
    operator.sub: _without_overflow("ssub"),
    operator.mul: _without_overflow("smul"),
}
_add, subtract, _multiply = map(_checked, _INSTRUCTIONS)


@register_jitable
def _floor_divide(a: int, b: int) -> Any:
    return subtract(0, a) if b == -1 else a // b


@register_jitable
def _power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise ValueError("a whole number has a negative power")
    result = 1
    while exponent:
        if exponent & 1:
            result = _multiply(result, base)
        exponent >>= 1
        if exponent:
            base = _multiply(base, base)
    return result


@register_jitable
def _shift_left(a: int, count: int) -> int:
    if not 0 <= count < 64 or a << count >> count != a:
        raise OverflowError("a shift is negative, or passes 64 bits")
    return a << count


@register_jitable
def _shift_right(a: int, count: int) -> int:
    if count < 0:
        raise ValueError("a shift is negative")
    return a >> min(count, 63)


@register_jitable
def whole(number: Any) -> int:
    """Python's `int`."""
    if not abs(number) < 2.0**63:
        raise OverflowError(_TOO_LARGE)
    return int(plain(number))


_ON_WHOLE_NUMBERS: dict[Any, Callable[..., Any]] = {
    operator.add: _add,
    operator.sub: subtract,
    operator.mul: _multiply,
    operator.floordiv: _floor_divide,
    operator.pow: _power,
    operator.lshift: _shift_left,
    operator.rshift: _shift_right,
}
_BITWISE = operator.and_, operator.or_, operator.xor
ARITHMETIC = *_ON_WHOLE_NUMBERS, *_BITWISE, operator.mod, operator.truediv
COMPARISONS = operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge


# Operators. `from_numpy` says whether an operand may be a NumPy scalar in plain Python.


def binary(operation: Any, from_numpy: bool, result: Any, left: Any, right: Any) -> Amendment:
    if not (isinstance(left, _REAL) and isinstance(right, _REAL)):
        kind = getattr(result, "dtype", None)
        if operation is operator.floordiv and isinstance(kind, types.Float):
            raise TypeError("its `//` on an array of floats rounds otherwise than NumPy's")
        if operation is operator.pow and kind == types.int64 and isinstance(right, types.Array):
            raise TypeError("its `**` on arrays of whole numbers takes negative powers as 0")
        return _on_small_array(operation, result, left, right)
    if isinstance(left, types.Float) or isinstance(right, types.Float):
        return _on_floats(operation, result, left, right)
    if operation is operator.truediv or operation in COMPARISONS:
        return None
    if left == right == types.boolean:
        if operation in _BITWISE:
            return None
        if from_numpy and operation in (operator.add, operator.mul):
            return types.boolean, _add_flags if operation is operator.add else lambda a, b: a and b
    if left == right == types.uint64 and operation in (operator.add, operator.mul, *_BITWISE):
        return None  # Hashes mean these to wrap round, and in NumPy they do.
    exact = _ON_WHOLE_NUMBERS.get(operation, operation)
    if left == right == types.int64 and exact is operation:
        return None
    small = [as_dtype(kind) for kind in (left, right) if _is_small(kind)]
    if not small:
        return types.int64, operation if operation in _INSTRUCTIONS else lambda a, b: exact(a, b)
    # With a Python number NumPy keeps the small type, and so would wrap round.
    kind = from_dtype(np.result_type(*small))
    low, high = _bounds(kind if isinstance(kind, types.Integer) else types.int64)

    def within(a: Any, b: Any) -> Any:
        value = exact(plain(a), plain(b))
        if min(plain(a), plain(b), value) < low or max(plain(a), plain(b), value) > high:
            raise OverflowError(_TOO_LARGE)
        return value

    return kind, within


def _add_flags(a: bool, b: bool) -> bool:
    if a and b:
        raise TypeError("True + True is 2 in Python and True in NumPy, so put int() round each")
    return a or b


def _on_floats(operation: Any, result: Any, left: Any, right: Any) -> Amendment:
    if types.float32 in (left, right):
        kind = types.boolean if operation in COMPARISONS else types.float32
        return kind, lambda a, b: operation(np.float32(a), np.float32(b))
    if operation is operator.pow:
        return types.float64, lambda a, b: _finite(float(plain(a)) ** float(plain(b)), a, b)
    if operation not in (operator.mod, operator.floordiv):
        return None

    def divide(a: Any, b: Any) -> Any:
        # Numba makes a float of a variable that is sometimes one, and so may lose its last digits.
        if abs(a) > MOST_EXACT:
            raise OverflowError("a number is too large to have an exact remainder")
        return operation(a, b)

    return result, divide


def _on_small_array(operation: Any, result: Any, left: Any, right: Any) -> Amendment:
    array, other = (left, right) if isinstance(left, types.Array) else (right, left)
    if not (isinstance(array, types.Array) and other == types.int64 and _is_small(array.dtype)):
        return None
    if operation in COMPARISONS or operation is operator.truediv or result.dtype == array.dtype:
        return None
    small = as_dtype(array.dtype).type

    def within(a: Any, b: Any) -> Any:
        wide = operation(a, b)
        narrow = wide.astype(small)
        if not np.array_equal(wide, narrow):
            raise OverflowError(_TOO_LARGE)
        return narrow

    return (result.copy(dtype=array.dtype), within) if np.issubdtype(small, np.integer) else None


def reciprocal_power(result: Any, base: Any, exponent: Any) -> Amendment:
    """For `a ** -b`, which is written to give a fraction."""
    if not (isinstance(base, _WHOLE) and isinstance(exponent, _WHOLE)):
        return binary(operator.pow, False, result, base, exponent)

    def power(a: Any, b: Any) -> Any:
        value = float(plain(a)) ** float(plain(b))
        if not abs(value) <= MOST_EXACT:
            raise OverflowError(_TOO_LARGE)
        return value

    return types.float64, power


def unary(operation: Any, from_numpy: bool, result: Any, operand: Any, _: Any) -> Amendment:
    """For `-`, `~` and `abs`."""
    if operand == types.boolean and operation is operator.invert:
        return types.int64, _invert_unknown_flag if from_numpy else lambda a, _: -1 - a
    if not isinstance(operand, types.Integer):
        return None
    if operation is operator.invert:
        return operand, lambda a, _: ~a
    minus = amending(binary, operator.sub, False)
    if operation is operator.neg:
        return operand, lambda a, _: minus(a, 0, a)
    return operand, lambda a, _: a if a >= 0 else minus(a, 0, a)


def _invert_unknown_flag(a: bool, _: bool) -> int:
    raise TypeError("~True is -2 in Python and False in NumPy, so write `not`")


# Functions. Those of one argument are given it twice.


def to_whole(function: Any, result: Any, operand: Any, _: Any) -> Amendment:
    """For `int`, `round`, and `math.floor` and its like."""
    if isinstance(operand, _WHOLE):
        is_right = result == types.int64 and function is int and not _is_small(operand)
        return None if is_right else (types.int64, lambda a, _: plain(a))
    if not isinstance(operand, types.Float):
        return None

    def convert(a: Any, _: Any) -> Any:
        whole(a)
        return function(a)

    return types.int64, convert


@primitive
def _fused_multiply_add(context: Any, a: Any, b: Any, c: Any) -> Any:
    real = types.float64
    return real(real, real, real), lambda context, builder, _, parts: builder.fma(*parts)


def rounded(result: Any, number: Any, digits: Any) -> Amendment:
    """For Python's `round(number, digits)`, which is exact where scaling lands on a half."""

    def exactly(a: float, digits: int) -> float:
        scale = 10.0**digits
        scaled = a * scale
        error = _fused_multiply_add(a, scale, -scaled)
        if 0 <= digits <= 22 and scaled % 1 == 0.5 and error:
            return float((scaled + math.copysign(0.5, error)) / scale)
        return round(a, digits)

    return (result, exactly) if number == types.float64 else None


@register_jitable
def _finite(value: float, a: Any, b: Any) -> float:
    if not math.isfinite(value) and (math.isnan(value) or math.isfinite(0.0 + a + b)):
        raise ValueError("a power or a function of `math` has no finite value")
    return value


def finite(result: Any, argument: Any, _: Any) -> Amendment:
    """For a function of `math`. The first operand is its value, and the second its argument."""
    return (result, lambda value, a: _finite(value, a, a)) if result == types.float64 else None


def summed(result: Any, items: Any, start: Any) -> Amendment:
    """For `sum`, whose additions are those of `+`."""
    item = getattr(items, "dtype", None)
    if not (isinstance(result, types.Integer) and isinstance(item, types.Integer)):
        return None
    add = amending(binary, operator.add, False)

    def total(items: Any, start: Any) -> Any:
        found = plain(start)
        for item in items:
            found = plain(add(found, found, item))
        return found

    return item, total


@register_jitable
def untied(order: Any, items: Any) -> Any:
    """For `argsort`. NumPy's order of ties depends on the processor, so no other code has it."""
    for place in range(1, len(order)):
        if not items[order[place - 1]] < items[order[place]]:
            raise ValueError('argsort met a tie, which kind="mergesort" would keep in order')
    return order


def _clip_array(a: Any, low: Any, high: Any) -> Any:
    if np.any(low != low) or np.any(high != high):
        raise ValueError("a bound of `clip` is NaN")
    return np.clip(a, low, high)


@generic
def clip(a: Any, low: Any, high: Any) -> Any:
    """`np.clip`, which Numba has only for arrays."""
    if not all(isinstance(one, _REAL) for one in (a, low, high)):
        return _clip_array
    if a == types.float32:
        return lambda a, low, high: np.float32(np.minimum(np.maximum(a, low), high))
    return lambda a, low, high: np.minimum(np.maximum(a, low), high)


def _extreme(name: str, pick: Any) -> Callable[..., Any]:
    """Give an array's `max` or `min`. Numba's calls a library, so the state must be in memory."""

    def of_row(items: Any) -> Any:
        found = items[0]
        for place in range(1, len(items)):
            found = pick(found, items[place])
        return found

    @generic
    def extreme(items: Any) -> Any:
        if isinstance(items, types.Array) and items.ndim == 1:
            return lambda items: checked(items)
        return eval(f"lambda items: items.{name}()")

    checked = inner_function(of_row, boundscheck=True, forceinline=True)
    return extreme


EXTREMES = {"max": _extreme("max", np.maximum), "min": _extreme("min", np.minimum)}


def apart(result: Any, value: Any, target: Any) -> Amendment:
    """For a list or an array that may be written over while it is read. Python copies it first."""
    if isinstance(value, types.List) and value == target:
        return value, lambda value, target: value.copy() if value is target else value
    if isinstance(value, types.Array) and value.mutable and isinstance(target, types.Array):
        kind = value if value.layout == "C" else value.copy(layout="A")
        return kind, lambda value, target: value.copy() if _overlap(value, target) else value
    return None


@primitive
def _overlap(context: Any, a: Any, b: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        ends: list[Any] = []
        for kind, given in zip(signature.args, arguments, strict=True):
            array = context.make_array(kind)(context, builder, given)
            shape, strides = (
                cgutils.unpack_tuple(builder, a) for a in (array.shape, array.strides)
            )
            ends += get_array_memory_extents(
                context, builder, kind, array, shape, strides, array.data
            )
        return extents_may_overlap(context, builder, *ends)

    return types.boolean(a, b), build


def stored(result: Any, value: Any, container: Any) -> Amendment:
    """For a value that is about to be put in a list, dict or array, and so cast to its type."""
    kind = container.instance_type if isinstance(container, types.NumberClass) else None
    is_dict = isinstance(container, types.DictType)
    kind = kind or getattr(container, "value_type" if is_dict else "dtype", None)
    if not (isinstance(value, _REAL) and isinstance(kind, _WHOLE)) or value == kind:
        return None
    if is_dict or isinstance(container, types.List):

        def unchanged(a: Any, _: Any) -> Any:
            if kind(whole(a)) != a:
                raise TypeError("a list or dict of whole numbers is given another kind of number")
            return a

        return value, unchanged
    if kind == types.boolean:
        return None
    low, high = _bounds(kind)

    def within(a: Any, _: Any) -> Any:
        if not low <= a <= high:
            raise OverflowError(_TOO_LARGE)
        return a

    return value, within


@primitive
def require_assigned(context: Any, assigned: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        message = "a variable is read before it is assigned"
        _raise_if(context, builder, builder.not_(arguments[0]), UnboundLocalError, message)
        return context.get_dummy_value()

    return types.none(types.boolean), build
