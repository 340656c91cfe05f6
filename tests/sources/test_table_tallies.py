"""The fused pass over a table's records, against the same episodes unfolded and averaged slowly."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

import playout
from playout.core.episodes import Counts, Limit
from playout.options.verbs import EvaluateOptions
from playout.policies.coded import CodedPolicy
from playout.sources.base import Play
from playout.sources.opening import open_source
from playout.stats.tallies import MEAN, SQUARES, VISITS


def slowly(batch, discount):
    """Give each episode's visits' returns, and the first visits' by state and by pair."""
    episodes, firsts = [], defaultdict(list)
    for first, end in zip(batch.bounds[:-1], batch.bounds[1:], strict=True):
        returns, own = [], {}
        for at in range(first, min(end, first + batch.window)):
            rewards = batch.rewards[at : min(end, at + batch.window)]
            returns.append(rewards @ discount ** np.arange(len(rewards)))
            own.setdefault((batch.states[at],), returns[-1])
            own.setdefault((batch.states[at], batch.actions[at]), returns[-1])
        episodes.append(returns)
        for key, value in own.items():
            firsts[key].append(value)
    return episodes, firsts


@pytest.mark.parametrize("discount", [1.0, 0.9])
@pytest.mark.parametrize(
    ("name", "limit", "count"),
    [
        ("Blackjack-v1", Limit("safety", 10_000), 3000),
        ("Blackjack-v1", Limit("horizon", 2, 1), 3000),
        ("FrozenLake-v1", Limit("horizon", 6, 5), 500),
        ("FrozenLake-v1", Limit("horizon", 6), 500),
        ("CliffWalking-v1", Limit("horizon", 150, 149), 5),
    ],
)
def test_it_tallies_what_the_steps_would_give(name, limit, count, discount):
    with open_source(EvaluateOptions(source=name, policy="random")) as opened:
        source = opened.source
        policy, how = CodedPolicy(source.labels, source.action_space.size), Play(3, limit)
        (batch,) = source.play(policy, how, 7, count)
        (fused,) = source.play(policy, replace(how, tally_at=discount), 7, count)
    found, (episodes, firsts) = fused.tallies, slowly(batch, discount)
    assert Counts.of(fused) == Counts.of(batch)
    assert found.returns == pytest.approx([returns[0] for returns in episodes])
    assert found.lows == pytest.approx(list(map(min, episodes)))
    assert found.highs == pytest.approx(list(map(max, episodes)))
    visits = found.by_state[..., VISITS].sum() + found.by_pair[..., VISITS].sum()
    assert visits == sum(map(len, firsts.values()))
    for key, returns in firsts.items():
        cell = found.by_pair[key] if len(key) == 2 else found.by_state[key[0], 0]
        expected = len(returns), np.mean(returns), np.var(returns) * len(returns)
        assert cell[[VISITS, MEAN, SQUARES]] == pytest.approx(expected, abs=1e-7)


def test_a_state_with_no_action_is_still_named_in_a_large_run():
    def policy(hand):
        return 1 / 0 if hand == (4, 1, 0) else 0

    with pytest.raises(playout.InputError, match=r"state \(4, 1, 0\)"):
        playout.evaluate("Blackjack-v1", policy, episodes=200_000, seed=0)
