"""A warehouse that supplies a shop: what is the least stock that still serves 95% of demand?

    playout tune examples/two_stores.py:stores --policy examples/two_stores.py:levels \\
        --param total=10:50 --param local=5:40 --average --require "sold/demand>=0.95"

Each day the manager orders for the warehouse, and ships from there to the shop. Either takes two
days to be of use. A unit costs 0.5 a night in the warehouse and 1 in the shop, and a customer who
finds the shelf empty costs `penalty`.
"""

from typing import NamedTuple

from gymnasium.spaces import MultiDiscrete

import playout

MOST, MEAN_DEMAND = 20, 5.0


class Stock(NamedTuple):
    on_order: int = 0
    warehouse: int = 0
    on_the_road: int = 0
    shop: int = 0


def stores(penalty=0.0):
    def step(stock, action, rng):
        shipped, demand = min(action[1], stock.warehouse), rng.poisson(MEAN_DEMAND)
        stored, unsold = stock.warehouse - shipped, max(stock.shop - demand, 0)
        sold = stock.shop - unsold
        following = Stock(action[0], stored + stock.on_order, shipped, unsold + stock.on_the_road)
        cost = 0.5 * stored + unsold + penalty * (demand - sold)
        return following, -cost, False, {"sold": sold, "demand": demand}

    return playout.Simulator(lambda rng: Stock(0, 0, 0, 0), step, MultiDiscrete([MOST + 1] * 2))


def levels(stock, total, local):
    """Bring all the stock up to `total`, and that in or bound for the shop up to `local`."""
    order, shipment = total - sum(stock), local - stock.shop - stock.on_the_road
    return min(max(order, 0), MOST), min(max(shipment, 0), MOST)


if __name__ == "__main__":
    ranges = {"total": (10, 50), "local": (5, 40)}
    print(playout.tune(stores, levels, ranges, average=True, require="sold/demand>=0.95"))
