"""`explain` against arithmetic done by hand, and against the estimators."""

import polars as pl
import pytest
from toys import log_of
from typer.testing import CliRunner

import playout
from playout.cli.commands import app

LOOPING = log_of(
    [("a", "x", 1, 0.5), ("b", "y", 2, 0.25), ("a", "x", 4, 0.5)], [("a", "y", 8, 0.5)]
)


def test_first_visits_by_hand():
    steps = playout.explain(LOOPING, discount=0.5).to_frame()
    assert steps.drop("episode", "step", "action", "reward").rows() == [
        ("a", 3.0, True, 1, None, 3.0),
        ("b", 4.0, True, 1, None, 4.0),
        ("a", 4.0, False, 1, 3.0, 3.0),
        ("a", 8.0, True, 2, 3.0, 5.5),
    ]


def test_weights_by_hand():
    policy = {"a": {"x": 0.75, "y": 0.25}, "b": "y"}
    steps = playout.explain(LOOPING, policy).to_frame()
    assert steps["ratio"].to_list() == pytest.approx([1.5, 4, 1.5, 0.5])
    assert steps["W"].to_list() == pytest.approx([9, 6, 1.5, 0.5])
    assert steps["C"].to_list() == pytest.approx([9, 6, 9, 9.5])
    assert steps["after"][-1] == pytest.approx((9 * 7 + 0.5 * 8) / 9.5)


@pytest.mark.parametrize("visits", ["first", "every"])
@pytest.mark.parametrize("policy", [None, lambda cell: [0.1, 0.4, 0.4, 0.1]])
def test_the_last_values_are_the_estimators(policy, visits):
    log = playout.record("FrozenLake-v1", "random", episodes=300, seed=0)
    asked = {"discount": 0.9, "visits": visits}
    steps = playout.explain(log, policy, episodes=300, **asked).to_frame()
    found = playout.evaluate(log, policy, **asked).states
    last = steps.group_by("state").last()
    assert last["after"].max() > 0
    assert dict(last.select("state", "after").rows()) == pytest.approx(
        {state: one.mean for state, one in found.items()}
    )
    assert dict(last.select("state", "count").rows()) == {s: e.visits for s, e in found.items()}


def test_a_source_gives_the_episodes_that_record_does():
    log = playout.record("Blackjack-v1", "random", episodes=40, seed=1)
    played = playout.explain("Blackjack-v1", "stick:17", behavior="random", episodes=40, seed=1)
    assert played.to_frame().equals(playout.explain(log, "stick:17", episodes=40).to_frame())


def test_the_command_prints_weights_only_for_another_policy():
    line = "explain Blackjack-v1 --policy stick:17 --episodes 2 --seed 1"
    own, other = (CliRunner().invoke(app, line + more) for more in ("", " --behavior random"))
    assert (own.exit_code, other.exit_code, own.stdout.count("Episode ")) == (0, 0, 2)
    assert ("ratio  W  C" in own.stdout, "ratio  W  C" in other.stdout) == (False, True)


def test_a_cut_episode_says_so():
    assert "cut short" in str(playout.explain("CliffWalking-v1", "always:up", horizon=3))


@pytest.mark.parametrize(
    ("source", "keywords", "mend"),
    [
        ("CliffWalking-v1", {"policy": "always:up"}, "--horizon"),
        ("CartPole-v1", {}, "--bins"),
        ("Blackjack-v1", {"one_step": True}, "`explain`"),
        ("Blackjack-v1", {"policy": {(4, 1, 0): 0}, "behavior": "random"}, "no entry"),
        (LOOPING.with_columns(n=pl.lit(2)), {"columns": {"weight": "n"}}, "--column weight="),
    ],
)
def test_what_cannot_be_explained_names_the_mend(source, keywords, mend):
    with pytest.raises(playout.InputError, match=mend):
        playout.explain(source, **keywords, seed=0)
