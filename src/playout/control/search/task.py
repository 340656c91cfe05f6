"""The networks that suit a task's observations and actions."""

from dataclasses import dataclass, replace

import numpy as np

from playout.control.limits import MOST_STEPS
from playout.control.search.observations import Observed, standardisation
from playout.core.arrays import Floats, one_hot
from playout.core.errors import InputError
from playout.core.labels import Label
from playout.core.spaces import UNBOUNDED, Space
from playout.policies import network_kernel as kernel
from playout.policies.acting import is_listed
from playout.policies.base import Policy
from playout.policies.fixed import FixedPolicy
from playout.policies.network import Architecture, Network, NetworkPolicy, amount_ranges

MOST_INPUTS, MOST_WEIGHTS = 1000, 50_000
HIDDEN = 8
MOST_SCORES = 64
"""With more actions than this, a score for each is tried only if nothing else keeps them legal."""
_USUAL_WEIGHTS = 36
_RIDGE = 1e-3
_ROOM, _LEAST_REACH = 4, 1e-5
"""Outputs may reach that many times the size of the actions, and at least this far."""


@dataclass(frozen=True)
class Task:
    """What a network is shown, and what it may do."""

    states: Space
    actions: Space
    masked: bool
    horizon: int | None = None

    def __post_init__(self) -> None:
        inputs = len(self.states.columns)
        unlisted = self.states.form[0] == "array" and np.prod(self.states.form[1]) > inputs
        if unlisted or inputs > MOST_INPUTS or self.blank().architecture.size > MOST_WEIGHTS:
            raise InputError(
                f"A network takes observations of at most {MOST_INPUTS:,} numbers, and search at "
                f"most {MOST_WEIGHTS:,} weights. Show it a few features, with `observe=`, "
                "--observe or a wrapper. For pictures, use Stable-Baselines3 or CleanRL."
            )

    def playing(self, network: Network) -> NetworkPolicy:
        return NetworkPolicy(self.states, self.actions, network, masked=self.masked)

    def random(self) -> Policy:
        """Give random play. An action with no bounds is drawn from the range of a unit output."""
        if is_listed(self.actions):
            return FixedPolicy(self.states, self.actions)
        ranges = amount_ranges(self.actions.low, self.actions.high).T
        middle, half = ranges[kernel.MIDDLE], ranges[kernel.HALF]
        reach = middle - half, middle + half
        kinds = list(map(type, self.actions.low))
        low, high = (
            tuple(kind(end) for kind, end in zip(kinds, ends.tolist(), strict=True))
            for ends in np.clip(reach, ranges[kernel.LOW], ranges[kernel.HIGH])
        )
        return FixedPolicy(self.states, replace(self.actions, low=low, high=high))

    @property
    def heads(self) -> list[bool]:
        """The values of `Architecture.scores` to try. Numbered actions may be in order or not."""
        if not is_listed(self.actions):
            return [False]
        if self.masked and len(self.actions.low) > 1:
            return [True]
        return [True, False] if 2 < self.actions.size <= MOST_SCORES else [False]

    def architectures(self, seen: Observed, spare: Floats | None = None) -> list[Architecture]:
        """Standardise by these observations. One that stood still has at most a `spare` scale."""
        centre, scale = standardisation(seen.states)
        unknown = np.minimum(np.maximum(np.abs(centre), 1), np.inf if spare is None else spare)
        scale = np.where(scale, scale, unknown)
        return [self._architecture(centre, scale, scores) for scores in self.heads]

    @property
    def most_steps(self) -> int:
        """A larger network takes longer over a step, so by default it gets fewer."""
        weights = (1 + len(self.states.columns)) * (HIDDEN + 1)
        return int(np.clip(_USUAL_WEIGHTS / weights, 0.5, 1) * MOST_STEPS)

    def blank(self) -> Network:
        inputs = len(self.states.columns)
        shape = self._architecture(np.zeros(inputs), np.ones(inputs), self.heads[0])
        return Network(shape, np.zeros(shape.size))

    def constant(self, action: Label) -> Network:
        """Give the network that takes one action, or else the nearest legal one."""
        inputs = len(self.states.columns)
        shape = self._architecture(np.zeros(inputs), np.ones(inputs), self.heads[-1])
        weights = np.zeros(shape.size)
        biases = shape.layers(weights)[0][0, shape.hidden :]
        if shape.scores:
            biases[:] = -np.abs(np.arange(shape.outputs) - self.actions.code(action))
        else:
            biases[:] = self._outputs(np.array(action))
        return Network(shape, weights)

    def reach(self, seen: Observed) -> Floats:
        """Give the size of output that suits a policy's actions, for each of their parts.

        That is 1, which spans the range, unless the actions are of quite another size.
        """
        low, high = self.actions.low, self.actions.high
        sizes = np.sqrt(np.mean((seen.actions - np.clip(0, low, high)) ** 2, axis=0))
        ranges = amount_ranges(low, high).T
        sizes = np.maximum(sizes, ranges[kernel.WHOLE]) / ranges[kernel.HALF]
        most = np.where(np.subtract(high, low) < UNBOUNDED, 1, np.inf)
        return np.asarray(np.clip(_ROOM * sizes, _LEAST_REACH, most))

    def imitation(self, shape: Architecture, seen: Observed, rng: np.random.Generator) -> Network:
        """Fit the outputs to a policy's actions by least squares, on random hidden units."""
        if shape.scores:
            codes = [self.actions.code(tuple(map(int, row))) for row in seen.actions.tolist()]
            targets = one_hot(np.array(codes), shape.outputs)
        else:
            targets = self._outputs(seen.actions)
        weights = fresh_weights(shape, rng)
        first, second = shape.layers(weights)
        inputs = np.clip(np.nan_to_num((seen.states - shape.centre) / shape.scale), -1e6, 1e6)
        inputs = np.column_stack((np.ones(len(inputs)), inputs))
        hidden = inputs @ first[:, : shape.hidden]
        features = np.column_stack((inputs, hidden / (1 + np.abs(hidden))))
        penalty = _RIDGE * len(features) * np.eye(features.shape[1])
        usual = targets.mean(axis=0)  # The penalty must not pull that towards the range's middle.
        fitted = np.linalg.solve(features.T @ features + penalty, features.T @ (targets - usual))
        fitted[0] += usual
        first[:, shape.hidden :], second[:] = np.split(fitted, [len(first)])
        return Network(shape, weights)

    def _outputs(self, amounts: Floats) -> Floats:
        ranges = amount_ranges(self.actions.low, self.actions.high).T
        return np.asarray((amounts - ranges[kernel.MIDDLE]) / ranges[kernel.HALF])

    def _architecture(self, centre: Floats, scale: Floats, scores: bool) -> Architecture:
        outputs = self.actions.size if scores else len(self.actions.low)
        return Architecture(centre, scale, HIDDEN, outputs, scores)


def fresh_weights(shape: Architecture, rng: np.random.Generator) -> Floats:
    """Give random hidden units that do not yet move the outputs."""
    weights = np.zeros(shape.size)
    first, _ = shape.layers(weights)
    first[:, : shape.hidden] = rng.normal(0, 1 / np.sqrt(len(first)), (len(first), shape.hidden))
    return weights
