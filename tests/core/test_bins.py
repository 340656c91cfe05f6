import gymnasium as gym
import numpy as np
import polars as pl
import pytest
from toys import Script

import playout
from playout.core.bins import bin_numbers, read_bins
from playout.results.formats import to_files

CART_BINS = "1,1,-0.15:0.15:6,-1.5:1.5:6"


@pytest.mark.parametrize(
    "spec",
    ["4,-,-1/1", "a=4, C=-1/1", "0:2:4,-,-1/1", [4, None, [-1, 1]], {"a": (0, 2, 4), "c": "-1/1"}],
)
def test_spellings(spec):
    edges = read_bins(spec, "abc", lambda _: True, lambda _: (0, 2))
    assert edges == ((0, 0.5, 1, 1.5, 2), (), (-3, -1, 1, 3))
    assert bin_numbers(edges, (-np.inf, "x", 1)) == (0, "x", 2)
    assert bin_numbers(edges, (99, 7, -1.01)) == (3, 7, 0)


def test_a_number_on_an_edge_is_in_the_bin_above():
    edges = read_bins("0:1:10", "a", lambda _: True, lambda _: (5, 6))
    assert [bin_numbers(edges, (n / 10,))[0] for n in range(10)] == list(range(10))


@pytest.mark.parametrize(
    "spec", ["0", "2.5", "x", "1:0:3", "1:2", "1/0", "4,4", "z=3", "0:inf:3", "1e9", ""]
)
def test_bad_bins(spec):
    with pytest.raises(playout.InputError, match="--bins"):
        playout.evaluate("CartPole-v1", "random", bins=spec)


def test_a_policy_keeps_its_bins_and_acts_on_raw_observations(tmp_path):
    task = {"episodes": 400, "score_episodes": 60, "seed": 0, "workers": 1, "horizon": 60}
    found = playout.learn("CartPole-v1", bins=CART_BINS, out=tmp_path, **task)
    assert found.value.mean > 45  # Random play lasts 22 steps.
    assert to_files(playout.load(tmp_path)) == to_files(found)
    env, policy, lengths = (
        gym.make("CartPole-v1", max_episode_steps=60),
        playout.load(tmp_path).policy,
        [],
    )
    for seed in range(20):
        observation, over, steps = env.reset(seed=seed)[0], False, 0
        while not over:
            observation, _, *ends, _ = env.step(policy(observation, np.random.default_rng(0)))
            over, steps = any(ends), steps + 1
        lengths.append(steps)
    assert np.mean(lengths) > 45

    again = playout.evaluate("CartPole-v1", tmp_path, episodes=20, seed=0, horizon=60)
    assert again.policy.state_space.edges == found.policy.state_space.edges
    log = playout.record("CartPole-v1", tmp_path, episodes=20, seed=0, horizon=60)
    assert any(part % 1 for part in log[0].states[0])
    assert playout.evaluate(log, tmp_path).estimates["ordinary"].mean == pytest.approx(
        playout.evaluate(log).value.mean, rel=0.3
    )
    with pytest.raises(playout.InputError, match="other bins"):
        playout.evaluate("CartPole-v1", tmp_path, bins=3)


def test_a_function_is_given_each_raw_observation():
    def balance(observation):
        return int(observation[2] + observation[3] > 0)

    found = playout.evaluate("CartPole-v1", balance, bins=1, episodes=5, horizon=100, seed=0)
    assert (found.value.mean, len(found.states)) == (100, 1)


def test_behavior_never_has_a_function_asked_about_a_bin():
    task = {"source": "CartPole-v1", "bins": CART_BINS, "episodes": 5}
    for target, behavior in ((lambda _: 0, "random"), ("random", lambda _: [0.5, 0.5])):
        with pytest.raises(playout.InputError, match="do without --behavior"):
            playout.evaluate(policy=target, behavior=behavior, **task)
    with pytest.raises(playout.InputError, match="do without --behavior"):
        playout.learn(method="off-policy", behavior=lambda _: [0.5, 0.5], **task)


def patients():
    rng = np.random.default_rng(0)
    age, dose = rng.uniform(20, 80, 600), rng.integers(2, size=600)
    columns = {"state_0": age, "state_1": "a", "action": dose, "reward": 1.0 * (dose == (age > 40))}
    return pl.DataFrame(columns)


def test_a_function_is_asked_about_each_rows_own_values():
    frame, asked = patients(), set()

    def by_age(state):
        asked.add(state)
        return int(state[0] > 40)

    found = playout.evaluate(frame, by_age, bins="20:80:3", one_step=True)
    assert found.estimates["weighted"].mean == pytest.approx(1)
    assert asked == set(frame.select("state_0", "state_1").rows())
    across = playout.evaluate(frame, by_age, bins="20:80:2", one_step=True)
    assert across.value == playout.evaluate(frame, by_age, one_step=True).value
    assert "without_bins" in across.codes


def test_a_binned_log_keeps_its_own_values():
    frame = patients().with_columns(episode=pl.int_range(600) % 200, step=pl.int_range(600) // 200)
    log = playout.read_log(frame, bins=2, clock=True)
    assert log[1].states == [(frame["state_0"][1 + 200 * step], "a", step) for step in range(3)]
    assert log.cut_at(1).to_frame()["state_0"].to_list() == frame["state_0"][:200].to_list()


@pytest.mark.parametrize(("bins", "crowded"), [("-100:100:3", True), (CART_BINS, False)])
def test_bins_that_tell_nothing_apart_are_named(bins, crowded):
    task = {"bins": bins, "episodes": 40, "seed": 0, "workers": 1, "horizon": 30}
    log = playout.record("CartPole-v1", "random", **task)
    results = [
        playout.evaluate("CartPole-v1", "random", clock=True, **task),
        playout.evaluate("CartPole-v1", "random", behavior="random", **task),
        playout.compare("CartPole-v1", ["random", lambda _: 0], **task),
        playout.evaluate(log, bins=bins),
        playout.learn(log, bins=bins, seed=0),
        playout.learn("CartPole-v1", "epsilon-greedy", score_episodes=40, **task),
    ]
    assert ["crowded_bin" in one.codes for one in results] == [crowded] * 6
    assert results[0].verdict == "ok"
    assert results[-1].verdict == "weak" or not crowded


def test_a_nan_observation_is_named():
    env = Script([np.array([0.0]), np.array([np.nan])], [0, 0], space=gym.spaces.Box(0, 1))
    with pytest.raises(playout.InputError, match=r"step 1 .*nan"):
        playout.evaluate(env, "random", bins=2)


def test_a_logs_numeric_columns(tmp_path):
    rng = np.random.default_rng(0)
    age, dose = rng.uniform(20, 80, 4000), rng.integers(2, size=4000)
    frame = pl.DataFrame(
        {"Age": age, "ward": "a", "action": dose, "reward": 1.0 * (dose == (age >= 50))}
    )
    frame.write_csv(tmp_path / "log.csv")
    task = {"columns": {"state": "age,ward"}, "one_step": True}
    found = playout.learn(
        tmp_path / "log.csv", bins="20:80:2", seed=0, out=tmp_path / "run", **task
    )
    policy = playout.load(tmp_path / "run").policy
    assert [policy((years, "a")) for years in (5, 49.9, 50, 200)] == [0, 0, 1, 1]
    assert found.value.low < 1 == found.value.high
    assert playout.evaluate(frame, tmp_path / "run", one_step=True).value == found.value
    with pytest.raises(playout.InputError, match=r"column ward.*not a finite number"):
        playout.evaluate(frame, bins="ward=3", **task)


def test_an_action_mask_is_opt_in():
    task = {"episodes": 30, "seed": 0, "horizon": 40, "workers": 1}
    free, masked = (
        playout.record("Taxi-v4", "random", action_mask=m, **task) for m in (False, True)
    )
    assert (free.episodes.rewards.min(), masked.episodes.rewards.min()) == (-10, -1)
    env = gym.make("Taxi-v4")
    found = playout.learn(env, action_mask=True, score_episodes=10, **task)
    masks = [env.unwrapped.action_mask(state) for state in range(500)]
    assert all(mask[found.policy(state, mask=mask)] for state, mask in enumerate(masks))
    with pytest.raises(playout.InputError, match="needs info"):
        playout.evaluate("FrozenLake-v1", "random", action_mask=True)
