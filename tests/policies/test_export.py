"""An exported file acts as the result does, with NumPy alone."""

import runpy
import subprocess
import sys

import gymnasium as gym
import numpy as np
import polars as pl
import pytest

import playout
from playout.core.spaces import Space
from playout.policies.network import Architecture, Network, NetworkPolicy

NASTY = ['"""\nraise SystemExit #', "\\'); import os; ('", "\N{SNOWMAN} {x} %s"]


@pytest.fixture
def exported(tmp_path):
    def load(found):
        found.save(tmp_path / "result")
        playout.load(tmp_path / "result").policy.export(tmp_path / "rule.py")
        return runpy.run_path(tmp_path / "rule.py")["policy"]

    return load


@pytest.fixture(autouse=True)
def _without_pictures(monkeypatch):
    monkeypatch.setattr(playout.Result, "drawings", lambda _: {})


def observations(name, count=300):
    space = gym.make(name).observation_space
    space.seed(0)
    return [space.sample() for _ in range(count)]


def test_a_table_raises_where_it_lists_nothing(exported, tmp_path):
    found = playout.solve("Blackjack-v1")
    policy = exported(found)
    assert all(policy(state) == found.policy(state) for state in found.policy.labels)
    assert policy((np.int64(12), 2, False), mask=[1, 0]) == 0
    with pytest.raises(KeyError, match="does not list"):
        policy((2, 2, 0))
    assert policy((2, 2, 0), default=0) == 0
    script = "import rule, sys; rule.policy((16, 10, 0)); assert 'playout' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    with pytest.raises(playout.InputError, match="exists"):
        found.policy.export(tmp_path / "rule.py")


def test_a_stochastic_table_makes_the_same_draws(exported):
    found = playout.solve("FrozenLake-v1", lambda _: [0.1, 0.2, 0.7, 0])
    policy, mine, theirs = exported(found), np.random.default_rng(0), np.random.default_rng(0)
    assert [policy(0, mine) for _ in range(50)] == [found.policy(0, theirs) for _ in range(50)]


def test_bins_take_raw_observations(exported):
    found = playout.learn("MountainCar-v0", bins=5, episodes=20, score_episodes=2, seed=0)
    policy, seen = exported(found), [x for x in observations("MountainCar-v0") if x in found.policy]
    assert len(seen) > 50
    assert [policy(one) for one in seen] == [found.policy(one) for one in seen]


@pytest.mark.parametrize(
    "actions",
    [Space(("action",), (0,), (2,)), Space(("force",), (-2.0,), (2.0,), ["array", [1], "float32"])],
)
def test_a_network_gives_the_same_actions(actions, tmp_path):
    rng, outputs = np.random.default_rng(0), 3 if actions.discrete else 1
    states = Space(tuple("abc"), (-8.0,) * 3, (8.0,) * 3, ["array", [3], "float32"])
    shape = Architecture(rng.normal(size=3), 1 + rng.random(3), 8, outputs, actions.discrete)
    network = NetworkPolicy(states, actions, Network(shape, rng.normal(0, 0.3, shape.size)))
    network.export(tmp_path / "rule.py")
    policy = runpy.run_path(tmp_path / "rule.py")["policy"]
    for one in observations("Pendulum-v1"):
        own, theirs = policy(one), network(one)
        assert (type(own), own) == (type(theirs), pytest.approx(theirs, abs=1e-6))


def test_a_tree_keeps_users_labels_as_text(exported):
    rng = np.random.default_rng(0)
    town, spend = rng.choice(NASTY, 3000), rng.uniform(0, 9, 3000)
    spend[::7], action = np.nan, rng.integers(2, size=3000)
    reward = (action == ((town == NASTY[0]) & ~(spend <= 4))) + 0.1 * rng.normal(size=3000)
    columns = {"town": town, "spend": spend, "action": np.array(NASTY)[action], "reward": reward}
    task = {"one_step": True, "columns": {"state": "town,spend"}, "holdout": 0.2, "seed": 0}
    found = playout.learn(pl.DataFrame(columns), "tree", **task)
    policy = exported(found)
    states = [(town, x) for town in (*NASTY, "new", None) for x in (1.0, 8.0, np.nan)]
    assert [policy(state) for state in states] == [found.policy(state) for state in states]
    assert policy({"spend": 8, "town": NASTY[0], "unused": 1}) == NASTY[1]


def test_a_fitted_policy_gives_the_same_actions(exported):
    rng = np.random.default_rng(0)
    states, action = rng.normal(size=(1500, 4)), rng.integers(3, size=1500)
    reward = (action - 1) * states.sum(axis=1) + 3 * (action == 1) * (abs(states[:, 0]) > 1)
    log = {"state": states, "action": action, "reward": reward, "probability": [1 / 3] * 1500}
    found = playout.learn(log, one_step=True, holdout=0, seed=0)
    policy, rows = exported(found), rng.normal(size=(300, 4))
    assert not found.rules.are_trees
    assert [policy(row) for row in rows] == [found.policy(row) for row in rows]


def test_a_users_own_rule_is_not_exported(tmp_path):
    found = playout.tune("Blackjack-v1", lambda s, n: int(s[0] < n), {"n": (16, 17)}, episodes=200)
    with pytest.raises(playout.InputError, match="can be exported"):
        found.policy.export(tmp_path / "rule.py")
