"""The default learner, scored exactly by `solve`."""

import gymnasium as gym
import numpy as np
import pytest
from random_problems import problem
from toys import Tabular, draw_nothing, random_problem, said, skip_baselines

import playout
from playout.control.table.learner import TableLearner
from playout.results.formats import to_files


def bandit(*arms):
    """Each arm is a list of (probability, reward)."""
    return Tabular([[[(p, 0, reward, True) for p, reward in arm] for arm in arms]])


def regrets(source, found, **task):
    """Give how much better than the chosen action the best one is, in each settled state."""
    exact, policy = playout.solve(source, found, **task).action_values, found.policy
    actions = range(policy.action_space.size)
    return [
        max(exact[*state, a].mean for a in actions) - exact[*state, policy(state)].mean
        for state, settled in zip(policy.labels, policy.settled, strict=True)
        if settled
    ]


def test_blackjack_is_learned_whole_and_known_to_be(tmp_path):
    found, best = playout.learn("Blackjack-v1", seed=0, out=tmp_path), playout.solve("Blackjack-v1")
    assert all(found.policy(state) == best.policy(state) for state in best.policy.labels)
    assert (found.method, found.verdict, found.diagnostics["stopped"]) == ("auto", "ok", "settled")
    assert found.episodes < 30_000_000
    assert found.diagnostics["tolerance"] == pytest.approx(0.001, rel=0.15)
    assert [12, 4, 0] in [call["state"] for call in found.diagnostics["closest_calls"][:3]]
    lines = (tmp_path / "policy.csv").read_text().splitlines()
    assert (lines[0], len(lines)) == ("player,dealer,ace,action,visits,settled,action_name", 281)
    assert all(",true," in line for line in lines[1:])
    assert to_files(playout.load(tmp_path)) == to_files(found)
    steps = [point["steps"] for point in found.curve]
    assert steps == sorted(steps)
    assert len(steps) > 5


@pytest.mark.parametrize(
    ("source", "task", "episodes"),
    [
        ("FrozenLake-v1", {"discount": 0.99, "horizon": None}, "1M"),
        ("CliffWalkingSlippery-v1", {"discount": 0.99}, "300k"),
        ("CliffWalking-v1", {}, "20k"),
        ("Taxi-v4", {}, "100k"),
        ("FrozenLake8x8-v1", {"set": {"is_slippery": False}}, "20k"),
        ("FrozenLake8x8-v1", {"set": {"is_slippery": False}, "horizon": None}, "20k"),
    ],
)
def test_it_finds_the_optimum(source, task, episodes, monkeypatch):
    skip_baselines(monkeypatch)
    found = playout.learn(source, episodes=episodes, seed=0, **task)
    own, best = (playout.solve(source, policy, **task).value.mean for policy in (found, None))
    assert own == pytest.approx(best, rel=0.01)


def test_it_needs_neither_a_table_nor_to_set_the_state():
    class Opaque(gym.Wrapper):
        pass

    env = random_problem(1, ending=0.3)
    task = {"episodes": "30k", "score_episodes": 100, "seed": 0, "workers": 1}
    found = playout.learn(Opaque(env), tolerance=0.3, **task)
    own, best, worst = (playout.solve(env, p).value.mean for p in (found, None, "random"))
    assert (found.engine, found.diagnostics["stopped"]) == ("gymnasium", "settled")
    assert own - worst > 0.95 * (best - worst)
    assert max(regrets(env, found)) <= 0.3


@pytest.mark.parametrize("sparse", [False, True])
def test_the_scale_of_rewards_changes_no_decision(sparse):
    task = {"engine": "table", "discount": 0.95}
    envs = [problem(7, 200, 5, sparse=sparse, ending=0.05, scale=s) for s in (1, 2.0**-10, 2.0**20)]
    found = [playout.learn(env, episodes="100k", seed=0, **task) for env in envs]
    assert all(np.array_equal(one.policy.table, found[0].policy.table) for one in found)
    own, best, worst = (
        playout.solve(envs[0], p, **task).value.mean for p in (found[0], None, "random")
    )
    assert own - worst > 0.95 * (best - worst)


def test_settled_states_have_no_action_that_is_better_by_the_tolerance(monkeypatch):
    skip_baselines(monkeypatch)
    wrong = settled = 0
    for seed in range(12):
        env = random_problem(seed, states=12)
        found = playout.learn(env, engine="table", episodes="60k", tolerance=0.05, seed=seed)
        gaps = np.array(regrets(env, found))
        wrong, settled = wrong + (gaps > 0.05).sum(), settled + len(gaps)
    assert settled > 72
    assert wrong <= 0.05 * settled


def test_a_rare_prize_is_not_settled_against():
    found = playout.learn(bandit([(1, 0.5)], [(0.999, 0), (0.001, 1000)]), engine="table", seed=0)
    assert (found.policy(0), found.diagnostics["stopped"]) == (1, "settled")


def test_a_tie_is_settled_only_as_far_as_the_tolerance_allows():
    coin = [(0.5, 0), (0.5, 1)]
    task = {"engine": "table", "episodes": "200k", "seed": 0}
    strict, loose = (playout.learn(bandit(coin, coin), tolerance=t, **task) for t in (1e-5, 0.05))
    assert (strict.diagnostics["stopped"], strict.episodes) == ("budget", 200_000)
    assert (strict.policy.settled.tolist(), loose.policy.settled.tolist()) == ([False], [True])
    assert "budget of 200,000 episodes was spent" in said(strict)
    assert loose.episodes < strict.episodes


@pytest.mark.parametrize("episodes", [1, 2, 7, 300])
def test_a_small_budget_is_kept_and_admitted(episodes):
    found = playout.learn("Blackjack-v1", episodes=episodes, seed=0)
    assert (found.episodes, found.verdict) == (episodes, "weak")
    assert not found.policy.settled.any()


def test_one_try_of_each_action_is_enough_where_nothing_is_random():
    assert playout.learn("Taxi-v4", horizon=1, episodes=10_000, seed=0).value.mean == -1


def test_equal_returns_settle_nothing_and_the_policy_still_ends():
    corridor = Tabular([[[(1.0, s, 0, False)], [(1.0, (s + 1) % 5, 0, s == 4)]] for s in range(5)])
    for horizon in (None, 50):
        found = playout.learn(corridor, engine="table", horizon=horizon, episodes=3000, seed=0)
        assert [found.policy(state) for state in range(5)] == [1] * 5
        assert (found.verdict, found.policy.settled.any()) == ("weak", False)


def test_an_interrupt_keeps_the_policy_so_far(tmp_path, monkeypatch):
    draw_nothing(monkeypatch)
    step = TableLearner.step

    def interrupted(learner):
        if learner.played.counts.episodes > 200_000:
            raise KeyboardInterrupt
        step(learner)

    monkeypatch.setattr(TableLearner, "step", interrupted)
    with pytest.raises(KeyboardInterrupt) as stop:
        playout.learn("Blackjack-v1", seed=0, out=tmp_path)
    saved = playout.load(tmp_path)
    assert to_files(saved) == to_files(stop.value.result)
    assert (saved.verdict, saved.diagnostics["stopped"]) == ("weak", "interrupted")
    assert playout.solve("Blackjack-v1", saved).value.mean > -0.06


def test_the_tolerance_is_for_auto_alone():
    with pytest.raises(playout.InputError, match="--tolerance does not apply"):
        playout.learn("Blackjack-v1", "epsilon-greedy", tolerance=0.1)
    with pytest.raises(playout.InputError, match="--tolerance must be a number above 0"):
        playout.learn("Blackjack-v1", tolerance=0)
