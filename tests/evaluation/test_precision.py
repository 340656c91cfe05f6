import pytest
from scipy import stats
from toys import FALSE_ALARM, Tabular, log_of

import playout
from playout.core.episodes import Counts
from playout.evaluation.precision import Seen, episodes_wanted
from playout.sources.gym.source import GymSource
from playout.stats.tails import Tails


def lottery(*outcomes):
    return Tabular([[[(p, 0, reward, True) for p, reward in outcomes]]], start=[1])


def half_width(estimate):
    return (estimate.high - estimate.low) / 2


@pytest.mark.parametrize(
    ("outcomes", "precision"),
    [
        ([(0.5, 0), (0.5, 1)], 0.008),
        ([(0.9995, 0), (0.0005, 1)], 0.01),
        ([(0.499, -1), (0.499, 1), (0.002, 500)], 0.3),
    ],
)
@pytest.mark.study
def test_the_interval_is_narrow_enough_and_holds(outcomes, precision):
    exact, task = sum(p * reward for p, reward in outcomes), {"engine": "table", "workers": 1}
    env = lottery(*outcomes)
    values = [
        playout.evaluate(env, "random", precision=precision, seed=s, **task).value
        for s in range(120)
    ]
    assert max(map(half_width, values)) <= precision
    missed = sum(not value.low <= exact <= value.high for value in values)
    assert missed <= stats.binom.isf(FALSE_ALARM, 120, 0.05)


def test_it_plays_little_more_than_it_must():
    found = playout.evaluate("Blackjack-v1", "stick:19", precision=0.003, seed=0)
    assert 0.003 / 1.25 < half_width(found.value) <= 0.003


def test_it_applies_to_differences_and_to_importance_sampling():
    found = playout.compare("Blackjack-v1", ["stick:17", "stick:18"], precision=0.004, seed=0)
    assert half_width(found.differences[0]) <= 0.004 < half_width(found.value)
    weighed = playout.evaluate(
        "Blackjack-v1", "stick:19", behavior="random", precision=0.02, seed=0
    )
    assert half_width(weighed.value) <= 0.02


def test_a_precision_that_is_not_reached_is_admitted():
    capped = playout.evaluate("Blackjack-v1", "random", precision=0.001, episodes=5000, seed=0)
    assert (capped.episodes, capped.verdict) == (5000, "weak")
    assert capped.codes[0] == "precision_missed"
    flat = playout.evaluate(
        lottery((1 - 1e-12, 3), (1e-12, 4)),
        "random",
        engine="table",
        precision=0.1,
        episodes="100k",
    )
    assert (flat.value.low, flat.verdict) == (None, "weak")


@pytest.mark.parametrize(
    ("source", "keywords", "message"),
    [
        ("Blackjack-v1", {"precision": 1e-9}, "more than the limit"),
        ("Blackjack-v1", {"precision": -1}, "above 0"),
        ("Blackjack-v1", {"precision": 0.1, "step_size": 0.1}, "--step-size does not apply"),
        (log_of([(0, 0, 1)]), {"precision": 0.1}, "--precision does not apply to a log"),
    ],
)
def test_refusals(source, keywords, message):
    with pytest.raises(playout.InputError, match=message):
        playout.evaluate(source, "random", **keywords)


def test_a_prize_among_ordinary_returns_is_waited_for():
    def step(state, action, rng):
        won = rng.random() < 2e-5 and action == 1
        return 0, 2.0 * rng.integers(2) - 1 + 25_000 * won, True

    simulator, runs = playout.Simulator(lambda rng: 0, step, 2, shape=1), 8
    found = [playout.evaluate(simulator, [1], precision=0.5, seed=s).value for s in range(runs)]
    found += [
        playout.compare(simulator, [[0], [1]], precision=0.5, seed=s).differences[0]
        for s in range(runs, 2 * runs)
    ]
    missed = sum(not value.low <= 0.5 <= value.high for value in found)
    assert missed <= stats.binom.isf(FALSE_ALARM, 2 * runs, 0.05)


def test_a_slow_engine_plays_no_fewer_than_its_default():
    found = playout.evaluate(lottery((0.5, 0), (0.5, 1)), "random", precision=1, workers=1)
    assert found.episodes == 10_000


def test_a_run_that_was_planned_smaller_goes_on_to_the_default():
    narrow = Seen([playout.Estimate(0, 0.1, -0.2, 0.2)], steady=True, tails=Tails())
    assert episodes_wanted(1.0, None, GymSource.engine, Counts(1000, 2000), narrow) == 10_000
    assert episodes_wanted(1.0, None, GymSource.engine, Counts(1000, 1_000_000), narrow) == 1000
