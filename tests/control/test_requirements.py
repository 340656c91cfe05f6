import runpy

import numpy as np
import polars as pl
import pytest
from gymnasium.spaces import Box
from toys import z_bound

import playout

QUICK = {"seed": 0, "workers": 1}


def sell(state, stock, rng):
    """Demand is even from 0 to 10, so a stock of s serves the share 1 - (1 - s / 10)² of it."""
    demand = 10 * rng.random()
    measures = {"sold": min(stock[0], demand), "demand": demand, "none": 0}
    return state, 0.1 * demand - stock[0], True, measures


SHOP = playout.Simulator(lambda rng: 0, sell, Box(0, 10, (1,)))


def stocking(state, level):
    return level


def tuned(span, *require, **more):
    return playout.tune(SHOP, stocking, {"level": span}, require=list(require), **QUICK | more)


def test_the_winner_is_the_best_that_is_shown_to_meet_the_requirement(tmp_path):
    found = tuned((0, 10), "sold/demand >= 90%", episodes="200k", out=tmp_path)
    assert (found.parameters, found.verdict) == ({"level": 7}, "ok")
    assert found.metrics["sold/demand"].low >= 0.9
    assert "--require 'sold/demand>=0.9'" in (tmp_path / "report.html").read_text().replace(
        "&#39;", "'"
    ).replace("&gt;", ">")
    assert (tmp_path / "trade_off.png").exists()


def test_a_real_parameter_ends_just_inside_the_limit():
    found = tuned((0.0, 10.0), "sold/demand>=0.75", episodes="3M")
    assert 5 <= found.parameters["level"] < 5.1


def test_a_setting_on_the_very_limit_is_not_claimed():
    found = tuned((0, 10), "sold/demand>=0.75", episodes="200k")
    assert found.parameters == {"level": 6}
    assert "near_the_limit" in found.codes


@pytest.mark.parametrize("require", [["sold/demand>=0.9"], ["sold>=3", "sold<=2"]])
def test_requirements_that_nothing_meets_give_the_nearest(require):
    found = tuned((1, 5), *require, episodes="20k")
    assert (found.verdict, found.codes[0]) == ("weak", "requirement_not_met")
    assert found.parameters == {"level": 3 if require[1:] else 5}


@pytest.mark.parametrize(
    ("require", "words"),
    [
        ("sold", "in quotes"),
        ("sold=>3", "in quotes"),
        ("sale>=3", "'sale'"),
        ("sold/none<=3", "to 0"),
    ],
)
def test_a_bad_requirement_is_refused_early(require, words):
    with pytest.raises(playout.InputError, match=words):
        tuned((0, 10), require, episodes="1e11")


def mailing(rows, effect=lambda interest: interest, seed=0):
    rng = np.random.default_rng(seed)
    interest, mailed = rng.random(rows), rng.integers(2, size=rows)
    return {
        "state": interest,
        "action": np.where(mailed, "mail", "none"),
        "reward": mailed * effect(interest) + rng.normal(0, 0.3, rows),
        "cost": mailed * rng.exponential(0.1, rows),
    }


RUN = {"one_step": True, "columns": {"reward": "reward", "cost": "cost"}, **QUICK}
FRESH = pl.DataFrame({"state": (np.arange(20_000) + 0.5) / 20_000})


@pytest.mark.parametrize(
    ("require", "method"), [("share:mail<=0.3", "auto"), ("cost<=0.03", "tree")]
)
def test_a_budget_goes_to_those_who_gain_most(require, method):
    found = playout.learn(mailing(20_000), method, require=require, **RUN)
    mailed = found.policy(FRESH, np.random.default_rng(0)) == "mail"
    assert found.verdict == "ok"
    assert mailed.mean() < 0.31
    assert (mailed * (FRESH["state"].to_numpy() - 0.1)).mean() > 0.85 * 0.225
    assert found.plot("trade_off").axes


def test_equal_rows_share_a_budget_by_lot(tmp_path, monkeypatch):
    monkeypatch.setattr(playout.Result, "drawings", lambda _: {})
    log = mailing(4000, lambda interest: 1) | {"state": np.zeros(4000)}
    playout.learn(log, require="share:mail<=0.3", out=tmp_path / "run", **RUN)
    policy = playout.load(tmp_path / "run").policy
    assert 0.28 < policy.probabilities(0)[0] <= 0.3
    policy.export(tmp_path / "lots.py")
    exported, rng = runpy.run_path(tmp_path / "lots.py")["policy"], np.random.default_rng(0)
    share = np.mean([exported(0, rng=rng) == "mail" for _ in range(2000)])
    assert abs(share - policy.probabilities(0)[0]) < z_bound() * (0.21 / 2000) ** 0.5


def test_a_budget_that_cannot_be_kept_is_said_so():
    found = playout.learn(mailing(500), require="cost<=-1", **RUN)
    assert (found.verdict, found.codes[0]) == ("weak", "requirement_not_met")


def test_a_rare_cost_outside_the_held_out_rows_counts():
    log = mailing(500)
    log["cost"][np.flatnonzero(log["action"] == "mail")[0]] = 500  # Mailing all costs about 2.
    for seed in range(3):
        found = playout.learn(log, require="cost<=0.4", **RUN | {"seed": seed, "columns": {}})
        assert found.verdict != "ok" or found.policy(log["state"][log["cost"].argmax()]) == "none"


def test_no_cost_is_vouched_for_where_the_policy_takes_an_action_that_the_log_lacks():
    """Nobody in the last of 20 states was mailed, so that could cost anything."""
    log = pl.DataFrame(mailing(2000)).with_columns((pl.col("state") * 20).floor())
    log = log.filter((pl.col("state") < 19) | (pl.col("action") == "none"))
    found = playout.learn(log, require=["share:mail>=0.99", "cost<=100"], **RUN)
    assert found.policy.probabilities(19)[0] > 0.5  # It draws lots, and mostly mails.
    assert (found.verdict, found.metrics["cost"].low) == ("weak", None)
    assert found.metrics["share:mail"].low is not None


@pytest.mark.parametrize(("limit", "verdict"), [(0.1, "ok"), (1e-5, "weak")])
def test_an_event_that_never_came_is_not_taken_for_impossible(limit, verdict):
    assert tuned([1, 2], f"none<={limit}", episodes=5000).verdict == verdict
