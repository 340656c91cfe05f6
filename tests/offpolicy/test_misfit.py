"""The test of fitted models, on logs in which treatment does nothing."""

import numpy as np
import polars as pl
import pytest
from cohorts import ARMS, Calls, Cohort, compare_arms
from scipy.special import expit
from toys import z_bound

import playout


@pytest.mark.parametrize(
    ("cell", "columns"),
    [
        (Calls("late", 2000, idle=20), "ordered, paid"),
        (Calls("price"), "ours, rival"),
        (Calls("pairs", 3000), "shop, item"),
    ],
    ids=["late", "price", "pairs"],
)
def test_a_misfit_is_found_and_its_columns_are_named(cell, columns):
    found = compare_arms(cell.log(0))
    assert found.verdict == "weak"
    assert f"depend on {columns}," in " ".join(found.reasons)
    assert found.differences[0].low < 0 < found.differences[0].high


def test_a_column_for_the_cause_mends_it():
    log = Calls("late", 2000).log(0).with_columns(late=pl.col("paid") - pl.col("ordered") > 45)
    found = compare_arms(log)
    assert "misfit" not in found.codes
    assert abs(found.differences[0].mean) < 0.2


def test_a_time_counts_by_its_time_of_day():
    log = Calls("evening").log(0)
    assert "depends on when" in " ".join(playout.compare(log, ARMS, one_step=True).reasons)
    assert abs(compare_arms(log).differences[0].mean) < 0.15


def test_a_misfit_that_cancels_between_the_actions():
    """The player treats those whom it helps. Treating everyone is worth 0."""
    rng = np.random.default_rng(0)
    columns, cause = Calls("waves").causes(rng)
    action = rng.random(len(cause)) < expit(cause)
    reward = np.where(action, 2, -2) * cause + rng.normal(size=len(cause))
    log = pl.DataFrame(columns | {"action": 1 * action, "reward": reward})
    found = playout.evaluate(log, "always:1", one_step=True, columns={"adjust": "x,y"})
    assert "misfit" in found.codes


def test_a_misfit_at_a_later_step():
    first, second = Calls("late", 3000).log(0), Calls("late", 3000).log(1)
    first = first.with_columns(action=pl.int_range(3000) % 2, reward=0.0)
    steps = enumerate((first, second))
    log = pl.concat(one.with_columns(step=n).with_row_index("episode") for n, one in steps)
    found = playout.evaluate(log, "always:1", columns={"adjust": "ordered,paid"})
    assert found.verdict == "weak"
    assert "depend on ordered, paid," in " ".join(found.reasons)


def test_a_gain_that_rests_on_a_misfit_is_not_ok():
    """Treatment adds 5, so that the gain is clear and only the misfit can spoil the verdict."""
    log = Calls("late", 1500).log(0).with_columns(pl.col("reward") + 5 * pl.col("action"))
    found = playout.learn(log, "tree", one_step=True, columns={"adjust": "ordered,paid"}, seed=0)
    assert found.gain.low > 0
    assert found.verdict == "weak"


def test_models_that_fit_pass():
    cell = Cohort(2000, shape="curved")
    assert cell.compared(cell.log(0)).verdict == "ok"


def test_a_cut_off_on_a_total_of_many_items_is_found():
    rng = np.random.default_rng(0)
    items = rng.integers(2, size=(5000, 15))
    is_high = items.sum(axis=1) >= 8
    log = pl.DataFrame(items, [f"q{n}" for n in range(15)]).with_columns(
        action=1 * (rng.random(5000) < 0.25 + 0.5 * is_high), reward=rng.normal(2.0 * is_high)
    )
    found = playout.compare(log, ARMS, one_step=True, columns={"adjust": log.columns[:15]})
    assert found.verdict == "weak"
    assert found.differences[0].low < 0 < found.differences[0].high


def test_leaving_may_depend_on_the_stratum_of_a_sampling_weight():
    rng = np.random.default_rng(0)
    is_heavy, action = rng.random((2, 5000)) < 0.5
    leaves = rng.random(5000) < 0.6 * is_heavy * action
    log = {"action": 1 * action, "sample_weight": 1 + 4 * is_heavy, "truncated": leaves}
    rewards = pl.Series(np.where(leaves, np.nan, rng.normal(2.0 * is_heavy))).fill_nan(None)
    (gap,) = playout.compare(
        pl.DataFrame(log | {"reward": rewards}), ARMS, one_step=True
    ).differences
    assert abs(gap.mean) < z_bound() * gap.stderr
