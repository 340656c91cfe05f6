import polars as pl
import pytest
from log_cells import Cell, problem
from toys import log_of, random_problem, said, z_bound

import playout
from playout.notes.off_policy import ModelFault


@pytest.fixture(scope="module")
def lake():
    best = playout.solve("FrozenLake-v1")
    return best, playout.record("FrozenLake-v1", best, epsilon=0.02, episodes=20_000, seed=0)


def test_the_model_is_the_logs_own_frequencies():
    log = log_of([("a", "x", 1), ("b", "x", 10)], [("a", "x", 3)], [("b", "y", 0), ("b", "x", 20)])
    found = playout.evaluate(log, {"a": "x", "b": "x"}, discount=0.5)
    assert found.estimates["model"].mean == pytest.approx(2 / 3 * (2 + 0.5 * 15 / 2) + 15 / 3)


@pytest.mark.parametrize(
    ("horizon", "expected"), [("default", 100), (30, 30), (None, None), (150, 150)]
)
def test_the_model_works_backwards_over_the_logs_horizon(lake, horizon, expected):
    best, log = lake
    found = playout.evaluate(log, best, horizon=horizon)
    truth, model = (
        playout.solve("FrozenLake-v1", best, horizon=expected).value.mean,
        found.estimates["model"],
    )
    assert found.horizon == expected
    assert abs(model.mean - truth) < z_bound(4) * model.stderr
    assert (found.verdict == "ok") == (expected in (30, 100))
    assert ("cut_in_log" if expected in (30, 100) else "censored") in found.codes


def test_cuts_at_differing_lengths_are_reported(lake):
    best, log = lake
    frame = log.part(slice(1000)).to_frame().filter(pl.col("step") < 60 + pl.col("episode") % 7)
    found = playout.evaluate(frame, best)
    assert (found.horizon, found.verdict) == (None, "weak")
    assert "the steps that the log shows (--horizon 66)" in said(found)
    assert found.value.low < 14 / 17 < found.value.high


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (Cell("large MDP", 1000, 0.2), ModelFault.THIN),
        (Cell("hidden", 20_000, 0.5), ModelFault.NOT_MARKOV),
    ],
)
def test_the_models_interval_is_withheld_where_it_would_fail(cell, cause):
    ((found, _),) = cell.trials([0])
    assert found.estimates["model"].low is None
    assert cause in " ".join(found.reasons)
    assert found.value.low <= cell.exact(problem(cell.problem).target) <= found.value.high


@pytest.mark.parametrize("horizon", [1, 2, 4])
def test_cuts_that_the_log_calls_endings_do_not_bias_the_model(horizon):
    env = random_problem(0)
    log = playout.record(env, "random", episodes=20_000, horizon=horizon, engine="table", seed=0)
    found = playout.evaluate(
        log.to_frame().drop("terminated", "truncated"), lambda _: 0, horizon=horizon
    )
    model, exact = found.estimates["model"], playout.solve(env, lambda _: 0, horizon=horizon)
    assert abs(model.mean - exact.value.mean) < z_bound(3) * model.stderr
