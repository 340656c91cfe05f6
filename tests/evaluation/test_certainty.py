import random
import time

import gymnasium as gym
import numba
import numpy as np
import pytest
from toys import Tabular

import playout

CLIFF = "CliffWalking-v1"
BEST = playout.solve(CLIFF).policy
SHARED = np.random.default_rng(0)


def is_exactly(estimate, value):
    return (estimate.low, estimate.mean, estimate.high, estimate.stderr) == (value, value, value, 0)


@numba.njit
def compiled_draw():
    return np.random.random()  # noqa: NPY002


class Walk(gym.Env):
    """Three steps that pay 1. `draw(self)` gives a number that almost never wins a prize."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def __init__(self, draw):
        self.draw, self.own, self.count = draw, np.random.default_rng(0), [1]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place += 1
        return self.place, 1 + 1e12 * (self.draw(self) < 1e-12), self.place == 3, False, {}


@pytest.mark.parametrize(
    "keywords", [{}, {"episodes": 1}, {"precision": 0.1}, {"engine": "gymnasium", "episodes": 20}]
)
def test_the_cliff_is_exact(keywords):
    found = playout.evaluate(CLIFF, BEST, **keywords)
    assert (is_exactly(found.value, -13), found.verdict, found.assumptions) == (True, "ok", [])
    assert is_exactly(found.states[35], -1) or "engine" in keywords
    assert found.curve[-1]["low"] == -13


def test_exact_values_have_exact_differences():
    detour = {state: BEST(state) for (state,) in BEST.labels} | {24: 0, 12: 1, 13: 2}
    found = playout.compare(CLIFF, {17: detour, 18: BEST}, episodes=5)
    assert (found.best, found.verdict) == ("18", "ok")
    assert all(map(is_exactly, [*found.values, *found.differences], [-15, -13, 2]))
    tie = playout.compare(CLIFF, {"a": BEST, "b": BEST}, episodes=5)
    assert (tie.best, tie.cause) == (None, "Exactly as good as each other: a, b.")


def test_states_are_exact_after_a_random_start():
    best = playout.solve("Taxi-v4")
    found = playout.evaluate("Taxi-v4", best.policy, episodes=200, seed=0)
    assert found.value.low < found.value.high
    assert all(is_exactly(found.states[s], best.states[s].mean) for s in found.states)


def test_a_policy_that_can_reach_no_reward_is_worth_exactly_nothing():
    assert is_exactly(playout.evaluate("FrozenLake-v1", [3] * 16, episodes=50).value, 0)
    unlucky = playout.evaluate("FrozenLake8x8-v1", "random", episodes=12, horizon=14, seed=0)
    assert unlucky.value.mean == 0 < unlucky.value.high


RARE = 1e-12
PAID, PRIZE = [(1.0, 0, 1.0, True)], [(1.0, 0, 1e12, True)]


@pytest.mark.parametrize(
    ("P", "start", "policy"),
    [
        (
            [[[(1.0, 1, 0.0, False)]], [[(1 - RARE, 0, 1.0, True), (RARE, 0, 9, True)]]],
            None,
            [0, 0],
        ),
        ([[PAID], [PRIZE]], [1 - RARE, RARE], [0, 0]),
        ([[PAID, PRIZE]], None, [[1 - RARE, RARE]]),
    ],
    ids=["outcome", "start", "action"],
)
def test_a_prize_in_a_table_that_has_not_come(P, start, policy):
    found = playout.evaluate(Tabular(P, start), policy, engine="table", episodes=100, seed=0)
    assert (found.value.mean, found.value.low, found.verdict) == (1, None, "weak")


@pytest.mark.parametrize("engine", ["compiled", "interpreted"])
def test_a_simulator_is_exact_on_a_path_that_draws_nothing(engine):
    def step(state, action, rng):
        won = action == 1 and state == 2 and rng.random() < RARE
        return state + 1, 1 + 1e12 * won, state == 2

    simulator = playout.Simulator(lambda rng: 0, step, 2, shape=3)

    def value(policy, **keywords):
        return playout.evaluate(simulator, policy, engine=engine, episodes=50, **keywords).value

    assert is_exactly(value([1, 1, 0]), 3)
    assert is_exactly(value(lambda state: 1, horizon=2, clock=True), 2)
    assert value([0, 0, 1]).low is None
    assert value([0, 0, [1 - RARE, RARE]]).low is None


def test_a_stepped_environment_that_draws_nothing_is_exact():
    found = playout.evaluate(Walk(lambda env: np.sqrt(2)), [0] * 4, episodes=30, workers=1)
    assert (is_exactly(found.value, 3), found.verdict) == (True, "ok")


@pytest.mark.parametrize(
    "draw",
    [
        lambda env: env.np_random.random(),
        lambda env: env.own.random(),
        lambda env: env.action_space.sample() + 1,
        lambda env: SHARED.random(),
        lambda env: np.random.random(),  # noqa: NPY002
        lambda env: np.random.default_rng().random(),
        lambda env: random.random(),
        lambda env: time.time(),
        lambda env: env.count.append(1) or 1 / len(env.count),
        lambda env: compiled_draw(),
    ],
)
def test_a_stepped_environment_that_could_differ_is_not(draw):
    found = playout.evaluate(Walk(draw), [0] * 4, episodes=30, workers=1, seed=0)
    assert (found.value.mean, found.value.low, found.verdict) == (3, None, "weak")
