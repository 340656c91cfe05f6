"""An environment that computes for a set time at each step."""

import time

import gymnasium as gym


class SlowWalk(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(21), gym.spaces.Discrete(2)

    def __init__(self, seconds=0.001):
        self.seconds = seconds

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 10
        return self.place, {}

    def step(self, action):
        until = time.thread_time() + self.seconds
        while time.thread_time() < until:
            pass
        self.place = min(max(self.place + 2 * action - 1, 0), 20)
        return (
            self.place,
            self.np_random.normal(self.place / 20),
            self.np_random.random() < 0.1,
            False,
            {},
        )
