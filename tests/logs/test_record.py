import random
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import Recorder, Script, random_problem, z_bound

import playout
from playout.show.episodes import episode_lines

TASK = {"source": "FrozenLake-v1", "policy": lambda _: 1, "epsilon": 0.4, "horizon": 5, "seed": 0}


def test_the_log_is_what_was_played():
    env = Recorder(random_problem(0))
    log = playout.record(env, lambda s: s % 3, epsilon=0.3, episodes=150, seed=0)
    assert [list(zip(e.states, e.actions, e.rewards, strict=True)) for e in log] == env.episodes
    for episode in log:
        pairs = zip(episode.states, episode.actions, strict=True)
        assert episode.probabilities == [
            0.8 if action == state % 3 else 0.1 for state, action in pairs
        ]


@pytest.fixture(scope="module")
def expected():
    return playout.record(**TASK, episodes=40_000, workers=1).to_frame()


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl", "a.jsonl.gz", "deep/a.parquet"])
def test_every_format_holds_the_same_episodes(expected, tmp_path, name):
    assert playout.record(**TASK, episodes=40_000, out=tmp_path / name).to_frame().equals(expected)
    assert expected.columns[-3:] == ["probability", "terminated", "truncated"]
    assert expected["step"].max() == 4
    assert expected["terminated"].sum() + expected["truncated"].sum() == 40_000
    assert [path.name for path in (tmp_path / name).parent.iterdir()] == [name.split("/")[-1]]


def test_dict_states_and_actions_of_several_parts(tmp_path):
    space = spaces.Dict({"reward": spaces.Discrete(3), "lives": spaces.Discrete(2)})
    env = Script([{"reward": 2, "lives": 1}], [1], spaces.MultiDiscrete([2, 2]), space)
    log = playout.record(env, "random", episodes=200, out=tmp_path / "log.csv", seed=0)
    assert (log[0].states, len({episode.actions[0] for episode in log})) == ([(1, 2)], 4)
    assert playout.evaluate(env, playout.learn(log, seed=0), episodes=2).value.mean == 1


def test_a_file_is_never_lost(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("mine")
    with pytest.raises(playout.InputError, match="--overwrite"):
        playout.record(**TASK, episodes=1, out=path)
    with pytest.raises(playout.InputError, match="--horizon"):
        playout.record("CliffWalking-v1", lambda _: 0, episodes=1, out=path, overwrite=True)
    with pytest.raises(playout.InputError, match="must end in"):
        playout.record(**TASK, episodes=1, out=tmp_path / "log.xlsx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert len(playout.record(**TASK, episodes=3, out=path, overwrite=True)) == 3


def test_a_log_of_the_first_release_opens():
    path = Path(__file__).with_name("format-1.csv")
    assert playout.read_log(path).to_frame().write_csv() == path.read_text()


def balance(observation):
    return int(observation[2] + observation[3] > 0)


@pytest.mark.parametrize("bins", [None, 2])
def test_a_function_acts_on_raw_observations_as_in_evaluate(bins):
    env = Recorder(gym.make("CartPole-v1", max_episode_steps=40))
    log = playout.record(env, balance, epsilon=0.4, bins=bins, episodes=30, seed=0, workers=1)
    played = [[(tuple(s.tolist()), a, r) for s, a, r in steps] for steps in env.episodes]
    assert [list(zip(e.states, e.actions, e.rewards, strict=True)) for e in log] == played[-30:]
    own = [action == balance(state) for steps in played[-30:] for state, action, _ in steps]
    assert log.to_frame()["probability"].to_list() == pytest.approx(np.where(own, 0.8, 0.2))
    assert abs(np.mean(own) - 0.8) < z_bound() * 0.4 / len(own) ** 0.5


def test_a_batched_policys_probabilities_are_logged_in_each_episodes_order():
    def chances(observations):
        right = np.where(observations[:, 2] > 0, 0.75, 0.25)
        return np.column_stack([1 - right, right])

    steps = playout.record("CartPole-v1", playout.batched(chances), episodes=70, seed=0).to_frame()
    likelier = (steps["state_2"] > 0) == (steps["action"] == 1)
    assert steps["probability"].to_list() == pytest.approx(np.where(likelier, 0.75, 0.25))


OWN_GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize(
    "policy",
    [
        lambda x, rng: int(rng.integers(2)),
        lambda x: random.randrange(2),
        lambda x: int(OWN_GENERATOR.integers(2)),
        lambda x: int(np.random.default_rng().integers(2)),
    ],
)
def test_no_probability_is_claimed_for_a_policy_that_draws(policy):
    once, again = (playout.record("CartPole-v1", policy, episodes=5, seed=0) for _ in range(2))
    assert once[0].probabilities is None
    assert once.to_frame().equals(again.to_frame())
    assert "probability" not in " ".join(episode_lines(once.to_frame()))


def test_real_numbers_as_actions(tmp_path):
    def damp(observation):
        return -0.2 * observation[2:]

    log = playout.record("Pendulum-v1", damp, episodes=30, seed=0, out=tmp_path / "log.csv")
    assert log[3].actions == pytest.approx([-0.2 * state[2] for state in log[3].states], abs=1e-6)
    assert (len(log), log[3].probabilities, log[3].truncated) == (30, None, True)
    with pytest.raises(playout.InputError, match="actions are real numbers"):
        playout.evaluate(log)


def test_epsilon_draws_a_real_action_of_several_parts_within_its_bounds():
    env = Script([0], [1], spaces.Box(1, 2, (2,), np.float64))
    log = playout.record(env, "always:1,1", epsilon=0.5, episodes=400, seed=0, workers=1)
    actions = [episode.actions[0] for episode in log]
    assert actions == [tuple(action) for action in env.received]
    assert all(map(env.action_space.contains, env.received))
    assert abs(actions.count((1, 1)) - 200) < z_bound() * 10


def test_epsilon_keeps_to_the_legal_actions_of_a_policy_that_acts():
    task = {"action_mask": True, "epsilon": 0.5, "episodes": 10, "horizon": 30, "seed": 0}
    log = playout.record("Taxi-v4", lambda state, rng: [1 / 6] * 6, **task)
    assert log.episodes.rewards.min() == -1


def test_a_table_with_illegal_actions_explores_though_the_policy_omits_a_state():
    moves = [[[0, 1, 0], [0, 1, 0], [0, 0, 1]], [[0, 1, 0], [0, 0, 0], [0, 0, 1]]]
    task = playout.from_arrays(moves, [[0, 1], [0, 0], [0, 0]], start=0)
    steps = playout.record(task, {0: 0, 1: 0}, epsilon=0.5, horizon=1, episodes=2000, seed=0)
    share = steps.to_frame()["action"].mean()
    assert abs(share - 0.25) < 4 * (0.25 * 0.75 / 2000) ** 0.5
