"""That every verb gives the distribution of returns. Its formulas are tested in stats/."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import stats
from toys import Tabular, draw_nothing, log_of, loop, said, z_bound

import playout
from playout.results.formats import to_files

BETS = Tabular(
    [[[(0.03, 0, -10, True), (0.47, 0, 0, True), (0.5, 0, 4, True)], [(1.0, 0, 1, True)]]], [1.0]
)
TABLE = {"engine": "table", "seed": 0}


def step(state, action, rng):
    return 0, 1e9 + rng.normal() if action == 0 else -rng.pareto(0.7), True


DRAWS = playout.Simulator(lambda rng: 0, step, 2, shape=1)


@pytest.fixture
def no_drawings(monkeypatch):
    draw_nothing(monkeypatch)


def assert_near(estimate, exact):
    assert estimate.low < estimate.mean < estimate.high
    assert abs(estimate.mean - exact) <= z_bound(4) * estimate.stderr


def test_few_values_are_exact():
    found = playout.evaluate(BETS, {0: 0}, **TABLE)
    returns = found.distribution
    assert returns.quantile(0.01) == playout.Estimate(-10, 0, -10, -10)
    assert returns.quantile(0.05) == playout.Estimate(0, 0, 0, 0)
    assert_near(returns.chance_below(0), 0.03)
    assert_near(returns.chance_below(1e-9), 0.5)
    assert_near(returns.cvar(0.05), -6)
    assert returns.std == pytest.approx(found.value.stderr * found.episodes**0.5)
    record = json.loads(found.to_json())["distribution"]
    assert list(record) == ["std", "quantiles", "cvar"]
    assert list(record["quantiles"]) == ["0.01", "0.05", "0.25", "0.5", "0.75", "0.95", "0.99"]
    assert list(record["cvar"]) == ["0.01", "0.05"]
    assert record["cvar"]["0.01"]["mean"] == -10
    assert "5% quantile 0 0 to 0" in said(found)
    heights = found.plot("distribution").axes[0].lines[0].get_ydata()
    assert heights == pytest.approx([0.03, 0.47, 0.5], abs=0.01)


def test_many_values_far_from_zero_on_any_workers_and_after_loading(tmp_path, no_drawings):
    found = playout.evaluate(DRAWS, {0: 0}, episodes="600k", seed=0, workers=1, out=tmp_path)
    assert to_files(playout.evaluate(DRAWS, {0: 0}, episodes="600k", seed=0, workers=2)) == (
        to_files(found)
    )
    loaded = playout.load(tmp_path)
    returns, cut = loaded.distribution, stats.norm.ppf(0.1)
    assert (returns, to_files(loaded)) == (found.distribution, to_files(found))
    assert_near(returns.quantile(0.1), 1e9 + cut)
    assert_near(returns.cvar(0.1), 1e9 - stats.norm.pdf(cut) / 0.1)
    assert_near(returns.chance_below(1e9 + cut), 0.1)
    bars = found.plot("distribution").axes[0].patches[0].get_data().values
    assert bars.sum() == pytest.approx(1)


def test_a_tail_with_no_mean_has_quantiles_but_no_interval_for_its_cvar(tmp_path, no_drawings):
    playout.evaluate(DRAWS, {0: 1}, seed=0, out=tmp_path)
    returns = playout.load(tmp_path).distribution
    assert_near(returns.quantile(0.05), 1 - 0.05 ** (-1 / 0.7))
    assert returns.cvar(0.05).low is None


def test_each_policy_of_a_comparison_has_its_own(tmp_path):
    found = playout.compare(BETS, {"bet": {0: 0}, "_$pass$": {0: 1}}, out=tmp_path, **TABLE)
    bet, sure = playout.load(tmp_path).distributions
    assert bet == found.distribution != sure
    assert_near(bet.cvar(0.05), -6)
    assert (sure.cvar(0.01), sure.std) == (playout.Estimate(1, 0, 1, 1), 0)
    assert sure.chance_below(1) == playout.Estimate(0, 0, 0, 0)
    figure = found.plot("distribution")
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["bet", "_$pass$"]
    assert "mean of the worst 5%" in (tmp_path / "report.html").read_text("utf-8")


def test_a_learned_policy_has_that_of_its_scoring():
    found = playout.learn(BETS, episodes=5000, **TABLE)
    assert (
        found.distribution.to_frame()["episodes"].sum() == found.diagnostics["scoring"]["episodes"]
    )
    assert_near(found.distribution.cvar(0.05), -6)


def test_only_a_policy_s_own_episodes_give_one():
    log = log_of(*[[("s", "a", n % 4, 1.0), ("t", "a", 2, 1.0)] for n in range(400)])
    own = playout.evaluate(log, discount=0.5).distribution
    assert own.to_frame().select("mean", "episodes").rows() == [(n + 1, 100) for n in range(4)]
    for found in (
        playout.evaluate(log, {"s": "a", "t": "a"}),
        playout.evaluate(BETS, {0: 0}, behavior="random", episodes=100, **TABLE),
        playout.solve(BETS),
        playout.evaluate(loop(), {0: 0}, average=True, episodes=20, **TABLE),
    ):
        assert found.distribution is json.loads(found.to_json())["distribution"] is None


def test_an_episode_that_a_log_cut_short_has_no_known_return():
    rewards = {"episode": np.arange(500).repeat(2), "state": 0, "action": 0, "reward": 1.0}
    ends = {"terminated": [False, True] * 500, "truncated": False}
    log = pl.DataFrame(rewards | ends)[:-1].with_columns(truncated=pl.int_range(999) == 998)
    returns = playout.evaluate(log).distribution
    assert returns.to_frame().select("mean", "episodes").rows() == [(2, 499)]
    assert returns.chance_below(2).high == pytest.approx(stats.binomtest(1, 500).proportion_ci()[1])


def test_a_step_size_leaves_no_intervals():
    found = playout.evaluate(BETS, {0: 0}, step_size=0.1, **TABLE)
    assert found.distribution.quantile(0.25) == playout.Estimate(0)


@pytest.mark.parametrize(
    ("method", "given"),
    [("quantile", 5), ("quantile", 0), ("cvar", "worst"), ("chance_below", float("nan"))],
)
def test_a_bad_argument_is_named(method, given):
    returns = playout.evaluate(BETS, {0: 0}, episodes=10, **TABLE).distribution
    with pytest.raises(playout.InputError, match=method):
        getattr(returns, method)(given)


def test_the_table_of_bins_is_guarded_like_the_others(tmp_path, no_drawings):
    found, exact = playout.evaluate(BETS, {0: 0}, **TABLE), playout.solve(BETS)
    table = tmp_path / "distribution.csv"
    found.save(tmp_path)
    exact.save(tmp_path, overwrite=True)
    assert not table.exists()
    table.write_text("mine\n")
    exact.save(tmp_path, overwrite=True)
    with pytest.warns(playout.PlayoutWarning, match="kept as"):
        found.save(tmp_path, overwrite=True)
    assert (tmp_path / "distribution.kept-1.csv").read_text() == "mine\n"
    table.write_text(table.read_text().replace("-10", "-20"))
    with pytest.raises(playout.InputError, match=r"distribution\.csv has been changed"):
        playout.load(tmp_path)


def drawn(outcome):
    model = playout.Model(lambda policy, rng: outcome(rng))
    result = playout.evaluate(model, "always:0", episodes=2000, seed=0, workers=1)
    return result.plot("distribution").axes[0]


def test_the_picture_joins_returns_that_differ_only_by_rounding():
    axes = drawn(lambda rng: rng.choice([0.1 + 0.2, 0.3, 1.0]))
    assert len(axes.lines[0].get_xdata()) == 2


def test_the_picture_shows_a_rare_loss_that_decides_the_value():
    assert drawn(lambda rng: rng.normal(10) - 1e4 * (rng.random() < 0.005)).get_xlim()[0] < -9000
