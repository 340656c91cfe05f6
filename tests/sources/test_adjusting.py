"""`--reset` and `--observe`."""

import gymnasium as gym
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from toys import require

import playout
from playout.show.command import command


class Errand(gym.Env):
    """Pays its `prize` for the action that the door shows."""

    observation_space = spaces.Dict(door=spaces.Discrete(2), mission=spaces.Text(9))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.prize = (options or {}).pop("prize", 1)
        self.shown = {"door": int(self.np_random.integers(2)), "mission": "go"}
        return self.shown, {}

    def step(self, action):
        return self.shown, self.prize * (action == self.shown["door"]), True, False, {}


TASK = {"reset": {"prize": 3}, "observe": "door", "episodes": 70, "seed": 0, "workers": 1}


def by_door(observation):
    require(list(observation) == ["door"])
    return observation["door"]


@pytest.mark.parametrize("policy", [by_door, playout.batched(by_door)])
def test_both_apply_in_evaluate_and_record(policy):
    assert playout.evaluate(Errand, policy, **TASK).value.mean == 3
    assert playout.record(Errand(), policy, **TASK).episodes.rewards.tolist() == [3] * 70


def test_both_apply_to_a_vector_environment():
    env = SyncVectorEnv([lambda: gym.wrappers.Autoreset(Errand())], autoreset_mode="SameStep")
    assert playout.evaluate(env, playout.batched(by_door), **TASK).value.mean == 3


def test_a_learned_policy_takes_the_whole_observation_and_its_command_repeats_the_options():
    found = playout.learn(Errand, "epsilon-greedy", epsilon=1, score_episodes=10, **TASK)
    assert found.value.mean == 3
    assert [found.policy({"door": door, "mission": "go"}) for door in (0, 1)] == [0, 1]
    assert "--reset prize=3 --observe door" in command(found)[0]


def test_reset_options_rule_out_a_known_model():
    def first_states(**task):
        log = playout.record("CartPole-v1", "always:0", episodes=3, horizon=1, **task)
        return [abs(part) for episode in log for part in episode.states[0]]

    assert max(first_states()) <= 0.05 < 0.1 <= min(first_states(reset={"low": 0.1, "high": 0.2}))
    found = playout.evaluate("CartPole-v1", "random", reset={"low": 0}, episodes=3)
    assert found.engine == "gymnasium"


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (Errand, {}, "part mission is a Text.*--observe door"),
        (Errand, {"observe": "window"}, "keys are door, mission"),
        (Errand, {"observe": "door,"}, "--observe takes"),
        (Errand, {"reset": "prize=3"}, "takes a mapping"),
        ("FrozenLake-v1", {"observe": ["door"]}, "this is a Discrete"),
        ("CartPole-v1", {"reset": {"low": 0}, "engine": "table"}, "needs the real environment"),
    ],
)
def test_faults_are_named(source, options, message):
    with pytest.raises(playout.InputError, match=message):
        playout.evaluate(source, "random", **options)


@pytest.mark.parametrize(
    ("source", "mend"),
    [
        ("CartPole-v1", "It takes low and high"),
        ("Pendulum-v1", "It takes x_init and y_init"),
        ("Taxi-v4", "It takes none"),
        (lambda: gym.make_vec("CartPole-v1", 2), "It takes low and high"),
        (lambda: gym.make_vec("MountainCar-v0", 2, "sync"), "It takes low and high"),
    ],
)
def test_a_reset_key_that_a_known_task_ignores_is_refused(source, mend):
    with pytest.raises(playout.InputError, match=f"gives lo, .* ignores. {mend}"):
        playout.evaluate(source, "random", reset={"lo": 0.1})


def test_a_wrapper_may_have_reset_keys_of_its_own():
    class Starting(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=seed, options={"low": options["at"], "high": options["at"]})

    env = Starting(gym.make("CartPole-v1"))
    assert playout.evaluate(env, "random", reset={"at": 0.3}, episodes=2).value.mean == 1
