"""`tune` and policy search where the ranges are far too wide. It takes about ten minutes."""

import numpy as np
from gymnasium.spaces import Box
from scipy import stats
from tables import heading, row, run_sections, timed

import playout

RUNS = 20
BEST_FORECAST = -7 * 3 * stats.norm.pdf(stats.norm.ppf(6 / 7))


def one_shot(cost, size, noise=0.0, ends=(-np.inf, np.inf)):
    """One decision, of `size` amounts, that pays less the more it costs."""

    def step(state, amounts, rng):
        return state, -cost(amounts, rng) + noise * rng.normal(), True

    return playout.Simulator(lambda rng: rng.random(), step, Box(*ends, (size,), np.float64))


def stock_cost(orders, rng):
    cost = 0.0
    for kind in range(len(orders)):
        left = orders[kind] - rng.poisson(7.0 * 3**kind)
        cost += max(left, 0) + 6.0 * max(-left, 0)
    return cost


def exact_stock_cost(orders):
    demands = np.arange(1000)
    left = np.array(orders)[:, None] - demands
    chances = stats.poisson.pmf(demands, 7.0 * 3 ** np.arange(len(orders))[:, None])
    return (chances * (np.maximum(left, 0) + 6 * np.maximum(-left, 0))).sum()


def valley(x, rng=None):
    """Narrow, slanted, and far from both 0 and the ends."""
    return 5.0 + (x[0] + x[1] - 7000.0) ** 2 + 0.01 * (x[0] - x[1] - 1000.0) ** 2


def batch_cost(x, rng=None):
    """The economic order quantity, and a rate whose best value is small."""
    return 800.0 / (x[0] + 1e-9) + 0.5 * x[0] + 1e4 * (x[1] - 0.03) ** 2


def bowl(x, rng=None):
    cost = 10.0
    for part in range(6):
        cost += abs(x[part] - (part - 2.5) * 3.0) ** 1.5
    return cost


def two(state, a, b):
    return np.array([a * 1.0, b * 1.0])


def three(state, a, b, c):
    return np.array([a * 1.0, b * 1.0, c * 1.0])


def six(state, a, b, c, d, e, f):
    return np.array([a, b, c, d, e, f])


def tuning():
    heading("Problem", "Ranges", "Within 1%", "`ok`", "Wrong and `ok`", "Longest run")
    least = exact_stock_cost(stats.poisson.ppf(6 / 7, [7, 21, 63]))
    stock = one_shot(stock_cost, 3), three, exact_stock_cost, least
    cases = (
        ("Three stocks", *stock, (0, 100)),
        ("Three stocks", *stock, (0, 100_000)),
        ("Three stocks", *stock, (-1e5, 1e5)),
        ("A slanted valley", one_shot(valley, 2, 1.0), two, valley, 5, (0.0, 2e4)),
        ("A batch and a rate", one_shot(batch_cost, 2, 5.0), two, batch_cost, 40, (0.0, 5e4)),
        ("Six parameters", one_shot(bowl, 6, 3.0), six, bowl, 10, (-1e4, 1e4)),
    )
    for name, source, rule, exact, least, ends in cases:
        params = dict.fromkeys(rule.__code__.co_varnames[1:], ends)
        runs = [timed(playout.tune, source, rule, params, seed=n) for n in range(RUNS)]
        good = np.array([exact(list(one.parameters.values())) <= 1.01 * least for one, _ in runs])
        ok = np.array([one.verdict == "ok" for one, _ in runs])
        counts = (f"{marks.sum()} of {RUNS}" for marks in (good, ok, ok & ~good))
        longest = max(seconds for _, seconds in runs[1:])
        row(name, f"{ends[0]:g} to {ends[1]:g}", *counts, f"{longest:.1f} s")


def forecast(most):
    """Demand is normal about a forecast that the policy sees."""

    def step(expected, order, rng):
        left = order[0] - rng.normal(expected, 3.0)
        return expected, -max(left, 0) - 6.0 * max(-left, 0), True

    return playout.Simulator(lambda rng: rng.uniform(10, 40), step, Box(0, most, (1,), np.float64))


def search(seeds=3):
    heading("Problem", "Best possible", "Median", "Worst", "`ok`")
    cases = (
        ("Order by a forecast, up to 100", forecast(100), BEST_FORECAST),
        ("Order by a forecast, up to 100,000", forecast(1e5), BEST_FORECAST),
        ("Order by a forecast, with no bound", forecast(np.inf), BEST_FORECAST),
        ("A slanted valley", one_shot(valley, 2, 1.0, (0, 2e4)), -5),
    )
    for name, source, best in cases:
        runs = [playout.learn(source, seed=n) for n in range(seeds)]
        values = [one.value.mean for one in runs]
        figures = (f"{x:.4g}" for x in (best, np.median(values), min(values)))
        row(name, *figures, f"{sum(one.verdict == 'ok' for one in runs)} of {seeds}")


if __name__ == "__main__":
    run_sections(tuning, search)
