"""How often 95% intervals miss the exact value. It takes a few minutes.

Run it with: python bootstrap.py benchmark intervals

A miss is an interval that is shown and wrong, counted over all runs. Chance alone puts some of
many states over the limit, so a cell with such a state is run once more, on fresh seeds.
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import playout

REPEATS, FRESH_REPEATS = 1000, 2000
LIMIT = 0.07
SELDOM = 30

# Source, policy, episodes, and other keywords.
CELLS = [
    ("Blackjack-v1", "stick:19", 20, {}),
    ("Blackjack-v1", "stick:19", 3_000, {}),
    ("Blackjack-v1", "stick:19", 3_000, {"return_range": (-1, 1)}),
    ("Blackjack-v1", "stick:19", 100_000, {}),
    ("FrozenLake-v1", "best", 30, {"visits": "every"}),
    ("FrozenLake-v1", "best", 300, {"visits": "every"}),
    ("FrozenLake-v1", "best", 10_000, {"visits": "every"}),
    ("FrozenLake-v1", "random", 100, {"visits": "every"}),
    ("FrozenLake-v1", "random", 3_000, {"visits": "every"}),
    ("FrozenLake8x8-v1", "random", 100, {}),
    ("FrozenLake8x8-v1", "random", 3_000, {}),
    ("FrozenLake8x8-v1", "best", 200, {"visits": "every", "discount": 0.99}),
    ("Taxi-v4", "random", 200, {}),
    ("CliffWalkingSlippery-v1", "best", 30, {}),
    ("CliffWalkingSlippery-v1", "random", 15, {}),
]


def sample(cell, seeds):
    """Give misses, shown intervals and visits, by run; column 0 is the start, the rest states."""
    source, policy, episodes, keywords = cell
    discount = keywords.get("discount", 1)
    policy = playout.solve(source, discount=discount) if policy == "best" else policy
    exact = playout.solve(source, policy, discount=discount)
    truth = np.array([value.mean for value in (exact.value, *exact.states.values())])
    runs = []
    for seed in seeds:
        found = playout.evaluate(
            source, policy, episodes=episodes, seed=seed, workers=1, **keywords
        )
        values = [found.value, *(found.states.get(s, playout.Estimate()) for s in exact.states)]
        runs.append([(value.low, value.high, value.visits or 0) for value in values])
    low, high, visits = np.array(runs, float).transpose(2, 0, 1)
    return (low > truth + 1e-12) | (high < truth - 1e-12), np.isfinite(low), visits


def study(cell):
    missed, shown, visits = sample(cell, range(REPEATS))
    rates = missed.mean(axis=0)
    over = rates > LIMIT
    if over.any():
        rates[over] = sample(cell, range(REPEATS, REPEATS + FRESH_REPEATS))[0].mean(axis=0)[over]
    typical = visits.mean(axis=0)
    seldom = (typical > 0) & (typical < SELDOM)

    def figures(columns):
        if not columns.any():
            return "none"
        return f"{rates[columns].max():.1%} ({shown[:, columns].mean():.0%})"

    source, policy, episodes, keywords = cell
    name = ", ".join([source, policy, *(f"{key} {value}" for key, value in keywords.items())])
    groups = np.arange(len(rates)) == 0, seldom, typical >= SELDOM
    cells = [name, f"{episodes:,}", *map(figures, groups), str(over.sum())]
    return f"| {' | '.join(cells)} |", rates.max()


if __name__ == "__main__":
    print("| Problem | Episodes | Start value | Seldom-visited states | Other states | Rerun |")
    print("|---|---|---|---|---|---|")
    worst = 0
    with ProcessPoolExecutor() as pool:
        for line, rate in pool.map(study, CELLS):
            print(line, flush=True)
            worst = max(worst, rate)
    sys.exit(f"A miss rate of {worst:.1%} is over the limit." if worst > LIMIT else 0)
