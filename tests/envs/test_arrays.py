import tracemalloc

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import sparse
from toys import assert_agrees, z_bound

import playout
from playout import InputError, from_arrays


def forest():
    """Wait (0), at a risk of fire, or cut (1)."""
    wait = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]]
    return np.array([wait, [[1, 0, 0]] * 3]), np.array([[0, 0], [0, 1], [4, 2.0]])


def ruin():
    """Bet 1 at even odds, until 0 or 4. Reaching 4 pays 1."""
    P, R = np.zeros((1, 5, 5)), np.zeros((1, 5, 5))
    P[0, [0, 4], [0, 4]] = R[0, 3, 4] = 1
    P[0, [1, 2, 3], [0, 1, 2]] = P[0, [1, 2, 3], [2, 3, 4]] = 0.5
    return P, R


def objects(matrices):
    held = np.empty(len(matrices), object)
    held[:] = [sparse.csc_matrix(one) for one in matrices]
    return held


LAYOUTS = [
    np.asarray,
    np.ndarray.tolist,
    tuple,
    objects,
    lambda array: array.astype(np.float32),
    lambda array: [sparse.csr_matrix(one) for one in array],
    lambda array: [sparse.lil_array(array[0]), *array[1:]],
]


def test_the_forest_has_its_published_values():
    found = playout.solve(from_arrays(*forest()), discount=0.9)
    assert [found.states[s].mean for s in range(3)] == pytest.approx([26.244, 29.484, 33.484])
    assert (found.value.mean, found.engine) == (pytest.approx(26.244), "table")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_values_of_the_linear_equations(layout):
    rng = np.random.default_rng(0)
    P = rng.random((3, 4, 4)) * (rng.random((3, 4, 4)) < 0.5) + np.eye(4)[::-1]
    P, R, start = P / P.sum(axis=2, keepdims=True), rng.normal(size=(3, 4, 4)), [0.5, 0, 0.2, 0.3]
    choices, states = [2, 0, 1, 2], range(4)
    paid = (P * R).sum(axis=2)
    expected = start @ np.linalg.solve(np.eye(4) - 0.8 * P[choices, states], paid[choices, states])
    for rewards in (layout(R), paid.T, sparse.csr_matrix(paid.T)):
        found = playout.solve(from_arrays(layout(P), rewards, start), choices, discount=0.8)
        assert found.value.mean == pytest.approx(expected, rel=1e-5)


def test_a_reward_may_depend_on_the_state_alone():
    found = playout.solve(from_arrays(forest()[0], [1, 0, 5], start=2), "always:1", discount=0.5)
    assert found.value.mean == pytest.approx(5 + 1)


def test_every_verb_takes_it_as_a_table():
    model, task = from_arrays(*forest()), {"discount": 0.9, "horizon": 30, "seed": 0}
    exact = playout.solve(model, "random", discount=0.9, horizon=30)
    found = playout.evaluate(model, "random", episodes=5000, **task)
    learned = playout.learn(model, episodes=20_000, **task)
    compared = playout.compare(model, ["always:1", "always:0"], episodes=500, **task)
    assert found.engine == learned.engine == compared.engine == "table"
    assert_agrees(found.states, exact.states)
    assert [learned.policy(state) for state in range(3)] == [0, 0, 0]
    assert compared.best == "always:0"
    assert playout.record(model, "always:1", episodes=1, horizon=3)[0].rewards == [0, 0, 0]


@pytest.mark.parametrize("engine", ["auto", "gymnasium"])
def test_an_absorbing_state_that_pays_nothing_ends_the_episode(engine):
    model = from_arrays(*ruin(), start=1)
    found = playout.evaluate(model, "always:0", episodes=3000, seed=0, engine=engine, workers=1)
    assert found.verdict == "ok"
    assert abs(found.value.mean - 0.25) < z_bound() * found.value.stderr
    assert len(found.states) == 3


def test_a_final_state_has_the_value_0_and_may_be_the_first():
    found = playout.solve(from_arrays(*ruin(), start=[0.5, 0, 0.5, 0, 0]))
    assert found.value.mean == pytest.approx(0.25)
    assert [found.states[s].mean for s in range(5)] == pytest.approx([0, 0.25, 0.5, 0.75, 0])


def test_a_state_that_pays_or_that_one_action_leaves_does_not_end_it():
    stay, leave = np.eye(2), [[0, 1], [0, 1]]
    model = from_arrays([stay, leave], [[0, 0], [1, 1]])
    assert playout.solve(model, discount=0.5).value.mean == pytest.approx(1)


def test_a_policy_that_draws_plays_the_same_process():
    found = playout.evaluate(
        from_arrays(*forest()), lambda _, rng: rng.integers(2), horizon=5, episodes=1000, seed=0
    )
    exact = playout.solve(from_arrays(*forest()), "random", horizon=5)
    assert abs(found.value.mean - exact.value.mean) < z_bound() * found.value.stderr


def test_it_is_a_sound_environment():
    check_env(from_arrays(*forest()), skip_render_check=True)


def test_memory_follows_the_non_zero_entries_and_the_matrices_are_left_alone():
    size = 30_000  # A dense matrix would take 7 GB.
    onward = np.minimum(np.arange(size) + 1, size - 1)
    P = sparse.csr_matrix((np.ones(size), (np.arange(size), onward)))
    R = P.copy()
    R.data[-1] = 0
    tracemalloc.start()
    model = from_arrays([P], [R])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * size
    assert R.nnz == size
    assert playout.solve(model, "always:0").value.mean == pytest.approx(size - 1)


def test_other_arrays_do_not_resume_a_run(tmp_path):
    P, R = forest()
    task = {"horizon": 3, "episodes": 5, "out": tmp_path, "engine": "gymnasium"}
    playout.evaluate(from_arrays(P, R), "random", **task)
    with pytest.raises(InputError, match="data has changed"):
        playout.evaluate(from_arrays(P, R + 1), "random", resume=True, **task)


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


P, R = forest()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((P[0], R), r"P has the shape \(3, 3\)"),
        ((sparse.csr_matrix(P[0]), R), r"P has the shape \(3, 3\)"),
        (([], R), r"P has the shape \(0,\)"),
        ((P.transpose(1, 0, 2), R), "swap the first two axes"),
        (([P[0], sparse.eye(2)], R), r"differ in shape: \(3, 3\), \(2, 2\)"),
        (([[[1], [0, 1]]], R), "rows of one length"),
        (("P", R), "real numbers"),
        (({0: {}}, R), "real numbers"),
        ((P + 0j, R), "real numbers"),
        ((changed(P, (0, 2, 2), 0.8), R), "action 0 in state 2, sums to 0.9"),
        ((0 * P, R), "State 0 has no action.*lead to itself"),
        ((changed(P, (1, 0), [1.5, 0, -0.5]), R), r"P\[1, 0, 2\] is -0.5"),
        ((changed(P, (1, 0, 1), np.nan), R), r"P\[1, 0, 1\] is nan"),
        ((P, R.T), r"R has the shape \(2, 3\).*\(3, 2\).*\(2, 3, 3\)"),
        ((P, None), r"R has the shape \(\)"),
        ((P, changed(R, (2, 1), np.inf)), "action 1 in state 2 the reward inf"),
        ((P, R, 3), "a state from 0 to 2"),
        ((P, R, -1), "a state from 0 to 2"),
        ((P, R, [0.5, 0.5]), "the 3 states' probabilities"),
        ((P, R, [0.5, 0.2, 0.2]), "sum to 0.9"),
    ],
)
def test_bad_arrays_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        from_arrays(*arguments)


@pytest.mark.parametrize("by_reward", [False, True])
def test_a_state_may_lack_an_action(by_reward):
    """State 0 has only action 1, which costs 1. In state 1, the actions pay 0 and 2."""
    moves = np.array([[[0, 0, 1.0]] * 3, [[0, 1, 0], [0, 0, 1], [0, 0, 1]]])
    rewards = np.array([[9.0, -1], [0, 2], [0, 0]])
    if by_reward:
        rewards[0, 0] = -np.inf
    else:
        moves[0, 0] = 0
    table, run = playout.from_arrays(moves, rewards), {"episodes": 300, "seed": 0, "workers": 1}
    best = playout.solve(table)
    assert (best.value.mean, best.policy(0), (0, 0) in best.action_values) == (1, 1, False)
    assert playout.solve(table, "random", horizon=5, clock=True).value.mean == 0
    for method in ("auto", "epsilon-greedy", "exploring-starts"):
        found = playout.learn(table, method, **run)
        assert (found.policy(0), found.policy(1), (0, 0) in found.action_values) == (1, 1, False)
    for engine in ("auto", "gymnasium"):
        log = playout.record(table, "always:1", epsilon=1, engine=engine, **run)
        assert {episode.actions[0] for episode in log} == {1}
    with pytest.raises(playout.InputError, match="not legal"):
        playout.evaluate(table, "always:0", **run)
