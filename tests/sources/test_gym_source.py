import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit
from toys import Recorder, Script, loop

import playout

SPACES = {
    "start": (spaces.Discrete(5, start=-3), ["state"]),
    "tuple": (
        spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2, start=7)]),
        ["state_0", "state_1"],
    ),
    "multi": (spaces.MultiDiscrete([[3], [4]], start=[[-1], [2]]), ["state_0", "state_1"]),
    "binary": (spaces.MultiBinary(3), ["state_0", "state_1", "state_2"]),
    "box": (spaces.Box(-5, 5, (2,), np.int16), ["state_0", "state_1"]),
    "scalar box": (spaces.Box(0, 9, (), np.int64), ["state_0"]),
    "dict": (
        spaces.Dict(
            [
                ("where", spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(1)])),
                ("action", spaces.Discrete(2)),
                ("=total", spaces.Discrete(4)),
            ]
        ),
        ["state_=total", "state_action", "where_0", "where_1"],
    ),
}


@pytest.mark.parametrize(("space", "columns"), SPACES.values(), ids=SPACES)
def test_observations_go_in_and_come_out_as_the_source_shows_them(space, columns, tmp_path):
    space.seed(0)
    shown = [space.sample() for _ in range(6)]
    env, asked = Script(shown, [1] * 6, actions=2, space=space), []

    found = playout.evaluate(env, lambda s: asked.append(s) or 1, episodes=2, seed=0, out=tmp_path)

    assert asked
    assert all(space.contains(state) for state in asked)
    assert found.states.to_frame().columns[:-5] == columns
    for result in (found, playout.load(tmp_path)):
        assert result.states[shown[0]].mean == result.action_values[shown[0], 1].mean == 6
        assert [result.policy(state) for state in shown] == [1] * 6
    assert playout.evaluate(env, tmp_path / "policy.csv", episodes=1).value.mean == 6


@pytest.mark.parametrize("space", [space for space, _ in SPACES.values()], ids=SPACES)
def test_actions_of_any_discrete_space(space, tmp_path):
    env = Script([0], [1], actions=space)
    playout.learn(
        env, "epsilon-greedy", epsilon=1, episodes=20, score_episodes=1, seed=0, out=tmp_path
    )
    learned = playout.load(tmp_path).policy
    playout.evaluate(env, lambda state: learned(state), episodes=1)
    assert all(space.contains(action) for action in [*env.received, learned(0)])
    assert len({repr(action) for action in env.received}) > 1


def test_memory_follows_the_states_visited():
    space = spaces.Box(0, 2**40, (30,), np.int64)
    env = Script([np.full(30, 2**40 - n) for n in range(50)], [1] * 50, 2, space)
    playout.evaluate(env, "random", episodes=1)
    tracemalloc.start()
    found = playout.evaluate(env, "random", episodes=20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found.states) == 50
    assert peak < 2**21


def test_an_observation_that_is_edited_in_place_is_read_each_time():
    class InPlace(Script):
        def step(self, action):
            self.states[0] += 1
            return super().step(action)

    shared = np.zeros(1, np.int64)
    env = InPlace([shared] * 3, [1, 1, 1], space=spaces.MultiDiscrete([9]))
    found = playout.evaluate(env, "random", episodes=1)
    assert {state: value.mean for state, value in found.states.items()} == {0: 3, 1: 2, 2: 1}


def test_the_users_environment_keeps_its_time_limit():
    env = gym.wrappers.TransformReward(TimeLimit(loop(), 3), float)
    assert playout.evaluate(env, "random", episodes=2, horizon=10).value.mean == 10
    env.reset()
    assert [env.step(0)[3] for _ in range(3)] == [False, False, True]


def test_a_limit_under_a_wrapper_that_reacts_to_it_stays_in_place():
    class Fine(gym.Wrapper):
        def step(self, action):
            state, reward, terminated, truncated, info = self.env.step(action)
            return state, reward - 100 * truncated, terminated, truncated, info

    found = playout.evaluate(Fine(TimeLimit(loop(), 3)), "random", episodes=4)
    assert (found.value.mean, found.horizon, found.truncated) == (-97, 3, 4)
    assert "could_not_run_on" in found.codes


def test_an_environment_that_fails_past_its_limit_still_has_a_value():
    env = TimeLimit(Script([0, 1, 0, 99, 99], [1] * 5, space=spaces.Discrete(3)), 3)
    found = playout.evaluate(env, "random", episodes=2)
    assert [value.mean for value in found.states.values()] == [3, 2]
    assert "could_not_run_on" in found.codes


def test_an_episode_runs_on_only_as_far_as_its_last_counted_visit_needs():
    recorder = Recorder(Script([0, 1] * 50, [1] * 100))
    for visits, length in (("first", 11), ("every", 19)):
        playout.evaluate(TimeLimit(recorder, 10), "random", episodes=1, visits=visits)
        assert len(recorder.episodes[-1]) == length


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Script([0, 4], [0, float("nan")]), "step 1 of episode 0: action 0 in state 4 .* nan"),
        (Script([0, 4], [0, None]), "state 4 gave the reward None"),
        (Script([0, 4], [0]), "step 1 .* state 4, raised IndexError.*toys.py"),
        (
            Script([0, 4], [0, 0], space=spaces.Discrete(2)),
            "step 1 .* not in its observation space",
        ),
        (Script([0.5], [0], space=spaces.Discrete(2)), "0.5 is not a whole number"),
        (Script([], [], space=spaces.Discrete(2)), "reset raised IndexError"),
        (Script([0], [0], space=spaces.Text(3)), "space is a Text.*Use Discrete"),
        (Script([0], [np.ones(2)]), "several parts"),
    ],
)
def test_faults_are_named(env, message):
    with pytest.raises(playout.InputError, match=message):
        playout.evaluate(env, "random", episodes=2)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Script([0], [0], space=spaces.Box(0, 255, (99, 99), np.uint8)), "needs states"),
        (Script([0], [0], actions=spaces.MultiBinary(64)), "limit"),
        ("CartPole-v1", "observation space is continuous"),
        (Script([0], [0], actions=spaces.Box(0, 1)), "action space is continuous"),
    ],
)
def test_what_no_table_can_hold_is_evaluated_and_gets_no_table(env, message):
    assert playout.evaluate(env, "random", episodes=2).episodes == 2
    with pytest.raises(playout.InputError, match=message):
        playout.learn(env, "epsilon-greedy", episodes=2)


def test_the_old_step_interface_is_named():
    env = Script([0], [0])
    env.step = lambda _: (0, 0.0, True, {})
    with pytest.raises(playout.InputError, match="terminated, truncated"):
        playout.evaluate(env, "random")


@pytest.mark.parametrize("batched", [False, True])
def test_a_wrapper_sees_the_true_time_limit_during_the_run_and_after(batched):
    class Elapsed(gym.RewardWrapper):
        def reward(self, reward):
            return self.get_wrapper_attr("_elapsed_steps") / self.spec.max_episode_steps

    env = Elapsed(gym.make("MountainCar-v0"))
    policy = playout.batched(lambda seen: [1] * len(seen)) if batched else "random"
    assert playout.evaluate(env, policy, episodes=3, seed=0).value.mean == pytest.approx(100.5)
    env.reset()
    assert [env.step(1)[3] for _ in range(200)] == [False] * 199 + [True]
    assert env.spec.max_episode_steps == 200


def test_learned_statistics_of_observations_are_left_as_they_were():
    env = gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))
    env.reset(seed=0)
    before = env.obs_rms.mean.tolist()
    playout.evaluate(env, "random", episodes=3)
    assert (env.obs_rms.mean.tolist(), env.update_running_mean) == (before, True)
