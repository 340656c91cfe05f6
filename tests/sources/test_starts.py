"""Walks to an exploring start, on each stepped engine."""

import numpy as np
import pytest
from toys import z_bound

import playout
from playout.core.episodes import Counts, Limit
from playout.options.shared import PlayOptions
from playout.policies.coded import CodedPolicy
from playout.policies.fixed import FixedPolicy
from playout.sources.base import Play
from playout.sources.opening import open_source
from playout.sources.starts import Pool, Starts

LINE = playout.Simulator(lambda rng: 0, lambda s, a, rng: (s + 1, 1.0 * a, s == 3), 2, 5)


@pytest.mark.parametrize(("source", "engine"), [(LINE, "interpreted"), (LINE.to_env(), "auto")])
def test_an_episode_counts_from_its_exploring_start(source, engine):
    with open_source(PlayOptions(source, engine=engine, horizon=None)) as opened:
        source = opened.source
        policy, limit = (
            CodedPolicy.asking(FixedPolicy(source.state_space, source.action_space, (0,)), source),
            Limit("safety", 99),
        )
        list(source.play(policy, Play(0, limit), 0, 1))
        walker = CodedPolicy(source.labels, 2)
        starts = Starts(np.array([[0, 0], [0, 0.5], [0.2, 0.2], [0, 0]]), walker=walker)
        (batch,) = source.play(policy, Play(0, limit, starts=starts), 0, 4000)

    firsts = batch.bounds[:-1]
    begun = list(zip(batch.states[firsts].tolist(), batch.actions[firsts].tolist(), strict=True))
    counts = [*map(begun.count, [(1, 1), (2, 0), (2, 1)]), batch.missed]
    assert np.abs(np.array(counts) - [2000, 400, 400, 1200]).max() < z_bound(4) * np.sqrt(1000)
    assert sum(counts) == 4000
    assert not np.delete(batch.actions, firsts).any()  # No more exploring after the start.
    assert Counts.of(batch) == Counts(4000, 16_000)


def test_restarts_follow_their_chances_and_the_newest_states():
    old = Pool(np.array([1, 0]), np.array([[10], [0]]), np.array([4, 1]))
    pool = Pool.joined([old, Pool(np.zeros(300, int), np.arange(1, 301)[:, None], np.full(300, 2))])
    codes, actions, times, states, _ = Starts(np.array([[3.0, 0], [0, 1]]), pool=pool).draw(
        0, 0, 8000
    )
    assert (codes == actions).all()
    assert abs(codes.sum() - 2000) < z_bound() * np.sqrt(1500)
    assert set(states[codes == 1, 0]) == {10}
    assert set(states[codes == 0, 0]) == set(range(257))  # The newest 256, and the earliest.
    assert (times == np.where(codes == 1, 4, np.where(states[:, 0] == 0, 1, 2))).all()


@pytest.mark.parametrize(("source", "engine"), [(LINE, "interpreted"), (LINE.to_env(), "auto")])
def test_a_walk_counts_towards_the_horizon(source, engine):
    with open_source(PlayOptions(source, engine=engine, horizon=3)) as opened:
        source = opened.source
        policy, limit = (
            CodedPolicy.asking(FixedPolicy(source.state_space, source.action_space, (0,)), source),
            Limit("horizon", 3),
        )
        list(source.play(policy, Play(0, limit), 0, 1))
        starts = Starts(np.repeat([[1 / 8], [1 / 6], [1 / 4]], 2, 1), horizon=3, walker=policy)
        (batch,) = source.play(policy, Play(0, limit, starts=starts), 0, 4000)

    counts = [*np.bincount(batch.began), batch.missed]
    assert np.abs(np.array(counts) - 1000).max() < z_bound(4) * np.sqrt(750)
    assert (batch.times == batch.states).all()
    assert (batch.states[batch.bounds[1:] - 1] == 2).all()
