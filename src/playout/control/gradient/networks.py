"""The two networks with which policy gradient begins, and what they are shown."""

from typing import Any

import numpy as np

from playout.control.gradient.updates import Trainee
from playout.control.search.observations import standardisation
from playout.control.search.task import MOST_SCORES, Task
from playout.core.arrays import Floats
from playout.core.spaces import UNBOUNDED
from playout.policies.acting import is_listed
from playout.policies.network import Deep, Network

HIDDEN = 128
_MOST_KNOTS, _MOST_EACH = 256, 32
_MOST_PLAIN_SCORES = 256
"""More actions, or over `MOST_SCORES` of several parts, are amounts unless some are illegal."""


def shape_for(task: Task, seen: Floats, bends: bool) -> Deep:
    """Fit the inputs to some observations. Unless `bends`, only whole numbers get knots."""
    actions, (centre, scale) = task.actions, standardisation(seen)
    most = _MOST_PLAIN_SCORES if len(actions.low) == 1 else MOST_SCORES
    scores = is_listed(actions) and (task.masked or actions.size <= most)
    columns, count = np.nan_to_num(seen, posinf=0, neginf=0).T, _most_knots(len(centre))
    knots = _padded([_knots(numbers, count, bends) for numbers in columns])
    outputs = actions.size if scores else len(actions.low)
    return Deep(centre, np.where(scale, scale, 1), HIDDEN, outputs, scores, knots)


def value_shape(shape: Deep, horizon: int | None) -> Deep:
    """Add the time as a last input, with knots that lie closer towards the horizon."""
    end = horizon or 0
    times = end - 2.0 ** np.arange(end.bit_length())[::-1][: _most_knots(len(shape.centre))]
    centre, scale = np.append(shape.centre, end / 2), np.append(shape.scale, max(end / 2, 1))
    knots = _padded([*(row[row < UNBOUNDED] for row in shape.knots), times])
    return Deep(centre, scale, shape.hidden, 1, False, knots)


def _most_knots(inputs: int) -> int:
    return min(_MOST_EACH, _MOST_KNOTS // inputs)


def _knots(numbers: Floats, count: int, bends: bool) -> Floats:
    """A whole number with few values gets a knot at each, and at as many that are yet to come."""
    span = int(np.ptp(numbers))
    if not (numbers % 1).any() and span < count:
        first = float(numbers.min())
        return np.arange(first, first + min(1 + 2 * span, count) * (span > 1), dtype=float)
    return np.unique(np.quantile(numbers, np.linspace(0, 1, count * bends)))


def _padded(rows: list[Floats]) -> Floats:
    """Fill up the shorter rows with knots that no number comes near."""
    most = max(map(len, rows))
    far = UNBOUNDED * np.arange(1, 1 + most * (most > 1))
    return np.array([np.append(row, far)[: len(far)] for row in rows])


def fresh(shape: Deep, rng: np.random.Generator) -> Network:
    """Give random hidden units that do not yet move the outputs."""
    weights: Any = np.zeros(shape.size, np.float32)
    first, second, _ = shape.layers(weights)
    inputs = len(shape.centre)
    first[1 : 1 + inputs] = rng.normal(0, np.sqrt(1 / inputs), (inputs, shape.hidden))
    second[1:] = rng.normal(0, np.sqrt(2 / shape.hidden), second[1:].shape)
    return Network(shape, weights)


def trainee(network: Network) -> Trainee:
    shape = network.architecture
    assert isinstance(shape, Deep)
    return Trainee(shape, network.weights.copy(), np.zeros((2, shape.size), np.float32))
