"""Counted transitions, paired returns, and the loss that a policy may still have."""

from collections import defaultdict

import numpy as np
import pytest
from random_problems import lake, problem, ward
from scipy import stats
from toys import FALSE_ALARM, Tabular
from twins import batch_of

import playout
from playout.control.table.check import Bounds, CheckedReturns
from playout.control.table.model import START, CountedModel, count_batch, recoded
from playout.core.table import END
from playout.stats.intervals import ReturnRange
from playout.stats.tallies import Averaging


def counted(rng, states):
    """Give the transitions of random episodes, and their rewards as a plain dictionary."""
    plain, codes = defaultdict(list), rng.permutation(states)
    episodes = [
        [(rng.integers(states), rng.integers(3), 5 + rng.normal()) for _ in range(length)]
        for length in rng.integers(1, 6, 2000)
    ]
    for steps in episodes:
        plain[START, codes[steps[0][0]]].append(0)
        # What follows the last step at the batch's limit was not seen.
        after = [codes[state] for state, _, _ in steps[1:]] + [END] * (len(steps) < 5)
        for (state, action, reward), following in zip(steps, after, strict=False):
            plain[3 * codes[state] + action, following].append(reward)
    rows = count_batch(batch_of(episodes, window=5), 3, None, usual_start=True).rows
    return recoded(rows, codes, 3), plain


def test_counted_transitions_match_their_twin():
    rows, plain = counted(np.random.default_rng(0), 40)
    found = {
        (pair, after): (count, mean) for pair, after, count, mean, *_ in zip(*rows, strict=True)
    }
    assert found.keys() == plain.keys()
    for key, rewards in plain.items():
        assert found[key] == pytest.approx((len(rewards), np.mean(rewards)))


def test_the_plan_matches_plain_value_iteration():
    (rows, plain), values, twin = counted(np.random.default_rng(1), 6), np.zeros(6), np.zeros(7)
    plan = CountedModel(rows, np.ones((6, 3), bool), 10**6).plan(0.9, values)
    for _ in range(200):
        targets = defaultdict(list)
        for (pair, after), rewards in plain.items():
            targets[pair] += [reward + 0.9 * twin[after] for reward in rewards]
        by_pair = np.array([np.mean(targets[pair]) for pair in range(18)]).reshape(6, 3)
        twin[:6] = by_pair.max(axis=1)
    assert (values, plan.values) == (pytest.approx(twin[:6]), pytest.approx(by_pair))


def test_a_route_takes_the_likeliest_way():
    # Action 0 leads from 0 to 1 and on to 2. Action 1 gets from 0 to 2 once in a hundred tries.
    episodes = [[(0, 0, 0), (1, 0, 0), (2, 0, 0)]] * 10 + [[(0, 1, 0), (2, 0, 0)]]
    rows = count_batch(batch_of(episodes + [[(0, 1, 0)]] * 99, window=9), 2, None, True).rows
    model = CountedModel(rows, np.ones((3, 2), bool), 1000)
    policy, arrived, _ = model.route(np.array([[0, 0], [0, 0.1], [1, 2]]))
    assert (policy.tolist(), arrived.tolist()) == ([[1, 0], [1, 0], [0, 1]], [False, False, True])


def highs_of(returns, span):
    """Give the bounds on action 1's lead over action 0, from returns by state and action."""
    evidence, policy = CheckedReturns(2, is_paired=False), np.zeros(len(returns), int)
    cells = [[Averaging().overall(np.array(own))[0, 0] for own in state] for state in returns]
    for tally in (evidence.returns, evidence.compared):
        tally.merge(np.arange(len(policy)), np.array(cells))
    evidence.cover(policy)
    evidence.span, legal = span, np.ones((len(policy), 2), bool)
    return Bounds(evidence, policy, legal, 0.0 * legal, 0.95).highs[:, 1]


def test_an_action_that_has_never_paid_has_wilsons_bound():
    z = stats.norm.isf(0.05 / 40)
    assert highs_of([[[0.0] * 10**6, [0.0] * 200]], ReturnRange(0, 1)) == pytest.approx(z * z / 200)


def test_repeated_looks_seldom_settle_an_action_that_is_worse_by_the_tolerance():
    returns = np.random.default_rng(0).normal([[0.0], [0.101]], 1, (400, 2, 6000))
    sizes = np.geomspace(10, 6000, 30).astype(int)
    least = np.min([highs_of(returns[..., :size], ReturnRange(-4, 4)) for size in sizes], axis=0)
    assert (least <= 0.1).mean() <= 0.05


@pytest.mark.study
def test_the_possible_loss_is_seldom_exceeded():
    exceeded, finite, task = 0, 0, {"engine": "table", "discount": 0.9}
    for seed in range(20):
        env = problem(seed, 20, 4, sparse=seed % 2, ending=0.1)
        found = playout.learn(env, episodes=1000 * (1 + seed % 3), seed=seed, **task)
        own, best = (playout.solve(env, policy, **task).value.mean for policy in (found, None))
        if (loss := found.diagnostics["possible_loss"]) is not None:
            exceeded, finite = exceeded + (best - own > loss), finite + 1
    assert finite == 20
    assert exceeded <= stats.binom.isf(FALSE_ALARM, finite, 0.05)


def same_twice(state, action, rng):
    return state + 1, rng.random() - 0.2 * (action == 2), state == 2


@pytest.mark.parametrize(
    ("engine", "observe"),
    [("compiled", None), ("interpreted", None), ("compiled", lambda s: s // 2)],
)
def test_paired_returns_settle_a_tie_that_noise_would_hide(engine, observe):
    """Apart, the two would need about 10 * 2 * 0.25 / 0.005**2 = 200,000 episodes each."""
    game = playout.Simulator(lambda rng: 0, same_twice, 3, 4, observe=observe)
    task = {"episodes": "150k", "score_episodes": 100, "tolerance": 0.005, "seed": 0, "workers": 1}
    found = playout.learn(game, engine=engine, **task)
    assert found.diagnostics["stopped"] == "settled"
    assert all(found.policy(state) < 2 for state in found.policy.labels)


def test_frozen_lakes_tie_is_settled():
    found = playout.learn("FrozenLake-v1", discount=0.99, horizon=None, seed=0)
    assert (found.diagnostics["stopped"], found.steps < 80_000_000) == ("settled", True)


def test_the_verdict_follows_what_may_still_be_lost():
    env = ward(0, states=60, actions=10)
    best = playout.solve(env, engine="table").value.mean
    for episodes, verdict in (("3k", "weak"), ("2M", "ok")):
        found = playout.learn(env, engine="table", episodes=episodes, seed=0)
        own = playout.solve(env, found, engine="table").value.mean
        assert (found.verdict, found.diagnostics["stopped"]) == (verdict, "budget")
        assert best - own <= found.diagnostics["possible_loss"]


def test_a_distant_goal_on_slippery_ice_is_reached():
    task = lake(0, size=14)
    found = playout.learn("FrozenLake-v1", episodes="300k", seed=0, **task)
    own, best = (playout.solve("FrozenLake-v1", p, **task).value.mean for p in (found, None))
    assert own == pytest.approx(best, rel=0.01)


def test_returns_take_over_when_the_moves_are_too_many(monkeypatch):
    monkeypatch.setattr("playout.control.table.rounds._MOST_TRANSITIONS", 0)
    coins = [[(p, 0, 1.0, True), (1 - p, 0, 0.0, True)] for p in (0.48, 0.5, 0.52)]
    assert playout.learn(Tabular([coins]), engine="table", episodes="1M", seed=0).policy(0) == 2
