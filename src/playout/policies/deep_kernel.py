"""The forward pass of a network with two hidden layers of rectified units, one row at a time.

Its array begins and ends as that of `network_kernel.py` does. Between the scales and the action
ranges it has:

    | the noise | the number of knots for each input | the knots | three layers, in float32 |

A layer has a row for the constant, and one for each unit below it. The first also has a row for
each knot: an input shares a weight of 1 between the knots on either side of it. So a whole number
with a knot at each value is one-hot, and any other number can have a bend at each.
"""

import math
from typing import Any

import numpy as np

from playout.core.arrays import GOLDEN, Bools, Floats, Ints
from playout.core.hashing import mix
from playout.core.jit import njit
from playout.policies.network_kernel import FIRST_INPUT, HIDDEN, INPUTS, OUTPUTS, SCORES, decided

FURTHEST = 10.0
"""A standardised input is cut off here."""


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def standardised(number: float, centre: float, inverse_scale: float) -> float:
    x = (number - centre) * inverse_scale
    return min(max(x, -FURTHEST), FURTHEST) if x == x else 0.0


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def located(number: float, knots: Floats, part: int) -> tuple[int, float]:
    """Give the knot below one input, counting through those of all, and the next knot's share."""
    low = 0
    for place in range(1, knots.shape[1] - 1):
        low += knots[part, place] <= number
    share = (number - knots[part, low]) / (knots[part, low + 1] - knots[part, low])
    return part * knots.shape[1] + low, min(share, 1.0) if share > 0 else 0.0


@njit(cache=True, nogil=True, _nrt=False)
def _layer(below: Any, weights: Any, above: Any, active: Ints) -> None:
    """Most units are 0, so it lists the others, and adds their rows four at a time."""
    count, width = np.uint64(0), np.uint64(len(above))
    for unit in range(len(below)):
        active[count] = unit
        count += np.uint64(below[unit] != 0)
    for at in range(width):
        above[at] = 0
    for first in range(0, np.int64(count) - 3, 4):
        i, j, k, m = active[first], active[first + 1], active[first + 2], active[first + 3]
        a, b, c, d = below[i], below[j], below[k], below[m]
        i, j, k, m = i * width, j * width, k * width, m * width
        for at in range(width):
            ahead = a * weights[i + at] + b * weights[j + at]
            above[at] += ahead + (c * weights[k + at] + d * weights[m + at])
    for unit in active[count & ~np.uint64(3) : count]:
        a = below[unit]
        for at in range(width):
            above[at] += a * weights[unit * width + at]


@njit(cache=True, nogil=True, inline="always")
def _uniform(seed: Any, number: int) -> float:
    """Give one of a seed's draws, which is never 0 or 1."""
    return float((np.int64(mix(seed + np.uint64(number) * GOLDEN) >> np.uint64(12)) + 0.5) / 2**52)


@njit(cache=True, nogil=True, error_model="numpy")
def deep_forward(net: Floats, head: Floats, legal: Bools, draw: float) -> int:
    """Do as `forward` does, but with the inputs and outputs in `head`, which may be `net` itself.

    With noise, actions are drawn by their scores' softmax, or amounts from a normal distribution.
    """
    inputs, hidden, outputs = int(net[INPUTS]), int(net[HIDDEN]), int(net[OUTPUTS])
    out = FIRST_INPUT + inputs
    centre, own = out + outputs, out + outputs + 2 * inputs
    noise, count = net[own], int(net[own + 1])
    first, width = own + 2 + inputs * count, 1 + inputs * (1 + count)
    knots = net[own + 2 : first].reshape(inputs, count)
    end = first + (width * hidden + (1 + hidden) * (hidden + outputs) + 1) // 2
    weights = net[first:end].view(np.float32)

    units = np.empty(width + 2 * (1 + hidden) + outputs, np.float32)
    active, below = np.empty(len(units), np.uint64), units[:width]
    below[:], below[0] = 0, 1
    for part in range(inputs):
        number = head[FIRST_INPUT + part]
        below[1 + part] = standardised(number, net[centre + part], net[centre + inputs + part])
        if count:
            knot, share = located(number, knots, part)
            below[1 + inputs + knot], below[2 + inputs + knot] = 1 - share, share
    for layer in range(2):
        above = units[width + layer * (1 + hidden) :][: 1 + hidden]
        _layer(below, weights, above[1:], active)
        for unit in range(1 + hidden):
            above[unit] = above[unit] if above[unit] > 0 else 0
        above[0], weights, below = 1, weights[len(below) * hidden :], above
    found, seed = units[len(units) - outputs :], np.uint64(draw * 2**53)
    _layer(below, weights, found, active)

    for output in range(outputs):
        shock = -math.log(_uniform(seed, 2 * output)) if noise else 0.0
        if noise and net[SCORES]:  # The highest score plus a Gumbel draw follows the softmax.
            shock = -math.log(shock)
        elif noise:  # Box and Muller's method.
            shock = math.sqrt(2 * shock) * math.cos(2 * math.pi * _uniform(seed, 2 * output + 1))
        head[out + output] = found[output] + noise * shock
    return decided(net, head, np.uint64(end), legal)
