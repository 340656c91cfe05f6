import random

import gymnasium as gym
import numpy as np
import pytest

import playout
from playout.stats.serial import is_serially_dependent

TASK = {"episodes": 1000, "seed": 0, "workers": 1}
SEED = 42

DRAWS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "no mean": lambda rng, n: rng.standard_cauchy(n),
    "rare": lambda rng, n: 1.0 * (rng.random(n) < 0.01),
    "equal": lambda rng, n: np.ones(n),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_independent_draws_pass(draw):
    rng = np.random.default_rng(0)
    assert not any(is_serially_dependent(draw(rng, n)) for n in (1, 30, 300, 3000) * 3)


class Noise(gym.Env):
    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self):
        self.rng = np.random.default_rng(1)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, "f"), {}

    def step(self, action):
        return np.zeros(1, "f"), self.rng.normal() + action, True, False, {"one": 1}


def test_copies_that_share_their_draws_get_no_interval_and_no_winner():
    copies = gym.vector.SyncVectorEnv([Noise] * 16)
    result = playout.compare(copies, ["always:0", "always:1"], **TASK)
    assert (result.verdict, result.best) == ("weak", None)
    assert result.codes[0] == "dependent_episodes"
    assert {one.low for one in (result.value, *result.values, *result.differences)} == {None}
    assert "cannot tell" in str(result)


def test_a_model_that_remembers_earlier_episodes_gets_no_interval():
    waits = []

    def run(policy, rng):
        waits.append(rng.exponential())
        return np.mean(waits)

    result = playout.evaluate(playout.Model(run), "always:0", **TASK)
    assert (result.verdict, result.value.low) == ("weak", None)


class Reseeded(Noise):
    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=42)
        return np.zeros(1, "f"), {}


def reseeded(policy, rng):
    random.seed(SEED)
    return random.random() + rng.random()


def seeded_well(policy, rng):
    seed = int(rng.integers(10**9))
    random.seed(seed)
    return random.random()


@pytest.mark.parametrize(
    ("source", "verdict"),
    [(Reseeded, "weak"), (playout.Model(reseeded), "weak"), (playout.Model(seeded_well), "ok")],
)
def test_a_constant_seed_in_every_episode_is_named(source, verdict):
    result = playout.evaluate(source, "always:0", **TASK)
    named = any("same number (test_dependence.py, line" in one for one in result.reasons)
    assert (result.verdict, named) == (verdict, verdict == "weak")


def test_infos_may_come_as_a_list():
    copies = gym.wrappers.vector.DictInfoToList(gym.vector.SyncVectorEnv([Noise]))
    assert playout.evaluate(copies, "always:0", metrics=["one"], **TASK).metrics["one"].mean == 1
