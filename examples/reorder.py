"""A shop that pays for every delivery: when should it reorder, and up to what level?

    playout tune examples/reorder.py:shop --policy examples/reorder.py:rule --average \\
        --param low=1:20 --param high=21:70

Demand is Poisson with mean 10, and waits if there is no stock. An order arrives at once and costs
64. Each unit costs 1 a period to hold, and 9 for each period that it is late. The best rule,
at 6 or fewer order up to 40, costs 35.022 a period.
"""

import numpy as np
from scipy import stats

import playout

DEMAND, DELIVERY, HOLDING, LATE = 10.0, 64.0, 1.0, 9.0


def step(stock, order, rng):
    left = stock + order - rng.poisson(DEMAND)
    return left, -DELIVERY * (order > 0) - HOLDING * max(left, 0) - LATE * max(-left, 0), False


shop = playout.Simulator(lambda rng: 0, step, actions=201)


def rule(stock, low, high):
    return high - stock if stock <= low else 0


def exact_value(low, high):
    """Give a rule's long-run reward, as that of one cycle between orders over its length."""
    sold = np.arange(200)
    chances, visits = stats.poisson.pmf(sold, DEMAND), []
    for gone in range(high - low):
        visits.append(((gone == 0) + chances[gone:0:-1] @ visits) / (1 - chances[0]))
    left = high - np.arange(high - low)[:, None] - sold
    costs = (HOLDING * np.maximum(left, 0) + LATE * np.maximum(-left, 0)) @ chances
    return -(DELIVERY + costs @ visits) / sum(visits)


if __name__ == "__main__":
    result = playout.tune(shop, rule, {"low": (1, 20), "high": (21, 70)}, average=True)
    print(result)
    print(f"Exactly, that rule earns {exact_value(**result.parameters):.3f} a period.")
