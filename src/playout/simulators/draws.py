"""The `rng` of compiled code, which draws and refuses what NumPy's does.

Numba's generator has no `choice` and no `integers(n)`, and calls through a pointer for its bits.
The one here is only the address of its state, so that it can be inlined. It adds those methods, and
checks each distribution's parameters. It takes the same bits as `PlainGenerator` does, so that
plain Python can replay a compiled episode.
"""

import functools
import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, overload_method, register_jitable, register_model
from numba.np.random.generator_core import next_double, next_uint32, next_uint64
from numba.np.random.random_methods import bounded_lemire_uint64
from numpy import uint32, uint64

from playout.simulators.arithmetic import (
    INLINED,
    first_argument,
    generic,
    plain,
    primitive,
    subtract,
    whole,
)
from playout.simulators.random_stream import (
    FEW_CHOICES,
    SMALL_MEAN,  # noqa: F401  The text of `poisson` uses it.
    below,
    high_bits,
    poisson_by_inversion,
)

_WORDS = types.CPointer(types.uint64)
_inlined = register_jitable(forceinline=True)


class BadParameter(ValueError):
    """NumPy would refuse to make this draw."""


class _Numbas(types.NumPyRandomGeneratorType):
    """It has only Numba's own methods."""

    def __init__(self) -> None:
        super().__init__("Generator")
        self.name = f"Generator{type(self).__name__}"


class _Checked(_Numbas):
    """It draws as NumPy does. A helper that the user has compiled does so in plain Python too."""


class _Quick(_Checked):
    """It draws as `PlainGenerator` does."""


for _kind in (_Numbas, _Checked, _Quick):
    register_model(_kind)(
        lambda of, kind: models.StructModel(of, kind, [("bit_generator", _WORDS)])
    )


@primitive
def generator_at(context: Any, words: Any) -> Any:
    """Make an `rng` whose state is at an address, laid out as `RandomStream.words` is."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rng = cgutils.create_struct_proxy(_Quick())(context, builder)
        data = context.make_array(words)(context, builder, arguments[0]).data
        rng.bit_generator = builder.bitcast(data, context.get_value_type(_WORDS))
        return rng._getvalue()

    return _Quick()(words), build


@primitive
def _numbas(context: Any, rng: Any) -> Any:
    return _Numbas()(rng), first_argument


@primitive
def as_in_numba(context: Any, value: Any) -> Any:
    """For an argument of a helper that the user has compiled."""
    return (_Checked() if isinstance(value, _Quick) else value)(value), first_argument


def _bits(stub: Any) -> Callable[[Any], None]:
    def register(body: Any) -> None:
        chosen = lambda words: body if words == _WORDS else None  # noqa: E731
        overload(stub, **INLINED)(chosen)

    return register


@_bits(next_uint64)
def _sfc64(words: Any) -> Any:
    a, b, c, counter = words[0], words[1], words[2], words[3]
    bits = a + b + counter
    words[0], words[1] = b ^ (b >> uint64(11)), c + (c << uint64(3))
    words[2], words[3] = (c << uint64(24) | c >> uint64(40)) + bits, counter + uint64(1)
    return bits


@_bits(next_uint32)
def _half(words: Any) -> Any:
    """The last word has a spare half draw, and below it a flag that says if that is unspent."""
    spare = words[4]
    if spare & uint64(1):
        words[4] = spare - uint64(1)
        return uint32(spare >> uint64(32))
    bits = next_uint64(words)
    words[4] = bits >> uint64(32) << uint64(32) | uint64(1)
    return uint32(bits)


@_bits(next_double)
def _fraction(words: Any) -> Any:
    return np.int64(next_uint64(words) >> uint64(11)) * 2.0**-53


@overload(high_bits, **INLINED)
def _high_bits(rng: Any) -> Any:
    return lambda rng: np.int64(next_uint64(rng.bit_generator) >> uint64(32))


_inlined(below)
_inlined(poisson_by_inversion)


@primitive
def _is_quick(context: Any, rng: Any) -> Any:
    return types.boolean(rng), lambda *_: cgutils.true_bit if rng == _Quick() else cgutils.false_bit


def _method(draw: Any) -> Any:
    """Give the generator a method. Numba wants its typing function to have the same signature."""
    register = overload_method(_Checked, draw.__name__, **INLINED)
    register(functools.wraps(draw)(lambda *_, **__: draw))


@register_jitable
def _under(rng: Any, count: int) -> int:
    """Lemire's method, as in NumPy."""
    if count < 1:
        raise ValueError("the range to draw from is empty")
    if count == 1:
        return 0
    if count > 1 << 32:
        return int(np.int64(bounded_lemire_uint64(rng.bit_generator, uint64(count - 1))))
    while True:
        product = uint64(next_uint32(rng.bit_generator)) * uint64(count)
        if uint32(product) >= count or uint32(product) >= (1 << 32) % count:
            return int(np.int64(product >> uint64(32)))


@_method
def integers(
    rng: Any,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = np.int64,
    endpoint: Any = False,
) -> Any:
    if high is None:
        return _between(rng, 0, low, size, dtype, endpoint)
    return _between(rng, low, high, size, dtype, endpoint)


@generic
def _between(rng: Any, low: Any, high: Any, size: Any, dtype: Any, endpoint: Any) -> Any:
    def one(rng: Any, low: Any, high: Any, size: Any, dtype: Any, endpoint: Any) -> Any:
        count = subtract(whole(high), whole(low)) + endpoint
        is_few = _is_quick(rng) and 0 < count < FEW_CHOICES
        return whole(low) + (below(rng, count) if is_few else _under(rng, count))

    def other(rng: Any, low: Any, high: Any, size: Any, dtype: Any, endpoint: Any) -> Any:
        return plain(_numbas(rng).integers(low, high, size, dtype, endpoint))

    return one if cgutils.is_nonelike(size) and getattr(dtype, "dtype", 0) == types.int64 else other


@_inlined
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
    draw, so_far, passed = rng.random() * total, 0.0, 0
    for place in range(count - 1):  # Counting has no branch for the processor to guess.
        so_far += p[place]
        passed += so_far <= draw
    return passed


@overload_method(_Checked, "choice", **INLINED)
def _choice(rng: Any, a: Any, p: Any = None) -> Any:
    """It draws one item. A whole number in the place of `p` is a size, and does not compile."""
    if isinstance(a, types.Integer):
        return lambda rng, a, p=None: _pick(rng, a, p)
    return lambda rng, a, p=None: plain(a[_pick(rng, len(a), p)])


@register_jitable
def _unsigned(number: Any) -> bool:
    """NumPy refuses -0.0 too."""
    return math.copysign(1.0, number) > 0


@register_jitable
def _one_poisson(rng: Any, mean: float) -> int:
    """As in NumPy: Knuth's product of draws, or from a mean of 10, Hörmann's rejection method.

    Numba's rounds towards zero where it should round down, and so draws 0 too often.
    """
    if mean < 10:
        count, product, least = 0, 1.0, math.exp(-mean)
        while mean and (product := product * rng.random()) > least:
            count += 1
        return count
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


@generic
def _counts(draw: Any, rng: Any, parameters: Any, size: Any) -> Any:
    def many(draw: Any, rng: Any, parameters: Any, size: Any) -> Any:
        counts = np.empty(size, np.int64)
        for place in range(counts.size):
            counts.flat[place] = draw(rng, *parameters)
        return counts

    if cgutils.is_nonelike(size):
        return lambda draw, rng, parameters, size: draw(rng, *parameters)
    return many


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
    names = ", ".join(parameter.partition("=")[0] for parameter in parameters.split(", "))
    widened = ", ".join(f"plain({parameter})" for parameter in names.split(", "))
    drawing = f"_numbas(rng).{name}({names}, size)"
    if f"_one_{name}" in globals():
        drawing = f"_counts(_one_{name}, rng, ({widened.replace('plain', 'float')},), size)"
    if name == "poisson":
        is_quick = "size is None and _is_quick(rng) and lam < SMALL_MEAN"
        drawing = (
            f"_counts(poisson_by_inversion, rng, (float(lam),), size) if {is_quick} else {drawing}"
        )
    source = f"""
@_method
def {name}(rng, {parameters}, size=None):
    {names} = {widened}
    if not ({condition}):
        raise BadParameter("a parameter of rng.{name} is out of range")
    return {drawing}
"""
    exec(source, dict(globals()))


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
