"""A Markov decision process that was given as arrays, as an environment with a table."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.core.table import END, Table, with_masks


class Outcomes(NamedTuple):
    """Those of action `a` in state `s` begin at row `offsets[s * actions + a]`, as in a `Table`."""

    start: Floats
    offsets: Ints
    probabilities: Floats
    following: Ints
    rewards: Floats
    final: Bools
    """Marks the states that end an episode."""


class ArrayModel(gym.Env[Any, Any]):
    """What `from_arrays` gives. States and actions count from 0."""

    def __init__(self, outcomes: Outcomes, masks: Bools | None = None) -> None:
        self.masks = masks
        """Each state's legal actions, if some state lacks one."""
        self.outcomes, states = outcomes, len(outcomes.start)
        self._actions = (len(outcomes.offsets) - 1) // states
        self.observation_space = gym.spaces.Discrete(states)
        self.action_space = gym.spaces.Discrete(self._actions)
        self._starts = np.flatnonzero(outcomes.start)
        self.state: int | None = None

    def table(self) -> Table:
        start, offsets, probabilities, following, rewards, final = self.outcomes
        return Table(
            with_masks([(state,) for state in range(len(start))], self.masks),
            np.arange(len(start), dtype=np.int32),
            start,
            self._actions,
            offsets,
            probabilities,
            np.where(final[following], np.int32(END), following),
            rewards,
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = int(self._starts[self._draw(self.outcomes.start[self._starts])])
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self.state is None:
            raise gym.error.ResetNeeded("Call reset before step.")
        if not 0 <= action < self._actions:
            raise ValueError(f"action {action!r} is outside 0 to {self._actions - 1}")
        _, offsets, probabilities, following, rewards, final = self.outcomes
        pair = self.state * self._actions + int(action)
        row = offsets[pair] + self._draw(probabilities[offsets[pair] : offsets[pair + 1]])
        self.state = int(following[row])
        return self.state, float(rewards[row]), bool(final[self.state]), False, {}

    def action_masks(self) -> Bools | None:
        return None if self.masks is None else self.masks[self.state]

    def _draw(self, probabilities: Floats) -> int:
        sums = probabilities.cumsum()
        return int(sums[:-1].searchsorted(self.np_random.random(), side="right"))
