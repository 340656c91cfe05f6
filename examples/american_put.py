"""An American put (Longstaff and Schwartz, 2001): when should the option be exercised?

    playout learn examples/american_put.py:put --out put
    python examples/american_put.py

The holder may sell a share for 40 on any of 50 dates over a year. It costs 36 today, the rate of
interest is 0.06 and the volatility 0.2. Under the best policy the option is worth 4.4778.
"""

import math

import numpy as np

import playout

PRICE, STRIKE, RATE, VOLATILITY, DATES = 36.0, 40.0, 0.06, 0.2, 50
DRIFT, SPREAD = (RATE - VOLATILITY**2 / 2) / DATES, VOLATILITY / math.sqrt(DATES)
HOLD, EXERCISE = range(2)


def moved(price, rng):
    return price * math.exp(DRIFT + SPREAD * rng.standard_normal())


def start(rng):
    return moved(PRICE, rng), 1


def step(state, action, rng):
    price, date = state
    if action == EXERCISE or date == DATES:
        return state, math.exp(-RATE * date / DATES) * max(STRIKE - price, 0.0), True
    return (moved(price, rng), date + 1), 0.0, False


put = playout.Simulator(start, step, ["hold", "exercise"], columns=["price", "date"])


def exact_value(policy=None):
    """Give a policy's value by backward induction on a fine grid; with none, the best one's."""
    width, reach = SPREAD / 40, 6 * 40
    prices = PRICE * np.exp(width * np.arange(-1600, 1601))
    chances = np.exp(-(((width * np.arange(-reach, reach + 1) - DRIFT) / SPREAD) ** 2) / 2)
    later = np.zeros(len(prices))
    for date in range(DATES, 0, -1):
        now = math.exp(-RATE * date / DATES) * np.maximum(STRIKE - prices, 0)
        if policy is None or date == DATES:
            values = np.maximum(now, later)
        else:
            values = np.where([policy((price, date)) == EXERCISE for price in prices], now, later)
        later = np.correlate(np.pad(values, reach, "edge"), chances / chances.sum())
    return float(later[len(later) // 2])


if __name__ == "__main__":
    result = playout.learn(put)
    print(result)
    print(f"Exactly, it is worth {exact_value(result.policy):.4f}; the best, {exact_value():.4f}.")
