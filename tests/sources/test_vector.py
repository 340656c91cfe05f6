"""Gymnasium's vector environments as sources."""

import contextlib
import functools
import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from toys import assert_agrees, require, z_bound

import playout


class Lengths(gym.Env):
    """Lasts 1 step or 9, and pays the action at each. Counting what ends first would favour 1."""

    observation_space, action_space = spaces.Box(0, 9, (1,), np.float64), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 9 if self.coin() else 1
        return np.array([float(self.left)]), {}

    def coin(self):
        return self.np_random.random() < 0.5

    def step(self, action):
        require(self.left)
        self.left -= 1
        return np.array([float(self.left)]), float(action), not self.left, False, {"tolls": 2.0}


class GlobalCoin(Lengths):
    def coin(self):
        return np.random.random() < 0.5  # noqa: NPY002


ONES = playout.batched(lambda x: np.ones(len(x), int))


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_episodes_are_whole_in_every_autoreset_mode(kind, mode):
    with contextlib.closing(kind([Lengths] * 3, autoreset_mode=mode)) as env:
        log = playout.record(env, ONES, episodes=200, seed=0)
    assert {tuple(episode.states) for episode in log} == {(1,), tuple(range(9, 0, -1))}
    assert (len(log), log.episodes.rewards.min()) == (200, 1)
    assert abs(log.lengths.mean() - 5) < z_bound() * 4 / 200**0.5


@pytest.mark.parametrize("policy", [ONES, lambda x: 1, lambda x, rng: 1, "always:1"])
def test_many_copies_favour_no_short_episodes(policy):
    found = playout.evaluate(lambda: SyncVectorEnv([Lengths] * 150), policy, episodes=200, seed=0)
    assert abs(found.value.mean - 5) < z_bound() * found.value.stderr
    assert (found.verdict, found.episodes) == ("ok", 200)


def test_a_native_one_agrees_with_the_single_environment_and_pairs_its_episodes():
    lean = playout.batched(lambda x: (x[:, 2] > 0).astype(int))
    env, task = gym.make_vec("CartPole-v1", 50), {"episodes": 400, "seed": 0, "workers": 1}
    found = playout.compare(env, [lean, lambda x: int(x[2] > 0)], **task)
    single = playout.evaluate("CartPole-v1", lean, engine="gymnasium", **task).value
    assert abs(found.value.mean - single.mean) < z_bound() * 2**0.5 * single.stderr
    assert (found.source, found.horizon, found.differences[0].mean) == ("CartPole-v1", 500, 0)
    assert playout.evaluate(env, lean, horizon=5, bins=2, **task).value.mean == 5


def test_discrete_states_get_values():
    env = gym.make_vec("Blackjack-v1", 16)
    found = playout.evaluate(env, "stick:18", episodes=3000, seed=0, workers=1)
    assert_agrees(found.states, playout.solve("Blackjack-v1", "stick:18").states, fewest_visits=80)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_copies_that_wait_keep_to_their_masks(mode):
    class Strict(Lengths):
        def reset(self, **keywords):
            return super().reset(**keywords)[0], self.info()

        def info(self):
            return {"action_mask": np.eye(2, dtype=np.int8)[self.left % 2]}

        def step(self, action):
            require(action == self.left % 2)
            return *super().step(action)[:4], self.info()

    env = SyncVectorEnv([Strict] * 4, autoreset_mode=mode)
    log = playout.record(env, "random", action_mask=True, episodes=30, seed=0)
    assert {sum(episode.rewards) for episode in log} == {1, 5}


def test_a_function_that_remembers_is_refused():
    calls = itertools.count()
    with pytest.raises(playout.InputError, match="several episodes in turn"):
        playout.evaluate(SyncVectorEnv([Lengths] * 2), lambda x: next(calls) // 2 % 2, episodes=9)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: AsyncVectorEnv([GlobalCoin] * 8), "ignores the seed"),
        (lambda: AsyncVectorEnv([Lengths], shared_memory=False), "shared_memory=False"),
        (lambda: gym.make_vec("CartPole-v1", 2), "cuts episodes after 500 steps"),
        (lambda: gym.make_vec("FrozenLake-v1", 2), "cuts episodes after 100 steps"),
    ],
)
def test_faults_are_named(make, message):
    with pytest.raises(playout.InputError, match=message):
        playout.evaluate(make, "random", horizon=1000)


def test_learning_needs_a_single_environment():
    with pytest.raises(playout.InputError, match="Give a single environment"):
        playout.learn(gym.make_vec("FrozenLake-v1", 2))


class Overflow(gym.Env):
    """Its info is 0 or 5.5, as `max(0, x)` gives it, and its constructor draws."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self):
        self.own = np.random.default_rng().random()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        spilled = max(0, self.np_random.choice([-1, 5.5]).item())
        return 0, self.own, True, False, {"spilled": spilled, "fraction": spilled % 1 or False}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_measure_keeps_its_fraction_whatever_the_first_copy_gives(mode):
    env = SyncVectorEnv([Overflow] * 8, autoreset_mode=mode)
    env.set_attr("own", 1.0)
    found = playout.evaluate(env, "random", metrics=["spilled", "fraction"], episodes=400, seed=0)
    spilled = found.metrics["spilled"]
    assert abs(spilled.mean - 2.75) < z_bound() * spilled.stderr
    assert found.metrics["fraction"].mean == pytest.approx(spilled.mean / 11)
    assert "_add_info" not in vars(env)


def test_forked_copies_draw_independently():
    class Fresh(Overflow):
        def step(self, action):
            return 0, np.random.default_rng().random(), True, False, {}

    for kind, distinct in ((Overflow, 3), (Fresh, 9)):
        make = functools.partial(AsyncVectorEnv, [kind] * 3)
        log = playout.record(make, "random", episodes=9, seed=0)
        assert len(set(log.episodes.rewards)) == distinct
