"""What exports and spreadsheets do to a log, and honest logs that resemble it."""

import itertools
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import playout

EPISODE, STEP, ROWS = pl.col("episode"), pl.col("step"), np.arange(480)
RNG = np.random.default_rng(0)
WHOLE = pl.DataFrame(
    {"episode": ROWS // 4, "step": ROWS % 4, "state": ROWS % 4}
    | {"action": RNG.integers(2, size=480), "reward": RNG.integers(1, 9, size=480)}
)
EPISODES = list(playout.read_log(WHOLE))
MONDAY = pl.lit(datetime(2024, 1, 1))
TIME = MONDAY + pl.duration(minutes=EPISODE * 12 + STEP * 50)
IRREGULAR = MONDAY + pl.duration(seconds=pl.Series(RNG.integers(1, 900, 480).cumsum()))


def timed(name, time=TIME):
    return WHOLE.with_columns(time.alias(name)).drop("step")


def assert_whole(source, **keywords):
    log = playout.read_log(source, **keywords)
    assert list(log) == EPISODES
    assert not log.cautions


def cautions(source, **keywords):
    return " ".join(doubt.sign for doubt in playout.read_log(source, **keywords).cautions)


def rewards(folder, cells, separator=";", chance="1"):
    rows = [("action", "reward", "probability"), *(("a", cell, chance) for cell in cells)]
    (folder / "log.csv").write_text("".join(separator.join(row) + "\n" for row in rows))
    return playout.read_log(folder / "log.csv", one_step=True).episodes.rewards.tolist()


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["250", "1.250"], ";"),
        (["1.234", "-12.345"], ";"),
        (["5"] * 1500 + ["1.000"], ";"),
        (["12.500", "2500"], ";"),  # as Spanish marks its thousands
        (["250", "1.250"], "\t"),
        (["250", "2.000"], ","),
    ],
)
def test_a_point_that_may_mark_thousands_is_refused(tmp_path, cells, separator):
    with pytest.raises(playout.InputError, match="decimals or thousands"):
        rewards(tmp_path, cells, separator)


@pytest.mark.parametrize(
    ("cells", "separator", "chance", "right"),
    [
        (["1.250", "1.000.000"], ";", "1", [1250, 1e6]),
        (["0.125", "1.250"], ";", "1.000", [0.125, 1.25]),
        (["1.234", "12.5"], ";", "1", [1.234, 12.5]),
        (["$1,250.5", "-$3", "50%"], ";", "1", [1250.5, -3, 0.5]),
        (["1.250", "250.000", "-1"], ",", "1", [1.25, 250, -1]),
        (["1.234", "250"], ",", "1", [1.234, 250]),
    ],
)
def test_a_point_that_other_cells_explain(tmp_path, cells, separator, chance, right):
    assert rewards(tmp_path, cells, separator, chance) == right


@pytest.mark.parametrize(
    "time", [TIME, TIME.cast(pl.String), TIME.dt.epoch("s"), TIME.dt.strftime("%d %b %Y %H:%M")]
)
def test_a_timestamp_orders_rows_that_are_out_of_order(time):
    frame = timed("Created At", time)
    for rows in (frame, frame.reverse(), frame.sample(fraction=1, shuffle=True, seed=0)):
        assert_whole(rows)
    assert list(playout.read_log(frame.reverse(), columns={"step": ""})) != EPISODES


def test_newest_first_with_only_flags():
    frame = timed("timestamp", IRREGULAR).with_columns(terminated=pl.col("state") == 3)
    assert_whole(frame.drop("episode").reverse())
    assert_whole(timed("timestamp").with_columns(frame["terminated"]).drop("episode"))


@pytest.mark.parametrize(
    "frame",
    [
        timed("shipped_on").reverse(),
        timed("time", TIME.dt.time()),  # Some episodes cross midnight, or are out of order.
        timed("turn", STEP).reverse(),
        timed("timestamp")[[1, 0, *range(2, 480)]],
    ],
)
def test_other_times_that_fall_are_never_ok(frame):
    found = playout.evaluate(frame)
    assert found.verdict == "weak"
    assert "--column step=" in " ".join(found.reasons)


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("time", pl.lit(pl.Series(RNG.random(480)))),
        ("time_left", 3 - STEP),
        ("due_date", IRREGULAR.shuffle(0)),
        ("date", TIME.dt.date()),
        ("time", pl.lit("morning")),
        ("timestamp", pl.when(STEP != 2).then(TIME)),
        ("id", EPISODE),
    ],
)
def test_unused_times_that_show_no_fault(name, time):
    assert_whole(timed(name, time))


@pytest.mark.parametrize("time", [TIME.dt.time(), TIME.dt.strftime("%I:%M %p")])
def test_times_of_day_that_may_cross_midnight_are_refused(time):
    frame = WHOLE.with_columns(step=time)
    for rows in (frame, frame.reverse(), frame.sample(fraction=1, shuffle=True, seed=0)):
        with pytest.raises(playout.InputError, match="cross midnight"):
            playout.read_log(rows)
    assert_whole(frame, columns={"step": ""})
    by_day = frame[:200].sample(fraction=1, shuffle=True, seed=0)
    assert list(playout.read_log(by_day)) == EPISODES[:50]


@pytest.mark.parametrize(
    ("name", "reward"), [("Total", 7), ("Grand total:", 7), ("Average", 4), ("Summe", None)]
)
def test_a_row_that_sums_up_is_refused(name, reward):
    rows = WHOLE.select(pl.col("action").cast(pl.String), "reward")
    total = pl.DataFrame({"action": name, "reward": reward or rows["reward"].sum()})
    for frames, row in (([rows, total], 480), ([total, rows], 0)):
        with pytest.raises(playout.InputError, match=f"row {row}, .*Remove the row"):
            playout.read_log(pl.concat(frames), one_step=True)


def test_rows_that_only_resemble_a_total():
    frame = pl.DataFrame({"action": ["mean", "total"] * 11, "reward": [1, -1] * 10 + [1, 1]})
    assert len(playout.read_log(frame, one_step=True)) == 22


@pytest.mark.parametrize(
    "name",
    [
        pl.format("1.{}E+12", EPISODE // 2 + 10000),
        pl.format("1,{}E+15", EPISODE // 2 + 10000),
        EPISODE * 100.0 + 1e18,
        pl.when(EPISODE < 100).then(EPISODE.cast(pl.String)).otherwise(pl.lit("NULL")),
    ],
)
def test_names_that_may_have_merged_episodes(name):
    assert "may have merged" in cautions(WHOLE.with_columns(episode=name).drop("step"))


def test_rounded_names_that_steps_show_to_be_distinct():
    assert_whole(WHOLE.with_columns(episode=pl.format("1.{}E+12", EPISODE + 10000)))


@pytest.mark.parametrize("one_step", [False, True])
@pytest.mark.parametrize(("name", "cells"), [("event_time", IRREGULAR), ("id", pl.int_range(480))])
def test_a_few_rows_that_are_there_twice(name, cells, one_step):
    frame = timed(name, cells)
    assert not cautions(frame, one_step=one_step)
    copied = frame[np.sort([*ROWS, 5, 77, 300])]
    assert "3 of the rows repeat" in cautions(copied, one_step=one_step)


def test_copies_that_a_noisy_reward_shows():
    rng = np.random.default_rng(0)
    frame = WHOLE.drop("step").with_columns(reward=rng.normal(size=480))
    assert "3 of the rows repeat" in cautions(frame[np.sort([*ROWS, 5, 77, 300])])
    own_fee = pl.col("reward").first().over("episode")
    for reward in (own_fee, own_fee * (pl.col("action") + 1), pl.col("reward").round(2)):
        assert not cautions(frame.with_columns(state=0, reward=reward))


def test_events_that_share_a_time_by_chance():
    rng = np.random.default_rng(0)
    for seconds, actions in itertools.product((50, 5000, 500_000), (1, 2)):
        columns = {"action": rng.integers(actions, size=2000), "reward": rng.random(2000) < 0.01}
        frame = pl.DataFrame(columns | {"time": np.sort(rng.integers(seconds, size=2000))})
        assert not cautions(frame, one_step=True)


@pytest.mark.parametrize(
    "step",
    [
        STEP * 0.1,
        TIME,
        pl.duration(hours=STEP),
        MONDAY.dt.date() + pl.duration(weeks=STEP),
        MONDAY.dt.date() + pl.duration(days=STEP + EPISODE),
        pl.date(2023, STEP + 1, 1),
    ],
)
def test_a_gap_in_regular_times(step):
    frame = WHOLE.with_columns(step=step)
    assert_whole(frame)
    assert "row 41" in cautions(frame.filter(pl.int_range(480) != 41))


def test_irregular_times_show_no_gaps():
    assert_whole(WHOLE.with_columns(step=IRREGULAR))


@pytest.mark.parametrize(
    "step",
    [
        MONDAY.dt.date().dt.add_business_days(pl.int_range(480)),
        MONDAY + pl.duration(days=pl.int_range(480) // 7, hours=9 + pl.int_range(480) % 7),
    ],
)
def test_weekends_and_nights_are_read_in_order_and_asked_about(step):
    frame = WHOLE.with_columns(step=step)
    assert list(playout.read_log(frame.reverse())) == EPISODES
    assert playout.evaluate(frame).codes[0] == "perhaps_misread"
    assert_whole(frame, columns={"step": ""})
