"""The step's number as a part of a log's state, and policies with and without it."""

import numpy as np
import polars as pl
import pytest

import playout

LAKE = {"source": "FrozenLake-v1", "horizon": 12}


def deadline(episodes=600):
    """Action 1 pays on the first of two steps and costs on the second, in the same state."""
    step = np.arange(2 * episodes) % 2
    action = np.random.default_rng(0).integers(2, size=len(step))
    columns = {"episode": np.arange(len(step)) // 2, "state": "open", "action": action}
    return pl.DataFrame(columns | {"reward": action * (1 - 2 * step), "probability": 0.5})


def test_a_policy_learned_with_a_clock_brings_it_along(tmp_path, monkeypatch):
    monkeypatch.setattr(playout.Result, "drawings", lambda _: {})
    learned = playout.learn(deadline(), clock=True, seed=0, out=tmp_path)
    table = learned.policy.to_frame()
    assert table.select("state", "clock", "action").rows() == [("open", 0, 1), ("open", 1, 0)]
    for policy in (learned, tmp_path, tmp_path / "policy.csv", table):
        assert playout.evaluate(deadline(), policy).value.mean == pytest.approx(1)
    found = playout.compare(deadline(), [pl.DataFrame({"state": ["OPEN"], "action": 1}), table])
    assert [value.mean for value in found.values] == pytest.approx([0, 1])


def test_policies_under_a_clock():
    log = playout.read_log(deadline(), clock=True)
    assert log[0].states == [("open", 0), ("open", 1)]
    for policy, value in [({"open": 1}, 0), ({("open", 0): 0, ("open", 1): 1}, -1)]:
        assert playout.evaluate(log, policy, clock=True).value.mean == pytest.approx(value)
    assert playout.evaluate(log, lambda state: 1 - state[1]).value.mean == pytest.approx(1)
    table = pl.DataFrame({"clock": [0, 1], "action": [1, 0]})
    assert playout.evaluate(deadline().drop("state"), table).value.mean == pytest.approx(1)


def test_a_recorded_clock_is_not_added_again(tmp_path):
    log = playout.record(
        "Blackjack-v1", "stick:19", clock=True, episodes=50, out=tmp_path / "a.csv"
    )
    for read in (log, playout.read_log(tmp_path / "a.csv", clock=True)):
        assert read.state_space.columns == ("player", "dealer", "ace", "clock")
        assert all([state[3] for state in e.states] == list(range(len(e))) for e in read)
    own = playout.evaluate(log).value.mean
    assert playout.evaluate(log, "stick:19", clock=True).value.mean == pytest.approx(own)


def test_bins_leave_the_clock_alone():
    frame = deadline().with_columns(state=pl.int_range(pl.len()) / pl.len())
    learned = playout.learn(frame, bins="0:1:2", clock=True, holdout=0.2, seed=0)
    recorded = playout.read_log(frame, clock=True)
    assert [learned.policy((0.7, step)) for step in (0, 1)] == [1, 0]
    for log in (frame, recorded):
        assert playout.evaluate(log, learned).value.mean == pytest.approx(1)


def test_a_clock_of_the_logs_own_is_a_part_like_any_other():
    frame = deadline().with_columns(clock=90 - pl.int_range(pl.len()) % 2)
    table = pl.DataFrame({"state": "open", "clock": [90, 89], "action": [1, 0]})
    assert playout.evaluate(frame, table).value.mean == pytest.approx(1)
    with pytest.raises(playout.InputError, match="already has a part called clock"):
        playout.evaluate(frame, table, clock=True)


def test_tables_with_and_without_a_clock_on_an_environment(tmp_path):
    timed = playout.solve(**LAKE, policy=lambda state: 1 + state[1] % 2, clock=True)
    plain = playout.solve(**LAKE, policy=lambda state: 1 + state % 2)
    for name, best in (("timed.csv", timed), ("plain.csv", plain)):
        best.policy.to_frame().write_csv(tmp_path / name)
        for policy in (best, tmp_path / name):
            for clock in (False, True):
                found = playout.solve(**LAKE, policy=policy, clock=clock)
                assert found.value.mean == pytest.approx(best.value.mean)
    down = playout.solve(**LAKE, policy="always:1").value.mean
    for policy in ([1] * 16, dict.fromkeys(range(16), 1), np.ones((16, 12), int)):
        assert playout.solve(**LAKE, policy=policy, clock=True).value.mean == pytest.approx(down)
    assert playout.solve("FrozenLake-v1", timed, horizon=5).value.mean == 0


def test_a_simulators_own_clock_is_not_doubled():
    counter = playout.Simulator(
        lambda rng: (0, 0),
        lambda state, action, rng: ((0, state[1] + 1), action, state[1] == 1),
        actions=2,
        shape=(1, 3),
        columns=["x", "clock"],
    )
    table = pl.DataFrame({"x": 0, "clock": [0, 1], "action": [1, 0]})
    assert playout.evaluate(counter, table, engine="interpreted", episodes=10).value.mean == 1


@pytest.mark.parametrize("clock", [False, True])
def test_guesses_are_counted_with_or_without_a_clock(clock):
    log = deadline(3000).with_columns(state=pl.int_range(pl.len()) % 2)
    table = pl.DataFrame({"state": [0, 1], "action": 0, "visits": [9, 0]})
    for found in (
        playout.evaluate(log, table, clock=clock),
        playout.compare(log, [table, "random"], clock=clock),
    ):
        assert found.diagnostics["guessed_share"] == pytest.approx(0.5, abs=0.02)
        assert found.verdict == "weak"
