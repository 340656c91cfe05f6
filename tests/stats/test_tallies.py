import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from twins import batch_of, return_from, returns_by_key

from playout.stats.intervals import standard_errors
from playout.stats.returns import RUN_ON, Visits, episode_returns
from playout.stats.tallies import MEAN, SQUARES, VISITS, Averaging, Tally

STATES, ACTIONS = 4, 2
steps = st.tuples(st.integers(0, STATES - 1), st.integers(0, ACTIONS - 1), st.integers(-9, 9))
episodes = st.lists(st.lists(steps, min_size=1, max_size=9), min_size=1, max_size=8)
discounts = st.sampled_from([0.0, 0.5, 0.99, 1.0])
windows = st.integers(1, 10)


def tallied(played, averaging, discount, window, split, by_pair, states=STATES):
    tally = Tally(ACTIONS if by_pair else 1, averaging.keep)
    for part in filter(None, (played[:split], played[split:])):
        visits = Visits.of(batch_of(part, window), discount, states, ACTIONS)
        tally.merge(visits.rows, (averaging.by_pair if by_pair else averaging.by_state)(visits))
    return tally.cells(STATES)


@given(episodes, discounts, windows)
def test_returns_match_their_definition(played, discount, window):
    visits = Visits.of(batch_of(played, window), discount, STATES, ACTIONS)
    expected = [
        return_from(episode, step, discount, window)
        for episode in played
        for step in range(min(window, len(episode)))
    ]
    assert visits.returns[visits.owners != RUN_ON] == pytest.approx(expected)
    assert (visits.lowest, visits.highest) == pytest.approx((min(expected), max(expected)))
    batch = batch_of(played, window)
    whole = episode_returns(batch.rewards, batch.bounds, window, discount)
    assert whole.tolist() == visits.returns[batch.bounds[:-1]].tolist()


@given(
    episodes,
    discounts,
    windows,
    st.integers(0, 8),
    st.booleans(),
    st.booleans(),
    st.sampled_from([STATES, 10**6]),
)
def test_tallies_match_lists_of_returns(played, discount, window, split, every, by_pair, states):
    cells = tallied(played, Averaging(every), discount, window, split, by_pair, states)
    found = returns_by_key(played, lambda s, a: (s, a * by_pair), discount, every, window)
    assert np.count_nonzero(cells[..., VISITS]) == len(found)
    for key, by_episode in found.items():
        mean = np.concatenate(by_episode).mean()
        squares = sum((sum(returns) - len(returns) * mean) ** 2 for returns in by_episode)
        assert cells[key][VISITS] == sum(map(len, by_episode))
        assert cells[key][[MEAN, SQUARES]] == pytest.approx([mean, squares], abs=1e-8)


@given(episodes, st.integers(0, 8), st.booleans(), st.sampled_from([0.1, 0.5, 1.0]))
def test_a_step_size_is_the_unbiased_update_of_exercise_2_7(played, split, every, alpha):
    cells = tallied(played, Averaging(every, alpha), 1.0, 100, split, by_pair=False)
    for key, by_episode in returns_by_key(played, lambda s, _: (s, 0), 1.0, every).items():
        value = trace = 0.0
        for observed in np.concatenate(by_episode):
            trace += alpha * (1 - trace)
            value += alpha / trace * (observed - value)
        assert cells[key][MEAN] == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize("every", [False, True])
def test_a_large_offset_keeps_the_variance(every):
    returns = 1e9 + np.random.default_rng(0).choice([-1.0, 1.0], 2000)
    played = [[(0, 0, value)] for value in returns]
    expected = returns.std(ddof=1) / np.sqrt(len(returns))
    cell = tallied(played, Averaging(every), 1.0, 100, 700, by_pair=False)[0, 0]
    assert standard_errors(cell)[0] == pytest.approx(expected, rel=1e-6)
    assert standard_errors(Averaging().overall(returns))[0] == pytest.approx(expected, rel=1e-6)
