"""Sampling weights: every figure is the population's."""

import numpy as np
import polars as pl
import pytest
from cohorts import ARMS
from scipy.special import expit
from toys import z_bound

import playout

ROLES = {"weight": "stands_for"}


def is_near(found, truth):
    return abs(found.mean - truth) < z_bound(20) * found.stderr


def survey(rows=5000, sway=0.0):
    """A fifth of the population lives in town, where treating gains 1. Elsewhere it loses 1."""
    rng = np.random.default_rng(0)
    town = rng.random(rows) < 0.8
    action = 1 * (rng.random(rows) < 0.5 + sway * town)
    reward = action * np.where(town, 1, -1) + rng.normal(size=rows)
    return pl.DataFrame({"action": action, "reward": reward, "stands_for": np.where(town, 1, 16)})


def test_treating_loses_in_the_population():
    found = playout.compare(survey(), ARMS, one_step=True, columns=ROLES)
    assert (found.verdict, found.best) == ("ok", "always:0")
    assert is_near(found.differences[0], -0.6)
    assert is_near(found.estimates["model"], 0)
    assert all(map(is_near, found.action_values.values(), [0, -0.6]))


@pytest.mark.parametrize("policy", [None, "always:1"])
@pytest.mark.parametrize("estimator", ["weighted", "ordinary"])
def test_whole_weights_give_the_figures_of_repeated_episodes(policy, estimator):
    rng, episodes = np.random.default_rng(0), 400
    episode, times = np.arange(3 * episodes) // 3, rng.integers(1, 6, episodes)
    state, action = rng.integers(2, size=(2, 3 * episodes))
    columns = {"episode": episode, "step": np.arange(3 * episodes) % 3, "action": action}
    columns |= {"state": state + (times[episode] > 3), "stands_for": times[episode]}
    log = pl.DataFrame(columns | {"reward": action * times[episode] + rng.random(3 * episodes)})
    weighted, repeated = (
        playout.evaluate(
            log, policy, estimator=estimator, behavior="random", columns={role: "stands_for"}
        )
        for role in ("weight", "count")
    )
    for table in ("estimates", "states", "action_values"):
        for key, found in getattr(repeated, table).items():
            if key != "doubly-robust":  # Its folds differ.
                assert getattr(weighted, table)[key].mean == pytest.approx(found.mean)
    assert is_near(weighted.value, repeated.value.mean)
    assert weighted.value.stderr > repeated.value.stderr
    assert weighted.diagnostics["player_value"] == pytest.approx(
        repeated.diagnostics["player_value"]
    )
    if policy is None:
        medians = (one.distribution.quantile(0.5).mean for one in (weighted, repeated))
        assert next(medians) == pytest.approx(next(medians), rel=0.02)


@pytest.mark.parametrize("logged", [False, True])
def test_a_sample_that_was_drawn_by_its_outcome(logged):
    """Every click is kept, and one in twenty of the rest."""
    rng, rows = np.random.default_rng(0), 60_000
    x = rng.normal(size=rows)
    chance = np.full(rows, 0.5) if logged else expit(x)
    action, rates = rng.random(rows) < chance, expit([x - 5, x - 3])
    click = rng.random(rows) < np.where(action, rates[1], rates[0])
    columns = {"x": x, "action": 1 * action, "reward": 1 * click}
    columns |= {"stands_for": np.where(click, 1, 20)} | ({"probability": chance} if logged else {})
    log = pl.DataFrame(columns).filter(click | (rng.random(rows) < 0.05))
    found = playout.compare(log, ARMS, one_step=True, columns=ROLES | {"adjust": "x"})
    assert found.verdict == "ok"
    assert all(map(is_near, found.values, rates.mean(axis=1)))


def test_a_stratum_that_sways_the_action_must_be_adjusted_for():
    log = survey(sway=0.3)
    found = playout.compare(log, ARMS, one_step=True, columns=ROLES)
    assert found.verdict == "weak"
    assert "confounded_strata" in found.codes
    log = log.with_columns(town=pl.col("stands_for") == 1)
    found = playout.compare(log, ARMS, one_step=True, columns=ROLES | {"adjust": "town"})
    assert found.verdict == "ok"
    assert is_near(found.differences[0], -0.6)
