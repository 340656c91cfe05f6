"""Single draws that users write all the time, for compiled code.

Numba's generator has no `choice` and no `integers(n)`, and allocates an array for every
`integers(low, high)`. The type here adds those. It takes the same bits as NumPy does, so that
plain Python can replay a compiled episode.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core.datamodel.registry import default_manager
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, overload_method, register_jitable, register_model
from numba.np.random.generator_core import next_uint32
from numba.np.random.random_methods import bounded_lemire_uint64
from numpy import uint32, uint64


def primitive(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Make a Numba intrinsic, which is called without its first argument."""
    return intrinsic(typer)


GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")


class _Drawing(types.NumPyRandomGeneratorType):
    def __init__(self) -> None:
        super().__init__("Generator")
        self.name = "Generator"


register_model(_Drawing)(type(default_manager.lookup(GENERATOR)))


def _same_value(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return impl_ret_borrowed(context, builder, signature.return_type, arguments[0])


@primitive
def with_draws(context: Any, rng: Any) -> Any:
    return _Drawing()(rng), _same_value


@primitive
def _plain(context: Any, rng: Any) -> Any:
    return GENERATOR(rng), _same_value


def _absent(argument: Any) -> bool:
    return argument is None or isinstance(argument, types.NoneType | types.Omitted)


@register_jitable
def _below(rng: Any, count: int) -> int:
    """Lemire's method, as in NumPy."""
    if not 0 < count < 1 << 32:
        raise ValueError("the range to draw from is empty, or too large to compile")
    if count == 1:
        return 0
    product = uint64(next_uint32(rng.bit_generator)) * uint64(count)
    if uint32(product) < count:
        while uint32(product) < (1 << 32) % count:
            product = uint64(next_uint32(rng.bit_generator)) * uint64(count)
    return int(np.int64(product >> uint64(32)))


@register_jitable
def _under(rng: Any, count: int) -> int:
    if count < 1 << 32:
        return _below(rng, count)
    if count == 1 << 32:
        return int(np.int64(next_uint32(rng.bit_generator)))
    return int(np.int64(bounded_lemire_uint64(rng.bit_generator, uint64(count - 1))))


@overload_method(_Drawing, "integers")
def _integers(
    rng: Any,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = np.int64,
    endpoint: Any = False,
) -> Any:
    from_zero = _absent(high)

    def one(
        rng: Any,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: Any = False,
    ) -> Any:
        if high is None:
            return _under(rng, int(low) + endpoint)
        return int(low) + _under(rng, int(high) - int(low) + endpoint)

    def many(
        rng: Any,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: Any = False,
    ) -> Any:
        return _plain(rng).integers(low, high, size, dtype, endpoint)

    def many_from_zero(
        rng: Any,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: Any = False,
    ) -> Any:
        return _plain(rng).integers(0, low, size, dtype, endpoint)

    return one if _absent(size) else many_from_zero if from_zero else many


@register_jitable
def _pick(rng: Any, count: int, p: Any) -> int:
    if p is None:
        return _below(rng, count)
    total = 0.0
    for chance in p:
        if not chance >= 0:
            raise ValueError("probabilities are not non-negative")
        total += chance
    if len(p) != count or abs(total - 1) > 1.5e-8:
        raise ValueError("probabilities do not fit the choices, or do not sum to 1")
    draw, so_far = rng.random(), 0.0
    for place in range(count - 1):
        so_far += p[place]
        if draw < so_far / total:
            return place
    return count - 1


@overload_method(_Drawing, "choice")
def _choice(rng: Any, a: Any, p: Any = None) -> Any:
    if not (_absent(p) or isinstance(p, types.Array | types.UniTuple | types.List)):
        return None

    def of_count(rng: Any, a: Any, p: Any = None) -> Any:
        return _pick(rng, a, p)

    def of_items(rng: Any, a: Any, p: Any = None) -> Any:
        return a[_pick(rng, len(a), p)]

    return of_count if isinstance(a, types.Integer) else of_items
