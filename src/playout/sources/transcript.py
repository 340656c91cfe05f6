"""Keeping what an acting policy saw and did, for `record`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from playout.core.arrays import Ints
from playout.core.labels import Label
from playout.core.spaces import Space, numbers_in
from playout.policies.acting import Wave, is_listed
from playout.policies.base import Policy
from playout.policies.network import NetworkPolicy
from playout.sources.faults import outside_space
from playout.sources.policy_draws import draw_positions


class Transcript:
    """Has a policy act, with a chance `epsilon` of a random action, and keeps every step."""

    def __init__(self, policy: Policy, random: Callable[[], Policy], epsilon: float) -> None:
        self._policy, self._epsilon = policy, epsilon
        self._random = random() if epsilon else None
        self._states: list[Label] = []
        self._actions: list[Label] = []
        self._probabilities: list[float] = []

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        self._states += map(numbers_in, observations)  # Before the policy can edit them.
        actions, chances = self._ask(observations, wave)
        for row, observation in enumerate(observations):
            own = actions[row]
            if self._random is not None and wave.rng(row).random() < self._epsilon:
                masks = None if wave.masks is None else [wave.masks[row]]
                alone = replace(wave, running=[wave.running[row]], masks=masks)
                (actions[row],) = self._random.act([observation], alone)
            self._actions.append(numbers_in(actions[row]))
            if chances is None:
                self._probabilities.append(math.nan)
            else:
                self._probabilities.append(self._chance(actions[row], own, chances, wave, row))
        return actions

    def columns(self, order: Ints) -> dict[str, Any]:
        """Give a record for each step, in that order."""
        try:
            states = _numbers(self._states, self._policy.state_space)
        except (TypeError, ValueError) as error:
            raise outside_space(ValueError(error)) from None
        columns = {
            "observations": states,
            "raw_actions": _numbers(self._actions, self._policy.action_space),
            "probabilities": np.array(self._probabilities),
        }
        return {name: column[order] for name, column in columns.items()}

    def _ask(self, observations: Sequence[Any], wave: Wave) -> tuple[list[Any], Any]:
        """Give the actions, and `Wave.chances` unless the policy has drawn for itself."""
        policy = self._policy
        if policy.draws or not is_listed(policy.action_space):
            return list(policy.act(observations, wave)), None
        watched = policy.reads_observations and not isinstance(policy, NetworkPolicy)
        before, wave.chances = watched and draw_positions(policy), {}
        actions = list(policy.act(observations, wave))
        chances, wave.chances = wave.chances, None
        return actions, None if watched and draw_positions(policy) != before else chances

    def _chance(self, taken: Any, own: Any, chances: Any, wave: Wave, row: int) -> float:
        space = self._policy.action_space
        code = space.code(taken)
        chance = chances[row][code] if row in chances else code == space.code(own)
        legal = space.size if wave.masks is None else np.count_nonzero(wave.masks[row])
        return float((1 - self._epsilon) * chance + self._epsilon / legal)


def _numbers(rows: Sequence[Label], space: Space) -> NDArray[Any]:
    numbers = np.array(rows, float)
    if not space.discrete or space.edges:
        return numbers
    if (numbers % 1).any():
        raise ValueError("it has a fraction where whole numbers were expected")
    return np.array(rows, np.int64)
