"""What chooses the actions in the Python loop, and the kind that asks a policy at every step."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from playout.core.arrays import Floats
from playout.core.spaces import Space, numbers_in
from playout.policies.acting import Wave, is_listed
from playout.policies.base import Policy
from playout.policies.fixed import FixedPolicy
from playout.policies.network import NetworkPolicy
from playout.sources.base import Play
from playout.sources.policy_draws import draw_positions
from playout.sources.rows import Rows

Act = Callable[[Sequence[Any], Wave], Sequence[Any] | None]
Code = Callable[[Any, Wave], int]
"""Gives the code of the state that an observation shows."""


class Actor(ABC):
    """Chooses the actions of one batch, and notes them in its `Rows`."""

    policy: Policy | None = None
    """The policy that acts at each step, if one does."""
    first_action: int | None = None
    """The code of an exploring start's action, until it has been taken."""

    def begin(self, wave: Wave, reseed: bool) -> None:
        wave.wants_masks = self.policy is not None and self.policy.takes_masks

    @abstractmethod
    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        """Give each running episode's action, in the form that the task takes."""


class Acting(Actor):
    """Shows a policy the raw observations. With no `code`, states get no values."""

    policy: Policy

    def __init__(
        self, policy: Policy, how: Play, rows: Rows, spaces: tuple[Space, Space], code: Code | None
    ) -> None:
        self.policy, self._how, self._rows, self._code = policy, how, rows, code
        self._space, self._is_listed = spaces[1], is_listed(spaces[1])
        self._random = FixedPolicy(*spaces) if how.epsilon else None

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        how, rows, space = self._how, self._rows, self._space
        states = [self._code(one, wave) for one in observations] if self._code else None
        if how.probabilities:
            actions: Sequence[Any] = self._act_with_probabilities(observations, wave)
        else:
            actions = self.policy.act(observations, wave)
        if states and self._is_listed:
            size, codes = space.size, map(space.code, actions)
            rows.pairs += [state * size + code for state, code in zip(states, codes, strict=True)]
        elif states:
            rows.pairs += states
        if how.observations or not self._is_listed:  # Nothing holds the latter to their space.
            numbers = rows.raw_actions[len(rows.owners)] = _as_numbers(actions)
            if how.clipped:
                inside = np.clip(numbers, space.low, space.high).tolist()
                return [space.rebuild(tuple(row)) for row in inside]
        return actions

    def _act_with_probabilities(self, observations: Sequence[Any], wave: Wave) -> list[Any]:
        """Act, at random with the probability `epsilon`, and note how likely each action was."""
        space, epsilon = self._space, self._how.epsilon
        actions, drawn_from = self._ask(observations, wave)
        for row, own in enumerate(actions):
            if self._random is not None and wave.rng(row).random() < epsilon:
                masks = None if wave.masks is None else [wave.masks[row]]
                alone = replace(wave, running=[wave.running[row]], masks=masks)
                (actions[row],) = self._random.act([observations[row]], alone)
            probability = math.nan
            if drawn_from is not None:
                code = space.code(actions[row])
                usual = drawn_from[row][code] if row in drawn_from else code == space.code(own)
                legal = space.size if wave.masks is None else np.count_nonzero(wave.masks[row])
                probability = float((1 - epsilon) * usual + epsilon / legal)
            self._rows.probabilities.append(probability)
        return actions

    def _ask(self, observations: Sequence[Any], wave: Wave) -> tuple[list[Any], Any]:
        """Give the actions, and `Wave.probabilities` unless the policy has drawn for itself."""
        policy = self.policy
        if policy.draws or not self._is_listed:
            return list(policy.act(observations, wave)), None
        watched = policy.reads_observations and not isinstance(policy, NetworkPolicy)
        before, wave.probabilities = watched and draw_positions(policy), {}
        actions = list(policy.act(observations, wave))
        drawn_from, wave.probabilities = wave.probabilities, None
        return actions, None if watched and draw_positions(policy) != before else drawn_from


def _as_numbers(actions: Sequence[Any]) -> Floats:
    """Copy them, since an environment may edit its action."""
    if isinstance(actions[0], np.ndarray):
        return np.array(actions, float).reshape(len(actions), -1)
    return np.array(list(map(numbers_in, actions)), float)
