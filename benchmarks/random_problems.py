"""Seeded random problems with a transition table, in several families."""

import gymnasium as gym
import numpy as np


class Tabular(gym.Env):
    """Only a table: it is played with `engine="table"`."""

    def __init__(self, P, start):
        self.P, self.initial_state_distrib = P, start
        self.observation_space = gym.spaces.Discrete(len(P))
        self.action_space = gym.spaces.Discrete(len(P[0]))


def problem(seed, states, actions, *, sparse, ending, local=False, scale=1.0):
    """Make a problem in which each action leads to three states, and may end the episode.

    Dense rewards are normal. Sparse ones are 1 on entering one state in a hundred, which ends the
    episode. With `local`, the states lie on a line, moves are short, and play begins at one end.
    """
    rng = np.random.default_rng(seed)
    goals = set(rng.choice(np.arange(1, states), max(1, states // 100), replace=False).tolist())

    def outcomes(state):
        after = rng.integers(states, size=3)
        if local:
            after = np.clip(state + rng.integers(-8, 9, size=3), 0, states - 1)
        chances, mean = rng.dirichlet(np.ones(3)) * (1 - ending), rng.normal()
        rows = [
            (p, s, scale * (s in goals), s in goals)
            if sparse
            else (p, s, scale * (mean + rng.normal()), False)
            for p, s in zip(chances.tolist(), after.tolist(), strict=True)
        ]
        return [*rows, (ending, state, 0.0, True)]

    P = [[outcomes(state) for _ in range(actions)] for state in range(states)]
    start = np.eye(1, states)[0] if local else np.full(states, 1 / states)
    return Tabular(P, start)
