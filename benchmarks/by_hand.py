"""Eight simulators, each beside the same loop written by hand in Numba.

A loop by hand has SplitMix64 inlined, its policy inside, no checks, and no intervals. It plays the
same number of episodes, and gives its steps and their total reward.
"""

import math
import sys
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box
from numba import njit, uint64
from numba.np.random._constants import fi_double, ki_double, wi_double

import playout

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import blackjack
import lost_sales

inlined = njit(inline="always")


@inlined
def bits(seed):
    seed += uint64(0x9E3779B97F4A7C15)
    mixed = (seed ^ (seed >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> uint64(27))) * uint64(0x94D049BB133111EB)
    return seed, mixed ^ (mixed >> uint64(31))


@inlined
def uniform(seed):
    seed, drawn = bits(seed)
    return seed, np.int64(drawn >> uint64(11)) * 2.0**-53


@inlined
def below(seed, count):
    seed, drawn = bits(seed)
    return seed, np.int64(drawn >> uint64(32)) * count >> 32


@inlined
def poisson(seed, mean):
    seed, left = uniform(seed)
    count, probability = 0, math.exp(-mean)
    while left > probability:
        left, count = left - probability, count + 1
        probability *= mean / count
    return seed, count


@inlined
def normal(seed):
    """The ziggurat, with NumPy's tables and without its far tail."""
    while True:
        seed, drawn = bits(seed)
        layer, size = drawn & uint64(255), drawn >> uint64(12)
        x = np.int64(size) * wi_double[layer] * (1 - np.int64(drawn >> uint64(7) & uint64(2)))
        if size < ki_double[layer] or not layer:
            return seed, x
        seed, height = uniform(seed)
        low, high = fi_double[layer], fi_double[layer - uint64(1)]
        if low + (high - low) * height < math.exp(-x * x / 2):
            return seed, x


@inlined
def card(seed):
    seed, rank = below(seed, 13)
    return seed, min(rank + 1, 10)


@inlined
def best(total, has_ace):
    return total + 10 if has_ace and total <= 11 else total


@njit
def blackjack_by_hand(episodes):
    seed, steps, total = uint64(1), 0, 0.0
    tallies, visited = np.zeros((22 * 11 * 2, 3)), np.zeros(22, np.uint64)
    for _ in range(episodes):
        seed, first = card(seed)
        seed, second = card(seed)
        seed, shown = card(seed)
        seed, hidden = card(seed)
        hand, ace, length = first + second, first == 1 or second == 1, 0
        while hand <= 21:
            visited[length] = (best(hand, ace) * 11 + shown) * 2 + (ace and hand <= 11)
            length += 1
            if best(hand, ace) >= 19:
                break
            seed, drawn = card(seed)
            hand, ace = hand + drawn, ace or drawn == 1
        mine, dealer, dealer_ace = best(hand, ace), shown + hidden, shown == 1 or hidden == 1
        if mine > 21:
            reward = -1.0
        elif length == 1 and mine == 21 and best(dealer, dealer_ace) != 21:
            reward = 1.0
        else:
            while best(dealer, dealer_ace) < 17:
                seed, drawn = card(seed)
                dealer, dealer_ace = dealer + drawn, dealer_ace or drawn == 1
            theirs = best(dealer, dealer_ace)
            reward = 1.0 if theirs > 21 or mine > theirs else -1.0 * (mine < theirs)
        for state in visited[:length]:
            tallies[state, 0] += 1
            tallies[state, 1] += reward
            tallies[state, 2] += reward * reward
        steps, total = steps + length, total + reward
    return steps, total + 0 * tallies.sum()


def queue_step(state, fast, rng):
    waiting, cost = state
    arrives = rng.random() < 0.4
    leaves = waiting > 0 and rng.random() < (0.6 if fast else 0.35)
    waiting += int(arrives) - int(leaves)
    return (waiting, 0.9 * cost + 0.1 * fast), -waiting - 3.0 * cost, False


@njit
def queue_by_hand(episodes):
    seed, total = uint64(1), 0.0
    for _ in range(episodes):
        waiting, cost = 0, 0.0
        for _ in range(1000):
            fast, leaves = waiting > 2, False
            seed, drawn = uniform(seed)
            arrives = drawn < 0.4
            if waiting > 0:
                seed, drawn = uniform(seed)
                leaves = drawn < (0.6 if fast else 0.35)
            waiting += int(arrives) - int(leaves)
            total, cost = total - waiting - 3.0 * cost, 0.9 * cost + 0.1 * fast
    return 1000 * episodes, total


@njit
def lost_sales_by_hand(episodes):
    seed, total, all_lost = uint64(1), 0.0, 0
    for _ in range(episodes):
        stock = soon = later = last = 0
        for _ in range(1000):
            order = min(max(25 - stock - soon - later - last, 0), 25)
            seed, demand = poisson(seed, 5.0)
            left, lost = max(stock - demand, 0), max(demand - stock, 0)
            stock, soon, later, last = left + soon, later, last, order
            total, all_lost = total - left - 4.0 * lost, all_lost + lost
    return 1000 * episodes, total + 0.0 * all_lost


def balance(seen):
    return int(0.1 * seen[0] + 0.5 * seen[1] + 10 * seen[2] + 2 * seen[3] > 0)


@njit
def cart_pole_by_hand(episodes):
    seed, steps, state = uint64(1), 0, np.zeros(4)
    for _ in range(episodes):
        for part in range(4):
            seed, drawn = uniform(seed)
            state[part] = 0.1 * drawn - 0.05
        x, speed, angle, spin = state
        for _ in range(500):
            push = 10.0 if 0.1 * x + 0.5 * speed + 10 * angle + 2 * spin > 0 else -10.0
            sin, cos = math.sin(angle), math.cos(angle)
            thrust = (push + 0.05 * spin * spin * sin) * (1 / 1.1)
            spin_up = (9.8 * sin - cos * thrust) / (0.5 * (4 / 3 - 0.1 / 1.1 * cos * cos))
            x, angle = x + 0.02 * speed, angle + 0.02 * spin
            speed, spin = (
                speed + 0.02 * (thrust - 0.05 / 1.1 * spin_up * cos),
                spin + 0.02 * spin_up,
            )
            steps += 1
            if abs(x) > 2.4 or abs(angle) > math.pi / 15:
                break
    return steps, float(steps)


DRIFT, SHOCK, FIRST_PRICES = -0.07 / 3, 0.2 / math.sqrt(3), np.full(5, 100.0)


def prices_step(prices, sells, rng):
    if sells:
        return prices, prices.max() - 100, True
    for share in range(5):
        prices[share] *= math.exp(DRIFT + SHOCK * rng.standard_normal())
    return prices, 0.0, False


@njit
def prices_by_hand(episodes):
    seed, steps, total, prices = uint64(1), 0, 0.0, np.zeros(5)
    for _ in range(episodes):
        prices[:] = 100.0
        for _ in range(10):
            steps, highest = steps + 1, max(prices[0], prices[1], prices[2], prices[3], prices[4])
            if highest > 140:
                total += highest - 100
                break
            for share in range(5):
                seed, shock = normal(seed)
                prices[share] *= math.exp(DRIFT + SHOCK * shock)
    return steps, total


def fishery_step(stock, share, rng):
    catch = stock * float(share[0])
    left = stock - catch
    return left * math.exp(0.8 * (1 - left) + rng.normal(0, 0.2)), math.sqrt(catch), False


@njit
def fishery_by_hand(episodes):
    seed, total = uint64(1), 0.0
    for _ in range(episodes):
        stock = 1.0
        for _ in range(50):
            catch = stock * (0.4 if stock > 0.6 else 0.1)
            seed, shock = normal(seed)
            stock = (stock - catch) * math.exp(0.8 * (1 - stock + catch) + 0.2 * shock)
            total += math.sqrt(catch)
    return 50 * episodes, total


def dice_step(state, rolls, rng):
    """Two dice, until 100 points are banked. A 1 loses the turn, and each turn costs 1."""
    banked, turn = state
    if not rolls:
        return (banked + turn, 0), -1.0, banked + turn >= 100
    first, second = rng.integers(1, 7), rng.integers(1, 7)
    if first == 1 or second == 1:
        return (banked, 0), -1.0, False
    return (banked, turn + first + second), 0.0, False


@njit
def dice_by_hand(episodes):
    seed, steps, total = uint64(1), 0, 0.0
    for _ in range(episodes):
        banked = turn = 0
        while banked < 100:
            steps += 1
            if turn >= 18:
                banked, turn, total = banked + turn, 0, total - 1
                continue
            seed, first = below(seed, 6)
            seed, second = below(seed, 6)
            if first == 0 or second == 0:
                turn, total = 0, total - 1
            else:
                turn += first + second + 2
    return steps, total


def wear_step(state, services, rng):
    weeks, wear = state
    if services:
        return (0, 0.0), -2.0, False
    wear += 0.2 * rng.random()
    return ((0, 0.0), -10.0, False) if wear > 1 else ((weeks + 1, wear), 1.0, False)


@njit
def wear_by_hand(episodes):
    seed, total = uint64(1), 0.0
    for _ in range(episodes):
        weeks, wear = 0, 0.0
        for _ in range(52):
            if wear > 0.85 or weeks > 12:
                weeks, wear, total = 0, 0.0, total - 2
                continue
            seed, drawn = uniform(seed)
            weeks, wear, total = weeks + 1, wear + 0.2 * drawn, total + 1
            if wear > 1:
                weeks, wear, total = 0, 0.0, total - 11
    return 52 * episodes, total


Simulator = playout.Simulator
PAIRS = {
    "Blackjack by cards, with state values": (
        blackjack.game,
        "stick:19",
        {},
        blackjack_by_hand,
        5e7,
    ),
    "A queue": (
        Simulator(lambda rng: (0, 0.0), queue_step, 2, horizon=1000),
        lambda state: state[0] > 2,
        {},
        queue_by_hand,
        2.5e5,
    ),
    "Lost sales": (
        lost_sales.shop(),
        lost_sales.rule,
        {"horizon": 1000},
        lost_sales_by_hand,
        1.5e5,
    ),
    "CartPole": ("CartPole-v1", balance, {}, cart_pole_by_hand, 2.5e5),
    "Five prices in an array": (
        Simulator(lambda rng: FIRST_PRICES.copy(), prices_step, 2, horizon=10),
        lambda prices: prices.max() > 140,
        {},
        prices_by_hand,
        1e7,
    ),
    "A fishery, with a continuous action": (
        Simulator(lambda rng: 1.0, fishery_step, Box(0, 1, (1,), np.float64), horizon=50),
        lambda stock: 0.4 if stock > 0.6 else 0.1,
        {},
        fishery_by_hand,
        3e6,
    ),
    "A game of two dice": (
        Simulator(lambda rng: (0, 0), dice_step, 2),
        lambda state: state[1] < 18,
        {},
        dice_by_hand,
        5e6,
    ),
    "A machine that wears": (
        Simulator(lambda rng: (0, 0.0), wear_step, 2, horizon=52),
        lambda state: state[1] > 0.85 or state[0] > 12,
        {},
        wear_by_hand,
        5e6,
    ),
}
"""A source, a policy, options, the loop by hand, and episodes."""
