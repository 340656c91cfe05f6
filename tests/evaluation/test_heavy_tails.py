"""That every verb allows for heavy tails. How well it does is in stats/test_tails.py."""

import numpy as np
import polars as pl
import pytest

import playout
from playout.results.formats import to_files
from playout.sources.simulator.compiled import CompiledSource
from playout.stats.extremes import Extremes
from playout.stats.tails import Tails

RISKY, SAFE, MILD = ({0: action, 1: action} for action in range(3))


def step(state, action, rng):
    """After a quiet step, pay a cost that has no mean, a light one, or one with no variance."""
    if state == 0:
        return 1, rng.normal(), False
    return 1, -1 - rng.pareto((0.7, 30.0, 1.7)[action]), True


CLAIMS = playout.Simulator(lambda rng: 0, step, 3, shape=2)


def is_withheld(found):
    estimates = [found.value, *found.states.values(), *found.action_values.values()]
    return (
        found.verdict == "weak"
        and all(one.low is None and one.high is None for one in estimates)
        and all(one.low is None for one in found.estimates.values())
        and any("far out at the low end" in reason for reason in found.reasons)
    )


def log_of_claims(size=20_000):
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=size)
    rewards = -1 - rng.pareto(np.where(actions, 30, 0.7))
    columns = {"state": 0, "action": actions, "reward": rewards, "probability": 0.5}
    return pl.DataFrame({"episode": np.arange(size)}).with_columns(**columns)


def test_a_tail_with_no_mean_gets_no_interval():
    found = playout.evaluate(CLAIMS, RISKY, seed=0)
    assert is_withheld(found)
    assert all(point["low"] is None for point in found.curve)


def test_a_milder_tail_widens_the_interval_on_its_own_side(monkeypatch):
    found = playout.evaluate(CLAIMS, MILD, seed=0, workers=1)
    value, exact = found.value, -1 - 1 / 0.7
    assert (found.verdict, value.low < exact < value.high) == ("ok", True)
    assert "heavy_tail" in found.codes
    threaded = playout.evaluate(CLAIMS, MILD, seed=0, workers=2)
    assert to_files(threaded) == to_files(found)
    monkeypatch.setattr(Extremes, "of_episodes", lambda _: Tails())
    plain = playout.evaluate(CLAIMS, MILD, seed=0).value
    assert plain.low - value.low > 10 * abs(value.high - plain.high)


def test_a_given_range_is_believed():
    found = playout.evaluate(CLAIMS, RISKY, episodes=1000, return_range=(-1e12, 10), seed=0)
    assert (found.verdict, found.value.low is None) == ("ok", False)


def test_a_tail_that_only_a_late_state_shows():
    found = playout.evaluate(CLAIMS, RISKY, discount=0, seed=0)
    assert (found.verdict, found.states[1].low) == ("ok", None)
    assert "no interval for states and actions" in " ".join(found.reasons)


def test_a_comparison_uses_only_the_end_that_holds():
    found = playout.compare(CLAIMS, {"safe": SAFE, "mild": MILD, "risky": RISKY}, seed=0)
    assert [value.low is None for value in found.values] == [False, False, True]
    assert [(gap.low is None, gap.high is None) for gap in found.differences] == [
        (False, False),
        (True, True),
    ]
    assert found.verdict == "weak"


def test_a_heavy_loss_can_still_be_beaten():
    def pay(state, action, rng):
        return 0, -1000.0 * action - action * rng.pareto(1.0), True

    simulator = playout.Simulator(lambda rng: 0, pay, 2, shape=1)
    found = playout.compare(simulator, {"a": {0: 1}, "b": {0: 0}}, engine="interpreted", seed=0)
    assert (found.best, found.verdict, found.differences[0].low) == ("b", "weak", None)


def test_the_score_after_learning():
    only = playout.Simulator(lambda rng: 0, lambda s, a, rng: (0, -rng.pareto(0.7), True), 1, 1)
    assert is_withheld(playout.learn(only, episodes=2000, engine="interpreted", seed=0, workers=1))


def test_importance_sampling_heeds_the_tails_of_the_target():
    assert is_withheld(playout.evaluate(CLAIMS, RISKY, behavior="random", seed=0))
    log = log_of_claims()
    assert is_withheld(playout.evaluate(log, {0: 0}))
    assert playout.evaluate(log, {0: 1}).value.low is not None
    compared = playout.compare(log, [{0: 1}, {0: 0}])
    assert (compared.verdict, compared.differences[0].low) == ("weak", None)


@pytest.mark.parametrize("policy", [RISKY, MILD])
def test_a_precision_out_of_reach_ends_the_run(policy, monkeypatch):
    monkeypatch.setitem(vars(CompiledSource.engine), "evaluation_steps", 1_000_000)
    found = playout.evaluate(CLAIMS, policy, precision=1e-4, seed=0)
    assert (found.verdict, found.steps < 10_000_000) == ("weak", True)
    assert "precision_missed" in found.codes
