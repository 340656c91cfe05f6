"""Inventory with lost sales (Zipkin, 2008): which base-stock level costs least in the long run?

    playout evaluate examples/lost_sales.py:shop --policy examples/lost_sales.py:rule --average
    python examples/lost_sales.py

An order takes four periods to arrive, and demand that finds no stock is lost. Each unit that is
left over costs 1 a period, and each lost sale costs the penalty. The best base-stock rule costs
5.20 a period at a penalty of 4, and 7.27 at 9. The best of all policies costs 4.73 and 6.84.
"""

import playout

LARGEST_ORDER = 25


def shop(penalty=4.0):
    def start(rng):
        return 0, 0, 0, 0  # The stock, and the orders that are due in one, two and three periods.

    def step(state, order, rng):
        stock, soon, later, last = state
        demand = rng.poisson(5.0)
        left, lost = max(stock - demand, 0), max(demand - stock, 0)
        return (left + soon, later, last, order), -left - penalty * lost, False, {"lost": lost}

    return playout.Simulator(start, step, actions=LARGEST_ORDER + 1)


def rule(state, level=25):
    """Order what brings the stock and the open orders up to a level."""
    return min(max(level - sum(state), 0), LARGEST_ORDER)


if __name__ == "__main__":
    for penalty in (4.0, 9.0):
        print(playout.tune(shop(penalty), rule, {"level": (10, 40)}, average=True))
        print(playout.learn(shop(penalty), average=True))
