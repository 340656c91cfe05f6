import itertools

import gymnasium as gym
import pytest

import playout
from playout.core.reward_bounds import RewardBounds


def balance(state):
    return int(0.1 * state[0] + 0.5 * state[1] + 10 * state[2] + 2 * state[3] > 0)


@pytest.mark.parametrize("discount", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("horizon", [1, 4])
@pytest.mark.parametrize("bounds", [((1, 1), (1, 1)), ((-1, 2), (-9, 3)), ((-2, -1), (0, 20))])
def test_the_range_is_that_of_every_possible_episode(bounds, horizon, discount):
    continuing, terminal = bounds
    episodes = list(itertools.product(continuing, repeat=horizon))
    for before in range(horizon):
        episodes += itertools.product(*[continuing] * before, terminal)
    returns = [sum(r * discount**t for t, r in enumerate(one)) for one in episodes]
    assert RewardBounds(*bounds).return_range(horizon, discount) == (min(returns), max(returns))


def test_ranges_with_no_horizon():
    assert RewardBounds((0, 0), (-1, 1.5)).return_range(None, 1.0) == (-1, 1.5)
    assert RewardBounds((1, 1), (1, 1)).return_range(None, 0.5) == (1, 2)
    assert RewardBounds((-1, -1), (0, 0)).return_range(None, 1.0) is None


@pytest.mark.parametrize("engine", ["auto", "gymnasium"])
def test_equal_returns_get_clopper_and_pearsons_interval(engine):
    found = playout.evaluate("CartPole-v1", balance, episodes=20, engine=engine, seed=0)
    assert (found.verdict, found.value.mean, found.value.high) == ("ok", 500, 500)
    assert found.value.low == pytest.approx(1 + 499 * 0.025 ** (1 / 20))
    assert not found.assumptions


def test_equal_policies_get_an_interval_for_their_difference():
    found = playout.compare("MountainCar-v0", ["always:0", "always:1"], episodes=100, seed=0)
    assert -8 < found.differences[0].low < 0 < found.differences[0].high < 8
    assert [value.low for value in found.values] == [-200, -200]


def test_a_table_has_a_known_range_too():
    found = playout.evaluate("FrozenLake8x8-v1", "random", episodes=20, seed=0)
    assert (found.verdict, found.value.low) == ("ok", 0)
    assert found.value.high == pytest.approx(1 - 0.025 ** (1 / 20))


def test_a_task_whose_rewards_are_changed_has_no_known_range():
    env = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: reward / 2)
    assert playout.evaluate(env, balance, episodes=12, seed=0).verdict == "weak"


def test_wrappers_and_copies_that_keep_the_rewards_keep_the_range():
    recorded = gym.wrappers.RecordEpisodeStatistics(gym.make("MountainCar-v0"))
    for source in (recorded, gym.make_vec("MountainCar-v0", 2, "sync")):
        assert playout.evaluate(source, "always:1", episodes=4, seed=0).verdict == "ok"
