"""Kuhn poker: the smallest game in which a hidden card makes it pay to bluff.

    playout learn examples/kuhn_poker.py:game --time 20s

Each of two players stakes 1 and gets one of three cards. In turn they pass or bet 1 more. A bet
that is answered by a pass takes the pot, and otherwise the higher card does. Between two best
players, the first seat loses 1/18 a hand (Kuhn, 1950).
"""

from dataclasses import dataclass, replace

import playout

JACK, QUEEN, KING = range(3)
PASS, BET = range(2)


@dataclass(frozen=True)
class Hand:
    first: int  # The two cards.
    second: int
    moves: int = 0
    facing_bet: bool = False


def other_card(card, rng):
    return (card + rng.integers(1, 3)) % 3


def start(rng):
    first = rng.integers(3)
    return Hand(first, other_card(first, rng))


def turn(hand):
    return hand.moves % 2


def observe(hand):
    card = hand.second if turn(hand) else hand.first
    return card, hand.moves, hand.facing_bet


def resample(hand, rng):
    if turn(hand):
        return replace(hand, first=other_card(hand.second, rng))
    return replace(hand, second=other_card(hand.first, rng))


def step(hand, action, rng):
    showdown = 1 if hand.first > hand.second else -1
    if hand.facing_bet:
        won = 2 * showdown if action == BET else 2 * turn(hand) - 1
        return hand, (won, -won), True
    if action == PASS and hand.moves == 1:
        return hand, (showdown, -showdown), True
    return replace(hand, moves=hand.moves + 1, facing_bet=action == BET), (0, 0), False


game = playout.Game(
    start,
    step,
    ["pass", "bet"],
    2,
    turn,
    observe=observe,
    resample=resample,
    columns=["card", "moves", "facing_bet"],
)


def equilibrium(seen):
    """Give the probabilities of passing and of betting, in one of the game's equilibria."""
    card, moves, facing_bet = seen
    opening = (1 / 3, 0.0, 1.0)[card] if moves else 0.0
    bet = (0.0, 1 / 3, 1.0)[card] if facing_bet else opening
    return 1 - bet, bet


if __name__ == "__main__":
    print(playout.evaluate(game, equilibrium))
