"""Holds every draw and function of NumPy that compiled code may use against NumPy itself.

Compiled code must give NumPy's value, or raise. Run this after an upgrade of Numba or NumPy, and
before adding to `simulators/supported.py`. Any arguments name the draws and functions to try.
"""

import itertools
import sys
import warnings

import numpy as np
from numba import njit

from playout.simulators import draws
from playout.simulators.arithmetic import inner_function
from playout.simulators.cloning import Cloner
from playout.simulators.random_stream import RandomStream
from playout.simulators.structs import Structs
from playout.simulators.supported import FUNCTIONS

DRAWS = 400_000
PARAMETERS = 0.0, 0.3, 0.9, 1.0, 12.0, 100.0
OTHER_DRAWS = {
    "random": "rng.random(size)",
    "standard_normal": "rng.standard_normal(size)",
    "standard_exponential": "rng.standard_exponential(size)",
    "standard_cauchy": "rng.standard_cauchy(size)",
    "integers": "rng.integers(-3, 1000, size) + rng.integers(2**40, size=size) + rng.integers(7)",
    "permutation": "rng.permutation(size) + rng.permutation(np.arange(size))",
    "shuffle": "x = np.arange(size); rng.shuffle(x); return x",
}

ARGUMENTS = {
    "3": "zeros ones eye identity",
    "3, a[0]": "full",
    "a, b[0]": "full_like",
    "int(a[0]), 9.5, 0.3": "arange",
    "a[0], b[0], 7": "linspace",
    "(a, b)": "concatenate stack hstack vstack column_stack",
    "a, -2": "delete roll",
    "a, 2": "repeat",
    "a, 0": "expand_dims",
    "a, (-1, 1)": "reshape",
    "a, np.array([2, -1])": "take",
    "a > 0, a, b": "where",
    "a, 30": "percentile",
    "a, 0.3": "quantile",
    "np.sort(a), b": "searchsorted",
    "a, np.sort(b)": "digitize",
    "a, np.sort(b), a": "interp",
    "(a[0], b[0])": "array",
    "np.outer(a, b)": "fliplr flipud rot90 transpose ravel trace",
    "np.outer(a, a) + np.eye(len(a))": "inv cholesky det",
    "np.outer(a, a) + np.eye(len(a)), b * 1.0": "solve",
    "a, b": "append dot outer convolve isin array_equal allclose isclose",
}
METHODS = "all any argmax argmin cumprod cumsum max mean min nonzero prod std sum var"
SPECIAL = {
    "empty": ["np.empty(3).shape"],
    "empty_like": ["np.empty_like(a).shape"],
    "fill_diagonal": ["x = np.outer(a, b); np.fill_diagonal(x, 7); return x"],
    "round": ["np.round(a)", "np.round(a[0])", "np.round(a[0], 2)", "np.round(a, 1)"],
    "argsort": ["np.argsort(a)", "a.argsort()", "np.argsort(a, kind='mergesort')"],
    "clip": ["np.clip(a, b[0], b[1])", "np.clip(a[0], b[0], b[1])", "np.clip(a, None, b[0])"],
    "operators": ["a // b", "a // b[0]", "a % b", "a % b[0]", "a / b", "a ** b", "a ** 3"],
    "methods": [f"a.{name}()" for name in METHODS.split()] + ["a.sort(); return a"],
}


def cloned(function, arrays=()):
    """Compile a function as a simulator's are, so that Python can call it."""
    inner = Cloner(Structs([]), function, arrays=bool(arrays)).entry(function, arrays)
    return njit(lambda *given: inner(*given))


def with_rng(function):
    """Compile a function whose first argument is `rng`, and then takes a stream's words."""
    inner = inner_function(function)
    return njit(lambda words, *given: inner(draws.generator_at(words), *given))


def expressions(name):
    if name in SPECIAL:
        return SPECIAL[name]
    function = FUNCTIONS[name]
    if isinstance(function, np.ufunc):
        forms = ("a", "a[0]") if function.nin == 1 else ("a, b", "a[0], b[0]")
    else:
        forms = [next((form for form, names in ARGUMENTS.items() if name in names.split()), "a")]
    return [f"np{'' if hasattr(np, name) else '.linalg'}.{name}({form})" for form in forms]


def defined(parameters, body):
    scope = {"np": np, "__name__": "__main__"}
    exec(f"def function({parameters}): {body if 'return' in body else f'return {body}'}", scope)
    return scope["function"]


def pairs(dtype):
    """Short and long arrays with ties, zeros and halves, and for floats some NaN and infinities."""
    rng, values = np.random.default_rng(0), [-3, -1, 0, 1, 2, 5]
    if dtype is float:
        values += [-2.5, 0.5, 1.5, 2.675, 0.1, 0.15, 1e-9]
    for trial in range(300):
        odd = [np.nan, np.inf, -np.inf] if dtype is float and trial % 3 == 0 else []
        yield rng.choice(values + odd, (2, (3, 4, 40, 0)[trial % 4])).astype(dtype)


def outcome(function, *arguments):
    try:
        return np.array(function(*arguments), float)
    except Exception:
        return None


def differ(compiled, expected):
    if compiled is None or expected is None:
        return compiled is not None
    same_shape = compiled.shape == expected.shape
    return not (same_shape and np.allclose(compiled, expected, 1e-9, 1e-9, equal_nan=True))


def function_faults(name):
    for expression in expressions(name):
        function = defined("a, b", expression)
        compiled, ran = cloned(function, (0, 1)), False
        for dtype in (float, int):
            for a, b in pairs(dtype):
                found = outcome(compiled, a.copy(), b.copy())
                ran |= found is not None
                if differ(found, expected := outcome(function, a, b)):
                    yield f"{expression} of {a[:4]}, {b[:4]}: {found!s:.60} for {expected!s:.60}"
                    break
                if not any(
                    types[0][0].dtype.name.startswith(dtype.__name__)
                    for types in compiled.signatures
                ):
                    break  # It does not compile for these.
        if not ran:
            yield f"{expression} never ran"


def draw_faults(name):
    parameters, condition = draws._DISTRIBUTIONS.get(name, ("", "True"))
    names = [one.partition("=")[0] for one in parameters.split(", ") if one]
    call = OTHER_DRAWS.get(name, f"rng.{name}({', '.join(names)}, size)")
    function = defined(", ".join(["rng", "size", *names]), call)
    compiled = with_rng(function)
    for given in itertools.product(PARAMETERS, repeat=len(names)):
        if eval(condition, vars(draws) | dict(zip(names, given, strict=True)) | {"whole": int}):
            given = (int(given[0]), given[1]) if name == "binomial" else given
            stream = RandomStream()
            found = outcome(compiled, stream.words, DRAWS, *given)
            expected = outcome(function, RandomStream().rng, DRAWS, *given)
            if found is None or differ(found, expected):
                yield f"{call} with {given}"


def main():
    warnings.simplefilter("ignore")
    checks = dict.fromkeys([*draws._DISTRIBUTIONS, *OTHER_DRAWS], draw_faults)
    checks = [*checks.items(), *((name, function_faults) for name in FUNCTIONS | SPECIAL)]
    faults = 0
    for name, check in checks:
        for fault in check(name) if name in sys.argv or len(sys.argv) == 1 else ():
            print(fault, flush=True)
            faults += 1
    print(f"{faults} disagreements in {len(checks)} draws and functions")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
