"""Blackjack dealt card by card, under the rules of Gymnasium's Blackjack-v1.

    playout evaluate examples/blackjack.py:game --policy stick:19 --episodes 10M
    python examples/blackjack.py

The state holds more than the player may see: the dealer's hidden card, and whether the hand is a
natural.
"""

import playout

STICK, HIT = 0, 1


def card(rng):
    return min(rng.integers(1, 14), 10)  # The deck is endless, and court cards count 10.


def best_total(total, has_ace):
    return total + 10 if has_ace and total <= 11 else total


def start(rng):
    first, second = card(rng), card(rng)
    total, has_ace = first + second, first == 1 or second == 1
    return total, has_ace, best_total(total, has_ace) == 21, card(rng), card(rng)


def step(state, action, rng):
    total, has_ace, natural, shown, hidden = state
    if action == HIT:
        drawn = card(rng)
        bust = total + drawn > 21
        return (total + drawn, has_ace or drawn == 1, False, shown, hidden), -1.0 * bust, bust

    dealer, dealer_ace = shown + hidden, shown == 1 or hidden == 1
    if natural and best_total(dealer, dealer_ace) != 21:
        return state, 1.0, True
    while best_total(dealer, dealer_ace) < 17:
        drawn = card(rng)
        dealer, dealer_ace = dealer + drawn, dealer_ace or drawn == 1
    mine, theirs = best_total(total, has_ace), best_total(dealer, dealer_ace)
    return state, 1.0 if theirs > 21 or mine > theirs else -1.0 * (mine < theirs), True


def observe(state):
    total, has_ace, _, shown, _ = state
    return best_total(total, has_ace), shown, int(has_ace and total <= 11)


game = playout.Simulator(
    start,
    step,
    actions=["stick", "hit"],
    shape=(22, 11, 2),
    observe=observe,
    columns=["player", "dealer", "ace"],
)

if __name__ == "__main__":
    print(playout.evaluate(game, "stick:19", episodes="10M"))
    print("Exact:", playout.solve("Blackjack-v1", "stick:19").value.mean)
