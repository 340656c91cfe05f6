import gymnasium as gym
import pytest
from scipy import stats
from toys import FALSE_ALARM, z_bound

import playout

QUICK = {"seed": 0, "workers": 1}


def sell(state, stock, rng):
    """Demand is 0, 1, 2 or 3, and a unit of stock costs 0.4."""
    demand = rng.integers(4)
    sold = min(stock, demand)
    return state, sold - 0.4 * stock, False, {"sold": sold, "demand": demand, "none": 0}


SHOP = playout.Simulator(lambda rng: 0, sell, 4, 1, horizon=3)


@pytest.mark.parametrize("more", [{"episodes": "50k"}, {"average": True, "horizon": 400}])
def test_a_ratio_is_of_the_expected_sums(more):
    found = playout.compare(SHOP, ["always:1", "always:2"], metrics="sold/demand", **more, **QUICK)
    estimates = *found.metric_values["sold/demand"], *found.metric_differences["sold/demand"]
    for estimate, exact in zip(estimates, (1 / 2, 5 / 6, 1 / 3), strict=True):
        assert abs(estimate.mean - exact) < z_bound(3) * estimate.stderr
        assert estimate.low < estimate.mean < estimate.high < estimate.low + 0.02


def test_a_ratios_interval_holds_on_few_episodes():
    run, runs = {"metrics": ["sold/demand"], "episodes": 20, "workers": 1}, 100
    run["engine"] = "interpreted"  # For so few steps, it is the quicker.
    each = (playout.evaluate(SHOP, "always:1", seed=seed, **run) for seed in range(runs))
    misses = sum(not (e := one.metrics["sold/demand"]).low <= 0.5 <= e.high for one in each)
    assert misses <= stats.binom.isf(FALSE_ALARM, runs, 0.05)


@pytest.mark.parametrize(("name", "words"), [("sold/none", "come to 0"), ("sold/dem", "'dem'")])
def test_a_ratio_that_cannot_be_is_refused_early(name, words):
    with pytest.raises(playout.InputError, match=words):
        playout.evaluate(SHOP, "always:1", metrics=[name], episodes="1e11", **QUICK)


class Slashed(gym.Wrapper):
    def step(self, action):
        return *self.env.step(action)[:4], {"reward/alive": 1, "a": 1, "b": 4}


def test_a_key_with_a_slash_is_that_key():
    names = ["reward/alive", "a/b"]
    found = playout.evaluate(
        Slashed(gym.make("FrozenLake-v1")), "random", metrics=names, episodes=50, **QUICK
    )
    assert found.metrics["reward/alive"].mean == pytest.approx(found.steps / 50)
    assert found.metrics["a/b"].mean == 0.25
