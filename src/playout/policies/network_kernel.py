"""The forward pass of a small network, on one flat array that holds it and its working space.

    | sizes | inputs | outputs | centre | 1 / scale | first layer | second layer | action ranges |

The first layer has a row for the constant and one for each input, and a column for each hidden unit
and then each output. So an output is linear in the inputs, plus what the hidden units add.
"""

from typing import Any

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.core.jit import njit

INPUTS, HIDDEN, OUTPUTS, SCORES, FIRST_INPUT = range(5)
LOW, HIGH, MIDDLE, HALF, WHOLE, RANGE_FIELDS = range(6)
"""What an action's range has, for each output that is an amount."""

GROUP = 4
"""The hidden units are a multiple of this."""

_FURTHEST = 1e6


@njit(cache=True, nogil=True, error_model="numpy")
def forward(net: Floats, legal: Bools) -> int:
    """Give the best legal action's code; or leave the amounts in the outputs, and give the first's.

    `legal` is empty if every action is.
    """
    # Unsigned positions skip the test for negative ones.
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    inputs, hidden = np.uint64(net[INPUTS]), np.uint64(net[HIDDEN])
    outputs, seen = np.uint64(net[OUTPUTS]), np.uint64(FIRST_INPUT)
    out, width = seen + inputs, hidden + outputs
    centre = out + outputs
    first = centre + inputs + inputs
    second = first + (inputs + one) * width
    for part in range(inputs):
        x = (net[seen + part] - net[centre + part]) * net[centre + inputs + part]
        net[seen + part] = min(max(x, -_FURTHEST), _FURTHEST) if x == x else 0.0
    for output in range(outputs):
        at = first + hidden + output
        total = net[at]
        for part in range(inputs):
            at += width
            total += net[seen + part] * net[at]
        net[out + output] = total
    for group in range(hidden // np.uint64(GROUP)):  # Four sums at once stay in registers.
        at = first + group * np.uint64(GROUP)
        a, b, c, d = net[at], net[at + one], net[at + two], net[at + three]
        for part in range(inputs):
            at, x = at + width, net[seen + part]
            a, b = a + x * net[at], b + x * net[at + one]
            c, d = c + x * net[at + two], d + x * net[at + three]
        a, b, c, d = a / (1 + abs(a)), b / (1 + abs(b)), c / (1 + abs(c)), d / (1 + abs(d))
        for output in range(outputs):
            at = second + group * np.uint64(GROUP) * outputs + output
            ahead = a * net[at] + b * net[at + outputs]
            net[out + output] += ahead + (
                c * net[at + two * outputs] + d * net[at + three * outputs]
            )
    return decided(net, net, second + hidden * outputs, legal)


@njit(cache=True, nogil=True, error_model="numpy", forceinline=True)
def decided(net: Floats, head: Floats, at: Any, legal: Bools) -> int:
    """Choose by the outputs in `head`, and by the action ranges in `net` from `at` on."""
    outputs, out = np.uint64(net[OUTPUTS]), np.uint64(FIRST_INPUT + net[INPUTS])
    best, top = 0, -np.inf
    if net[SCORES]:
        for action in range(outputs):
            if head[out + action] > top and (not len(legal) or legal[action]):
                best, top = int(np.int64(action)), head[out + action]
        return best
    for output in range(outputs):
        place = np.int64(at)
        low, high, whole = net[place + LOW], net[place + HIGH], net[place + WHOLE]
        amount = net[place + MIDDLE] + net[place + HALF] * head[out + output]
        if len(legal):  # There is then one amount, and the nearest legal one is taken.
            for action in range(len(legal)):
                if legal[action] and -abs(low + action - amount) > top:
                    best, top = action, -abs(low + action - amount)
            amount = low + best
        head[out + output] = min(max(np.floor(amount + 0.5) if whole else amount, low), high)
        at += np.uint64(RANGE_FIELDS)
    at -= outputs * np.uint64(RANGE_FIELDS)
    return int(head[out] - net[at + np.uint64(LOW)]) if net[at + np.uint64(WHOLE)] else 0


@njit(cache=True, nogil=True)
def choices(net: Floats, observations: Floats) -> Ints:
    """Give what `forward` gives for each row, with every action legal."""
    codes, all_legal = np.empty(len(observations), np.int64), np.zeros(0, np.bool_)
    for row in range(len(observations)):
        for part in range(observations.shape[1]):
            net[FIRST_INPUT + part] = observations[row, part]
        codes[row] = forward(net, all_legal)
    return codes
