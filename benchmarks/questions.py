"""Requirements, ratios, levels and training runs, against exact answers. It takes ten minutes."""

import contextlib
import functools
import itertools
import sys
from pathlib import Path

import numpy as np
import polars as pl
from gymnasium.spaces import Box
from scipy import stats
from tables import heading, row, run_sections

import playout
from playout.evaluation.training_runs import over_runs
from playout.results.answer import Answer

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import two_stores


def stock_two(state, stocks, rng):
    first, second = rng.poisson(4.0), rng.poisson(9.0)
    sold = min(stocks[0], first) + min(stocks[1], second)
    cost = max(stocks[0] - first, 0) + 3 * max(stocks[1] - second, 0)
    return state, -cost, True, {"sold": sold, "demand": first + second}


def stocks(state, first, second):
    return first, second


def exact_stocks(first, second):
    counts = np.arange(60)
    left = [
        stats.poisson.pmf(counts, mean) @ np.maximum(level - counts, 0)
        for level, mean in ((first, 4), (second, 9))
    ]
    return -left[0] - 3 * left[1], (first + second - sum(left)) / 13 >= 0.9


def invest(state, shares, rng):
    gain = shares[0] * rng.normal(0.04, 0.05) + shares[1] * rng.normal(0.08, 0.2)
    return state, gain, True, {"ruin": gain < -0.1}


def exact_shares(first, second):
    mean, spread = 0.04 * first + 0.08 * second, np.hypot(0.05 * first, 0.2 * second)
    return mean, stats.norm.cdf(-0.1, mean, spread) <= 0.05


def exact_stores(total, local):
    """There is no formula, so this is from 400 million steps."""
    found = playout.evaluate(
        two_stores.stores,
        lambda stock: two_stores.levels(stock, total, local),
        average=True,
        episodes=1600,
        metrics="sold/demand",
        seed=10**6,
    )
    return found.value.mean, found.metrics["sold/demand"].mean >= 0.95


def tuning(runs=20):
    heading(
        "`tune --require`", "Within 0.5% of the best", "`ok`", "Broken, with `ok`", "Worst loss"
    )
    two = playout.Simulator(lambda rng: 0, stock_two, Box(0, 30, (2,)))
    fund = playout.Simulator(lambda rng: 0, invest, Box(0, 3, (2,)))
    grid = itertools.product(range(21), repeat=2)
    mixes = exact_shares(*np.meshgrid(np.linspace(0, 3, 2001)[1:], np.linspace(0, 1, 4001)))
    problems = {
        "Two products, 90% served": (
            (two, stocks, {"first": (0, 20), "second": (0, 20)}),
            {"require": "sold/demand>=0.9"},
            exact_stocks,
            max(value for value, meets in itertools.starmap(exact_stocks, grid) if meets),
        ),
        "Two real shares, ruin under 5%": (
            (fund, stocks, {"first": (0.0, 3.0), "second": (0.0, 3.0)}),
            {"require": "ruin<=0.05"},
            exact_shares,
            mixes[0][mixes[1]].max(),
        ),
        "`two_stores`, 95% served": (
            (two_stores.stores, two_stores.levels, {"total": (10, 50), "local": (5, 40)}),
            {"require": "sold/demand>=0.95", "average": True},
            known := functools.cache(exact_stores),
            known(29, 20)[0],
        ),
    }
    for name, (arguments, more, exact, best) in problems.items():
        found = [playout.tune(*arguments, seed=seed, **more) for seed in range(runs)]
        values, meets = np.array([exact(*one.parameters.values()) for one in found]).T
        is_ok, losses = (
            np.array([one.verdict == "ok" for one in found]),
            (best - values) / abs(best),
        )
        counts = (losses <= 0.005) * meets, is_ok, is_ok * (1 - meets)
        row(name, *(f"{int(sum(one))} of {runs}" for one in counts), f"{losses.max():.2%}")


def mailing(rng, rows):
    """A mail gains the customer's interest, and costs 0.1 on average."""
    interest, mailed = rng.random(rows), rng.integers(2, size=rows)
    return {
        "state": interest,
        "action": np.where(mailed, "mail", "none"),
        "reward": mailed * interest + rng.normal(0, 0.3, rows),
        "cost": mailed * rng.exponential(0.1, rows),
        "region": rng.choice(list("abcde"), rows, p=[0.5, 0.3, 0.1, 0.07, 0.03]),
    }


ON_LOGS = {"one_step": True, "columns": {"reward": "reward", "cost": "cost"}, "workers": 1}


def budgets(runs=40):
    heading("`learn --require`", "Rows", "Median gain", "Least", "Most mailed", "Broken, with `ok`")
    fresh = pl.DataFrame({"state": (np.arange(50_000) + 0.5) / 50_000})
    for require, rows in (
        ("share:mail<=0.3", 10_000),
        ("cost<=0.03", 10_000),
        ("share:mail<=0.3", 1000),
    ):
        gains, shares, broken = [], [], 0
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            found = playout.learn(mailing(rng, rows), require=require, seed=seed, **ON_LOGS)
            mailed = found.policy(fresh, rng) == "mail"
            gains.append((mailed * (fresh["state"].to_numpy() - 0.1)).mean() / 0.225)
            shares.append(mailed.mean())
            broken += found.verdict == "ok" and mailed.mean() > 0.3
        figures = (f"{one:.1%}" for one in (np.median(gains), min(gains), max(shares)))
        row(f"`{require}`", f"{rows:,}", *figures, f"{broken} of {runs}")


def claims(state, action, rng):
    count = rng.poisson(0.5)
    return state, 0.0, True, {"paid": count * rng.lognormal(0, 0.8), "claims": count}


def misses(estimate, exact):
    return estimate.low is not None and not estimate.low <= exact <= estimate.high


def coverage(runs=400):
    heading("Intervals", "Missed", "Without one")

    def report(name, each):
        """Take the estimates of each run, with their exact values."""
        missed = np.mean([any(itertools.starmap(misses, own)) for own in each])
        row(name, f"{missed:.1%}", f"{np.mean([own[0][0].low is None for own in each]):.1%}")

    insurer = playout.Simulator(lambda rng: 0, claims, 1)
    for episodes in (50, 2000):
        run = {"metrics": "paid/claims", "episodes": episodes, "workers": 1}
        each = (playout.evaluate(insurer, "always:0", seed=seed, **run) for seed in range(runs))
        report(
            f"A skewed ratio, {episodes:,} episodes",
            [[(one.metrics["paid/claims"], np.exp(0.32))] for one in each],
        )
    found, run = [], {"metrics": "reward/cost", "by": "region", **ON_LOGS}
    for seed in range(runs):
        with contextlib.suppress(playout.InputError):
            log = mailing(np.random.default_rng(seed), 2000)
            found.append(playout.evaluate(log, "always:mail", **run))
    row("A harmless column, refused", f"{1 - len(found) / runs:.1%}", "")
    report("A ratio on a log of 2,000 rows", [[(one.metrics["reward/cost"], 5)] for one in found])
    report(
        "Its five levels together", [[(own.value, 0.4) for own in one.by.values()] for one in found]
    )
    row(
        "Those equal levels, said to differ",
        f"{np.mean([one.diagnostics['levels_differ'] for one in found]):.1%}",
        "",
    )
    rng = np.random.default_rng(0)
    kinds = {
        "normal": (rng.normal(size=(4000, 10)), 0),
        "exponential": (rng.exponential(size=(4000, 10)), 1),
        "one in five fails": (
            rng.normal(size=(4000, 10)) - 10 * (rng.random((4000, 10)) < 0.2),
            -2,
        ),
    }
    for name, (draws, mean) in kinds.items():
        answers = (
            Answer(None, {}, {}, [], values=[playout.Estimate(x, 0.0, x, x) for x in own])
            for own in draws
        )
        found = [over_runs(one, {"a": 5, "b": 5}, 0.95) for one in answers]
        report(f"A method of five runs, {name}", [[(one.value, mean)] for one in found])
        report("The difference of two", [[(one.differences[0], 0)] for one in found])


if __name__ == "__main__":
    run_sections(tuning, budgets, coverage)
