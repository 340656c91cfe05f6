"""The `rng` of compiled code, which draws and refuses what NumPy's does.

Numba's generator has no `choice` and no `integers(n)`, and allocates an array for every
`integers(low, high)`. The type here adds those, and checks each distribution's parameters. It takes
the same bits as NumPy does, so that plain Python can replay a compiled episode.
"""

import ctypes
import math
from collections.abc import Collection
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.datamodel.registry import default_manager
from numba.extending import overload, overload_method, register_jitable, register_model
from numba.np.random.random_methods import bounded_lemire_uint64
from numpy import uint32, uint64

from playout.simulators.arithmetic import first_argument, plain, primitive, subtract, whole

GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")


class BadParameter(ValueError):
    """NumPy would refuse to make this draw."""


class _Drawing(types.NumPyRandomGeneratorType):
    def __init__(self) -> None:
        super().__init__("Generator")
        self.name = "Generator"


register_model(_Drawing)(type(default_manager.lookup(GENERATOR)))


@primitive
def generator_at(context: Any, words: Any) -> Any:
    """Make an `rng` whose state is at an address, laid out as `RandomStream.words` is."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.data_model_manager[GENERATOR].get_member_fe_type("bit_generator")
        bits = cgutils.create_struct_proxy(kind)(context, builder)
        bits.state = builder.ptrtoint(arguments[0], cgutils.intp_t)
        for name in ("next_uint64", "next_uint32", "next_double"):
            numpys = ctypes.cast(getattr(np.random.SFC64(0).ctypes, name), ctypes.c_void_p)
            setattr(bits, f"fnptr_{name}", cgutils.intp_t(numpys.value))
        rng = cgutils.create_struct_proxy(GENERATOR)(context, builder)
        rng.bit_generator = bits._getvalue()
        return rng._getvalue()

    return _Drawing()(types.voidptr), build


@primitive
def _numbas(context: Any, rng: Any) -> Any:
    return GENERATOR(rng), first_argument


def _absent(argument: Any) -> bool:
    return argument is None or isinstance(argument, types.NoneType | types.Omitted)


@primitive
def _words(context: Any, bits: Any) -> Any:
    """Point at a bit generator's own memory."""
    pointer = types.CPointer(types.uint64)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        own = cgutils.create_struct_proxy(bits)(context, builder, value=arguments[0])
        return builder.inttoptr(own.state, context.get_value_type(pointer))

    return pointer(bits), build


@register_jitable
def _next_half(rng: Any) -> Any:
    """Draw 32 bits from a `RandomStream`, as NumPy's SFC64 does, without a call into NumPy."""
    words = _words(rng.bit_generator)
    if words[4] & uint64(1):
        words[4] ^= uint64(1)
        return words[4] >> uint64(32)
    bits, second, third = words[0] + words[1] + words[3], words[1], words[2]
    words[0], words[1] = second ^ second >> uint64(11), third + (third << uint64(3))
    words[2], words[3] = (third << uint64(24) | third >> uint64(40)) + bits, words[3] + uint64(1)
    words[4] = bits >> uint64(32) << uint64(32) | uint64(1)
    return uint64(uint32(bits))


@register_jitable
def _below(rng: Any, count: int) -> int:
    """Lemire's method, as in NumPy."""
    if not 0 < count < 1 << 32:
        raise ValueError("the range to draw from is empty")
    if count == 1:
        return 0
    product = _next_half(rng) * uint64(count)
    if uint32(product) < count:
        while uint32(product) < (1 << 32) % count:
            product = _next_half(rng) * uint64(count)
    return int(np.int64(product >> uint64(32)))


@register_jitable
def _under(rng: Any, count: int) -> int:
    if count < 1 << 32:
        return _below(rng, count)
    if count == 1 << 32:
        return int(np.int64(_next_half(rng)))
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
    # Numba drops the branch that this rules out, so the two may give different types.
    one_int64 = _absent(size) and (dtype is np.int64 or _absent(dtype))

    def draw(
        rng: Any,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: Any = False,
    ) -> Any:
        if one_int64:
            if high is None:
                return _under(rng, whole(low) + endpoint)
            return whole(low) + _under(rng, subtract(whole(high), whole(low)) + endpoint)
        if high is None:
            return plain(_numbas(rng).integers(0, low, size, dtype, endpoint))
        return plain(_numbas(rng).integers(low, high, size, dtype, endpoint))

    return draw


@register_jitable
def _pick(rng: Any, count: int, p: Any) -> int:
    if p is None:
        return _under(rng, count)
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
def _choice(rng: Any, a: Any, size: Any = None, p: Any = None) -> Any:
    listed = _absent(p) or isinstance(p, types.Array | types.UniTuple | types.List)
    if not (listed and _absent(size)):
        return None

    def of_count(rng: Any, a: Any, size: Any = None, p: Any = None) -> Any:
        return _pick(rng, a, p)

    def of_items(rng: Any, a: Any, size: Any = None, p: Any = None) -> Any:
        return plain(a[_pick(rng, len(a), p)])

    return of_count if isinstance(a, types.Integer) else of_items


@register_jitable
def _unsigned(number: Any) -> bool:
    """NumPy refuses -0.0 too."""
    return math.copysign(1.0, number) > 0


@register_jitable
def _one_poisson(rng: Any, mean: float) -> int:
    """From a mean of 10, Hörmann's rejection method, as in NumPy.

    Numba's rounds towards zero where it should round down, and so draws 0 too often.
    """
    if mean < 10:
        return int(_numbas(rng).poisson(mean))
    b = 0.931 + 2.53 * math.sqrt(mean)
    a, inverse_alpha = -0.059 + 0.02483 * b, 1.1239 + 1.1328 / (b - 3.4)
    while True:
        u, v = rng.random() - 0.5, rng.random()
        edge = 0.5 - abs(u)
        count = int(np.floor((2 * a / edge + b) * u + mean + 0.43)) if edge else -1
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return count
        if count >= 0 and (edge >= 0.013 or v <= edge):
            height = np.log(v * inverse_alpha / (a / (edge * edge) + b))
            if height <= count * math.log(mean) - mean - math.lgamma(count + 1.0):
                return count


@register_jitable
def _one_negative_binomial(rng: Any, n: float, p: float) -> int:
    return _one_poisson(rng, _numbas(rng).gamma(n, (1 - p) / p))


def _counts(draw: Any, rng: Any, parameters: Any, size: Any) -> Any:
    raise NotImplementedError  # It is only for compiled code.


@overload(_counts, strict=False)
def _drawing_counts(draw: Any, rng: Any, parameters: Any, size: Any) -> Any:
    def many(draw: Any, rng: Any, parameters: Any, size: Any) -> Any:
        counts = np.empty(size, np.int64)
        for place in range(counts.size):
            counts.flat[place] = draw(rng, *parameters)
        return counts

    return (lambda draw, rng, parameters, size: draw(rng, *parameters)) if _absent(size) else many


_DISTRIBUTIONS = {
    "beta": ("a, b", "a > 0 and b > 0"),
    "binomial": ("n, p", "n >= 0 and n == whole(n) and 0 <= p <= 1"),
    "chisquare": ("df", "df > 0"),
    "exponential": ("scale=1.0", "_unsigned(scale)"),
    "f": ("dfnum, dfden", "dfnum > 0 and dfden > 0"),
    "gamma": ("shape, scale=1.0", "_unsigned(shape) and _unsigned(scale) and shape == shape"),
    "geometric": ("p", "1e-17 < p <= 1"),
    "laplace": ("loc=0.0, scale=1.0", "_unsigned(scale)"),
    "logistic": ("loc=0.0, scale=1.0", "_unsigned(scale)"),
    "lognormal": ("mean=0.0, sigma=1.0", "_unsigned(sigma)"),
    "logseries": ("p", "0 <= p < 1"),
    "negative_binomial": ("n, p", "n > 0 and 0 < p <= 1 and (n + 10 * n**0.5) / p < 9e18"),
    "normal": ("loc=0.0, scale=1.0", "_unsigned(scale)"),
    "pareto": ("a", "a > 0"),
    "poisson": ("lam=1.0", "0 <= lam < 9e18"),
    "power": ("a", "a > 0"),
    "rayleigh": ("scale=1.0", "_unsigned(scale)"),
    "standard_gamma": ("shape", "_unsigned(shape) and shape == shape"),
    "standard_t": ("df", "df > 0"),
    "triangular": ("left, mode, right", "left <= mode <= right and left < right"),
    "uniform": ("low=0.0, high=1.0", "_unsigned(high - low) and high - low < math.inf"),
    "wald": ("mean, scale", "mean > 0 and scale > 0"),
    "weibull": ("a", "_unsigned(a)"),
    "zipf": ("a", "a > 1"),
}
"""Each one's parameters, and when NumPy takes them. Numba checks next to none."""


def _check_parameters(name: str, parameters: str, condition: str) -> None:
    # Numba needs the method and its typing function each to spell out NumPy's signature.
    names = ", ".join(parameter.partition("=")[0] for parameter in parameters.split(", "))
    widened = ", ".join(f"plain({parameter})" for parameter in names.split(", "))
    drawing = f"_numbas(rng).{name}({names}, size)"
    if f"_one_{name}" in globals():
        drawing = f"_counts(_one_{name}, rng, ({widened.replace('plain', 'float')},), size)"
    source = f"""
def typed(rng, {parameters}, size=None):
    return draw

def draw(rng, {parameters}, size=None):
    {names} = {widened}
    if not ({condition}):
        raise BadParameter("a parameter of rng.{name} is out of range")
    return {drawing}
"""
    scope = dict(globals())
    exec(source, scope)
    overload_method(_Drawing, name)(scope["typed"])


for _name, _terms in _DISTRIBUTIONS.items():
    _check_parameters(_name, *_terms)

_BEFORE_SIZE = {name: terms[0].count(",") + 1 for name, terms in _DISTRIBUTIONS.items()} | {
    "integers": 2,
    "choice": 1,
    **dict.fromkeys(("random", "standard_normal", "standard_exponential", "standard_cauchy"), 0),
}


def gives_array(method: str, positional: int, keywords: Collection[str]) -> bool | None:
    """Say whether a call of a generator's method gives an array. None if it has no such method."""
    if method not in _BEFORE_SIZE:
        return True if method == "permutation" else None
    return positional > _BEFORE_SIZE[method] or "size" in keywords
