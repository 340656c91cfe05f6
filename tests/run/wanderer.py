"""Simulators for the tests of workers. They keep finding new states, and can be told to fail."""

import os
import time

import gymnasium as gym
import numpy as np

import playout


class Wanderer(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(400), gym.spaces.Discrete(3)

    def __init__(self, pause=0.0, notes=None, fault=None, home=None):
        self.pause, self.notes, self.fault, self.home = pause, notes, fault, home

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        if self.notes:
            open(f"{self.notes}/{os.getpid()}", "a").close()
        if self.fault and self.np_random.random() < 0.002 and self.home != os.getpid():
            self.fail()
        return self.place, {}

    def fail(self):
        if self.fault == "raise":
            raise RuntimeError("the wheel came off")
        if self.fault == "die" or not os.path.exists(f"{self.notes}/died"):
            open(f"{self.notes}/died", "a").close()
            os._exit(1)

    def step(self, action):
        if self.pause:
            time.sleep(self.pause)
        self.place = (self.place + int(self.np_random.geometric(0.2)) * (1 + action)) % 400
        # The global generator, as many environments use.
        reward = np.random.normal(self.place % 3 == action)  # noqa: NPY002
        return self.place, reward, self.np_random.random() < 0.2, False, {}


def hop(state, action, rng):
    place = (state[0] + rng.geometric(0.2) * (1 + action)) % 400
    return (place, state[1] + 0.5), rng.normal() + (place % 3 == action), rng.random() < 0.2


hopper = playout.Simulator(
    lambda rng: (0, 0.0), hop, 3, 400, observe=lambda s: s[0], legal=lambda s, a: a != s % 7
)


def rule(state, shift):
    return (state + shift) % 3
