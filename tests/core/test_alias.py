import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from playout.core.alias import CERTAIN, alias_slots

weights = st.lists(st.just(0.0) | st.floats(1e-6, 1e3), min_size=1, max_size=12).filter(any)


@given(st.lists(weights, min_size=1, max_size=4))
def test_slots_add_up_to_the_distribution(rows):
    offsets = np.cumsum([0, *map(len, rows)])
    thresholds, aliases = alias_slots(offsets, np.concatenate(rows))
    for first, row in zip(offsets, rows, strict=False):
        implied = np.zeros(len(row))
        for slot in range(len(row)):
            implied[slot] += thresholds[first + slot] / CERTAIN
            implied[aliases[first + slot]] += 1 - thresholds[first + slot] / CERTAIN
        assert implied / len(row) == pytest.approx(np.array(row) / sum(row), abs=1e-9)
        assert not implied[np.array(row) == 0].any()


def test_no_weight_gives_no_outcome():
    thresholds, aliases = alias_slots(np.array([0, 2]), np.zeros(2))
    assert (thresholds.tolist(), aliases.tolist()) == ([0, 0], [-1, -1])
