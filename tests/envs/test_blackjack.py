import pytest

import playout
from playout.core.table import END
from playout.envs import blackjack


@pytest.mark.parametrize(
    ("policy", "keywords", "value"),
    [
        (None, {}, -0.043113),
        (None, {"set": {"natural": True}}, -0.043113),
        (None, {"set": {"sab": False}}, -0.046556),
        (None, {"set": {"sab": False, "natural": True}}, -0.025729),
        ("stick:19", {}, -0.197453),
        ("stick:20", {}, -0.350111),
        ("stick:19", {"set": {"sab": False}}, -0.200895),
        ("stick:19", {"start": "20,10,0"}, 0.434958),
        ("stick:19", {"start": (19, 10, 0)}, -0.018660),
        ("stick:20", {"start": "13,2,1"}, -0.277204),
    ],
)
def test_exact_values(policy, keywords, value):
    found = playout.solve("Blackjack-v1", policy, **keywords)
    assert found.value.mean == pytest.approx(value, abs=5e-7)


def test_soft_21_that_draws_an_ace_is_hard_12():
    table = blackjack.table(sab=True, natural=False)
    assert len(table.labels) == 280
    pair = table.entries[table.labels.index((21, 5, 1))] * 2 + blackjack.HIT
    following = table.following[table.pairs == pair]
    assert END not in following
    shown = {table.labels[code] for code in table.shown[following]}
    assert shown == {(total, 5, 0) for total in range(12, 22)}
