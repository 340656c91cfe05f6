"""Every learned policy faces random play, the best constant action and any given policy."""

import casino
import gymnasium as gym
import numpy as np
import pytest
import ranges
from toys import draw_nothing, z_bound

import playout
from playout.control.search.learner import SearchLearner
from playout.results.formats import to_files

QUICK = {"seed": 0, "workers": 1}


@pytest.mark.parametrize("method", ["auto", "exploring-starts", "epsilon-greedy"])
def test_each_lead_and_each_value_is_measured(method):
    result = playout.learn("Blackjack-v1", method, policy="stick:12", episodes="100k", **QUICK)
    policies = {"random": "random", "constant": "always:stick", "start": "stick:12"}
    own = playout.solve("Blackjack-v1", result).value.mean
    assert result.diagnostics["constant"] == "stick"
    for name, policy in policies.items():
        exact, lead = playout.solve("Blackjack-v1", policy).value.mean, result.baselines[name]
        assert abs(lead.mean - (own - exact)) <= z_bound() * lead.stderr + 1e-12
        episodes = result.diagnostics["scoring"]["episodes"]
        assert abs(result.diagnostics["baseline_values"][name] - exact) < z_bound() / episodes**0.5


def test_a_baseline_whose_returns_are_all_equal_has_just_that_value():
    result = playout.learn("MountainCar-v0", episodes=200, **QUICK)
    assert result.diagnostics["baseline_values"] == {"random": -200, "constant": -200}


@pytest.mark.parametrize("method", ["auto", "exploring-starts", "off-policy"])
def test_a_table_that_has_hardly_learned_gives_way(method):
    best = playout.solve("Blackjack-v1")
    kept = playout.learn("Blackjack-v1", method, policy=best, episodes=300, **QUICK)
    assert playout.solve("Blackjack-v1", kept).value.mean == best.value.mean


@pytest.mark.parametrize("method", ["exploring-starts", "off-policy"])
def test_a_constant_that_beats_a_table_is_saved_as_one(method, tmp_path, monkeypatch):
    if method == "off-policy":
        draw_nothing(monkeypatch)
    playout.learn("Blackjack-v1", method, episodes=10, out=tmp_path, **QUICK)
    result = playout.load(tmp_path)
    assert (result.diagnostics["returned"], result.verdict) == ("constant", "weak")
    assert set(result.policy.to_frame()["action_name"]) == {"stick"}


def test_a_start_that_reads_raw_observations_faces_a_table_of_bins():
    def balance(seen):
        return int(seen[2] + 0.5 * seen[3] > 0)

    task = {"bins": 3, "episodes": 100, "score_episodes": 20, "horizon": 100, **QUICK}
    result = playout.learn("CartPole-v1", "epsilon-greedy", policy=balance, **task)
    assert (result.diagnostics["returned"], result.value.mean) == ("start", 100)
    assert result.policy(np.array([0, 0, 0.01, -0.01])) == 1


def test_a_constant_keeps_to_legal_actions():
    def step(place, stride, rng):
        return place + stride + 1, stride + rng.random(), place + stride >= 6

    walk = playout.Simulator(lambda rng: 0, step, 3, 12, legal=lambda place, a: a < 2 or place > 0)
    result = playout.learn(walk, episodes=5000, **QUICK)
    assert result.diagnostics["constant"] == "2"
    assert result.diagnostics["baseline_values"]["constant"] == pytest.approx(6.5, abs=0.05)


@pytest.mark.parametrize("most", [1e5, np.inf])
@pytest.mark.study
def test_search_finds_the_scale_of_its_actions(most):
    result = playout.learn(ranges.forecast(most), episodes="3M", score_episodes="200k", **QUICK)
    assert result.value.mean > 1.03 * ranges.BEST_FORECAST
    assert result.baselines["constant"].low > 0


@pytest.mark.study
def test_search_is_not_lured_from_the_best_constant_by_a_lesser_peak():
    def step(state, price, rng):
        worth = rng.uniform(30.0, 33.0) if rng.random() < 0.9 else rng.uniform(190.0, 200.0)
        return state, price[0] * (price[0] <= worth), True

    market = playout.Simulator(lambda rng: rng.random(), step, gym.spaces.Box(0, 200, (1,), float))
    assert playout.learn(market, **QUICK).value.mean > 29.5  # The other peak pays 19.


@pytest.mark.study
def test_a_start_that_pays_only_in_the_very_long_run_is_kept():
    def step(standing, effort, rng):
        return standing + 3e-4 * (effort - standing), standing - effort / 2 + rng.normal(), False

    slow = playout.Simulator(lambda rng: 0.0, step, 2)
    task = {"average": True, "episodes": 200, "score_episodes": 32, **QUICK}
    assert playout.learn(slow, policy="always:1", **task).value.mean > 0.45


def scattering(state, action, rng):
    """Its states are too many to learn one by one, and the best action is their first part."""
    return (rng.integers(0, 2), rng.integers(10**4)), 1.0 * (action == state[0]), False


SCATTERING = playout.Simulator(lambda rng: (0, 0), scattering, 2, (2, 10**4))
GROWING = {"average": True, "episodes": 150, "horizon": 200, "score_episodes": 16, **QUICK}


def test_a_table_whose_states_keep_growing_hands_over_to_search(tmp_path, monkeypatch):
    whole = playout.learn(SCATTERING, **GROWING)
    assert whole.value.mean > 0.99
    assert "network" in repr(whole.policy)

    step = SearchLearner.step

    def interrupted(learner):
        if learner.spending.rounds > 5:
            raise KeyboardInterrupt
        step(learner)

    monkeypatch.setattr("playout.run.checkpoint.SECONDS", 0)
    monkeypatch.setattr("playout.run.checkpoint.LEARNER_SECONDS", 0)
    draw_nothing(monkeypatch)
    with monkeypatch.context() as patch:
        patch.setattr(SearchLearner, "step", interrupted)
        with pytest.raises(playout.Interrupted):
            playout.learn(SCATTERING, out=tmp_path, **GROWING)
    assert to_files(playout.learn(SCATTERING, out=tmp_path, resume=True, **GROWING)) == to_files(
        whole
    )


def test_a_search_that_beats_a_starved_table_is_not_called_good():
    found = playout.learn(casino.game, episodes=400, score_episodes=5000, **QUICK)
    assert found.value.mean < -0.05  # Basic strategy loses 0.004.
    assert found.verdict == "weak"
