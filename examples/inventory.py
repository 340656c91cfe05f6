"""A shop that sells something perishable: how much should it order each evening?

    playout learn examples/inventory.py:shop --discount 0.95 --out orders
    python examples/inventory.py

An order arrives the next morning, and keeps for two days. Customers take the older stock first.
The usual rule orders up to a fixed level. It treats old stock as being as good as new, and `learn`
finds what that costs.
"""

import math

import gymnasium

import playout

PRICE, COST, DELIVERY, DISPOSAL = 5.0, 2.0, 3.0, 1.0
DISCOUNT = 0.95


def trade(old, fresh, order, demand):
    """Give tomorrow's old and fresh stock, and today's profit."""
    sold = min(demand, old + fresh)
    spoiled = max(old - demand, 0)
    profit = PRICE * sold - DISPOSAL * spoiled - COST * order - DELIVERY * (order > 0)
    return (old + fresh - sold - spoiled, order), profit


def shop(most=15, mean_demand=5.0):
    def start(rng):
        return 0, 0

    def step(stock, order, rng):
        stock, profit = trade(stock[0], stock[1], order, rng.poisson(mean_demand))
        return stock, profit, False

    size = most + 1
    return playout.Simulator(start, step, size, shape=(size, size), columns=["old", "fresh"])


def order_up_to(level, most=15):
    return lambda stock: min(max(level - sum(stock), 0), most)


class ShopTable(gymnasium.Env):
    """The same shop as a table of probabilities, which `solve` needs."""

    def __init__(self, most=15, mean_demand=5.0):
        size = most + 1
        self.observation_space = gymnasium.spaces.Tuple([gymnasium.spaces.Discrete(size)] * 2)
        self.action_space = gymnasium.spaces.Discrete(size)
        chances = [
            math.exp(-mean_demand) * mean_demand**n / math.factorial(n) for n in range(2 * most)
        ]
        chances.append(max(1 - sum(chances), 0))  # Any greater demand empties the shelf too.
        self.P = {
            (old, fresh): [
                [(p, *trade(old, fresh, order, demand), False) for demand, p in enumerate(chances)]
                for order in range(size)
            ]
            for old in range(size)
            for fresh in range(size)
        }
        self.initial_state_distrib = {(0, 0): 1.0}


def main(most=15, mean_demand=5.0, seed=None, episodes=None):
    simulator, task = shop(most, mean_demand), {"discount": DISCOUNT, "seed": seed}
    learned = playout.learn(simulator, episodes=episodes, **task)
    rules = {f"up to {level}": order_up_to(level, most) for level in range(1, 2 * most)}
    values = playout.compare(simulator, rules, episodes=500, **task).values
    name = max(zip(rules, values, strict=True), key=lambda pair: pair[1].mean)[0]
    # Fresh episodes, since the best of many rules was partly the luckiest.
    task["seed"] = None if seed is None else seed + 1
    return learned, playout.compare(
        simulator, {name: rules[name], "learned": learned}, episodes=5000, **task
    )


if __name__ == "__main__":
    learned, comparison = main()
    print(comparison)
    table = ShopTable()
    print("Exact, learned:", playout.solve(table, learned, discount=DISCOUNT).value.mean)
    print("Exact, best:   ", playout.solve(table, discount=DISCOUNT).value.mean)
