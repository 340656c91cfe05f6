import blackjack
import inventory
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
