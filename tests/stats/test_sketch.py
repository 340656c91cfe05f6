from collections import Counter

import numpy as np
import pytest

from playout.core.storing import freeze, thaw
from playout.stats.sketch import MOST_VALUES, Counted, Sketch

SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "far from 0": lambda rng, n: 1e9 + rng.uniform(-1, 1, n),
    "tiny": lambda rng, n: 1e-90 * rng.normal(size=n),
    "heavy": lambda rng, n: -rng.pareto(0.5, n),
    "two far clusters": lambda rng, n: 1e9 * rng.integers(2, size=n) + rng.normal(size=n),
    "an atom amid the rest": lambda rng, n: rng.integers(2, size=n) * rng.normal(size=n),
}


def sketch_of(returns, batch=3000):
    sketch = Sketch()
    for first in range(0, len(returns), batch):
        sketch.add(Counted.of(returns[first : first + batch]))
    return sketch


@pytest.mark.parametrize("different", [1, 2000])
def test_counting_agrees_with_its_twin(different):
    rng = np.random.default_rng(0)
    returns = rng.choice(np.append(rng.normal(size=different - 1), 0), 30_000)
    returns[::2] = np.where(returns[::2], returns[::2], -0.0)
    values, counts = Counted.of(returns)
    assert list(zip(values, counts, strict=True)) == sorted(Counter(returns.tolist()).items())
    assert not np.signbit(values[values == 0]).any()


def test_few_values_are_kept_exactly():
    returns = np.random.default_rng(0).integers(MOST_VALUES, size=60_000) / 10
    bins, (values, counts) = sketch_of(returns).bins(), np.unique(returns, return_counts=True)
    assert len(values) == MOST_VALUES
    assert np.array_equal(bins, [values, values, values, counts])


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_bins_are_runs_of_the_sorted_returns(shape):
    returns = shape(np.random.default_rng(0), 100_000)
    sketch = sketch_of(returns)
    low, high, mean, counts = sketch.bins()
    runs = np.split(np.sort(returns), counts.cumsum().astype(int)[:-1])
    assert np.array_equal([low, high, counts], np.transpose([(r[0], r[-1], len(r)) for r in runs]))
    assert mean - low == pytest.approx([np.mean(r - r[0]) for r in runs], abs=2e-7)
    assert (low[1:] > high[:-1]).all()
    assert len(counts) < 5000
    assert counts[low < high].max() < 0.005 * len(returns)  # A gap swallows one knot, 0.3%.
    assert sketch.std() == pytest.approx(np.std(returns, ddof=1), rel=1e-7, abs=0)


@pytest.mark.parametrize("stop", [3000, 9000], ids=["before it has bins", "after"])
def test_a_sketch_carries_on_from_a_checkpoint(stop):
    returns = np.random.default_rng(0).normal(size=stop + 3000)
    resumed = thaw(freeze(sketch_of(returns[:stop])))
    resumed.add(Counted.of(returns[stop:]))
    assert np.array_equal(resumed.bins(), sketch_of(returns).bins())
