import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import Tabular, loop, random_problem
from twins import swept_values

import playout

FREE = {"discount": 0.99, "horizon": None}


@pytest.mark.parametrize(
    ("source", "keywords", "value"),
    [
        ("FrozenLake-v1", FREE, 0.542026),
        ("FrozenLake8x8-v1", FREE, 0.414640),
        ("Taxi-v4", FREE, 6.327464),
        ("CliffWalking-v1", FREE, -12.247898),
        ("CliffWalkingSlippery-v1", FREE, -46.352672),
        ("Taxi-v4", {}, 7.93),
        ("CliffWalking-v1", {}, -13),
        ("FrozenLake-v1", {"horizon": None}, 14 / 17),
        ("FrozenLake8x8-v1", {"horizon": None}, 1),
        ("FrozenLake8x8-v1", {"set": {"is_slippery": False}, "horizon": 14}, 1),
    ],
)
def test_optimal_values(source, keywords, value):
    assert playout.solve(source, **keywords).value.mean == pytest.approx(value, abs=5e-7)


@pytest.mark.parametrize(("horizon", "value"), [("default", 0.7402), (None, 0.8235)])
def test_a_policy_is_scored_under_the_horizon(horizon, value):
    policy = playout.solve("FrozenLake-v1", **FREE).policy
    found = playout.solve("FrozenLake-v1", policy, horizon=horizon)
    assert found.value.mean == pytest.approx(value, abs=5e-5)


@given(st.integers(0, 1000), st.sampled_from([0, 0.7, 1]), st.sampled_from([1, 4, None]))
def test_a_policys_values_match_sweeps(seed, discount, horizon):
    env, policy = random_problem(seed, 4, 2), np.random.default_rng(seed).dirichlet([1, 1], 4)
    found = playout.solve(env, policy, discount=discount, horizon=horizon)
    expected = swept_values(env.P, policy, discount, horizon or 130)
    assert [value.mean for value in found.states.values()] == pytest.approx(expected, abs=1e-9)
    assert found.value.mean == pytest.approx(env.initial_state_distrib @ expected, abs=1e-9)
    actions = np.reshape([value.mean for value in found.action_values.values()], (4, 2))
    assert (policy * actions).sum(axis=1) == pytest.approx(expected, abs=1e-9)


moves = st.tuples(st.integers(0, 2), st.integers(-2, 0), st.integers(0, 3).map(lambda n: n == 0))
actions = st.lists(moves, min_size=1, max_size=2).map(lambda m: [(1 / len(m), *move) for move in m])


def value_from_0(P, policy, discount):
    """Give None if at discount 1 the episode may never end."""
    onward, rewards = np.zeros((3, 3)), np.zeros(3)
    for state, action in enumerate(policy):
        for chance, following, reward, ends in P[state][action]:
            onward[state, following] += discount * chance * (not ends)
            rewards[state] += chance * reward
    met = np.linalg.matrix_power(np.eye(3) + onward, 2)[0] > 0
    system = (np.eye(3) - onward)[met][:, met]
    return np.linalg.solve(system, rewards[met])[0] if np.linalg.det(system) > 1e-9 else None


@given(
    st.lists(st.lists(actions, min_size=2, max_size=2), min_size=3, max_size=3),
    st.sampled_from([0.9, 1]),
)
def test_the_best_policy_is_the_best_of_all_that_have_a_value(P, discount):
    env, task = Tabular(P, [1, 0, 0]), {"discount": discount, "engine": "table"}
    values = [value_from_0(P, policy, discount) for policy in itertools.product(range(2), repeat=3)]
    best = max((found for found in values if found is not None), default=None)
    assert playout.solve(env, **task).value.mean == pytest.approx(best)
    assert playout.solve(env, [0, 0, 0], **task).value.mean == pytest.approx(values[0])


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_scale_of_the_rewards_changes_nothing(scale):
    found = playout.solve("FrozenLake8x8-v1", set={"reward_schedule": (scale, 0, 0)})
    assert found.value.mean / scale == pytest.approx(playout.solve("FrozenLake8x8-v1").value.mean)


def test_a_large_table_satisfies_bellmans_equation():
    env = random_problem(0, states=3000, actions=2, ending=0.05)
    found = playout.solve(env)
    V = [value.mean for value in found.states.values()]
    backed_up = [
        max(sum(p * (r + (0 if done else V[after])) for p, after, r, done in row) for row in rows)
        for rows in env.P
    ]
    assert backed_up == pytest.approx(V, abs=1e-8)


def test_at_discount_one_the_best_policy_ends_even_at_a_cost():
    found = playout.solve(Tabular([[[(1.0, 0, 0, False)], [(1.0, 0, -1, True)]]]))
    assert (found.policy(0), found.value.mean) == (1, -1)


@pytest.mark.parametrize(
    ("env", "policy", "reason"),
    [
        (loop(), None, "No policy is sure to end"),
        (Tabular([[[(1.0, 0, 1, False)], [(1.0, 0, 0, True)]]]), None, "A loop pays"),
        ("CliffWalking-v1", lambda _: 0, "may never end"),
    ],
)
def test_a_value_that_does_not_exist(env, policy, reason):
    found = playout.solve(env, policy)
    assert (found.verdict, found.value.mean) == ("unanswerable", None)
    assert reason in found.reasons[0]
    assert "--discount" in found.reasons[0]


def test_a_paying_loop_that_cannot_be_reached_does_not_matter():
    ends, pays = [(1.0, 0, 3, True)], [(1.0, 1, 1, False)]
    found = playout.solve(Tabular([[ends, ends], [pays, ends]]))
    assert (found.value.mean, list(found.states)) == (3, [0])
