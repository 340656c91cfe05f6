"""Reading sampling weights, counts, and the rewards that drop-outs never got."""

import numpy as np
import polars as pl
import pytest

import playout
from playout import InputError

TABLE = pl.DataFrame({"action": list("aabb"), "reward": [0, 1, 0, 1], "n": [900, 100, 850, 150]})
VISITS = pl.DataFrame(
    {"episode": [1, 1, 2, 3, 3], "state": [0, 1, 0, 0, 1], "action": 0, "reward": [1, 2, 3, 4, 5]}
)


def survey(name):
    rng = np.random.default_rng(0)
    columns = {"action": rng.integers(2, size=300), "reward": rng.normal(size=300)}
    return pl.DataFrame(columns | {name: rng.choice([1, 16], 300)})


def test_a_table_of_counts_gives_the_answer_of_its_rows_written_out():
    full = TABLE[np.repeat(np.arange(4), TABLE["n"])].drop("n")
    counted = playout.evaluate(TABLE, "always:b", one_step=True, columns={"count": "n"})
    assert counted.value == playout.evaluate(full, "always:b", one_step=True).value
    assert counted.value.mean == pytest.approx(0.15, abs=0.001)
    assert (counted.verdict, counted.episodes) == ("ok", 2000)


def test_a_count_may_have_its_thousands_marked():
    table = TABLE.with_columns(n=pl.Series(["1,250", "7", "12,000", "0"]))
    assert len(playout.read_log(table, one_step=True, columns={"count": "n"})) == 13_257
    assert "--column count=n" in playout.read_log(table, one_step=True).cautions[0].mend


def test_the_counts_of_a_cross_table_are_asked_about_under_any_name():
    assert (
        "--column count=seen"
        in playout.read_log(TABLE.rename({"n": "seen"}), one_step=True).cautions[0].mend
    )
    assert not playout.read_log(survey("seen"), one_step=True).cautions


def test_daily_counts_do_not_look_like_a_player_who_changes():
    days = pl.concat([TABLE.with_columns(step=day) for day in range(3)])
    assert playout.evaluate(days, "always:b", one_step=True, columns={"count": "n"}).verdict == "ok"


def test_whole_episodes_are_repeated_with_their_weights_and_groups():
    frame = VISITS.with_columns(
        n=pl.Series([2, 2, 0, None, 1]), w=pl.Series([0.5, None, 1, 3, 3]), site=pl.col("episode")
    )
    log = playout.read_log(frame, columns={"count": "n", "weight": "w", "group": "site"})
    assert [episode.rewards for episode in log] == [[1, 2], [1, 2], [4, 5]]
    assert (log.weights.tolist(), log.groups.tolist()) == ([0.5, 0.5, 3], [0, 0, 2])
    assert log.select(np.array([False, True, True])).weights.tolist() == [0.5, 3]
    assert log.cut_at(1).part(slice(2, 3)).weights.tolist() == [3]
    assert playout.read_log(log.to_frame()).weights.tolist() == [0.5, 0.5, 3]


@pytest.mark.parametrize("columns", [{}, {"adjust": "sampling_weight"}])
def test_a_sampling_weight_is_found_by_its_name(columns):
    frame = survey("Sampling Weight")
    log = playout.read_log(frame, one_step=True, columns=columns)
    assert log.weights.tolist() == frame["Sampling Weight"].to_list()


@pytest.mark.parametrize(
    ("name", "role"),
    [("weight", "weight"), ("final_wt", "weight"), ("count", "count"), ("users", "count")],
)
def test_a_column_that_may_be_a_weight_or_a_count_is_asked_about(name, role):
    def evaluate(**columns):
        return playout.evaluate(survey(name), "always:1", one_step=True, columns=columns)

    doubted = evaluate()
    assert doubted.verdict == "weak"
    assert f"--column {role}={name}" in str(doubted)
    assert "ignore" not in str(doubted)
    assert evaluate(**{role: None}).verdict == "ok"
    for other in ("state", "adjust"):
        log = playout.read_log(survey(name), one_step=True, columns={other: name})
        assert (log.weights, len(log), log.cautions) == (None, 300, ())


@pytest.mark.parametrize(
    ("role", "cells", "message"),
    [
        ("weight", [1, 1, -2, 1, 1], "row 2, column x: '-2' is negative"),
        ("weight", [1, 1, None, 1, 1], "row 2, column x: the cell is empty"),
        ("weight", [1, 1, np.inf, 1, 1], "row 2, column x: 'inf' is not a finite number"),
        ("weight", [1, 2, 1, 1, 1], "row 0, column x: .* Give each episode one weight"),
        ("weight", [0, 0, 0, 0, 0], "Every episode"),
        ("count", [1, 1, 2.5, 1, 1], "row 2, column x: .* --column weight=x"),
        ("count", [1, 1, 1e15, 1, 1], "the limit is"),
    ],
)
def test_bad_weights_and_counts_are_refused(role, cells, message):
    with pytest.raises(InputError, match=message):
        playout.read_log(VISITS.with_columns(x=pl.Series(cells, dtype=float)), columns={role: "x"})


@pytest.mark.parametrize("empty", [None, "NA"])
@pytest.mark.parametrize("one_step", [False, True])
def test_only_a_drop_out_may_lack_its_last_reward(empty, one_step):
    frame = VISITS.with_columns(reward=pl.Series(["1", "2", empty, "4", "5"]))
    with pytest.raises(InputError, match=r"row 2, column reward: .* `truncated`"):
        playout.read_log(frame, one_step=one_step)
    frame = frame.with_columns(truncated=pl.col("episode") == 2)
    log = playout.read_log(frame, one_step=one_step)
    assert log.unrewarded.tolist() == log.cut.tolist()
    assert log.to_frame()["reward"].to_list() == [1, 2, None, 4, 5]


@pytest.mark.parametrize("method", ["auto", "off-policy"])
def test_counted_episodes_teach_what_they_do_when_written_out(method):
    played = playout.record("Blackjack-v1", "random", episodes=3000, seed=0).to_frame()
    counted = played.with_columns(n=pl.col("episode") % 3 + 1)
    copies = [
        counted.filter(pl.col("n") > copy).with_columns(episode=pl.col("episode") * 3 + copy)
        for copy in range(3)
    ]
    full = playout.learn(pl.concat(copies).drop("n"), method, seed=0)
    found = playout.learn(counted, method, columns={"count": "n"}, seed=0)
    assert (found.value, found.gain) == (full.value, full.gain)
    assert found.policy.to_frame().equals(full.policy.to_frame())


def test_rates_with_their_counts_are_refused():
    rng = np.random.default_rng(0)
    users = rng.integers(200, 900, 40)
    rates = {"action": np.arange(40) % 2, "reward": rng.binomial(users, 0.1) / users, "n": users}
    with pytest.raises(playout.InputError, match="looks like a rate"):
        playout.read_log(pl.DataFrame(rates), one_step=True, columns={"count": "n"})
