from functools import partial

import american_put
import blackjack
import casino
import game_2048
import inventory
import lost_sales
import numpy as np
import pytest
from toys import assert_agrees, z_bound

import playout


def test_blackjack_card_by_card_has_the_exact_values():
    found = playout.evaluate(blackjack.game, "stick:19", episodes="3M", seed=0)
    assert found.engine == "compiled"
    assert abs(found.value.mean + 0.197453) < z_bound() * found.value.stderr
    assert_agrees(found.states, playout.solve("Blackjack-v1", "stick:19").states)


def test_blackjack_is_learned_although_the_dealers_card_is_hidden():
    found = playout.learn(blackjack.game, episodes="5M", seed=0)
    assert playout.solve("Blackjack-v1", found).value.mean > -0.043113 - 0.002


def test_the_shop_beats_every_order_up_to_rule_and_nears_the_optimum():
    size = {"most": 5, "mean_demand": 2.0}
    learned, comparison = inventory.main(**size, seed=0, episodes=40_000)
    table = inventory.ShopTable(**size)

    def exact(policy):
        return playout.solve(table, policy, discount=inventory.DISCOUNT).value.mean

    rule = max(exact(inventory.order_up_to(level, 5)) for level in range(1, 10))
    assert exact(learned) == pytest.approx(exact(None), rel=0.01)
    (gain,) = comparison.differences
    assert abs(gain.mean - (exact(learned) - rule)) < z_bound() * gain.stderr
    assert comparison.best == "learned"


def test_basic_strategy_has_the_published_edge_and_spread():
    found = playout.evaluate(casino.game, casino.basic, episodes="4M", seed=0)
    assert found.engine == "compiled"
    assert abs(found.value.mean + 0.0040) < z_bound() * found.value.stderr
    assert found.value.stderr * found.episodes**0.5 == pytest.approx(1.15, abs=0.01)


def test_the_casino_does_not_deal_a_card_twice():
    rng, gone = np.random.default_rng(0), sum(24 << 6 * value for value in range(9))
    draws = {casino.draw(gone - 1, rng) for _ in range(1000)}  # One ace and the tens are left.
    assert draws == {(casino.ACE, gone), (10, gone - 1 + (1 << 54))}


@pytest.mark.parametrize(("penalty", "level", "cost"), [(4.0, 25, 5.20), (9.0, 28, 7.27)])
def test_the_best_base_stock_rules_have_the_published_costs(penalty, level, cost):
    shop, rule = lost_sales.shop(penalty), partial(lost_sales.rule, level=level)
    found = playout.evaluate(shop, rule, average=True, episodes=64, horizon=2000, seed=0)
    assert abs(found.value.mean + cost) < z_bound(2) * found.value.stderr + 0.005
    assert found.value.stderr < 0.05


def test_the_put_has_the_published_value_and_a_rule_its_exact_one():
    def rule(state):
        return int(state[0] < 33)

    assert american_put.exact_value() == pytest.approx(4.4778, abs=1e-4)
    found = playout.evaluate(american_put.put, rule, seed=0).value
    assert abs(found.mean - american_put.exact_value(rule)) < z_bound() * found.stderr


def test_2048_slides_joins_and_adds_one_tile():
    board = np.array([[1, 1, 2, 0], [1, 0, 2, 2], [3, 3, 3, 3], [0, 0, 0, 4]])
    for move, turns in enumerate((0, 2, 1, 3)):
        lines, points = zip(*map(game_2048.slid, np.rot90(board, turns).tolist()), strict=True)
        after, reward, _ = game_2048.step(
            tuple(board.ravel().tolist()), move, np.random.default_rng(0)
        )
        added = np.ravel(after) - np.rot90(lines, -turns).ravel()
        assert (added[added != 0].tolist(), reward) in [([tile], sum(points)) for tile in (1, 2)]
    assert game_2048.slid([1, 1, 1, 2]) == ([2, 1, 2, 0], 4)
    assert not game_2048.legal((1, 0, 0, 0) * 4, game_2048.LEFT)
