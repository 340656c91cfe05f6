"""A network as a policy: the small one of policy search, or the deep one of policy gradient."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from playout.core.arrays import Floats, one_hot
from playout.core.errors import InputError
from playout.core.labels import Label
from playout.core.spaces import UNBOUNDED, Space, numbers_in
from playout.core.storing import stored
from playout.policies import network_kernel as kernel
from playout.policies.acting import UNLISTED, Wave, is_listed
from playout.policies.deep_kernel import deep_forward
from playout.policies.direct import DirectPolicy

_DEEP_SLOWNESS = 8
_ALL_LEGAL = np.zeros(0, bool)


@stored("architecture", 1, "centre", "scale", "hidden", "outputs", "scores")
@dataclass(frozen=True, eq=False)
class Architecture:
    """All of a network but its weights."""

    centre: Floats
    scale: Floats
    """Each input is an observation's number, less its centre, over its scale."""
    hidden: int
    outputs: int
    scores: bool
    """Whether each action has an output, and the highest wins. Otherwise outputs are amounts."""

    @property
    def size(self) -> int:
        return (1 + len(self.centre)) * (self.hidden + self.outputs) + self.hidden * self.outputs

    def layers(self, weights: Floats) -> list[Floats]:
        """See the weights as the layers of its kernel."""
        split = self.size - self.hidden * self.outputs
        first = weights[:split].reshape(1 + len(self.centre), -1)
        return [first, weights[split:].reshape(self.hidden, self.outputs)]


@stored("deep architecture", 1, "centre", "scale", "hidden", "outputs", "scores", "knots")
@dataclass(frozen=True, eq=False)
class Deep(Architecture):
    """With two hidden layers, and float32 weights, as in `deep_kernel.py`."""

    knots: Floats
    """A rising row for each input, with no numbers or at least two."""

    @property
    def size(self) -> int:
        features = 1 + len(self.centre) + self.knots.size
        return features * self.hidden + (1 + self.hidden) * (self.hidden + self.outputs)

    def layers(self, weights: Floats) -> list[Floats]:
        last = len(weights) - (1 + self.hidden) * self.outputs
        hidden = weights[:last].reshape(-1, self.hidden)
        second = len(hidden) - 1 - self.hidden
        return [hidden[:second], hidden[second:], weights[last:].reshape(-1, self.outputs)]


@stored("network", 1, "architecture", "weights")
@dataclass(frozen=True)
class Network:
    architecture: Architecture
    weights: Floats


@stored("network with values", 1, "architecture", "weights", "value", "discount", "usual")
@dataclass(frozen=True)
class Valued(Network):
    value: Network
    """It gives the return that follows an observation and, as one more input, the time."""
    discount: float = 1.0
    usual: float = 0.0
    """That return has this discount, and is of each reward less the usual one."""


@dataclass(frozen=True, eq=False, repr=False)
class NetworkPolicy(DirectPolicy):
    network: Network
    noise: float = 0.0
    """A deep network draws its actions with so much noise in its outputs: in training, or where a
    game hides something."""

    def __post_init__(self) -> None:
        shape, weights = self.architecture, self.weights
        inputs = len(shape.centre)
        head = (inputs, shape.hidden, shape.outputs, shape.scores), np.zeros(inputs + shape.outputs)
        if isinstance(shape, Deep):
            packed = np.append(weights, weights[: len(weights) % 2]).view(float)
            weights = np.concatenate(((self.noise, shape.knots.shape[1]), *shape.knots, packed))
        ranges = amount_ranges(self.action_space.low, self.action_space.high).ravel()
        vector = np.concatenate((*head, shape.centre, 1 / shape.scale, weights, ranges))
        # Sizes are part of the vector, so all networks of one kernel are a family.
        vars(self).update(family=type(shape), vector=vector, draws=self.noise and not shape.scores)

    @property
    def architecture(self) -> Architecture:
        return self.network.architecture

    @property
    def weights(self) -> Floats:
        return self.network.weights

    @property
    def tabular(self) -> bool:
        states = self.state_space
        return states.discrete and not (states.edges or self.masked or self.family is Deep)

    @property
    def compiled_slowness(self) -> int:
        return _DEEP_SLOWNESS if self.family is Deep else 1

    @property
    def content(self) -> tuple[Any, ...]:
        return (self.vector,)

    def __repr__(self) -> str:
        return f"<Policy: a network of {len(self.weights):,} weights>"

    def answer(self, states: Sequence[Label]) -> Floats:
        if not is_listed(self.action_space):
            raise InputError(UNLISTED)
        space = self.action_space
        if self.noise:
            return np.array([self._softmax(state, _ALL_LEGAL) for state in states])
        if self.family is not Deep and (self.architecture.scores or len(space.low) == 1):
            numbers = np.array(states, float).reshape(len(states), len(self.architecture.centre))
            return one_hot(kernel.choices(self.vector.copy(), numbers), space.size)
        actions = self.act(states, Wave(0, range(0), []))
        return one_hot(np.array(list(map(space.code, actions)), np.int64), space.size)

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        shape, space, actions = self.architecture, self.action_space, []
        end, is_deep = kernel.FIRST_INPUT + len(shape.centre), self.family is Deep
        net = self.vector[: end + shape.outputs if is_deep else None].copy()
        for row, observation in enumerate(observations):
            net[kernel.FIRST_INPUT : end] = self._numbers(observation)
            legal = _ALL_LEGAL if wave.masks is None else wave.masks[row]
            if is_deep:
                draw = wave.rng(row).random() if self.noise else 0.0
                code = deep_forward(self.vector, net, legal, draw)
                if self.noise and wave.probabilities is not None:
                    wave.probabilities[row] = self._softmax(observation, legal)
            else:
                code = kernel.forward(net, legal)
            if shape.scores:
                actions.append(space.rebuild(space.members[code]))
            elif space.form[0] == "array":
                _, size, dtype = space.form
                actions.append(net[end : end + shape.outputs].astype(dtype).reshape(size))
            else:
                amounts = net[end : end + shape.outputs].tolist()
                kinds = zip(space.low, amounts, strict=True)
                actions.append(space.rebuild(tuple([type(low)(x) for low, x in kinds])))
        return actions

    def scores(self, observation: Any) -> Floats:
        """Give a deep network's outputs, with no noise."""
        end = kernel.FIRST_INPUT + len(self.architecture.centre)
        head = np.zeros(end + self.architecture.outputs)
        head[kernel.FIRST_INPUT : end] = self._numbers(observation)
        deep_forward(self._without_noise, head, _ALL_LEGAL, 0.0)
        return head[end:]

    @functools.cached_property
    def _without_noise(self) -> Floats:
        return replace(self, noise=0.0).vector

    def _softmax(self, observation: Any, legal: Any) -> Floats:
        scores = np.where(legal if len(legal) else True, self.scores(observation), -np.inf)
        weights = np.exp((scores - scores.max()) / self.noise)
        return np.asarray(weights / weights.sum())

    def values(self) -> "NetworkPolicy":
        """Give the value network as one whose clock is the time, and whose one score is a value."""
        assert isinstance(self.network, Valued)
        shape, weights = self.network.value.architecture, self.network.value.weights
        scale = np.append(shape.scale[:-1], shape.scale[-1] if shape.centre[-1] else np.inf)
        network = Network(replace(shape, scale=scale, scores=True), weights)  # Untimed, it was 0.
        return NetworkPolicy(replace(self.state_space, clock=True), self.action_space, network)

    def restated(self, states: Space, actions: Space, masked: bool) -> "NetworkPolicy":
        """Restate it in a source's spaces."""
        if states.clock and not self.state_space.clock:
            return self._ignoring_clock().restated(states, actions, masked)
        own, inputs = self.action_space, len(self.architecture.centre)
        if len(states.columns) != inputs or (own.low, own.high) != (actions.low, actions.high):
            raise InputError(
                f"The policy is a network for observations of {inputs} numbers and the actions "
                f"{own}. This source has {len(states.columns)} and {actions}. Give it the source "
                "and the options that it was learned with."
            )
        if masked and not self.architecture.scores and len(actions.low) > 1:
            raise InputError("The policy was learned with no action mask. Learn it with one.")
        return replace(self, state_space=states, action_space=actions, masked=masked)

    def _exported(self) -> dict[str, Any]:
        shape, space = self.architecture, self.action_space
        found: dict[str, Any] = {"kind": "network", "layers": shape.layers(self.weights)}
        found |= {"knots": shape.knots} if isinstance(shape, Deep) else {}
        found |= {"centre": shape.centre, "scale": shape.scale, "edges": ()}
        found["noise"] = self.noise
        found["actions"] = space.members if shape.scores else []
        return found | {"ranges": amount_ranges(space.low, space.high)}

    def _ignoring_clock(self) -> "NetworkPolicy":
        """Add a last input that has no weight."""
        shape, (first, *_) = self.architecture, self.architecture.layers(self.weights)
        wider = replace(shape, centre=np.append(shape.centre, 0), scale=np.append(shape.scale, 1))
        rows = [len(wider.centre)]
        if isinstance(wider, Deep):
            rows += [len(first)] * wider.knots.shape[1]
            wider = replace(wider, knots=np.vstack((wider.knots, np.arange(len(rows) - 1))))
        weights = np.append(np.insert(first, rows, 0, axis=0), self.weights[first.size :])
        states = replace(self.state_space, clock=True)
        return replace(self, state_space=states, network=Network(wider, weights))

    def _numbers(self, observation: Any) -> Any:
        if type(observation) is np.ndarray and observation.shape == self.architecture.centre.shape:
            return observation
        observation = self._selected(observation)
        plain = isinstance(observation, np.ndarray)
        try:
            numbers = np.asarray(observation if plain else numbers_in(observation), float)
            return numbers.reshape(self.architecture.centre.shape)
        except (TypeError, ValueError):
            raise InputError(
                f"the policy takes {len(self.architecture.centre)} numbers, and was shown "
                f"{observation!r:.80}."
            ) from None


@functools.lru_cache(8, typed=True)
def _ranges(*ends: Any) -> Floats:
    low, high = np.array(ends, float).reshape(2, -1)
    whole = np.array([isinstance(end, int) for end in ends[: len(low)]])
    bounded = (low > -UNBOUNDED) & (high < UNBOUNDED)
    span = np.where(bounded, high, 2) - np.where(bounded, low, 0)
    middle = np.where(bounded, low + span / 2, np.clip(0, low, high))
    return np.column_stack((low, high, middle, (span + whole) / 2, whole))


def amount_ranges(low: Label, high: Label) -> Floats:
    """Give the kernel's fields for each part of an action. Outputs of ±1 span its range."""
    return _ranges(*low, *high)
