"""Monte Carlo policy gradient (Sutton and Barto, chapter 13), with λ-returns and clipped updates.

The value network learns each step's λ-return (Schulman et al., arXiv:1506.02438). The policy makes
an action likelier if that return beat the value, until it is a fifth likelier than when it was
played; and less likely otherwise (Schulman et al., arXiv:1707.06347).
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.core.jit import njit
from playout.core.storing import stored
from playout.policies.deep_kernel import located, standardised
from playout.policies.network import Deep
from playout.policies.network_kernel import HALF, HIGH, LOW, MIDDLE, WHOLE

CLIP = 0.2
_LESSON, _BATCH = 4096, 256
"""Returns are worked out anew for each lesson of so many steps, which is learned in batches."""
_MOMENTUM, _MEMORY = 0.9, 0.999
"""Adam's two rates of decay (Kingma and Ba, arXiv:1412.6980)."""


class Settings(NamedTuple):
    passes: int
    stretch: int
    """A λ-return looks at most this many steps ahead."""
    lam: float
    step_size: float
    entropy: float
    """The reward for keeping a choice among scored actions open."""
    noise: float = 0.6
    """The standard deviation of an amount, as a share of half its range."""
    discount: float = 1.0


class Steps(NamedTuple):
    """Whole episodes, one after another, with a row for each step."""

    seen: Floats
    """The observation's numbers, and last the time, which only the value network is shown."""
    actions: Floats
    """The code of a scored action, or else the amounts."""
    legal: Bools
    """It has no columns if every action is legal."""
    rewards: Floats
    is_last: Bools
    is_cut: Bools
    """Whether it is the last only because play stopped. Its value then stands for its return."""


@stored("trainee", 1, "shape", "weights", "moments", "updates", "centre", "scale")
@dataclass
class Trainee:
    """A network that is being trained."""

    shape: Deep
    weights: Any
    moments: Any
    updates: int = 0
    centre: float = 0.0
    scale: float = 1.0
    """A value is `centre + scale * output`."""

    def forward(self, seen: Floats) -> list[Any]:
        """Give the inputs' knots, and each layer's units. The first unit of a layer is 1."""
        shape, (first, second, last) = self.shape, self.shape.layers(self.weights)
        inputs, knots = _inputs(seen, shape.centre, 1 / shape.scale, shape.knots)
        sums = inputs @ first[: inputs.shape[1]]
        _add_knots(sums, knots, first[inputs.shape[1] :])
        lower = _rectified(sums)
        upper = _rectified(lower @ second)
        return [knots, inputs, lower, upper, upper @ last]

    def gradient(self, units: list[Any], slopes: Any) -> Any:
        """From a sum's slopes by the outputs, give those by the weights."""
        (knots, inputs, *hidden, _), gradient = units, np.zeros_like(self.weights)
        (first, *parts), layers = self.shape.layers(gradient), self.shape.layers(self.weights)
        for below, layer, part in zip(hidden[::-1], layers[:0:-1], parts[::-1], strict=True):
            np.matmul(below.T, slopes, out=part)
            slopes = _gated(np.dot(slopes, layer[1:].T), below)
        np.matmul(inputs.T, slopes, out=first[: inputs.shape[1]])
        _spread_to_knots(slopes, knots, first[inputs.shape[1] :])
        return gradient

    def ascend(self, units: list[Any], slopes: Any, step_size: float) -> None:
        self.updates += 1
        unbiased = math.sqrt(1 - _MEMORY**self.updates) / (1 - _MOMENTUM**self.updates)
        gradient = self.gradient(units, (slopes / len(slopes)).astype(np.float32))
        _adam(self.weights, self.moments, gradient, np.float32(step_size * unbiased))

    def rescale(self, centre: float, scale: float) -> None:
        """Change the outputs' units, and leave the values as they are."""
        last = self.shape.layers(self.weights)[-1]
        last *= self.scale / scale
        last[0] += (self.centre - centre) / scale
        self.centre, self.scale = centre, scale


def improve(
    policy: Trainee,
    value: Trainee,
    steps: Steps,
    ranges: Floats,
    settings: Settings,
    rng: np.random.Generator,
    mapping: Callable[..., Iterable[Any]] = map,
) -> None:
    """Train both networks on steps that the policy has just played.

    The value network does not wait for the policy, so `mapping` may run it ahead in another thread.
    """
    lessons = list(_lessons(len(steps.rewards), settings, rng))
    advantages = mapping(partial(_learn_values, value, steps, settings), lessons)

    def judged(rows: Ints) -> tuple[list[Any], Floats, Floats, Floats]:
        units = policy.forward(steps.seen[rows])
        if policy.shape.scores:
            return units, *softmax(units[-1], steps.actions[rows], steps.legal[rows])
        return units, *normal(units[-1], steps.actions[rows], ranges, settings.noise)

    everything = _batches(np.arange(len(steps.rewards)))
    as_played = np.concatenate([judged(rows)[1] for rows in everything])
    for rows, gains in advantages:
        for batch in _batches(np.arange(len(rows))):
            units, log_chances, slopes, entropy_slopes = judged(rows[batch])
            weights = clipped_slopes(log_chances - as_played[rows[batch]], gains[batch])
            slopes = weights[:, None] * slopes + settings.entropy * entropy_slopes
            policy.ascend(units, slopes, settings.step_size)


def _lessons(count: int, settings: Settings, rng: np.random.Generator) -> Iterator[Any]:
    """Deal stretches of steps into lessons, each with an order in which to learn its steps."""
    for _ in range(settings.passes):
        firsts = rng.permutation(np.arange(0, count, settings.stretch))
        for some in np.array_split(firsts, max(round(count / _LESSON), 1)):
            yield some, rng.permutation(len(some) * settings.stretch)


def _batches(rows: Ints) -> list[Ints]:
    return np.array_split(rows, math.ceil(len(rows) / _BATCH)) if len(rows) else []


def _learn_values(value: Trainee, steps: Steps, settings: Settings, lesson: Any) -> Any:
    """Give the lesson's rows, and their standardised advantages from before it was learned."""
    (firsts, order), count = lesson, len(steps.rewards)
    places = firsts[:, None] + np.arange(settings.stretch + 1)
    rows = np.minimum(places, count - 1)
    outputs = np.concatenate([value.forward(steps.seen[a])[-1] for a in _batches(rows.ravel())])
    values = value.centre + value.scale * outputs.reshape(rows.shape).astype(float)
    ends = steps.is_last[rows], steps.is_cut[rows]
    returns = lambda_returns(steps.rewards[rows], values, *ends, settings.discount, settings.lam)

    order = order[((places < count) & ~ends[1])[:, :-1].ravel()[order]]
    rows, values, returns = (one[:, :-1].ravel()[order] for one in (rows, values, returns))
    if not len(rows):
        return rows, returns
    # The targets are standardised as they move (van Hasselt et al., arXiv:1602.07714).
    share = max(len(rows) / (len(rows) + value.updates * _BATCH), 0.1)
    centre = value.centre + share * (returns.mean() - value.centre)
    variance = (1 - share) * value.scale**2 + share * np.mean((returns - centre) ** 2)
    value.rescale(centre, math.sqrt(variance) if variance > 1e-24 * centre**2 else value.scale)
    targets = (returns[:, None] - value.centre) / value.scale
    for batch in _batches(np.arange(len(rows))):
        units = value.forward(steps.seen[rows[batch]])
        value.ascend(units, targets[batch] - units[-1], settings.step_size)
    gains = returns - values
    return rows, (gains - gains.mean()) / (gains.std() or 1.0)


@njit(cache=True, nogil=True)
def lambda_returns(
    rewards: Floats, values: Floats, is_last: Bools, is_cut: Bools, discount: float, lam: float
) -> Floats:
    """Each row is a stretch of steps. The value of its last one stands for all that follows."""
    returns = values.copy()
    for row in range(len(returns)):
        for at in range(returns.shape[1] - 2, -1, -1):
            later = (1 - lam) * values[row, at + 1] + lam * returns[row, at + 1]
            if not is_cut[row, at]:
                returns[row, at] = rewards[row, at] + (0 if is_last[row, at] else discount * later)
    return returns


def clipped_slopes(log_ratios: Floats, gains: Floats) -> Floats:
    """Give the slope of min(ratio × gain, clipped ratio × gain) by the action's log-probability."""
    ratios = np.exp(np.minimum(log_ratios, 2))  # One step that is now far likelier must not rule.
    return np.where(np.where(gains > 0, ratios < 1 + CLIP, ratios > 1 - CLIP), ratios * gains, 0)


@njit(cache=True, nogil=True, error_model="numpy")
def softmax(scores: Any, actions: Floats, legal: Bools) -> tuple[Floats, Floats, Floats]:
    """Give each action's log-probability, its slopes by the scores, and those of the entropy."""
    log_chances, slopes = np.empty(len(scores)), np.empty(scores.shape)
    entropy_slopes, logs = np.empty(scores.shape), np.empty(scores.shape[1])
    for row in range(len(scores)):
        top, total, entropy = -np.inf, 0.0, 0.0
        for one in range(len(logs)):
            logs[one] = scores[row, one] if not legal.shape[1] or legal[row, one] else -1e30
            top = max(top, logs[one])
        for one in range(len(logs)):
            slopes[row, one] = math.exp(logs[one] - top)
            total += slopes[row, one]
        top += math.log(total)
        for one in range(len(logs)):
            slopes[row, one] /= -total
            entropy += slopes[row, one] * (logs[one] - top)
        for one in range(len(logs)):
            entropy_slopes[row, one] = slopes[row, one] * (logs[one] - top + entropy)
        log_chances[row] = logs[int(actions[row, 0])] - top
        slopes[row, int(actions[row, 0])] += 1
    return log_chances, slopes, entropy_slopes


@njit(cache=True, nogil=True, error_model="numpy")
def normal(
    means: Any, amounts: Floats, ranges: Floats, noise: float
) -> tuple[Floats, Floats, Floats]:
    """Do the same for amounts, whose entropy is fixed.

    One that was clipped or rounded has the probability of all the draws that lead to it (Fujita
    and Maeda, arXiv:1802.07564).
    """
    log_chances, slopes = np.zeros(len(means)), np.empty(means.shape)
    for row, part in np.ndindex(means.shape):
        amount, own = amounts[row, part], ranges[part]
        z = ((amount - own[MIDDLE]) / own[HALF] - means[row, part]) / noise
        reach = own[WHOLE] / (2 * own[HALF] * noise)
        low = -np.inf if amount <= own[LOW] else z - reach
        high = np.inf if amount >= own[HIGH] else z + reach
        if low == high:
            log_chances[row], slopes[row, part] = log_chances[row] - z * z / 2, z / noise
            continue
        near, far = (low, high) if z > 0 else (-high, -low)  # `erfc` is exact in its upper tail.
        chance = (math.erfc(near / math.sqrt(2)) - math.erfc(far / math.sqrt(2))) / 2 + 1e-300
        rise = (math.exp(-low * low / 2) - math.exp(-high * high / 2)) / math.sqrt(2 * math.pi)
        log_chances[row] += math.log(chance)
        slopes[row, part] = rise / (chance * noise)
    return log_chances, slopes, np.zeros(means.shape)


@njit(cache=True, nogil=True, error_model="numpy")
def _inputs(seen: Floats, centre: Floats, inverse_scale: Floats, knots: Floats) -> Any:
    """Give the standardised inputs; and for each, the knot below it and the next knot's share."""
    inputs, shape = np.ones((len(seen), 1 + len(centre)), np.float32), (len(seen), len(knots))
    shape = shape if knots.size else (len(seen), 0)
    lows, shares = np.empty(shape, np.uint32), np.empty(shape, np.float32)
    for row in range(len(seen)):
        for part in range(len(centre)):
            inputs[row, 1 + part] = standardised(seen[row, part], centre[part], inverse_scale[part])
        for part in range(shape[1]):
            lows[row, part], shares[row, part] = located(seen[row, part], knots, part)
    return inputs, (lows, shares)


@njit(cache=True, nogil=True, _nrt=False)
def _add_knots(sums: Any, knots: Any, weights: Any) -> None:
    lows, shares = knots
    for row in range(len(lows)):
        for part in range(lows.shape[1]):
            low, share = lows[row, part], shares[row, part]
            _add(sums[row], np.float32(1) - share, weights[low])
            _add(sums[row], share, weights[low + 1])


@njit(cache=True, nogil=True, _nrt=False)
def _spread_to_knots(slopes: Any, knots: Any, gradient: Any) -> None:
    lows, shares = knots
    for row in range(len(lows)):
        for part in range(lows.shape[1]):
            low, share = lows[row, part], shares[row, part]
            _add(gradient[low], np.float32(1) - share, slopes[row])
            _add(gradient[low + 1], share, slopes[row])


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _add(total: Any, factor: Any, row: Any) -> None:
    for unit in range(len(total) if factor else 0):
        total[unit] += factor * row[unit]


@njit(cache=True, nogil=True)
def _rectified(sums: Any) -> Any:
    units = np.empty((len(sums), 1 + sums.shape[1]), np.float32)
    for row in range(len(sums)):
        units[row, 0], own = 1, units[row, 1:]
        for unit in range(len(own)):
            own[unit] = sums[row, unit] if sums[row, unit] > 0 else 0
    return units


@njit(cache=True, nogil=True)
def _gated(slopes: Any, units: Any) -> Any:
    for row in range(len(slopes)):
        own = units[row, 1:]
        for unit in range(len(own)):
            slopes[row, unit] *= np.float32(own[unit] > 0)
    return slopes


@njit(cache=True, nogil=True, error_model="numpy")
def _adam(weights: Any, moments: Any, gradient: Any, step_size: Any) -> None:
    means, squares, single = moments[0], moments[1], np.float32
    for at in range(len(weights)):
        slope = gradient[at] + single(1e-15)  # An idle unit's moments would fade into slow numbers.
        means[at] += single(1 - _MOMENTUM) * (slope - means[at])
        squares[at] += single(1 - _MEMORY) * (slope * slope - squares[at])
        weights[at] += step_size * means[at] / (np.sqrt(squares[at]) + single(1e-7))
