"""The demos at small sizes. benchmarks/showing.py runs them at the book's."""

import pytest
from toys import z_bound

import playout
from playout.demos import basics, blackjack, importance, racetrack
from playout.show.pictures.style import to_png


def numbers(demo):
    assert to_png(demo.figure)
    return [(row.found, row.exact) for row in demo.rows]


def test_dice():
    found, exact = numbers(basics.dice(0, throws=40_000))[-1]
    assert abs(found - exact) < z_bound() * (35 / 40_000) ** 0.5


def test_returns(tmp_path):
    demo = playout.demo("Returns", out=tmp_path)
    assert numbers(demo) == [(value, value) for value in (2, 6, 4, 5, 4, 4)]
    assert str(tmp_path / "returns.png") in str(playout.demo("returns", out=tmp_path))
    (tmp_path / "returns.png").write_text("mine")
    with pytest.raises(playout.InputError, match="--overwrite"):
        playout.demo("returns", out=tmp_path)
    with pytest.raises(playout.InputError, match=r"no demo called 'x'.*racetrack"):
        playout.demo("x")


def test_blackjack_values():
    _, (rough, _), (value, exact), (smooth, _) = numbers(blackjack.blackjack_values(0))
    assert abs(value - exact) < z_bound() / 500_000**0.5
    assert smooth < rough / 3


def test_blackjack_control_and_the_exact_policy_are_the_books():
    assert numbers(blackjack.blackjack_control(0))[0] == (200, 200)
    best = playout.solve("Blackjack-v1").policy
    lowest_stick = {0: [17, 13, 13, 12, 12, 12, 17, 17, 17, 17], 1: [19, *[18] * 7, 19, 19]}
    for total, dealer, ace in blackjack.BOOK_STATES:
        assert best((total, dealer, ace)) == (total < lowest_stick[ace][dealer - 1])


def test_importance_sampling():
    rows = numbers(importance.importance_sampling(0, runs=40, episodes=300))
    (mean, exact), (ordinary_early, _), (late, _), _, (weighted_early, _), _ = rows
    assert weighted_early < ordinary_early
    assert abs(mean - exact) < z_bound() * (late / 40) ** 0.5


def test_infinite_variance():
    *ordinary, weighted = numbers(importance.infinite_variance(0, runs=3, episodes=100_000))
    assert weighted == pytest.approx((1, 1))
    assert all(found > 0.5 for found, _ in ordinary)  # The commonest five lengths give 0.41.
    assert len(set(ordinary)) == 3


def test_racetrack():
    (_, own), (_, best) = numbers(racetrack.racetrack(0, episodes=2_000_000))
    assert own == pytest.approx(best, rel=0.03)


def test_novice():
    (_, before), (_, after), (gain, _), (_, best) = numbers(blackjack.novice(0))
    assert before + 0.25 < after <= best
    assert gain > 0
