"""`settled` and `ok` agree with all that the run saw, and the learner looks before it stops."""

import json
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from toys import Tabular, skip_baselines

import playout
from playout.control.table.learner import TableLearner
from playout.sources.stepping import STEPPED
from playout.sources.table.source import TableSource


def policy_of(chance, delayed):
    """Earn 9 or 11. Pay 1 to insure, or bear a rare loss whose mean is 5, now or a step later."""
    income = [(0.5, 9.0), (0.5, 11.0)]
    risk = [(1 - chance, 0, 0.0, True), (chance, 0, -5 / chance, True)]
    skip = [(p * q, 0, pay + loss, True) for p, pay in income for q, _, loss, _ in risk]
    skip = [(p, 1, pay, False) for p, pay in income] if delayed else skip
    insure = [(p, 0, pay - 1, True) for p, pay in income]
    return Tabular([[skip, insure], [risk, risk]], [1.0, 0.0])


@pytest.mark.parametrize("delayed", [False, True])
def test_a_rare_loss_is_insured_against(delayed):
    for seed in range(4):
        found = playout.learn(policy_of(1e-4, delayed), engine="table", episodes="2M", seed=seed)
        assert found.policy(0) == 1
        assert found.diagnostics["tolerance"] < 0.5


@pytest.mark.study
def test_a_rare_claim_that_is_paid_over_many_steps_is_insured_against():
    """Its states have huge values, which must not set the tolerance of the one that decides."""
    noisy = [(0.5, -1.0), (0.5, 1.0)]
    carry = [*((0.9999 * p, 0, 1.5 + x, True) for p, x in noisy), (0.0001, 1, 0.0, False)]
    claims = [[[(1.0, (month + 1) % 13, -1000.0, month == 12)]] * 2 for month in range(1, 13)]
    env = Tabular([[carry, [(p, 0, 1 + x, True) for p, x in noisy]], *claims], np.eye(13)[0])
    for seed in range(3):
        found = playout.learn(env, engine="table", episodes="10M", seed=seed)
        assert (found.policy(0), found.diagnostics["tolerance"] < 0.1) == (1, True)


def test_a_disaster_that_is_avoided_does_not_excuse_small_mistakes():
    def coin(day, chance):
        return [(p, (day + 1) % 10, pay, day == 9) for p, pay in ((chance, 1), (1 - chance, 0))]

    days = [[coin(day, 0.4), coin(day, 0.6), [(1.0, 10, 0, False)]] for day in range(10)]
    env = Tabular([*days, [[(1.0, 0, -1e5, True)]] * 3], np.eye(11)[0])
    found = playout.learn(env, engine="table", episodes="1M", seed=0)
    assert [found.policy(day) for day in range(10)] == [1] * 10
    assert found.diagnostics["tolerance"] < 0.05


@pytest.mark.study
def test_a_habit_that_pays_only_if_it_is_never_broken_is_found():
    def step(state, action, rng):
        day, streak = state[0] + 1, (state[1] + 1) * action
        return (day, streak), 1 - action + 0.1 * rng.normal() + 100 * (streak == 20), day == 20

    habit = playout.Simulator(lambda rng: (0, 0), step, 2, 3, observe=lambda s: s[0] // 7)
    found = playout.learn(habit, episodes="200k", seed=0)
    assert [found.policy(week) for week in range(3)] == [1, 1, 1]


def test_a_loss_that_only_the_scoring_meets_sends_the_learner_back(monkeypatch):
    reconsider = TableLearner.reconsider
    bins = SimpleNamespace(low=[-1e9], high=[1.0])
    surprises = [SimpleNamespace(distribution=SimpleNamespace(sample=SimpleNamespace(bins=bins)))]
    monkeypatch.setattr(
        TableLearner,
        "reconsider",
        lambda self, scored: reconsider(self, surprises.pop() if surprises else scored),
    )
    env = Tabular([[[(0.5, 0, 0.0, True), (0.5, 0, 1.0, True)], [(1.0, 0, 0.0, True)]]])
    found = playout.learn(env, engine="table", episodes="100k", seed=0)
    assert (found.episodes, found.verdict, found.policy.settled.any()) == (100_000, "weak", False)


class Lock(gym.Env):
    """Only one key of three turns at each place. Any other pays about 1 and ends the episode."""

    def __init__(self, length, slip=0.0):
        self.keys, self.slip = np.random.default_rng(length).integers(3, size=length), slip
        self.observation_space = gym.spaces.Discrete(length + 1)
        self.action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        if action != self.keys[self.place]:
            return self.place, self.np_random.normal(1 - self.place / 50, 0.01), True, False, {}
        slips = self.slip and self.np_random.random() < self.slip
        self.place = max(self.place - 1, 0) if slips else self.place + 1
        opened = self.place == len(self.keys)
        return self.place, 100.0 * opened, opened, False, {}


@pytest.mark.parametrize("lock", [Lock(12), Lock(30), Lock(12, slip=0.2)], ids=[12, 30, "slippery"])
def test_a_prize_behind_many_choices_is_found(lock, monkeypatch):
    monkeypatch.setitem(vars(STEPPED), "learning_steps", 500_000)  # So it may stop far sooner.
    assert playout.learn(lock, score_episodes=50, seed=0, workers=1).value.mean == 100


@pytest.mark.parametrize("episodes", [30, 100, 300])
def test_a_budget_that_ends_short_of_the_prize_is_not_ok(episodes):
    found = playout.learn(Lock(40), episodes=episodes, score_episodes=50, seed=0, workers=1)
    assert found.value.mean < 2
    assert (found.verdict, found.diagnostics["stopped"]) == ("weak", "budget")


def test_a_run_whose_returns_are_all_equal_can_be_saved():
    found = playout.learn("FrozenLake-v1", horizon=1, episodes=700, seed=0)
    assert json.loads(found.to_json())["diagnostics"]["closest_calls"] == []


def test_where_nothing_is_random_the_learned_value_is_exact():
    found = playout.learn("CliffWalking-v1", episodes="20k", seed=0)
    assert (found.value.low, found.value.high) == (-13, -13)


def test_a_prize_too_rare_for_short_trials_is_kept():
    """From the start it comes once in 200 episodes, and every other action pays at once."""
    quits, last = np.random.default_rng(0).random((15, 2)), [(1.0, 0, 10 / 0.7**14, True)]
    onward = [[(0.7, n + 1, 0.0, False), (0.3, 0, 0.0, True)] for n in range(14)] + [last]
    table = [[*([(1.0, 0, pay, True)] for pay in quits[n]), onward[n]] for n in range(15)]
    for seed in range(4):
        found = playout.learn(Tabular(table), engine="table", episodes="200k", seed=seed)
        assert [found.policy(n) for n in range(15)] == [2] * 15


def test_a_policy_that_random_play_beats_is_never_ok():
    lottery = Tabular([[[(1.0, 0, 1.0, True)], [(0.9999, 0, 0.0, True), (0.0001, 0, 1e5, True)]]])
    runs = [playout.learn(lottery, engine="table", episodes=1000, seed=seed) for seed in range(4)]
    missed = [found for found in runs if found.diagnostics["returned"] != "learned"]
    assert missed
    assert all(found.policy.probabilities(0)[1] > 0 for found in runs)
    assert all(found.verdict == "weak" for found in missed)


def test_a_change_that_pays_only_at_every_visit_is_found():
    """Three states look alike. In them action 1 earns 14.3 in all, and action 0 only 11.75."""
    moves = [[(2, 9), (0, 1)], [(0, -3), (0, 8)], [(1, 5), (3, 0)], [(3, -2), (3, 7)]]
    table = [[[(0.7, *move, False), (0.3, 0, 0, True)] for move in row] for row in moves]
    env = Tabular(table, np.eye(4)[0])
    env = gym.wrappers.TransformObservation(env, lambda s: min(s, 1), gym.spaces.Discrete(2))
    found = playout.learn(env, episodes="100k", score_episodes=50, tolerance=0.3, seed=0, workers=1)
    assert (found.policy(0), found.policy(1)) == (0, 1)


def test_a_huge_penalty_hides_no_small_gain():
    ruin = [(1.0, 0, -1e12, True)]
    first = [ruin, [(1.0, 1, 0.0, False)], [(1.0, 0, 1.0, True)]]
    env = Tabular([first, [ruin, [(1.0, 0, 0.0, True)], [(1.0, 0, 2.0, True)]]], [1.0, 0.0])
    assert playout.learn(env, engine="table", episodes="10k", seed=0).value.mean == 2


def test_a_policy_whose_episodes_are_far_longer_than_usual_is_waited_for(monkeypatch):
    """Quitting pays 1 at once. Only the end of 1,500 steps pays 10."""
    monkeypatch.setitem(vars(TableSource.engine), "learning_steps", 40_000_000)
    walk = [[[(1.0, 0, 1.0, True)], [(1.0, n + 1, 0.0, False)]] for n in range(1500)]
    env = Tabular([*walk, [[(1.0, 0, 10.0, True)]] * 2], np.eye(1, 1501)[0])
    found = playout.learn(env, engine="table", score_episodes=50, seed=0)
    assert (found.value.mean, found.diagnostics["returned"]) == (10, "learned")


def test_a_free_loop_does_not_make_the_run_endless(monkeypatch):
    skip_baselines(monkeypatch)
    env = Tabular([[[(1.0, 0, 0.0, False)], [(1.0, 0, -1.0, True)]]])
    assert playout.learn(env, engine="table", episodes=2000, seed=0).steps < 2000 * 10_000
