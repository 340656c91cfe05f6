"""`solve` under a horizon, against trying every stationary policy."""

import itertools

import numpy as np
import pytest
from toys import Tabular, random_problem

import playout
from playout.exact.chains import ALWAYS_DIRECT

# Run (0) or repair (1) a machine that is good (0) or worn (1).
MACHINE = Tabular(
    [
        [[(0.9, 0, 3.0, False), (0.1, 1, 3.0, False)], [(1.0, 0, -1.0, False)]],
        [[(1.0, 1, 1.0, False)], [(1.0, 0, -4.0, False)]],
    ],
    [1.0, 0.0],
)


def slow_value(env, horizon, discount, policy=None):
    """Backward induction: with a stationary policy, or else with the best action at each step."""
    values = np.zeros(len(env.P))
    for _ in range(horizon):
        pairs = np.array(
            [
                [sum(p * (r + discount * values[s] * (not end)) for p, s, r, end in a) for a in row]
                for row in env.P
            ]
        )
        values = pairs.max(axis=1) if policy is None else pairs[range(len(pairs)), policy]
    return env.initial_state_distrib @ values


@pytest.mark.parametrize("seed", range(12))
def test_no_stationary_policy_is_better(seed):
    env, horizon, discount = random_problem(seed, 5, 3, 0.02), 2 + seed % 5, [1, 0.9][seed % 2]
    found = playout.solve(env, horizon=horizon, discount=discount)
    every = itertools.product(range(3), repeat=5)
    assert found.value.mean == pytest.approx(
        max(slow_value(env, horizon, discount, p) for p in every)
    )
    assert found.diagnostics["proven_best"]
    clocked = playout.solve(env, horizon=horizon, discount=discount, clock=True)
    best = pytest.approx(slow_value(env, horizon, discount))
    assert (clocked.value.mean, found.diagnostics["value_with_clock"]) == (best, best)


@pytest.mark.parametrize(
    ("task", "value", "repairs"),
    [({"horizon": 3, "discount": 0.999}, 8.412, 0), ({"horizon": 1000}, 2364.215, 1)],
)
def test_a_machine_is_repaired_only_if_there_is_time_to_gain_by_it(task, value, repairs):
    found = playout.solve(MACHINE, **task)
    assert found.value.mean == pytest.approx(value, abs=5e-4)
    assert (found.verdict, found.policy(0), found.policy(1)) == ("ok", 0, repairs)


def test_a_clock_stops_the_repairs_near_the_end():
    assert "would get 2365.051" in playout.solve(MACHINE, horizon=1000).reasons[0]
    found = playout.solve(MACHINE, horizon=1000, clock=True)
    assert found.value.mean == pytest.approx(2365.051, abs=5e-4)
    assert (found.policy((1, 900)), found.policy((1, 998)), found.reasons) == (1, 0, [])
    assert found.policy.to_frame().columns == ["state", "clock", "action"]
    assert found.states[0, 999].mean == pytest.approx(3)


def test_state_values_stop_at_the_horizon_only_where_the_state_tells_the_time():
    days = Tabular([[[(1.0, min(day + 1, 9), 1.0, False)]] for day in range(10)], np.eye(10)[0])
    for verb, keywords in ((playout.solve, {}), (playout.evaluate, {"episodes": 20})):
        for engine in ("table", "auto"):
            short = verb(days, "random", horizon=4, engine=engine, **keywords)
            assert {day: found.mean for day, found in short.states.items()} == {
                0: 4,
                1: 3,
                2: 2,
                3: 1,
            }
            long = verb(days, "random", horizon=12, engine=engine, **keywords)
            assert {found.mean for found in long.states.values()} == {12}


def test_a_clock_changes_nothing_where_episodes_end_anyway():
    plain, clocked = (playout.solve("Blackjack-v1", clock=clock) for clock in (False, True))
    assert clocked.value.mean == pytest.approx(plain.value.mean)


def test_a_large_table_with_a_clock_agrees_with_backward_induction():
    env = random_problem(0, 100, 2, 0.02)
    found = playout.solve(env, horizon=40, clock=True)
    assert len(found.states) > ALWAYS_DIRECT
    assert found.value.mean == pytest.approx(slow_value(env, 40, 1), rel=1e-12)


def test_a_clock_on_an_endless_table_needs_a_horizon(monkeypatch):
    monkeypatch.setattr("playout.core.table.MOST_CLOCKED_OUTCOMES", 100_000)
    with pytest.raises(playout.InputError, match="shorter --horizon"):
        playout.solve(MACHINE, discount=0.9, clock=True)


@pytest.mark.parametrize("horizon", [None, 50])
def test_a_huge_penalty_that_can_be_avoided_costs_no_precision(horizon):
    def day(number, pay):
        return [(1.0, (number + 1) % 10, pay, number == 9)]

    days = [[day(n, 0.01), day(n, 0.011), [(1.0, 10, 0, False)]] for n in range(10)]
    env = Tabular([*days, [[(1.0, 0, -1e12, True)]] * 3], np.eye(11)[0])
    assert playout.solve(env, horizon=horizon).value.mean == pytest.approx(0.11)
