"""Compiled code gives Python's value or raises, and on ordinary numbers it does not raise."""

import itertools
import math
import operator

import numpy as np
import pytest
from numpy_agreement import cloned

WHOLE = [0, 1, -1, 2, 3, -7, 63, 64, 365, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)]
REAL = [0.0, 0.5, -1.5, 2.675, 0.1, 3.0, -8.0, 800.0, 1e19, 1e300, math.inf, math.nan]
BYTES, SIGNED = np.array([3, 5, 200], np.uint8), np.array([100, -9, -128], np.int8)
HUGE, SINGLE = np.array([3, 5, 2**63 + 1], np.uint64), np.array([0.7, 0.1, 3], np.float32)


def on_whole_numbers(which, a, b):
    if which == 0:
        return a + b
    if which == 1:
        a -= b
        return a
    if which == 2:
        return operator.mul(a, b)
    if which == 3:
        return a // b
    if which == 4:
        return a % b
    if which == 5:
        return pow(a, b % 70 - 2)
    if which == 6:
        return a << b % 70 - 2
    if which == 7:
        return a >> b
    if which == 8:
        return -a
    if which == 9:
        return abs(a)
    if which == 10:
        return [math.floor(n) for n in (a, b)][0]  # noqa: RUF015
    if which == 11:
        return sum([n for n in (a, b)])  # noqa: C416
    if which == 12:
        return ~(a > b) + ((a > 0) + (b > 0))
    if b > 0:
        late = a
    return late


def on_floats(which, a, b):
    if which == 0:
        return a**b
    if which == 1:
        return math.sqrt(a)
    if which == 2:
        return math.log(a)
    if which == 3:
        return math.exp(a)
    if which == 4:
        return math.pow(a, b)
    if which == 5:
        return math.sin(a)
    if which == 6:
        return int(a)
    if which == 7:
        return round(a)
    if which == 8:
        return math.ceil(a)
    if which == 9:
        return round(a, 2)
    if which == 10:
        return a**7
    if which == 11:
        return a % b
    if which == 12:
        return max(a, b)
    if which == 13:
        return 2 ** -int(a % 100 - 20)
    counts = [0, 0]
    counts[0] += a
    return counts[0]


def on_numpy_numbers(which, a, b):
    if which == 0:
        return int(BYTES[b]) - int(BYTES[a]) + (BYTES[b].item() - BYTES[a].item())
    if which == 1:
        return int(BYTES[a] - BYTES[b])
    if which == 2:
        return int(SIGNED[a] * (b + 1))
    if which == 3:
        return int(abs(SIGNED[a])) + int(~BYTES[b])
    if which == 4:
        return int(HUGE[a]) - int(HUGE[b] - 2 * a)
    if which == 5:
        return int(SINGLE[a] * 10) + 10 * (SINGLE[b] == 0.1)
    if which == 6:
        return int((BYTES[a] > 4) + (BYTES[b] > 4))
    if which == 7:
        return int(sum(BYTES[a:], 60 * b))
    if which == 8:
        return int(np.uint8(200 * a))
    if which == 9:
        return int((BYTES + 50 * b)[a])
    copy = BYTES.copy()
    copy[0] = 1 - a
    return int(copy[0])


def outcome(function, *arguments):
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except (ArithmeticError, ValueError, TypeError, UnboundLocalError):
        return None


@pytest.mark.filterwarnings("ignore:Bitwise inversion")
@pytest.mark.parametrize(
    ("function", "cases", "values", "ordinary"),
    [
        (on_whole_numbers, 14, WHOLE, (-7, 3)),
        (on_floats, 15, REAL, (3.0, 0.5)),
        (on_numpy_numbers, 11, range(3), (1, 0)),
    ],
)
def test_it_gives_pythons_value_or_raises(function, cases, values, ordinary):
    compiled = cloned(function)
    for which in range(cases):
        assert compiled(which, *ordinary) == function(which, *ordinary), which
        for a, b in itertools.product(values, values):
            found, right = outcome(compiled, which, a, b), outcome(function, which, a, b)
            both_nan = found != found and right != right
            assert found is None or found == right or both_nan, (which, a, b)


def test_what_numba_would_misread_is_not_compiled():
    count = 0

    def counting():
        nonlocal count
        count += 1

    def catching(n):
        try:
            return 2**n
        except Exception:
            return 0

    for function, word in ((counting, "nonlocal"), (catching, "try")):
        with pytest.raises(TypeError, match=word):
            cloned(function)


def in_order(state, action, rng):
    return 0, np.argsort(np.arange(40) % 2.0)[5], True


def by_key(state, action, rng):
    return 0, sorted(range(40), key=lambda place: place % 2)[5], True


def tenths(state, action, rng):
    return 0, (np.full(2, 5.0) // 0.1)[0], True


def remainder(state, action, rng):
    return 0, np.fmod(5, -1), True


def middle(state, action, rng):
    return 0, np.isnan(np.median(np.array([np.nan, 0.1, 1.5]))), True


def noncentral(state, action, rng):
    return 0, rng.noncentral_chisquare(1.0, 24.0) > 0, True


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (in_order, "argsort met a tie"),
        (by_key, "sorting by a key"),
        (tenths, "`//` on an array of floats"),
        (remainder, "`fmod` is not known to agree"),
        (middle, "not finite"),
        (noncentral, "`noncentral_chisquare` is not known to agree"),
    ],
)
def test_what_numba_does_otherwise_than_numpy_is_left_to_python(step, cause):
    compiled = cloned(step)
    with pytest.raises(Exception, match=cause):
        compiled(0, 0, np.random.default_rng(0))


def test_an_argsort_without_ties_stays_compiled():
    def order(numbers):
        return np.argsort(numbers)[0] + 10 * (-numbers).argsort()[0]

    assert cloned(order)(np.array([2.0, 3.0, 1.0])) == 12
