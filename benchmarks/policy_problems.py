"""Tasks for policy search and `tune`, besides the examples and Gymnasium's."""

import math

import numpy as np
from gymnasium.spaces import Box

import playout


def swing_up():
    """A pole that hangs from a cart, and pays for each step near the top. 500 is out of reach."""

    def start(rng):
        return 0.0, 0.0, math.pi + rng.normal(0, 0.2), 0.0

    def step(state, action, rng):
        x, speed, angle, spin = state
        sin, cos = math.sin(angle), math.cos(angle)
        thrust = (10 * min(max(float(action[0]), -1.0), 1.0) + 0.05 * spin * spin * sin) / 1.1
        spin_up = (9.8 * sin - cos * thrust) / (0.5 * (4 / 3 - cos * cos / 11))
        speed, spin = speed + 0.02 * (thrust - spin_up * cos / 22), spin + 0.02 * spin_up
        x, angle = x + 0.02 * speed, angle + 0.02 * spin
        return (x, speed, angle, spin), (1 + cos) / 2, abs(x) > 2.4

    def observe(state):
        x, speed, angle, spin = state
        return x, speed, math.cos(angle), math.sin(angle), spin

    return playout.Simulator(start, step, Box(-1.0, 1.0, (1,)), observe=observe, horizon=500)


def max_call():
    """A Bermudan call on the dearer of two shares, which may be exercised on ten dates."""

    def step(state, action, rng):
        first, second, date = state
        if action == 1 or date == 9:
            return state, math.exp(-0.05 * date / 3) * max(first - 100, second - 100, 0.0), True
        first *= math.exp(-0.07 / 3 + 0.2 * rng.standard_normal() / math.sqrt(3))
        second *= math.exp(-0.07 / 3 + 0.2 * rng.standard_normal() / math.sqrt(3))
        return (first, second, date + 1), 0.0, False

    return playout.Simulator(lambda rng: (100.0, 100.0, 0), step, 2)


def best_for_max_call():
    """Backward induction on a grid of the two prices."""
    logs = np.linspace(-2.5, 2.5, 501)
    moves = np.exp(-(((logs - logs[:, None] + 0.07 / 3) / (0.2 / math.sqrt(3))) ** 2) / 2)
    moves /= moves.sum(axis=1, keepdims=True)
    values = now = np.maximum(100 * np.exp(np.maximum.outer(logs, logs)) - 100, 0)
    for _ in range(9):
        values = np.maximum(now, math.exp(-0.05 / 3) * moves @ values @ moves.T)
    return values[250, 250]


REGULATOR = np.array([[1.0, 0.2, 0.0], [0.0, 1.0, 0.2], [0.1, 0.0, 0.9]])


def regulator():
    """An unstable linear system with a quadratic cost, and an action with no bounds."""

    def step(state, action, rng):
        a, b, c = state
        push = float(action[0])
        cost = a * a + b * b + c * c + push * push
        a, b, c = a + 0.2 * b, b + 0.2 * c, 0.1 * a + 0.9 * c + push
        return (a + rng.normal(), b + rng.normal(), c + rng.normal()), -cost, False

    unbounded = Box(-np.inf, np.inf, (1,), np.float64)
    return playout.Simulator(lambda rng: (0.0, 0.0, 0.0), step, unbounded, horizon=50)


def best_for_regulator():
    """Riccati's recursion. The best policy may use the time left, which a network is not shown."""
    cost, total = np.zeros((3, 3)), 0.0
    for _ in range(50):
        total += np.trace(cost)
        kept = cost - np.outer(cost[2], cost[2]) / (1 + cost[2, 2])
        cost = np.eye(3) + REGULATOR.T @ kept @ REGULATOR
    return -total


def battery():
    """Buy, wait or sell one of ten units, at a price that wanders about a daily cycle."""

    def step(state, action, rng):
        charge, shock, hour = state
        price = 50 + 20 * math.sin(hour * math.pi / 12) + shock
        change = 1 - action
        paid = -change * price * (1 if change > 0 else 0.9)
        return (charge + change, 0.8 * shock + rng.normal(0, 8), (hour + 1) % 24), paid, False

    def legal(state, action):
        return 0 <= state[0] + 1 - action <= 10

    return playout.Simulator(lambda rng: (0, 0.0, 0), step, ["buy", "wait", "sell"], legal=legal)


def best_for_battery():
    """Relative value iteration on a grid of shocks."""
    shocks = np.linspace(-70, 70, 281)
    moves = np.exp(-(((shocks - 0.8 * shocks[:, None]) / 8) ** 2) / 2)
    moves /= moves.sum(axis=1, keepdims=True)
    values = np.zeros((11, len(shocks)))
    for _ in range(20):
        before = values[0, 140]
        for hour in range(23, -1, -1):
            price, later = 50 + 20 * math.sin(hour * math.pi / 12) + shocks, values @ moves.T
            values = later.copy()
            values[:-1] = np.maximum(values[:-1], later[1:] - price)
            values[1:] = np.maximum(values[1:], later[:-1] + 0.9 * price)
    return (values[0, 140] - before) / 24


def criss_cross(load=0.9):
    """Two queues share a server, and one of them feeds a third. At best 15.228 jobs wait.

    The figure is from Dai and Gluzman (2022), Queueing network controls via deep reinforcement
    learning.
    """

    def step(state, serves_second, rng):
        a, b, c = state
        draw = rng.random() * (2 * load + 3) - 2 * load
        if draw < 0:
            after = (a + 1, b, c) if draw < -load else (a, b + 1, c)
        elif draw < 1:
            after = a, b, max(c - 1, 0)
        elif a and not (serves_second and b):
            after = a - 1, b, c + 1
        else:
            after = a, max(b - 1, 0), c
        return after, -(a + b + c), False

    return playout.Simulator(lambda rng: (0, 0, 0), step, 2)


def pig(goal=100):
    """The dice game, going first against a player who holds at 20. At best it wins 0.5874."""

    def step(state, rolls, rng):
        own, other, total = state
        die = rng.integers(1, 7)
        if rolls and die > 1:
            wins = own + total + die >= goal
            return (own, other, 0 if wins else total + die), 1.0 * wins, wins
        own, total = own + (0 if rolls else total), 0
        while total < 20 and other + total < goal:
            die = rng.integers(1, 7)
            if die == 1:
                return (own, other, 0), 0.0, False
            total += die
        loses = other + total >= goal
        return (own, other if loses else other + total, 0), 0.0, loses

    return playout.Simulator(lambda rng: (0, 0, 0), step, ["hold", "roll"], shape=(goal,) * 3)
