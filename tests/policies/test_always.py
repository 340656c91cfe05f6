import polars as pl
import pytest

import playout


def solved(policy):
    return playout.solve("Blackjack-v1", policy).value.mean


def test_an_action_by_name_or_number():
    assert (
        solved("always:stick")
        == solved(" Always: STICK")
        == solved("always:0")
        == solved("stick:0")
    )
    assert solved("always:1") == pytest.approx(-1)


@pytest.mark.parametrize("word", ["always:", "always:2", "always:fold"])
def test_an_action_that_the_source_lacks(word):
    with pytest.raises(playout.InputError, match=r"always:ACTION .*0 to 1 \(stick, hit\)"):
        solved(word)


def test_recording_and_reading_it_back():
    log = playout.record("Blackjack-v1", "always:stick", episodes=50, seed=0)
    assert {action for episode in log for action in episode.actions} == {0}
    own = playout.evaluate(log).value.mean
    assert playout.evaluate(log, "always:stick").value.mean == pytest.approx(own)
    assert playout.evaluate(log, "always:hit").verdict == "unanswerable"


@pytest.mark.parametrize("word", ["always:Mail,2", "always:(mail, 2)"])
def test_an_action_of_several_parts(tmp_path, monkeypatch, word):
    monkeypatch.setattr(playout.Result, "drawings", lambda _: {})
    log = pl.DataFrame(
        {"channel": ["mail", "mail", "call"], "size": [1, 2, 2], "reward": [1, 5, 9]}
    )
    options = {"columns": {"action": "channel,size"}, "one_step": True}
    assert playout.evaluate(log, word, out=tmp_path, **options).value.mean == 5
    assert playout.evaluate(log, tmp_path / "policy.csv", **options).value.mean == 5
    assert playout.evaluate(log, tmp_path, **options).value.mean == 5
