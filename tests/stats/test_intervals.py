import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from toys import FALSE_ALARM

from playout.stats.intervals import ReturnRange, estimate
from playout.stats.tallies import Averaging


def interval(returns, span=None, confidence=0.95):
    returns = np.array(returns, float)
    span = ReturnRange(*span, given=True) if span else ReturnRange(returns.min(), returns.max())
    found = estimate(Averaging().overall(returns), span, confidence)
    return found.low.item(), found.high.item()


@pytest.mark.parametrize(("wins", "games"), [(0, 100), (1, 100), (7, 12), (30, 30), (3, 10**6)])
def test_two_values_in_a_known_range_give_clopper_pearson(wins, games):
    expected = stats.binomtest(wins, games).proportion_ci(0.95, "exact")
    found = interval([1] * wins + [0] * (games - wins), (0, 1))
    assert found == pytest.approx(tuple(expected), rel=1e-5, abs=1e-12)


@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.999])
def test_many_returns_give_the_normal_interval(confidence):
    returns = np.random.default_rng(0).normal(size=4_000_000)
    low, high = interval(returns, confidence=confidence)
    expected = stats.norm.isf((1 - confidence) / 2) * stats.sem(returns)
    assert (returns.mean() - low, high - returns.mean()) == pytest.approx((expected,) * 2, rel=0.01)


@pytest.mark.parametrize("returns", [[1.0], [0, 1, 2], [0.0] * 100, [0.1 + 0.2, 0.3] * 50])
def test_few_or_equal_returns_give_no_interval(returns):
    assert np.isnan(interval(returns)).all()


@given(
    st.lists(st.integers(-50, 50), min_size=10, max_size=60).filter(lambda r: len(set(r)) > 1),
    st.sampled_from([1e-9, 1.0, 1e12]),
)
def test_the_interval_holds_the_mean_and_moves_with_the_returns(returns, scale):
    low, high = interval(returns)
    assert min(returns) <= low < np.mean(returns) < high <= max(returns)
    moved = np.array(interval((np.array(returns) + 100) * scale)) / scale - 100
    assert moved == pytest.approx([low, high], abs=1e-6)


@pytest.mark.parametrize("size", [10, 30, 200])
@pytest.mark.parametrize(
    "law",
    [stats.norm(), stats.expon(), stats.lognorm(1), stats.bernoulli(0.02), stats.geom(0.3)],
    ids=lambda law: law.dist.name,
)
def test_coverage_with_the_observed_range(law, size):
    repeats = 1000
    found = np.array([interval(row) for row in law.rvs((repeats, size), random_state=0)])
    misses = np.sum((found[:, 0] > law.mean()) | (found[:, 1] < law.mean()))
    assert misses <= stats.binom.isf(FALSE_ALARM, repeats, 0.05)
