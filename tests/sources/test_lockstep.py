"""Policies that act on raw observations, alone or on many copies of an environment at once."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import Recorder, Script, assert_agrees, require, said, z_bound

import playout
from playout.results.formats import to_files
from playout.sources.stepping import SteppedSource


class Drift(gym.Env):
    """Shows a number from 0 to 1, pays it times the action, and ends with that chance."""

    observation_space = spaces.Box(0, 1, (1,), np.float64)
    action_space = spaces.Box(-1, 1, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.random(1)
        return self.x, {}

    def step(self, action):
        require(self.action_space.contains(action))
        reward, ends = float(self.x[0] * action[0]), self.np_random.random() < self.x[0]
        self.x = self.np_random.random(1)
        return self.x, reward, ends, False, {}


class Network:
    """Has the `predict` of Stable-Baselines3's models."""

    def __init__(self):
        self.sizes = []

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        require(deterministic)
        self.sizes.append(len(observation))
        return observation.copy(), None


class Counting:
    """A recurrent network, whose action is 1 at an episode's first step and 0 afterwards."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        steps = np.zeros((1, len(observation))) if state is None else state[0]
        steps = np.where(episode_start, 0, steps)
        return (steps.T == 0).astype(float), (steps + 1,)


# An episode has two steps on average, and each pays E[x * action].
@pytest.mark.parametrize(
    ("policy", "exact"),
    [
        (lambda x: x, 2 / 3),
        (lambda x: float(x[0] > 0.5), 3 / 4),
        (lambda x, rng: rng.random(), 1 / 2),
        (playout.batched(lambda x: x), 2 / 3),
        (playout.batched(lambda x: -x[:, 0]), -2 / 3),
        (Network(), 2 / 3),
        (Counting(), 1 / 2),
        ("always:0.5", 1 / 2),
        ("random", 0),
    ],
)
def test_each_kind_of_policy_gets_its_value(policy, exact):
    found = playout.evaluate(Drift, policy, episodes=3000, seed=0, workers=1)
    assert abs(found.value.mean - exact) < z_bound() * found.value.stderr
    assert (found.verdict, found.engine, found.episodes) == ("ok", "gymnasium", 3000)
    assert len(found.states) == len(found.action_values) == 0


def test_a_network_is_given_many_observations_at_once():
    network = Network()
    found = playout.evaluate(Drift(), network, episodes=640, seed=0, workers=1)
    assert max(network.sizes) == 64
    assert found.steps in np.cumsum(network.sizes)  # The rest are for the report's sample.


def test_a_function_sees_one_episode_from_end_to_end():
    env, seen = Recorder(Drift()), []

    def policy(x):
        seen.append(x[0])
        return x

    playout.evaluate(env, policy, episodes=30, seed=0, workers=1)
    assert seen == [state[0] for episode in env.episodes for state, _, _ in episode]


def test_policies_of_different_kinds_share_their_random_numbers():
    policies = {"function": lambda x: x, "network": Network(), "batched": playout.batched(abs)}
    found = playout.compare(Drift, policies, episodes=200, seed=0, workers=1)
    assert [one.mean for one in found.differences] == [0, 0]


def test_a_policy_that_draws_has_the_state_values_of_its_probabilities():
    def policy(hand, rng):
        return int(rng.random() < (0.8 if hand[0] < 17 else 0.1))

    found = playout.evaluate("Blackjack-v1", policy, episodes=6000, seed=0, workers=1)
    exact = playout.solve("Blackjack-v1", lambda s: [0.2, 0.8] if s[0] < 17 else [0.9, 0.1])
    assert abs(found.value.mean - exact.value.mean) < z_bound() * found.value.stderr
    assert_agrees(found.states, exact.states, fewest_visits=100)


def test_a_batched_policy_on_a_table_is_asked_once_for_each_state():
    policy = playout.batched(lambda hands: (hands[:, 0] < 19).astype(int))
    found, same = (playout.evaluate("Blackjack-v1", one, seed=0) for one in (policy, "stick:19"))
    assert (found.engine, found.value) == ("table", same.value)


def test_bins_give_state_values_and_do_not_change_the_policy():
    plain, binned = (
        playout.evaluate(Drift, lambda x: x, episodes=3000, seed=0, workers=1, bins=bins)
        for bins in (None, 2)
    )
    assert binned.value == plain.value
    # From x, the return is x² and then, with the chance 1 - x, that of a whole episode.
    for state, exact in enumerate([1 / 12 + 3 / 4 * 2 / 3, 7 / 12 + 1 / 4 * 2 / 3]):
        assert abs(binned.states[state].mean - exact) < z_bound(2) * binned.states[state].stderr


def test_states_that_never_repeat_get_no_table():
    class Lottery(gym.Env):
        observation_space, action_space = spaces.Discrete(10**12), spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return self.step(0)[0], {}

        def step(self, action):
            return int(self.np_random.integers(10**12)), float(action), False, False, {}

    found = playout.evaluate(Lottery, lambda n: n % 2, horizon=20, episodes=300, seed=0, workers=1)
    assert (len(found.states), len(found.policy)) == (0, 0)
    assert abs(found.value.mean - 10) < z_bound() * found.value.stderr


def test_copies_that_share_their_state_are_not_played_side_by_side():
    class Shared(Drift):
        clock = 0

        def reset(self, **keywords):
            Shared.clock = 0
            return super().reset(**keywords)

        def step(self, action):
            Shared.clock += 1
            return self.x, 1.0, Shared.clock >= 5, False, {}

    with pytest.warns(playout.PlayoutWarning, match="one observation at a time"):
        found = playout.evaluate(Shared, Network(), episodes=70, seed=0, workers=1)
    assert found.value.mean == 5


def test_a_result_with_no_table_is_saved_and_loaded(tmp_path):
    found = playout.evaluate("Pendulum-v1", "always:0", episodes=20, seed=0, out=tmp_path)
    assert to_files(playout.load(tmp_path)) == to_files(found)
    assert "of up to 200 steps" in said(found)


class Forgetful:
    def predict(self, observation, deterministic=False):
        return observation, np.zeros(len(observation))


@pytest.mark.parametrize(
    ("source", "policy", "message"),
    [
        (Drift, lambda x: [1, 2], r"step 0 of episode 0: the policy gave \[1, 2\]"),
        (Drift, lambda x: np.nan, "1 finite numbers"),
        (Drift, lambda x: 1 / 0, "the policy raised ZeroDivisionError"),
        (Drift, playout.batched(lambda x: x[0]), "for 63 observations"),
        (Drift, Forgetful(), "no argument `state`"),
        (Drift, "always:2", "always:ACTION takes one of the actions"),
        (Drift, {0: 1}, "table needs discrete states"),
        ("CartPole-v1", lambda x: 2, "Give an action from 0 to 1"),
        (Script([0], [[1.0, 2.0]]), lambda s, rng: 0, "several parts"),
    ],
)
def test_faults_are_named(source, policy, message):
    with pytest.raises(playout.InputError, match=message):
        playout.evaluate(source, policy, episodes=100, workers=1)


def test_a_policy_that_draws_is_refused_where_probabilities_are_needed():
    with pytest.raises(playout.InputError, match="draws its own actions"):
        playout.solve("FrozenLake-v1", lambda state, rng: 0)


def test_a_result_with_no_table_says_so(tmp_path, no_drawings):
    found = playout.evaluate(Drift, lambda x: x, episodes=5, out=tmp_path)
    for use in (
        lambda: found.policy(np.array([0.5])),
        lambda: playout.load(tmp_path).policy.probabilities(np.array([0.5])),
        lambda: playout.evaluate(Drift, found),
        lambda: playout.evaluate("FrozenLake-v1", tmp_path),
    ):
        with pytest.raises(playout.InputError, match="holds no policy table"):
            use()


def test_a_run_whose_states_prove_too_many_starts_again_without_them(tmp_path, no_drawings):
    class Late(gym.Env):
        """Its first steps all show one state, so that a short look finds few."""

        observation_space, action_space = spaces.Discrete(10**12), spaces.Discrete(10_000)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.time = 0
            return 0, {}

        def step(self, action):
            self.time += 1
            shown = int(self.np_random.integers(10**12)) * (self.time > 300)
            return shown, 1.0, self.time == 800, False, {}

    task = {"episodes": 2, "seed": 0, "workers": 1}
    found = playout.evaluate(Late, lambda n: 0, out=tmp_path, **task)
    assert (found.value.mean, len(found.states)) == (800, 0)
    assert "too_many_for_values" in found.codes
    assert playout.evaluate(Late, lambda n: 0, out=tmp_path, resume=True, **task).loaded
    assert playout.compare(Late, [lambda n: 0, lambda n: 1], **task).differences[0].mean == 0


def test_one_endless_episode_ends_the_run_and_not_a_wave_of_them(monkeypatch):
    class Endless(Drift):
        def step(self, action):
            return self.x, 0.0, False, False, {}

    engine = replace(SteppedSource.engine, chunk_steps=256, safety_cap=1000)
    monkeypatch.setattr(SteppedSource, "engine", engine)
    found = playout.evaluate(Endless, Network(), workers=1)
    assert (found.verdict, found.steps) == ("unanswerable", 1000)


@pytest.mark.parametrize("policy", [lambda s, rng: 0, playout.batched(lambda s: 0 * s[:, 0])])
def test_a_failure_past_the_limit_leaves_every_column_whole(policy):
    env = Script([np.array([x]) for x in [0.0, 1.0] * 16], [1] * 30, space=spaces.Box(0, 1))
    found = playout.evaluate(env, policy, bins=2, horizon=30, episodes=70, seed=0, workers=1)
    assert (found.value.mean, found.steps) == (30, 2100)
    assert [value.mean for value in found.states.values()] == [30, 29]
