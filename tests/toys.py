"""Small environments whose answers are known, and checks that several tests share."""

import bisect
from itertools import accumulate

import gymnasium as gym
import numpy as np
import polars as pl
from gymnasium import spaces
from scipy import stats

FALSE_ALARM = 1e-4
"""The chance that one statistical test fails when nothing is wrong."""


def z_bound(comparisons=1):
    return stats.norm.isf(FALSE_ALARM / 2 / comparisons)


def require(condition):
    """For code that Playout is given. With `assert`, its fingerprint would take in pytest."""
    if not condition:
        raise AssertionError


def assert_agrees(sampled, exact, fewest_visits=200):
    """Hold each well-visited estimate against the exact value, allowing for their number."""
    keys = [key for key, found in sampled.items() if found.visits >= fewest_visits and found.stderr]
    assert keys
    for key in keys:
        error = abs(sampled[key].mean - exact[key].mean)
        assert error <= z_bound(len(keys)) * sampled[key].stderr, key


class Script(gym.Env):
    """Shows the given states and pays the given rewards, whatever is done."""

    def __init__(self, states, rewards, actions=1, space=None):
        self.states, self.rewards = states, rewards
        self.observation_space = spaces.Discrete(max(states) + 1) if space is None else space
        self.action_space = spaces.Discrete(actions) if isinstance(actions, int) else actions
        self.received = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.states[0], {}

    def step(self, action):
        self.received.append(action)
        self.time += 1
        done = self.time == len(self.states)
        return self.states[self.time - done], self.rewards[self.time - 1], done, False, {}


class Tabular(gym.Env):
    """Steps by its own P, a list of lists of (probability, next state, reward, terminated)."""

    def __init__(self, P, start=None):
        self.P = P
        self.observation_space = spaces.Discrete(len(P))
        self.action_space = spaces.Discrete(len(P[0]))
        if start is not None:
            self.initial_state_distrib = np.array(start)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        starts = getattr(self, "initial_state_distrib", None)
        self.state = 0 if starts is None else self._draw(starts)
        return self.state, {}

    def step(self, action):
        outcomes = self.P[self.state][action]
        _, self.state, reward, done = outcomes[self._draw([outcome[0] for outcome in outcomes])]
        return self.state, reward, done, False, {}

    def _draw(self, chances):
        return bisect.bisect(list(accumulate(chances))[:-1], self.np_random.random())


def loop(reward=1.0):
    return Tabular([[[(1.0, 0, reward, False)]]])


def random_problem(seed, states=6, actions=3, ending=0.2):
    """Make a problem with cycles, in which every action may end the episode."""
    rng = np.random.default_rng(seed)

    def outcomes():
        chances = rng.dirichlet(np.ones(3)) * (1 - ending)
        onward = [(p, int(rng.integers(states)), rng.normal(), False) for p in chances]
        return [*onward, (ending, 0, rng.normal(), True)]

    P = [[outcomes() for _ in range(actions)] for _ in range(states)]
    return Tabular(P, rng.dirichlet(np.ones(states)))


class Recorder(gym.Wrapper):
    """Keeps every episode as a list of (state, action, reward). `noise` makes rewards distinct."""

    def __init__(self, env, noise=0.0):
        super().__init__(env)
        self.episodes, self.noise = [], noise

    def reset(self, **keywords):
        self.shown, info = self.env.reset(**keywords)
        self.episodes.append([])
        return self.shown, info

    def step(self, action):
        shown, reward, *rest = self.env.step(action)
        reward += self.noise * self.np_random.normal()
        self.episodes[-1].append((self.shown, action, reward))
        self.shown = shown
        return shown, reward, *rest


def log_of(*episodes, **columns):
    """Make a data frame of episodes, each a list of (state, action, reward[, probability])."""
    rows = [(number, *step) for number, episode in enumerate(episodes) for step in episode]
    names = ["episode", "state", "action", "reward", "probability"][: len(rows[0])]
    frame = pl.DataFrame(rows, schema=names, orient="row", infer_schema_length=None)
    return frame.with_columns(pl.Series(name, cells) for name, cells in columns.items())


def draw_nothing(monkeypatch):
    """Save results without their pictures and report, which take longer than most runs."""
    monkeypatch.setattr("playout.Result.drawings", lambda _: {})


def skip_baselines(monkeypatch):
    """Let a learned policy be the result, without the play that sets it against simple ones."""
    monkeypatch.setattr("playout.problems.learning.best_constant", lambda *_: None)
    monkeypatch.setattr("playout.control.baselines.Contest.duels", lambda _: {})


def said(result):
    """Give the summary and its details on one line."""
    return " ".join(result.summary(verbose=True).split())
