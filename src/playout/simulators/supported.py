"""The parts of NumPy that compiled code may use. With any other, a simulator runs as plain Python.

Numba has its own version of each, which may differ in a rare case that no replay would meet. The
benchmark `numpy_agreement` holds each of these against NumPy.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

_NAMES = """
    array asarray copy zeros ones full empty zeros_like ones_like full_like empty_like eye identity
    arange linspace concatenate append delete stack hstack vstack column_stack repeat roll flip
    fliplr flipud rot90 diag fill_diagonal reshape ravel transpose expand_dims atleast_1d shape size
    take where nonzero flatnonzero argwhere sort argsort unique isin bincount searchsorted digitize
    sum prod cumsum cumprod mean average std var median percentile quantile min max amin amax ptp
    argmin argmax all any count_nonzero diff dot outer trace convolve interp clip round around
    array_equal allclose isclose nan_to_num isnan isinf isfinite minimum maximum fmin fmax
    add subtract multiply divide mod power negative abs fabs sign copysign square sqrt cbrt gcd
    exp exp2 expm1 log log2 log10 log1p logaddexp sin cos tan arcsin arccos arctan arctan2 hypot
    sinh cosh tanh arctanh deg2rad rad2deg radians degrees floor ceil trunc rint
    equal not_equal less less_equal greater greater_equal
    logical_and logical_or logical_not logical_xor bitwise_and bitwise_or bitwise_xor
"""
FUNCTIONS = {name: getattr(np, name) for name in _NAMES.split()} | {
    name: getattr(np.linalg, name) for name in ("norm", "solve", "inv", "cholesky", "det")
}
_OTHER_DRAWS = "noncentral_chisquare", "noncentral_f"
"""Numba makes these from its own Poisson draws, which are 0 too often."""


@register_jitable
def _finite(numbers: Any) -> Any:
    if not np.isfinite(np.asarray(numbers)).all():
        raise ValueError("a function of NumPy is given a number that is not finite")
    return numbers


@register_jitable
def _not_negative(numbers: Any) -> Any:
    if (np.asarray(numbers) < 0).any():
        raise ValueError("a function of NumPy is given a negative number")
    return numbers


GUARDS: dict[Any, Any] = dict.fromkeys((np.median, np.percentile, np.quantile), _finite)
GUARDS[np.bincount] = _not_negative
"""These agree with NumPy's only where the guard lets their first argument pass."""


def call_obstacle(function: Any, method: str | None, keywords: dict[str, Any]) -> str | None:
    """Say why compiled code may not make a call, which is of a global or else of a method."""
    name = getattr(function, "__name__", "")
    is_numpys = any(name in vars(one) and vars(one)[name] is function for one in (np, np.linalg))
    is_listed = isinstance(function, type) or any(function is one for one in FUNCTIONS.values())
    if (is_numpys and not is_listed) or method in _OTHER_DRAWS:
        return f"its `{method or name}` is not known to agree with NumPy's"
    if (function is sorted or method == "sort") and "key" in keywords:
        return "its sorting by a key would put ties in another order than Python's"
    return None
