import numpy as np
import pytest
from scipy import optimize, stats

from playout.core.one_thread import one_thread
from playout.stats.likelihood import Histogram


@pytest.fixture(autouse=True)
def on_one_thread():
    with one_thread():
        yield


def histogram(weights, returns):
    with np.errstate(divide="ignore"):
        return Histogram.of(np.log(weights), returns)


def primal_lower_bound(weights, returns):
    """Minimise the value over likely distributions whose weights average at most 1."""
    weights = np.append(weights, weights @ weights / weights.sum())
    gains = weights * np.append(returns, 0)

    def solve(objective, *constraints):
        limits = [lambda x: 1 - np.exp(x).sum(), lambda x: 1 - np.exp(x) @ weights, *constraints]
        start = np.full(len(weights), -np.log(len(weights) * max(1, weights.mean())))
        rules = [{"type": "ineq", "fun": limit} for limit in limits]
        return optimize.minimize(
            objective, start, constraints=rules, options={"ftol": 1e-12, "maxiter": 500}
        ).fun

    floor = -solve(lambda x: -x.sum()) - stats.chi2.ppf(0.95, 1) / 2
    return solve(lambda x: np.exp(x) @ gains, lambda x: x.sum() - floor)


@pytest.mark.parametrize("seed", range(6))
def test_the_bounds_are_those_of_the_primal_problem(seed):
    rng = np.random.default_rng(seed)
    weights, returns = rng.choice([0, 0.5, 1, 4], 25), rng.choice([0.0, 1.0], 25)
    expected = primal_lower_bound(weights, returns), 1 - primal_lower_bound(weights, 1 - returns)
    assert histogram(weights, returns).interval(0, 1, 0.95) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_histogram_only_widens_and_not_by_much(seed):
    rng = np.random.default_rng(seed)
    weights, returns = rng.choice([0.5, 1.0, 1.5], 40), rng.random(40)
    exact = primal_lower_bound(weights, returns)
    assert exact - 0.02 < histogram(weights, returns).interval(0, 1, 0.95)[0] <= exact + 1e-9


def test_histograms_merge():
    rng = np.random.default_rng(0)
    weights, returns = rng.exponential(size=3000), rng.random(3000)
    merged = histogram(weights[:100], returns[:100]) + histogram(weights[100:], returns[100:])
    assert merged.interval(0, 1, 0.95) == pytest.approx(
        histogram(weights, returns).interval(0, 1, 0.95)
    )


def test_weight_that_is_unseen_could_carry_any_return():
    found = histogram(np.full(10**6, 0.6), np.full(10**6, 0.5))
    assert found.unseen(0.95) == pytest.approx(0.4, abs=2e-3)
    assert found.interval(0, 1, 0.95) == pytest.approx((0.3, 0.7), abs=2e-3)
