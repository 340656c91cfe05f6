"""States that are continuous, text or missing, and the roles that go with them."""

import math

import numpy as np
import polars as pl
import pytest

import playout

ROLES = {"state": "income,town", "adjust": "age"}


def people(rows=400):
    rng = np.random.default_rng(0)
    income = np.where(rng.random(rows) < 0.1, np.nan, rng.uniform(500, 3000, rows).round(2))
    columns = {"income": income, "town": rng.choice(np.array(["Ely", "Rye", None]), rows).tolist()}
    columns |= {"age": rng.integers(20, 80, rows), "action": rng.integers(2, size=rows)}
    return pl.DataFrame(columns | {"reward": rng.normal(size=rows).round(3)}, nan_to_null=True)


@pytest.mark.parametrize(
    "writing",
    [
        {},
        {"null_value": "NA"},
        {"null_value": "#N/A", "separator": ";", "decimal_comma": True},
        {"float_precision": 4, "quote_style": "always"},
    ],
)
def test_a_file_gives_what_its_frame_does(writing, tmp_path):
    people().write_csv(tmp_path / "log.csv", **writing)
    logs = [
        playout.read_log(one, columns=ROLES, one_step=True)
        for one in (people(), tmp_path / "log.csv")
    ]
    assert logs[0].to_frame().equals(logs[1].to_frame())
    assert logs[1].to_frame().select(people().columns).equals(people())


@pytest.mark.parametrize(
    ("number", "date"),
    [("{:,.2f}", "%d/%m/%Y"), ("$ {:,.2f}", "%b %d, %Y"), ("{:_.2f} €", "%d.%m.%Y")],
)
def test_amounts_and_dates_as_people_write_them(number, date):
    plain = people().drop_nulls().with_columns(on=pl.col("age").cast(pl.Date))
    amounts = [number.format(one).replace("_", " ") for one in plain["income"]]
    written = plain.with_columns(income=pl.Series(amounts), on=pl.col("on").dt.strftime(date))
    roles = {"state": "income", "adjust": "on"}
    logs = [playout.read_log(one, columns=roles, one_step=True) for one in (plain, written)]
    assert logs[0].to_frame().equals(logs[1].to_frame())


def test_a_policy_sees_each_rows_own_state_and_nothing_else():
    asked = set()

    def policy(state):
        income, town = state
        asked.add((None if math.isnan(income) else income, town))
        return int(income > 1000)

    found = playout.evaluate(people(), policy, columns=ROLES, one_step=True)
    assert asked == set(people().select("income", "town").rows())
    assert (found.diagnostics["probabilities"], len(found.states)) == ("fitted", 0)


@pytest.mark.parametrize(("others", "read"), [(["low", "high"], None), (["EU", "APAC"], "NA")])
def test_na_is_missing_except_among_codes(others, read):
    log = pl.DataFrame({"state": [*others, "NA"], "action": 0, "reward": 1})
    assert playout.read_log(log, one_step=True)[2].states == [read]


@pytest.mark.parametrize(
    ("change", "columns", "message"),
    [
        (pl.lit("NA").alias("action"), {}, "column action: 'NA' is missing"),
        (pl.col("income").cast(pl.String).shift(fill_value="lots"), {}, "'lots' is not a number"),
        (pl.col("income").fill_null(math.inf), {}, "not a finite number"),
        (pl.lit("0|2").alias("allowed"), {"allowed": "allowed"}, "does not hold the row's action"),
        (pl.col("age"), {"adjust": "age", "reward": "age"}, "known before the action"),
    ],
)
def test_what_is_refused(change, columns, message):
    with pytest.raises(playout.InputError, match=message):
        playout.read_log(people().with_columns(change), columns=ROLES | columns, one_step=True)


@pytest.mark.parametrize(
    "cells", [["a|b", " B | c"], [["a", "b"], ["b", "c"]], ["['a', 'b']", "['b' 'c']"]]
)
def test_allowed_actions_in_their_spellings(cells):
    log = pl.DataFrame({"state": [1, 2], "action": ["a", "b"], "reward": 0, "allowed": cells})
    assert playout.read_log(log, one_step=True).to_frame()["allowed"].to_list() == ["a|b", "b|c"]
    with pytest.raises(playout.InputError, match="takes action a, which is not legal"):
        playout.evaluate(log, "always:a", one_step=True)


def test_an_episode_stays_in_its_group():
    log = pl.DataFrame({"episode": [0, 0, 1], "ward": [1, 2, 2], "action": 0, "reward": 0})
    with pytest.raises(playout.InputError, match="row 1, column ward"):
        playout.read_log(log, columns={"group": "ward"})


def test_the_players_value_needs_no_discrete_actions():
    log = playout.record("Pendulum-v1", "random", episodes=60, seed=0)
    found = playout.evaluate(log)
    assert found.value.mean == pytest.approx(np.mean([sum(one.rewards) for one in log]))


@pytest.mark.parametrize("role", ["state", "adjust"])
@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S+02:00", "%d/%m/%Y %I:%M %p", "%H:%M", "%s"]
)
def test_a_time_counts_by_its_time_of_day(role, spelling):
    minutes = np.random.default_rng(0).permutation(5 * 24 * 60)[:400]
    times = pl.Series(np.datetime64("2025-01-13", "us") + minutes.astype("timedelta64[m]"))
    frame = people().with_columns(called_at=times.dt.strftime(spelling))
    log = playout.read_log(frame, columns={role: "called_at"}, one_step=True)
    assert log.to_frame()["called_at (hour)"].to_numpy() == pytest.approx(minutes / 60 % 24)


def test_five_hundred_columns_are_adjusted_for():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(60, 500)))
    log = frame.with_columns(action=rng.integers(2, size=60)).with_columns(reward="action")
    found = playout.evaluate(log, "always:1", one_step=True, columns={"adjust": frame.columns})
    assert found.value.mean == pytest.approx(1, abs=0.2)
