import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit
from scipy import stats
from toys import (
    FALSE_ALARM,
    Recorder,
    Script,
    Tabular,
    assert_agrees,
    loop,
    random_problem,
    said,
    z_bound,
)
from twins import returns_by_key

import playout
from playout.sources.stepping import STEPPED

ENGINES = ["table", "gymnasium"]


@pytest.mark.parametrize(("visits", "value", "count"), [("first", 7, 1), ("every", 6.5, 2)])
def test_a_state_visited_twice(visits, value, count):
    found = playout.evaluate(Script([0, 0, 1], [1, 2, 4]), "random", episodes=1, visits=visits)
    assert (found.states[0].mean, found.states[0].visits, found.value.mean) == (value, count, 7)


def test_first_visits_count_by_pair():
    class InOrder(Script):
        def step(self, action):
            state, reward, *rest = super().step(action)
            return state, reward * (self.received == [0, 1][: self.time]), *rest

    for seed in range(100):
        env = InOrder([0, 0], [1, 2], actions=2)
        found = playout.evaluate(env, "random", episodes=1, seed=seed)
        if env.received == [0, 1]:
            break
    assert (found.action_values[0, 0].mean, found.action_values[0, 1].mean) == (3, 2)


def test_figures_are_those_of_the_episodes_played():
    env = Recorder(random_problem(1))
    found = playout.evaluate(env, lambda _: [0.2, 0.3, 0.5], episodes=500, discount=0.9, seed=0)
    assert (found.episodes, found.steps) == (500, sum(map(len, env.episodes)))
    for values, key in ((found.states, lambda s, _: s), (found.action_values, lambda *pair: pair)):
        expected = returns_by_key(env.episodes, key, 0.9)
        assert set(values) == set(expected)
        for name, returns in expected.items():
            figures = values[name].mean, values[name].stderr, values[name].visits
            assert figures == pytest.approx((np.mean(returns), stats.sem(returns)[0], len(returns)))


@pytest.mark.parametrize(("engine", "episodes"), [("table", 300_000), ("gymnasium", 4000)])
@pytest.mark.parametrize("visits", ["first", "every"])
@pytest.mark.parametrize(
    ("discount", "horizon"), [(1, None), (0.8, None), (1, 3), (0.9, 1), (0, None)]
)
def test_estimates_agree_with_solve(engine, episodes, visits, discount, horizon):
    policy = np.random.default_rng(0).dirichlet(np.ones(3), 6)
    task = {"source": random_problem(2), "policy": policy, "discount": discount, "horizon": horizon}
    exact = playout.solve(**task)
    found = playout.evaluate(**task, engine=engine, episodes=episodes, visits=visits, seed=0)
    assert abs(found.value.mean - exact.value.mean) < z_bound() * found.value.stderr
    assert_agrees(found.states, exact.states)
    assert_agrees(found.action_values, exact.action_values)


@pytest.mark.parametrize("policy", ["stick:19", "random"])
def test_blackjack_agrees_with_solve_where_a_natural_is_hidden_too(policy):
    options = {"sab": False, "natural": True}
    found = playout.evaluate("Blackjack-v1", policy, episodes="5M", seed=0, set=options)
    exact = playout.solve("Blackjack-v1", policy, set=options)
    assert len(found.states) == 280
    assert_agrees(found.states, exact.states)
    assert_agrees(found.action_values, exact.action_values)


@pytest.mark.parametrize(
    ("make", "episodes"),
    [
        (lambda: gym.make("FrozenLake-v1"), 200_000),
        (lambda: gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), float), 1000),
    ],
)
def test_a_states_value_does_not_depend_on_when_it_was_visited(make, episodes):
    best = playout.solve("FrozenLake-v1", discount=0.99)
    exact = playout.solve("FrozenLake-v1", best)
    found = playout.evaluate(make, best, episodes=episodes, seed=0)
    assert exact.states[2].mean == pytest.approx(0.693, abs=5e-4)
    assert found.truncated > 0
    assert_agrees(found.states, exact.states)


def test_start():
    found = playout.evaluate("Blackjack-v1", "stick:20", start="13,2,1", episodes="1M", seed=0)
    assert abs(found.value.mean + 0.277204) < z_bound() * found.value.stderr
    assert found.states[13, 2, 1].visits == found.episodes


@pytest.mark.parametrize("engine", ENGINES)
def test_a_time_limit_is_part_of_the_task(engine):
    task = {"source": TimeLimit(loop(), 3), "policy": "random", "discount": 0.9, "engine": engine}
    found = playout.evaluate(**task, episodes=20)
    assert found.value.mean == pytest.approx(2.71)
    assert (found.horizon, found.truncated, found.steps) == (3, 20, 60)
    assert "of up to 3 steps" in said(found)
    free = playout.evaluate(**task, episodes=20, horizon="none", visits="every")
    assert (free.value.mean, free.states[0].mean) == pytest.approx((10, 10), abs=1e-12)
    assert (free.horizon, free.truncated) == (None, 0)
    assert free.states[0].low == (free.states[0].mean if engine == "table" else None)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("horizon", "cut"), [(2, 0), (1, 5)])
def test_an_episode_that_ends_at_the_limit_has_ended(engine, horizon, cut):
    two_steps = Tabular([[[(1.0, 1, 1, False)]], [[(1.0, 0, 1, True)]]])
    found = playout.evaluate(two_steps, "random", horizon=horizon, episodes=5, engine=engine)
    assert (found.value.mean, found.truncated) == (horizon, cut)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_policy_that_never_ends(engine, monkeypatch):
    monkeypatch.setitem(vars(STEPPED), "safety_cap", 20_000)
    found = playout.evaluate("CliffWalking-v1", lambda _: 0, engine=engine)
    assert (found.verdict, found.value.mean, found.episodes) == ("unanswerable", None, 1)
    assert "--horizon" in found.reasons[0]
    assert "--discount" in found.reasons[0]
    faded = playout.evaluate(
        "CliffWalking-v1", lambda _: 0, engine=engine, discount=0.9, episodes=9
    )
    assert faded.value.mean == pytest.approx(-10, abs=1e-12)


def test_a_steep_discount_does_not_hide_late_states():
    found = playout.evaluate(Script(range(90), range(90)), "random", discount=0, episodes=1)
    assert [value.mean for value in found.states.values()] == list(range(90))


def test_no_success_is_never_the_interval_zero_to_zero():
    task = {"source": "FrozenLake8x8-v1", "policy": "random", "episodes": 100}
    task["engine"] = "gymnasium"  # The table would supply the range.
    runs = (playout.evaluate(**task, seed=seed) for seed in range(10))
    found = next(run for run in runs if run.value.mean == 0)
    assert (found.value.low, found.value.high, found.verdict) == (None, None, "weak")
    assert "--return-range" in found.reasons[0]
    bounded = playout.evaluate(**task, seed=found.seed, return_range=(0, 1))
    assert (bounded.value.low, bounded.verdict) == (0, "ok")
    assert bounded.value.high == pytest.approx(1 - 0.025 ** (1 / 100))


@pytest.mark.parametrize(
    ("keywords", "code"),
    [({"episodes": 1}, "too_few_episodes"), ({"step_size": 0.01}, "constant_step_size")],
)
def test_an_absent_interval_is_explained(keywords, code):
    found = playout.evaluate("Blackjack-v1", "stick:19", seed=0, **keywords)
    assert (found.value.low, found.value.stderr, found.verdict) == (None, None, "weak")
    assert all(value.low is None for value in found.states.values())
    assert found.codes[0] == code


def test_an_unvisited_state_has_no_value():
    found = playout.evaluate("FrozenLake-v1", "random", episodes=1000, seed=0)
    assert 5 not in found.states
    with pytest.raises(KeyError, match="no value"):
        found.states[5]


def test_a_nan_reward_in_a_table_is_named():
    env = Tabular([[[(1.0, 1, 0.0, False)]], [[(1.0, 0, np.nan, True)]]])
    for verb in (playout.evaluate, playout.solve):
        with pytest.raises(playout.InputError, match=r"step 1.*state 1 gave the reward nan"):
            verb(env, "random", engine="table")
    with pytest.raises(playout.InputError, match="state 1 gave the reward nan"):
        playout.solve(env)


@pytest.mark.parametrize(
    ("source", "policy", "keywords"),
    [
        ("Blackjack-v1", "stick:19", {"episodes": 3000}),
        ("FrozenLake-v1", "random", {"episodes": 300, "visits": "every"}),
        ("FrozenLake-v1", "best", {"episodes": 40, "visits": "every"}),
    ],
)
@pytest.mark.study
def test_intervals_hold(source, policy, keywords):
    """A slice of benchmarks/intervals.py."""
    repeats = 300
    policy = playout.solve(source) if policy == "best" else policy
    exact = playout.solve(source, policy)
    truth = np.array([exact.value.mean, *(value.mean for value in exact.states.values())])
    ends = np.empty((repeats, len(truth), 2))
    for seed in range(repeats):
        found = playout.evaluate(source, policy, seed=seed, **keywords)
        values = [found.value, *(found.states.get(s, playout.Estimate()) for s in exact.states)]
        ends[seed] = np.array([(value.low, value.high) for value in values], float)
    misses = ((ends[..., 0] > truth) | (ends[..., 1] < truth)).sum(axis=0)
    assert np.isfinite(ends).mean() > 0.4
    assert misses.max() <= stats.binom.isf(FALSE_ALARM / len(truth), repeats, 0.05)
