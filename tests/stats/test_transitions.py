from collections import defaultdict

import numpy as np
import pytest

from playout.core.storing import freeze, thaw
from playout.stats.transitions import TransitionCounts


@pytest.mark.parametrize("weighted", [False, True])
def test_merged_counts_match_their_twin(weighted):
    rng, merged, twin = np.random.default_rng(0), TransitionCounts(), defaultdict(list)
    for _ in range(3):
        pairs, following = rng.integers(-2, 50, (2, 3000))
        rewards, weights = 1e9 + rng.normal(size=3000), rng.integers(3, size=3000) * 1.0
        part = TransitionCounts.of(pairs, following, rewards, weights if weighted else None)
        merged = thaw(freeze(merged))
        merged.add(part.rows)
        for pair, after, reward, weight in zip(pairs, following, rewards, weights, strict=True):
            twin[pair, after] += [reward] * (int(weight) if weighted else 1)
    rows = {(pair, after): rest for pair, after, *rest in zip(*merged.rows, strict=True)}
    assert rows.keys() == {key for key, seen in twin.items() if seen}
    for key, (count, mean, squares, low, high) in rows.items():
        seen = np.array(twin[key])
        assert (count, low, high) == (len(seen), seen.min(), seen.max())
        assert (mean - 1e9, squares) == pytest.approx(
            (np.mean(seen - 1e9), np.var(seen - 1e9) * count), abs=1e-4
        )
