"""Columns under other libraries' names, and columns that only look like them."""

import numpy as np
import polars as pl
import pytest

import playout


def played(episodes=300, limit=3):
    """Each step pays 1 and ends the episode one time in four; the rest are cut at the limit."""
    rng, rows = np.random.default_rng(1), []
    for episode in range(episodes):
        for step in range(limit):
            ends = bool(rng.random() < 0.25)
            cut = step == limit - 1 and not ends
            rows.append((episode, step, step, int(rng.integers(2)), 1.0, 0.5, ends, cut))
            if ends:
                break
    names = "episode step state action reward probability terminated truncated"
    return pl.DataFrame(rows, schema=names.split(), orient="row")


OWN = played()
EPISODES = list(playout.read_log(OWN))
DONE = pl.col("terminated") | pl.col("truncated")
NEXT = pl.col("state") + 1
LOG_P = pl.col("probability").log()


def subscribers():
    """The log stops at a random time, and then `left` is false on an episode's last row."""
    rng, rows = np.random.default_rng(2), []
    for user in range(200):
        months, left = int(rng.integers(1, 9)), rng.random() < 0.5
        rows += [(user, 0, m % 2, 10, bool(left and m == months - 1)) for m in range(months)]
    return pl.DataFrame(rows, schema=["episode", "state", "action", "reward", "left"], orient="row")


@pytest.mark.parametrize(
    "columns",
    [
        {"Terminal": "terminated", "Time Out": "truncated", "Obs": "state"},
        {"terminals": "terminated", "timeouts": "truncated", "observations": "state"}
        | {"next_observations": NEXT, "infos/action_log_probs": LOG_P},
        {"terminations": "terminated", "truncations": "truncated", "states": "state"},
        {"dones": DONE, "timeouts": "truncated", "observations": "state"},
        {"done": DONE, "TimeLimit.truncated": "truncated", "state": "state"},
        {"done": DONE, "terminated": "terminated", "state": "state"},
        {"episode_terminals": DONE, "terminals": "terminated", "observation": "state"},
        {"episode_starts": pl.col("step") == 0, "terminated": "terminated", "obs_0": "state"},
        {"EpisodeID": "episode", "done": "terminated", "state": "state"},
    ],
)
def test_the_usual_names(columns):
    chances = {} if "infos/action_log_probs" in columns else {"action_prob": "probability"}
    frame = OWN.select(actions="action", rewards="reward", **chances, **columns)
    log = playout.read_log(frame)
    assert list(log) == EPISODES
    assert not log.cautions


def test_rllib_rows_in_any_order():
    frame = OWN.select(
        eps_id="episode",
        t="step",
        obs="state",
        new_obs=NEXT,
        actions="action",
        prev_actions=0,
        rewards="reward",
        dones=DONE,
        terminateds="terminated",
        truncateds="truncated",
        action_logp=LOG_P,
    )
    assert list(playout.read_log(frame.sample(fraction=1, shuffle=True, seed=0))) == EPISODES


def test_next_state_in_camel_case():
    log = playout.read_log(OWN.select("state", "action", "reward", NextState=NEXT))
    assert list(map(len, log)) == list(map(len, EPISODES))


def test_done_leaves_the_unfinished_cut():
    frame = subscribers()
    found = playout.evaluate(frame.rename({"left": "done"}))
    assert (found.truncated, found.verdict) == (200 - frame["left"].sum(), "weak")


def test_a_done_that_was_named_is_true_at_cuts_too():
    frame = OWN.with_columns(done=DONE).drop("terminated")
    assert list(playout.read_log(frame, columns={"terminated": "done"})) == EPISODES


@pytest.mark.parametrize(
    "cells",
    [
        {"timeout": 30},
        {"terminal": pl.int_range(pl.len()) % 5},
        {"t": pl.int_range(pl.len()).hash() % 40},
        {"t": pl.col("action")},
        {"steps": "many"},
        {"cost": 7, "obs": 3, "prob": 1 / 3},
        {"action_probs": [0.5, 0.5]},
        {"weekend": pl.int_range(pl.len()) % 7 > 4},
    ],
)
def test_a_column_that_only_has_the_name_is_left_alone(cells):
    plain = OWN.select("episode", "state", "action", "reward")
    extra = {n: cell if isinstance(cell, pl.Expr) else pl.lit(cell) for n, cell in cells.items()}
    log = playout.read_log(plain.with_columns(**extra))
    assert list(log) == list(playout.read_log(plain))
    assert not log.cautions


def test_a_flag_that_is_true_within_episodes_is_asked_about():
    plain = OWN.select("episode", "state", "action", "reward")
    frame = plain.with_columns(done=pl.int_range(pl.len()).hash() % 2)
    with pytest.raises(
        playout.InputError, match="if done marks no ends, pass --column terminated="
    ):
        playout.read_log(frame)
    log = playout.read_log(frame, columns={"terminated": ""})
    assert list(log) == list(playout.read_log(plain))


@pytest.mark.parametrize("name", ["t", "done", "timeout", "cost", "eps_id"])
def test_a_state_may_have_such_a_name(name):
    frame = OWN.with_columns(pl.col("state") % 2)
    expected, renamed = list(playout.read_log(frame)), frame.rename({"state": name})
    assert list(playout.read_log(renamed)) == expected  # as `record` lays it out
    bare = renamed.select("episode", name, "action", "reward")
    assert playout.read_log(bare, columns={"state": name})[0].states == expected[0].states
    table = pl.DataFrame({name: [0, 1], "action": 0})
    assert set(playout.evaluate(bare, table).states) == {0, 1}


def test_episode_ids_that_start_again_leave_the_ends_to_the_flags():
    frame = OWN.with_columns(pl.col("episode") % 100).rename({"episode": "episode_id"})
    assert list(playout.read_log(frame)) == EPISODES


@pytest.mark.parametrize(
    "mark", [pl.col("left"), ~pl.col("left"), pl.when("left").then(pl.lit("x"))]
)
def test_an_unknown_flag_on_last_rows_is_named(mark):
    frame = subscribers().with_columns(left=mark)
    found = playout.evaluate(frame)
    assert found.verdict == "weak"
    assert "--column terminated=left" in " ".join(found.reasons)
    assert playout.evaluate(frame, columns={"truncated": ""}).verdict == "ok"


@pytest.mark.parametrize("flag", ["terminated", "truncated"])
def test_an_unknown_flag_may_be_of_either_kind(flag):
    found = playout.evaluate(OWN.select("episode", "state", "action", "reward", mark=flag))
    assert found.verdict == "weak"
    assert "The column mark was not used" in " ".join(found.reasons)


@pytest.mark.parametrize("state", [pl.col("state"), pl.lit(0)])
def test_an_unknown_flag_for_cuts_is_named(state):
    frame = OWN.select("action", "reward", "terminated", state=state, bell="truncated")
    found = playout.evaluate(frame)
    assert found.verdict == "weak"
    assert "--column truncated=bell" in " ".join(found.reasons)


def test_a_few_cuts_and_several_kinds_of_cut_are_asked_about():
    plain = OWN.select("episode", "state", "action", "reward")
    rare = plain.with_columns(gone=OWN["terminated"] & (OWN["episode"] < 3))
    why = pl.when("truncated").then(pl.col("episode") % 2)
    for frame in (rare, OWN.select("state", "action", "reward", "terminated", why=why)):
        assert playout.evaluate(frame).codes[0] == "perhaps_misread"
        assert not playout.read_log(frame, columns={"truncated": ""}).cautions


def test_costs_with_no_state(tmp_path):
    rng = np.random.default_rng(0)
    arms = rng.integers(3, size=900)
    frame = pl.DataFrame({"action": arms, "cost": np.array([4.0, 1.0, 6.0])[arms]})
    learned = playout.learn(frame, one_step=True, seed=0, out=tmp_path / "run")
    assert learned.policy.to_frame()["action"].to_list() == [1]
    (tmp_path / "last.csv").write_text("action\n2\n")
    for policy, value in [(tmp_path / "run", -1), ("always:0", -4), (tmp_path / "last.csv", -6)]:
        assert playout.evaluate(frame, policy, one_step=True).value.mean == pytest.approx(value)
    both = frame.with_columns(reward=1, paid="cost")
    assert playout.read_log(both, one_step=True)[0].rewards == [1]
    named = playout.read_log(both, one_step=True, columns={"cost": "paid"})
    assert named[0].rewards == [-frame["cost"][0]]
    net = playout.read_log(both, one_step=True, columns={"cost": "paid", "reward": "reward"})
    assert net[0].rewards == [1 - frame["cost"][0]]


def test_a_state_under_another_name_is_not_passed_over():
    rng = np.random.default_rng(0)
    ill = rng.integers(2, size=2000)
    drug = rng.random(2000) < 0.2 + 0.6 * ill
    frame = pl.DataFrame({"ill": ill, "action": drug, "reward": rng.normal(drug - 5 * ill)})
    found = playout.evaluate(frame, "always:1", one_step=True)
    assert found.verdict == "weak"
    assert "depends on ill" in " ".join(found.reasons)
    with pytest.raises(playout.InputError, match=r"It has ill.*--column state=NAME"):
        playout.evaluate(frame, lambda state: state, one_step=True)
    unrelated = frame.with_columns(ill=pl.col("ill").shuffle(0), id=pl.int_range(2000))
    assert playout.evaluate(unrelated, "always:1", one_step=True).verdict == "ok"


@pytest.mark.parametrize("dropped", [[], ["probability"]])
def test_the_recorded_layout_gives_the_state_under_any_names(dropped):
    frame = playout.record("Blackjack-v1", "random", episodes=50, seed=0).to_frame().drop(dropped)
    other = frame.rename({"player": "a", "dealer": "b", "ace": "c"})
    assert list(playout.read_log(other)) == list(playout.read_log(frame))


def test_blackjacks_columns_are_found_in_any_layout_and_letter_case():
    frame = playout.record("Blackjack-v1", "random", episodes=50, seed=0).to_frame()
    typed = playout.read_log(frame.select(reversed(frame.columns)).rename(str.title))
    assert typed.state_space.columns == ("player", "dealer", "ace")
    assert list(typed) == list(playout.read_log(frame))


@pytest.mark.parametrize("role", ["probability", "step", "truncated"])
def test_a_recorded_column_that_is_switched_off_does_not_join_the_state(role):
    log = playout.read_log(OWN.rename({"state": "level"}), columns={role: ""})
    assert log.state_space.columns == ("level",)


def test_a_usual_name_settles_the_state_in_a_layout_like_playouts():
    frame = OWN.drop("probability").rename({"state": "obs"})
    frame.insert_column(3, pl.lit(7).alias("seed"))
    assert playout.read_log(frame).state_space.columns == ("obs",)
