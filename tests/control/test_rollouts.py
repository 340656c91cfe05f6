from dataclasses import replace

import numpy as np
import pytest
from playout.control.rollouts.playouts import Span
from toys import z_bound

import playout

QUICK = {"seed": 0, "workers": 1}


def deal(rng):
    return rng.integers(5), rng.integers(5), 0


def bet(state, action, rng):
    """Stop, raise the stake, or with a low card swap it. The higher of two cards wins."""
    own, hidden, raised = state
    if action == 0 or raised == 2:
        return state, (1.0 + raised) * ((own > hidden) - (own < hidden)), True
    return (rng.integers(5) if action == 2 else own, hidden, raised + 1), 0.0, False


def may(seen, action):
    return action < 2 or seen[0] < 2


OPEN = playout.Simulator(deal, bet, 3, (5, 5, 3), legal=may)
HIDDEN = replace(OPEN, shape=(5, 3), observe=lambda state: (state[0], state[2]))


def best(own, raised):
    """The value with the other card unseen."""
    stop = (1 + raised) * (2 * own - 4) / 5
    if raised == 2:
        return stop
    swap = np.mean([best(card, raised + 1) for card in range(5)]) if own < 2 else -np.inf
    return max(stop, best(own, raised + 1), swap)


def test_it_nears_the_optimum_of_a_game_with_a_hidden_card_and_cannot_beat_it():
    optimum = np.mean([best(card, 0) for card in range(5)])
    found = playout.evaluate(HIDDEN, "rollout:300", episodes=2500, **QUICK).value
    seeing = playout.evaluate(OPEN, "rollout:300", episodes=1500, **QUICK).value
    assert (
        optimum - 0.15 - z_bound(2) * found.stderr
        < found.mean
        < optimum + z_bound(2) * found.stderr
    )
    assert seeing.mean - z_bound(2) * seeing.stderr > optimum  # So the test would catch a look.


def test_it_does_not_see_the_episodes_own_draws():
    coin = playout.from_arrays(
        np.tile([[0, 0.5, 0.5, 0], *[[0, 0, 0, 1]] * 3], (2, 1, 1)),
        np.array([[[0, 1, -1, 0], *[[0] * 4] * 3], [[0, -1, 1, 0], *[[0] * 4] * 3]]),
    )
    found = playout.evaluate(coin, "rollout:2", episodes=1000, **QUICK).value
    assert abs(found.mean) < z_bound() * found.stderr


def test_compiled_playouts_agree_with_their_twin_and_share_their_draws():
    planner = playout.Rollout(10).on(HIDDEN)._planner
    playouts, origins = planner.playouts, planner.origins
    arguments = origins((1, 0)), np.array([1, 2, 1]), 7, 50, Span(0, 3, 0.9)
    found = playouts.returns(*arguments)
    assert not playouts.obstacle
    assert (found == playouts.in_python(*arguments)).all()
    assert (found[0] == found[2]).all()


def test_it_keeps_to_its_playouts_and_spends_most_on_the_close_actions(monkeypatch):
    policy, spent = playout.Rollout(400).on(OPEN), np.zeros(3)
    rng = np.random.default_rng(0)

    def returns(origins, actions, seed, count, span):
        spent[actions] += count
        return rng.normal(np.array([[0], [0], [-5]]), size=(3, count))[actions]

    monkeypatch.setattr(policy._planner.playouts, "returns", returns)
    assert policy((0, 0, 0)) != 2
    assert 300 < spent.sum() <= 400
    assert spent[2] * 4 < spent[0] == spent[1]


def test_a_base_policy_is_improved_on_as_far_as_one_greedy_step_goes():
    policy, exact = (
        playout.Rollout(4000, "stick:20").on("Blackjack-v1"),
        playout.solve("Blackjack-v1", "stick:20"),
    )
    rng = np.random.default_rng(0)
    for hand in [(11, 5, 0), (14, 10, 1), (18, 4, 0), (20, 10, 0)]:
        stick, hit = (exact.action_values[hand, action].mean for action in (0, 1))
        assert policy(hand, rng) == int(hit > stick)


def test_it_knows_the_time_left_and_the_discount():
    """Action 1 pays 5 a step later, and action 0 pays 1 now."""
    moves = np.array([[[1, 0], [1, 0]], [[0, 1], [1, 0]]])
    table = playout.from_arrays(moves, np.array([[1, 0], [5, 5]]))
    policy = playout.Rollout(4, "always:0").on(table, horizon=5)
    assert [policy(0, time=time) for time in (0, 3, 4)] == [1, 1, 0]
    assert playout.Rollout(4, "always:0").on(table, horizon=5, discount=0.1)(0) == 0
    result = playout.evaluate(table, "rollout:4:always:0", horizon=5, episodes=10, **QUICK)
    assert (result.value.mean, result.policy(0)) == (11, 1)
    assert playout.evaluate(table, policy, horizon=5, episodes=10, **QUICK).value.mean == 11


def test_a_learned_table_is_a_compiled_base_and_any_other_runs_in_python():
    table = {(a, b, c): int(a > b) for a in range(5) for b in range(5) for c in range(3)}
    assert not playout.Rollout(10, table).on(OPEN).obstacle
    with pytest.warns(playout.PlayoutWarning, match="rollouts as plain Python"):
        policy = playout.Rollout(40, playout.batched(lambda seen: 0 * seen[:, 0])).on(OPEN)
    assert (policy((4, 0, 0)), policy((2, 4, 0))) == (1, 0)


def test_an_illegal_action_of_the_base_is_named():
    with pytest.raises(playout.InputError, match=r"In a playout: .*action 2, which is not legal"):
        playout.Rollout(20, "always:2").on(OPEN)((0, 0, 0), np.random.default_rng(0))


@pytest.mark.parametrize(
    ("source", "policy", "more", "words"),
    [
        ("CartPole-v1", "rollout:10", {"engine": "gymnasium"}, "needs a playout.Simulator"),
        ("Pendulum-v1", "rollout:10", {"engine": "interpreted"}, "each action in turn"),
        (OPEN, "rollout:none", {}, "number of playouts"),
        (OPEN, "rollout:10:", {}, "rollout:N:POLICY"),
    ],
)
def test_what_cannot_be_played_out_is_refused(source, policy, more, words):
    with pytest.raises(playout.InputError, match=words):
        playout.evaluate(source, policy, **more)


def test_hidden_state_that_cannot_be_sampled_is_refused():
    hiding = playout.Simulator(
        lambda rng: (rng.random(), rng.random()),
        lambda s, a, rng: (s, s[1], True),
        2,
        observe=lambda s: s[0],
    )
    with pytest.raises(playout.InputError, match="repeat too seldom"):
        playout.evaluate(hiding, "rollout:10")
