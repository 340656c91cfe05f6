"""Gymnasium's Blackjack as an exact transition table.

The deck is infinite, so the dealer's hidden card can be drawn when the player sticks. A natural
looks like any soft 21 but pays differently, so it is a state of its own that shows the same label.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from playout.core.spaces import Space
from playout.core.table import END, Outcome, Table

STATES = Space(("player", "dealer", "ace"), (0, 0, 0), (31, 10, 1), ["tuple", [["int"]] * 3])
ACTIONS = Space(("action",), (0,), (1,), names=("stick", "hit"))
HIT = 1

DECK = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10)
_CARDS = {card: count / len(DECK) for card, count in Counter(DECK).items()}


class _Hand(NamedTuple):
    total: int
    soft: bool
    """Whether an ace counts as 11."""
    natural: bool = False


def is_blackjack(states: Space) -> bool:
    return states.columns == STATES.columns


@cache
def table(*, sab: bool, natural: bool) -> Table:
    """Tabulate the game. The options mean what they do in `gymnasium.make("Blackjack-v1")`."""
    hands = [_Hand(total, soft=False) for total in range(4, 22)]
    hands += [_Hand(total, soft=True) for total in range(12, 22)]
    hands.append(_Hand(21, soft=True, natural=True))
    states = [(hand, dealer) for hand in hands for dealer in _CARDS]
    codes = {state: code for code, state in enumerate(states)}

    start = np.zeros(len(states))
    for first, p in _CARDS.items():
        for hand, hand_p in _two_cards(first):
            for dealer, dealer_p in _CARDS.items():
                start[codes[hand, dealer]] += p * hand_p * dealer_p

    def outcomes(state: int, action: int) -> Iterable[Outcome]:
        hand, dealer = states[state]
        probabilities: dict[tuple[int, float], float] = defaultdict(float)
        if action == HIT:
            for card, p in _CARDS.items():
                drawn = _add(hand, card)
                probabilities[(END, -1.0) if drawn.total > 21 else (codes[drawn, dealer], 0.0)] += p
        else:
            for dealt, dealt_p in _two_cards(dealer):
                for final, p in _play_out(dealt).items():
                    probabilities[END, _payout(hand, final, sab, natural)] += dealt_p * p
        return ((p, *outcome) for outcome, p in probabilities.items())

    shown = [(hand.total, dealer, int(hand.soft)) for hand, dealer in states]
    return Table.build(shown, start, ACTIONS.size, outcomes)


def _add(hand: _Hand, card: int) -> _Hand:
    hard = hand.total - 10 * hand.soft + card
    soft = (hand.soft or card == 1) and hard <= 11
    return _Hand(hard + 10 * soft, soft)


@cache
def _two_cards(first: int) -> list[tuple[_Hand, float]]:
    hands = ((_add(_add(_Hand(0, soft=False), first), card), p) for card, p in _CARDS.items())
    return [(hand._replace(natural=hand.total == 21), p) for hand, p in hands]


@cache
def _play_out(dealer: _Hand) -> dict[_Hand, float]:
    """Give the probability of each final hand. The dealer stands on any 17; a bust scores 0."""
    if dealer.total >= 17:
        return {_Hand(dealer.total if dealer.total <= 21 else 0, False, dealer.natural): 1.0}
    finals: dict[_Hand, float] = defaultdict(float)
    for card, card_p in _CARDS.items():
        for final, p in _play_out(_add(dealer, card)).items():
            finals[final] += card_p * p
    return finals


def _payout(player: _Hand, dealer: _Hand, sab: bool, natural: bool) -> float:
    if sab and player.natural and not dealer.natural:
        return 1.0
    if player.total > dealer.total:
        return 1.5 if natural and not sab and player.natural else 1.0
    return 0.0 if player.total == dealer.total else -1.0
