import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from twins import greedy_tree

from playout.stats import boosting
from playout.stats.regression import Regression
from playout.stats.scores import reaches, standard_error

ROWS = 4000
TRUTHS = {
    "linear": lambda x: x[:, 0] - 0.5 * x[:, 1],
    "product": lambda x: x[:, 0] * x[:, 1] / 2,
    "step": lambda x: 1.0 * ((x[:, 0] > 0) & (x[:, 2] == 1)),
    "missing": lambda x: np.isnan(x[:, 3]) + 0.5 * (x[:, 2] == 2),
}


def columns(rng):
    x = rng.normal(size=(ROWS, 4))
    x[:, 2], x[rng.random(ROWS) < 0.3, 3] = rng.integers(3, size=ROWS), np.nan
    return x


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize("name", TRUTHS)
def test_most_of_a_known_function_is_found(name, logistic):
    rng = np.random.default_rng(0)
    x, fresh = columns(rng), columns(rng)
    means, truth = (expit(2 * y) if logistic else y for y in map(TRUTHS[name], (x, fresh)))
    y = 1.0 * (rng.random(ROWS) < means) if logistic else means + rng.normal(size=ROWS)
    held_out = np.arange(ROWS) % 5 == 4
    model = Regression.fit(x, np.arange(4) == 2, y[:, None], held_out, logistic=logistic)
    # A least-squares fit of p terms has the error p * noise / n. This allows for 100 of them.
    assert np.mean((model(fresh)[:, 0] - truth) ** 2) < 100 * np.var(y - means) / ROWS


def test_a_wild_value_does_not_decide_the_fit():
    x = np.append(np.linspace(-1, 1, 999), 1e9)[:, None]
    y = np.minimum(x, 1)
    model = Regression.fit(x, np.zeros(1, bool), y, np.arange(1000) % 5 == 0)
    assert model(np.array([[-0.5], [0.5]]))[:, 0] == pytest.approx([-0.5, 0.5], abs=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_a_tree_is_the_greedy_one(seed):
    rng = np.random.default_rng(seed)
    features, slopes = rng.integers(6, size=(150, 3)).astype(float), rng.normal(size=150)
    bins, edges = boosting.binned(features)
    tree, scores = (np.zeros(7, np.int64), np.zeros(7, np.int64), np.zeros(8)), np.zeros(150)
    boosting.grow(bins, slopes, np.ones(150), tree, scores)
    expected = greedy_tree(bins, slopes, 3, boosting.LEAST_LEAF - 1e-9, boosting.LEAST_LEAF)
    assert scores == pytest.approx(boosting.RATE * expected)
    stored = boosting.Trees(tree[0][None], edges[tree[0], tree[1]][None], tree[2][None])
    assert stored(features) == pytest.approx(scores)


@pytest.mark.parametrize("events", [0, 1, 4, 30])
def test_the_interval_for_rare_events_is_poissons(events):
    count = 1_000_000
    scores = 1.0 * (np.arange(count) < events)
    below, above = reaches(scores, None, np.array([events / count, 1]), 0.95) * count
    assert events + above == pytest.approx(stats.gamma.ppf(0.975, events + 1), rel=1e-3)
    assert events - below == pytest.approx(
        stats.gamma.ppf(0.025, events) if events else 0, rel=1e-3
    )


def test_equal_groups_count_as_their_means():
    scores, groups = np.random.default_rng(0).normal(size=120), np.arange(120) // 10
    means = scores.reshape(12, 10).mean(axis=1)
    assert standard_error(scores, groups) == pytest.approx(stats.sem(means))
