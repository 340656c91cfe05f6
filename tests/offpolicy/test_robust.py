"""The doubly robust value: confounders, overlap, drop-outs and groups."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from cohorts import Cohort, Money, compare_arms
from scipy import stats
from toys import FALSE_ALARM, z_bound
from twins import robust_score

import playout
from playout.offpolicy.baselines import retrace
from playout.offpolicy.robust import robust_scores

BOUNDS = np.array([0, 1, 5, 8])
ARMS = ["always:0", "always:1"]


def is_near(found, truth):
    return abs(found.mean - truth) < z_bound(20) * found.stderr


def test_the_kernels_follow_their_recursions():
    rng = np.random.default_rng(0)
    rewards, acting, staying, holes, values, action_values = rng.normal(size=(6, 8))
    acting[3] = -np.inf
    ratios = np.exp(acting + staying)
    steps = list(zip(rewards, ratios, values, action_values, strict=True))
    found = robust_scores((rewards, acting, staying, holes, values, action_values), BOUNDS, 0.9)
    returns = retrace(rewards, BOUNDS, values, action_values, ratios, 0.9)
    for episode, (first, end) in enumerate(pairwise(BOUNDS)):
        assert found[0, episode] == pytest.approx(robust_score(steps[first:end], 0.9))
        assert found[1, episode] == pytest.approx(ratios[first:end].prod())
        later = robust_score(steps[first + 1 : end], 0.9)
        assert returns[first] == pytest.approx(rewards[first] + 0.9 * later)


@pytest.mark.parametrize(
    "cell",
    [
        Cohort(1000, shape="curved"),
        Cohort(1000, overlap="poor", probabilities="logged"),
        Cohort(1000, groups=25),
        Cohort(1500, 2, dropouts=True),
    ],
    ids=["curved", "poor overlap", "groups", "drop-outs"],
)
@pytest.mark.study
def test_intervals_hold(cell):
    """A slice of benchmarks/log_intervals.py."""
    repeats = 25
    figures = [pair for _, named in cell.trials(range(repeats)) for pair in named.values()]
    shown = [(e.low <= truth <= e.high) for e, truth in figures if e.low is not None]
    assert len(shown) > len(figures) / 2
    assert shown.count(False) <= 2 * stats.binom.isf(FALSE_ALARM / 2, repeats, 0.05)


def clinic(rows=4000):
    """The drug helps by 1, and goes mostly to the severely ill."""
    rng = np.random.default_rng(0)
    severe, old = rng.random((2, rows)) < 0.5
    drug = rng.random(rows) < np.where(severe, 0.9, 0.1)
    columns = {"state": old, "severity": np.where(severe, "high", "low"), "action": 1 * drug}
    columns |= {"reward": 10 - 6 * severe + drug + rng.normal(size=rows), "shoe": rng.random(rows)}
    return pl.DataFrame(columns).with_row_index("patient")


def test_a_column_that_predicts_the_action_is_named():
    found = playout.compare(clinic(), ARMS, one_step=True)
    assert (found.verdict, found.best, found.differences[0].low) == ("weak", None, None)
    assert "adjust=severity), or else set it aside (--column ignore=severity)" in found.next_step
    assert playout.learn(clinic(), one_step=True, seed=0).verdict == "weak"
    adjusted = playout.compare(clinic(), ARMS, one_step=True, columns={"adjust": "severity"})
    assert (adjusted.verdict, adjusted.best) == ("ok", "always:1")
    assert all(map(is_near, [*adjusted.values, *adjusted.differences], [7, 8, 1]))
    assert playout.compare(clinic(), ARMS, one_step=True, columns={"ignore": "severity"}).best


def test_a_column_that_only_repeats_the_state_is_not_named():
    log = clinic().with_columns(state=pl.col("severity") == "high").sort("action")
    assert playout.compare(log.drop("patient").with_row_index("row"), ARMS, one_step=True).best


def test_a_model_that_ignores_logged_probabilities_has_no_interval():
    usual = (pl.col("severity") == "high") == (pl.col("action") == 1)
    log = clinic().with_columns(probability=pl.when(usual).then(0.9).otherwise(0.1))
    found = playout.evaluate(log, "always:1", one_step=True)
    assert (found.verdict, found.estimates["model"].low) == ("ok", None)
    assert is_near(found.value, 8)


@pytest.mark.parametrize("logged", [False, True])
def test_a_positivity_violation_is_reported_and_allowed_for(logged):
    """Nobody above 1.5 is treated, and treatment would harm them."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000)
    action = (rng.random(5000) < 0.5) & (x < 1.5)
    log = pl.DataFrame({"state": x, "action": 1 * action, "reward": 1.0 * (rng.random(5000) < 0.8)})
    log = log.with_columns(probability=np.where(x < 1.5, 0.5, 1)) if logged else log
    found = playout.evaluate(log, "always:1", one_step=True)
    assert found.verdict == "weak"
    assert "positivity_violation" in found.codes
    assert found.value.low < 0.8 * stats.norm.cdf(1.5)
    assert playout.evaluate(log, lambda x: int(x < 1), one_step=True).verdict == "ok"


@pytest.mark.parametrize("cell", [Money("savings", 10_000), Money("log-normal")], ids=str)
def test_a_skewed_outcome_gets_an_interval_of_about_the_normal_width(cell):
    found = compare_arms(cell.log(0))
    (gap,) = found.differences
    assert found.diagnostics["value_from"] == "doubly-robust"
    assert is_near(gap, cell.effect)
    assert gap.high - gap.low < 2 * 2 * 1.96 * gap.stderr


def test_an_arm_that_never_met_the_tail_allows_for_it():
    log = Money("log-normal").log(0).drop("income").with_columns(probability=0.5)
    log = log.with_columns(action=pl.int_range(len(log)) % 2)
    found = playout.evaluate(
        log.with_columns(pl.col("reward") * pl.col("action")), "always:0", one_step=True
    )
    assert found.value.high > log["reward"].mean() / len(log)


def test_an_outcome_with_no_mean_gets_no_interval():
    rng = np.random.default_rng(0)
    log = Money("savings").log(0).with_columns(reward=rng.pareto(0.7, 5000))
    assert compare_arms(log).differences[0].low is None


def school(pupils=1200):
    """The score comes after four years, and averages 600. The weak leave more often."""
    rng, rows = np.random.default_rng(0), []
    for pupil in range(pupils):
        weak = pupil % 2
        for year in range(4):
            leaves = year < 3 and rng.random() < 0.1 + 0.2 * weak
            score = (year == 3) * (620 - 40 * weak + 30 * rng.normal())
            rows.append((pupil, year, weak, int(rng.integers(2)), score, year == 3, leaves))
            if leaves:
                break
    names = ["episode", "step", "weak", "action", "reward", "terminated", "truncated"]
    return pl.DataFrame(rows, names, orient="row")


@pytest.mark.parametrize("policy", [None, "always:1"])
def test_dropouts_are_made_up_for(policy):
    found = playout.evaluate(school(), policy, columns={"state": "step,weak"})
    assert found.verdict == "ok"
    assert is_near(found.value, 600)
    assert "leaving_is_logged" in found.codes
    assert min(value.mean for value in found.action_values.values()) > 500


def test_schools_that_leave_as_a_whole_and_scores_that_are_empty():
    """Each year in a small class adds 2 to that year's score, which a drop-out does not have."""
    rng, rows, levels = np.random.default_rng(0), [], np.random.default_rng(1).normal(0, 2, 40)
    for pupil in range(3000):
        group, size = pupil % 40, rng.integers(2)
        for year in range(3):
            before, size = size if year else 2, size if rng.random() < 0.9 else 1 - size
            leaves = (group < 3 and year == 1) or rng.random() < 0.15
            score = None if leaves else 200 + 2 * size + levels[group] + 5 * rng.normal()
            rows.append((pupil, year, before, size, score, leaves, group))
            if leaves:
                break
    names = ["episode", "step", "before", "action", "reward", "truncated", "group"]
    log = pl.DataFrame(rows, names, orient="row")
    found = playout.compare(log, ARMS, columns={"state": "step,before"})
    assert (found.verdict, found.best) == ("ok", "always:1")
    assert all(map(is_near, [*found.values, *found.differences], [600, 606, 6]))
    assert found.differences[0].stderr < 1


@pytest.mark.parametrize("rows", [60, 4000])
def test_outcomes_that_are_missing_after_one_step(rows):
    """The ill return 4 and the others 10. The ill more often give no outcome."""
    rng = np.random.default_rng(0)
    ill = rng.random(rows) < 0.5
    missing = rng.random(rows) < 0.1 + 0.3 * ill
    reward = pl.Series(np.where(missing, np.nan, 10 - 6 * ill + rng.normal(size=rows)))
    columns = {"state": ill, "action": rng.integers(2, size=rows), "truncated": missing}
    log = pl.DataFrame(columns | {"reward": reward.fill_nan(None)})
    found = playout.evaluate(log, one_step=True)
    assert found.verdict == "ok"
    assert is_near(found.value, 7)
    assert found.estimates["model"].mean == pytest.approx(7, abs=z_bound(20) * found.value.stderr)


def test_dropouts_that_cannot_be_made_up_for():
    blind = playout.evaluate(school(), columns={"state": "step"})
    assert (blind.verdict, blind.value.low) == ("weak", None)
    assert "Leaving early depends on weak" in " ".join(blind.reasons)
    unmarked = playout.evaluate(school().drop("terminated", "truncated"))
    assert unmarked.verdict == "weak"
    assert "Were they cut?" in " ".join(unmarked.reasons)


@pytest.mark.parametrize("column", ["episode", "group"])
def test_groups_widen_the_interval(column):
    rng, user = np.random.default_rng(0), np.arange(8000) // 200
    rewards = rng.normal(0, 2, 40)[user] + rng.normal(size=8000)
    log = pl.DataFrame({column: user, "action": user % 2, "reward": rewards, "probability": 0.5})
    found = playout.evaluate(log, one_step=True)
    assert found.value.stderr == pytest.approx(stats.sem(rewards.reshape(40, 200).mean(axis=1)))
    assert found.distribution.quantile(0.5).low is None
    by_user = playout.evaluate(log.head(7000), "always:1", one_step=True)
    assert not by_user.diagnostics["probabilities_doubted"]
    assert by_user.value.stderr > found.value.stderr
    few = playout.evaluate(log.head(1000), one_step=True, columns={"group": column})
    assert (few.verdict, few.value.low) == ("weak", None)


def test_rare_clicks_get_intervals_of_like_width():
    rng = np.random.default_rng(0)
    arms = rng.integers(10, size=10_000)
    clicks = 1 * (rng.random(10_000) < 0.002)
    log = pl.DataFrame({"action": arms, "reward": clicks, "probability": 0.1})
    found = playout.compare(log, [f"always:{arm}" for arm in range(10)], one_step=True)
    for arm, value in enumerate(found.values):
        exact = stats.binomtest(clicks[arms == arm].sum(), (arms == arm).sum()).proportion_ci()
        assert value.high == pytest.approx(exact.high, rel=0.25)


def desks(levels, rows=4000):
    """Calling does nothing. The desks whose debtors pay more also call more."""
    rng = np.random.default_rng(0)
    desk = rng.integers(levels, size=rows)
    quality = rng.normal(size=levels)[desk]
    calls = rng.random(rows) < 1 / (1 + np.exp(-0.7 * quality))
    return pl.DataFrame(
        {"desk": desk, "action": 1 * calls, "reward": quality + rng.normal(size=rows)}
    )


@pytest.mark.parametrize(("role", "levels"), [("group", 30), ("adjust", 80), ("adjust", 250)])
def test_ids_that_confound_are_adjusted_for(role, levels):
    assert "depends on desk" in str(playout.compare(desks(levels), ARMS, one_step=True).reasons)
    found = playout.compare(desks(levels), ARMS, one_step=True, columns={role: "desk"})
    assert is_near(found.differences[0], 0)


def test_weekends_are_seen_in_a_column_of_dates():
    rng = np.random.default_rng(0)
    days = rng.integers(3000, size=2000)
    weekend = (days + 3) % 7 > 4
    log = pl.DataFrame({"action": 1 * (rng.random(2000) < 0.3 + 0.4 * weekend)})
    log = log.with_columns(reward=weekend + rng.normal(size=2000), on=pl.Series(days).cast(pl.Date))
    assert "depends on on" in str(playout.compare(log, ARMS, one_step=True).reasons)
    assert is_near(
        playout.compare(log, ARMS, one_step=True, columns={"adjust": "on"}).differences[0], 0
    )


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_player_who_remembers_the_first_state(noise):
    """Only the third action is swayed, by a first state that also moves the reward."""
    rng, rows = np.random.default_rng(0), 1500
    states = rng.integers(2, size=(3, rows)) + noise * rng.normal(size=(3, rows))
    chances = [0.5, 0.5, 0.2 + 0.6 * (states[0] > 0.5)]
    steps = [
        {"step": step, "state": states[step], "action": 1 * (rng.random(rows) < chances[step])}
        | {"reward": (step == 2) * 2.0 * (states[0] > 0.5) + rng.normal(size=rows)}
        for step in range(3)
    ]
    log = pl.concat(pl.DataFrame(one).with_row_index("episode") for one in steps)
    assert is_near(playout.evaluate(log, "always:1").value, 1)
