"""`--time`, by a clock that moves only with play, so that no test depends on the machine."""

from types import SimpleNamespace

import numpy as np
import pytest

import playout
from playout.run import timer


def walk(place, action, rng):
    return place + rng.normal() + action - 0.5, -abs(place), False


def rule(place, edge):
    return int(place < edge)


WALK = playout.Simulator(lambda rng: 0.0, walk, 2)
COINS = playout.Simulator(
    lambda rng: 0, lambda s, a, rng: (rng.integers(3), rng.normal(), False), 2
)
RUNS = {
    "evaluate": lambda **k: playout.evaluate("Blackjack-v1", "stick:19", **k),
    "compare": lambda **k: playout.compare("Blackjack-v1", ["stick:17", "random"], **k),
    "the long run": lambda **k: playout.evaluate(WALK, lambda x: x < 0, average=True, **k),
    "a table": lambda **k: playout.learn("Blackjack-v1", **k),
    "a table with no shape": lambda **k: playout.learn(COINS, horizon=5, tolerance=1e-6, **k),
    "the textbook": lambda **k: playout.learn("Blackjack-v1", "epsilon-greedy", **k),
    "a network": lambda **k: playout.learn(WALK, horizon=20, tolerance=1e-6, **k),
    "tune": lambda **k: playout.tune(
        WALK, rule, {"edge": (-3.0, 3.0)}, horizon=20, tolerance=1e-6, **k
    ),
}


@pytest.fixture
def clock(monkeypatch):
    now, note = SimpleNamespace(seconds=0.0, pace=1e4), timer.Timer.note

    def noting(self, played):
        now.seconds += played.work / now.pace
        note(self, played)

    monkeypatch.setattr(timer, "time", SimpleNamespace(monotonic=lambda: now.seconds))
    monkeypatch.setattr(timer.Timer, "now", property(lambda _: now.seconds))
    monkeypatch.setattr(timer.Timer, "note", noting)
    return now


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_a_run_ends_in_time_and_repeats_at_any_pace(run, clock):
    if run is RUNS["a network"]:  # Its steps cost far more than the others'.
        clock.pace = 3000
    found = run(time="2m", seed=0, workers=1)
    assert found.value.low is not None
    assert 0.9 * 120 < clock.seconds < 1.1 * 120
    clock.pace *= 7
    again = run(time=found.diagnostics["time"], seed=0, workers=2)
    assert (again.value, again.steps, again.curve) == (found.value, found.steps, found.curve)
    np.testing.assert_equal(again.policy.content, found.policy.content)


def test_a_log_is_recorded_for_so_long(clock):
    log = playout.record("Blackjack-v1", "random", time=3, seed=0)
    assert 27_000 < len(log.to_frame()) < 33_000


@pytest.mark.parametrize("given", [{"time": "soon"}, {"time": -5}, {"time": 9, "episodes": 100}])
def test_a_bad_time_is_refused(given):
    with pytest.raises(playout.InputError, match="--time"):
        playout.evaluate("Blackjack-v1", "random", **given)


def test_a_source_that_is_too_slow_does_not_keep_the_user_waiting(clock):
    clock.pace = 100
    with pytest.raises(playout.InputError, match="too short"):
        RUNS["the long run"](time=5, seed=0)
    clock.seconds = 0
    found = RUNS["a network"](time=30, seed=0)
    assert found.verdict == "weak"
    assert clock.seconds < 40
