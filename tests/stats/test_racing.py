import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from toys import FALSE_ALARM

from playout.core.one_thread import one_thread
from playout.stats.cma import Cma
from playout.stats.paired import RISK, is_clear_lead
from playout.stats.racing import BLOCKS, BlockReturns, Race
from playout.stats.tallies import Averaging


def raced(returns, candidates, budget, first=16, risk=1e-3, tolerance=0.0):
    """`returns(rng, episodes)` gives a row for every candidate."""
    race = Race(candidates, first, risk)
    while round_ := race.next_round(
        budget, race.standings().may_win(tolerance) if race.rounds else None
    ):
        rows = returns(round_.number, round_.episodes)[round_.candidates]
        found = BlockReturns.blank(*rows.shape)
        found.add(0, rows.ravel())
        race.add(round_, found)
        budget -= rows.size
    assert budget >= 0
    return race


@given(st.integers(2, 4), st.integers(1, 40), st.integers(0, 200))
def test_blocks_hold_every_return_however_they_arrive(candidates, episodes, split):
    returns = np.random.default_rng(episodes).normal(size=(candidates, episodes))
    found, flat = BlockReturns.blank(candidates, episodes), returns.ravel()
    found.add(0, flat[:split])
    found.add(split, flat[split:])
    blocks = [returns[:, first::BLOCKS] for first in range(min(BLOCKS, episodes))]
    assert found.sizes.tolist() == [block.shape[1] for block in blocks]
    assert found.sums == pytest.approx(np.column_stack([block.sum(axis=1) for block in blocks]))
    assert (found.lows == returns.min(axis=1)).all()
    assert (found.highs == returns.max(axis=1)).all()


def test_one_round_of_single_episodes_is_the_paired_t_test():
    returns = np.random.default_rng(0).normal([[0], [3], [1]], size=(3, BLOCKS))
    found = raced(lambda *_: returns, 3, returns.size, risk=0.025).standings()
    assert found.leader == 1
    for row in (0, 2):
        low = stats.ttest_rel(returns[1], returns[row]).confidence_interval().low
        unseen = np.ptp(returns[[1, row]], axis=1).max() / BLOCKS
        assert found.gaps[row] - found.margins[row] == pytest.approx(low - unseen)


def test_a_candidates_own_error_is_that_of_its_mean():
    returns = np.random.default_rng(0).normal([[0], [3], [1]], size=(3, BLOCKS))
    race = raced(lambda *_: returns, 3, returns.size)
    assert race.errors() == pytest.approx(stats.sem(returns, axis=1))
    assert race.errors(slice(2, 3)) == race.errors()[2]


def test_a_lead_is_clear_beyond_the_t_bound_and_one_extreme_episode():
    noise = np.random.default_rng(0).normal(size=50)
    noise -= stats.ttest_1samp(noise, 0, alternative="greater").confidence_interval(1 - RISK).low
    for shift, is_clear in ((0.099, False), (0.101, True)):
        assert is_clear_lead(Averaging().overall(noise + shift)[0, 0], width=5) == is_clear
    assert not is_clear_lead(Averaging().overall(np.ones(1))[0, 0], width=0)


def test_the_best_is_seldom_ruled_out_and_losers_cost_little():
    means, lost, runs = np.append(np.linspace(-3, -0.02, 40), 0)[:, None], 0, 200
    for run in range(runs):

        def returns(number, episodes, run=run):
            rng = np.random.default_rng([run, number])
            return means + rng.normal(size=episodes) + rng.exponential(size=(len(means), episodes))

        race = raced(returns, len(means), 40_000)
        found = race.standings()
        lost += found.gaps[-1] > found.margins[-1]
        assert race.episodes[:10].max() * 20 < race.episodes[found.leader]
    assert lost <= stats.binom.isf(FALSE_ALARM, runs, 0.05)


def test_a_loser_comes_back_when_the_leader_shows_a_rare_loss():
    def returns(number, episodes):
        return np.array([[10.0], [9.0]]).repeat(episodes, axis=1)

    race = raced(returns, 2, 1000)
    assert race.next_round(1000) is None
    race.allow_for(0, -1e5, 10)
    assert race.next_round(1000).candidates.tolist() == [0, 1]


@pytest.mark.parametrize(("size", "generations"), [(8, 300), (500, 1500)])
def test_cma_finds_the_top_of_an_ellipsoid(size, generations):
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(size, size)))[0] if size < 100 else np.eye(size)
    axes = turn * np.geomspace(1, 100 if size < 100 else 3, size)
    search = Cma(np.zeros(size), np.full(size, 0.5), 5)
    with one_thread():
        for _ in range(generations):
            samples, draws = search.ask(rng, 8)
            search.tell(samples, draws, -np.linalg.norm((samples - 1) @ axes, axis=1))
    assert np.abs(search.mean - 1).mean() < 0.05


def test_on_a_plateau_cma_stays_and_looks_further():
    search = Cma(np.ones(3), np.full(3, 0.5), 5)
    for _ in range(50):
        search.tell(*search.ask(np.random.default_rng(0), 4), np.zeros(8))
    assert search.mean.tolist() == [1, 1, 1]
    assert 5 <= search.sigma < 6
