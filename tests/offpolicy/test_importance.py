import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import assert_agrees, log_of, random_problem, z_bound
from twins import sampling_estimates

import playout
from playout.offpolicy import log_prediction

SAMPLING = ["ordinary", "weighted", "per-decision", "weighted-per-decision", "discounting-aware"]
TARGET = {0: {0: 1.0}, 1: {0: 0.25, 1: 0.75}}

steps = st.tuples(
    st.integers(0, 1), st.integers(0, 1), st.integers(-5, 5), st.sampled_from([0.2, 0.5, 1.0])
)
episodes = st.lists(st.lists(steps, min_size=1, max_size=5), min_size=1, max_size=6).map(
    lambda played: [*played, [(0, 0, 1, 0.5)]]
)


def means(result, names=SAMPLING):
    return [result.estimates[name].mean for name in names]


def ratio(step):
    return TARGET[step[0]].get(step[1], 0) / step[3]


@given(episodes, st.sampled_from([0.0, 0.5, 1.0]), st.sampled_from([1, 4, 1000]))
def test_estimators_match_their_formulas_in_batches_of_any_size(played, discount, batch):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log_prediction, "BATCH_STEPS", batch)
        found = playout.evaluate(log_of(*played), TARGET, discount=discount, workers=2)
    expected = sampling_estimates([[(ratio(s), s[2]) for s in e] for e in played], discount)
    assert means(found) == pytest.approx([expected[name] for name in SAMPLING], abs=1e-9)


@given(
    episodes,
    st.sampled_from(["first", "every"]),
    st.sampled_from(["ordinary", "weighted"]),
    st.sampled_from([1, 1000]),
)
def test_state_and_action_values_match_their_formulas(played, visits, estimator, batch):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log_prediction, "BATCH_STEPS", batch)
        found = playout.evaluate(log_of(*played), TARGET, visits=visits, estimator=estimator)
    for values, own, key in (
        (found.states, 0, lambda s: s[0]),
        (found.action_values, 1, lambda s: s[:2]),
    ):
        seen = {}
        for episode in played:
            for t, step in enumerate(episode):
                if visits == "every" or key(step) not in map(key, episode[:t]):
                    weight = np.prod([ratio(later) for later in episode[t + own :]])
                    seen.setdefault(key(step), []).append((weight, sum(s[2] for s in episode[t:])))
        expected = {
            name: weights @ returns / (weights.sum() if estimator == "weighted" else len(weights))
            for name, (weights, returns) in (
                (name, np.array(rows).T) for name, rows in seen.items()
            )
            if weights.any()
        }
        assert {name: value.mean for name, value in values.items()} == pytest.approx(
            expected, abs=1e-9
        )


def test_an_ended_episode_keeps_its_weight():
    log = log_of([("a", "x", 4, 0.25)], [("b", "x", 2, 0.5), ("a", "x", 6, 0.5)])
    found = playout.evaluate(log, {"a": "x", "b": {"x": 0.5, "y": 0.5}})
    assert means(found) == pytest.approx([16, 16 / 3, 15, 18 / 5 + 2, 16])
    assert (found.verdict, found.diagnostics["unsupported"]) == ("weak", [["b", "y"]])


def test_an_actions_value_leaves_out_its_own_ratio():
    found = playout.evaluate(log_of([(0, 0, 1, 0.5)]), lambda _: 0, estimator="ordinary")
    assert (found.states[0].mean, found.action_values[0, 0].mean) == pytest.approx((2, 1))


def test_the_ratio_is_that_of_the_logged_action():
    found = playout.evaluate(log_of([(0, 0, 1, 0.5)]), lambda _: [0.1, 0.9])
    assert found.estimates["ordinary"].mean == pytest.approx(0.2)


@pytest.mark.parametrize(("chance", "target"), [(0.5, [1, 0]), (1.0, [0.5, 0.5])])
def test_weights_live_in_log_space(chance, target):
    episode = [(0, 0, int(step == 1099), chance) for step in range(1100)]
    found = playout.evaluate(log_of(episode, episode), lambda _: target)
    assert means(found, ["weighted", "weighted-per-decision"]) == pytest.approx([1, 1])
    assert found.states[0].mean == pytest.approx(1)
    assert found.verdict != "ok"
    assert found.to_json()


def test_a_target_that_is_the_player_gives_the_plain_mean():
    log = playout.record(random_problem(0), "random", episodes=300, engine="table", seed=0)
    plain = np.mean([np.polyval(episode.rewards[::-1], 0.9) for episode in log])
    for policy in ("random", None):
        found = playout.evaluate(log, policy, discount=0.9)
        assert [found.value.mean, *means(found)] == pytest.approx([plain] * 6)
        assert found.verdict == "ok"


def test_a_shift_of_every_return_moves_the_answer_and_keeps_its_width():
    log = playout.record("Blackjack-v1", "stick:20", epsilon=0.4, episodes=3000, seed=0).to_frame()
    shifted = log.with_columns(pl.col("reward") + 100 * pl.col("terminated"))
    before, after = (playout.evaluate(frame, "stick:17") for frame in (log, shifted))
    figures = [
        (r.value.mean, r.value.low, r.value.high, *means(r, ["weighted"])) for r in (before, after)
    ]
    assert np.subtract(figures[1], figures[0]) == pytest.approx([100] * 4, abs=1e-6)


def test_a_log_that_cannot_tell():
    found = playout.evaluate(
        log_of(*[[("cart", "wait", n % 2, 1.0)] for n in range(30)]), {"cart": "coupon"}
    )
    assert (found.verdict, found.value.mean) == ("unanswerable", None)
    assert {estimate.mean for estimate in found.estimates.values()} == {None}
    assert "coupon in state cart" in " ".join(found.reasons)


def test_one_heavy_episode():
    found = playout.evaluate(
        log_of(*[[(0, 0, n, p)] for n, p in enumerate([0.001, 1, 1, 1])]), {0: 0}
    )
    assert found.diagnostics["ess"] == pytest.approx(1.006, abs=5e-4)
    assert found.diagnostics["max_weight_share"] == pytest.approx(1000 / 1003)
    assert found.verdict == "weak"


@pytest.mark.parametrize("span", [None, (-2000, 20)])
def test_random_taxi_play_does_not_rule_out_the_optimum(span):
    log = playout.record("Taxi-v4", "random", episodes=1000, seed=0)
    found = playout.evaluate(log, playout.solve("Taxi-v4"), return_range=span)
    assert (found.verdict, found.value.mean) == ("unanswerable", None)
    assert all(e.low is None or e.low <= 7.93 <= e.high for e in found.estimates.values())


def test_a_missing_state_matters_only_if_the_target_reaches_it():
    log = log_of([("a", "x", 1, 0.5)], [("a", "y", 0, 0.5), ("b", "x", 5, 1.0)])
    assert playout.evaluate(log, {"a": "x"}).value.mean == 1
    with pytest.raises(playout.InputError, match="no entry for state b"):
        playout.evaluate(log, {"a": "y"})


@pytest.mark.parametrize(("discount", "horizon"), [(1, None), (0.8, None), (1, 3)])
def test_every_estimator_agrees_with_solve(discount, horizon):
    env, task = random_problem(5, ending=0.4), {"discount": discount, "horizon": horizon}
    target = np.random.default_rng(0).dirichlet([8, 8, 8], 6)
    exact = playout.solve(env, target, **task)
    log = playout.record(env, "random", episodes=50_000, engine="table", horizon=horizon, seed=0)
    logged = playout.evaluate(log, exact, discount=discount)
    played = playout.evaluate(
        env, target, behavior="random", episodes="200k", engine="table", seed=0, **task
    )
    assert (logged.horizon, logged.verdict, played.verdict) == (horizon, "ok", "ok")
    for found in [*logged.estimates.values(), *(played.estimates[name] for name in SAMPLING)]:
        assert abs(found.mean - exact.value.mean) < z_bound(12) * found.stderr
    assert logged.estimates["doubly-robust"].stderr < logged.estimates["per-decision"].stderr
    assert_agrees(played.states, exact.states)
    assert_agrees(played.action_values, exact.action_values)


@pytest.mark.study
def test_standard_errors_match_the_spread_over_many_logs():
    env, target, repeats = random_problem(6, 3, 2, 0.5), lambda _: [0.4, 0.6], 150
    logs = (
        playout.record(env, "random", episodes=3000, engine="table", seed=s) for s in range(repeats)
    )
    runs = [playout.evaluate(log, target, discount=0.9).estimates for log in logs]
    for name in runs[0]:
        spread = np.std([run[name].mean for run in runs], ddof=1)
        stated = np.mean([run[name].stderr for run in runs if run[name].stderr])
        assert abs(spread / stated - 1) < z_bound(7) / np.sqrt(2 * repeats), name


def test_importance_sampling_on_a_simulator_is_the_same_on_any_workers():
    task = {"behavior": "random", "start": "13,2,1", "episodes": "500k", "seed": 0}
    one, two = (playout.evaluate("Blackjack-v1", "stick:20", workers=n, **task) for n in (1, 2))
    assert one.to_json() == two.to_json()
    assert abs(one.value.mean + 0.277204) < z_bound() * one.value.stderr
