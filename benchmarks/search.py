"""Policy search and `tune`, at their defaults. It takes half an hour."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import policy_problems as problems
from tables import heading, row, run_sections, timed

import playout

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import american_put
import game_2048
import lost_sales
import reorder

COLUMNS = ("Best possible", "Median", "Worst", "Longest run", "`ok`")


def study(name, source, best=None, seeds=5, exact=None, **options):
    options["progress"] = False
    runs = [timed(playout.learn, source, "search", seed=n, **options) for n in range(seeds)]
    values = [exact(found.policy) if exact else found.value.mean for found, _ in runs]
    figures = (f"{x:.5g}" if x else "" for x in (best, np.median(values), min(values)))
    ok = sum(found.verdict == "ok" for found, _ in runs)
    row(name, *figures, f"{max(seconds for _, seconds in runs):.0f} s", f"{ok} of {seeds}")


def seen():
    heading("Task, used in choosing the defaults", *COLUMNS)
    study("CartPole-v1", "CartPole-v1", 500)
    for name in ("MountainCar-v0", "Acrobot-v1", "Pendulum-v1"):
        study(name, name)
    for penalty, best in ((4, -4.73), (9, -6.84)):
        study(f"Lost sales, penalty {penalty}", lost_sales.shop(penalty), best, average=True)
    exact = american_put.exact_value
    study("American put, exact value", american_put.put, exact(), exact=exact)


def unseen():
    heading("Task, not used for that", *COLUMNS)
    three = partial(study, seeds=3)
    three("MountainCarContinuous-v0", "MountainCarContinuous-v0")
    three("Swinging a pole up", problems.swing_up())
    three(
        "A call on two shares",
        problems.max_call(),
        problems.best_for_max_call(),
        score_episodes="4M",
    )
    three("A linear regulator", problems.regulator(), problems.best_for_regulator())
    three("A battery", problems.battery(), problems.best_for_battery(), average=True)
    three("2048", game_2048.game)


def base_stock_values(levels):
    """They are from long runs on the same random numbers, and good to about 0.01%."""
    rules = [partial(lost_sales.rule, level=level) for level in levels]
    found = playout.compare(lost_sales.shop(), rules, average=True, horizon=100_000, seed=0)
    return {(level,): one.mean for level, one in zip(levels, found.values, strict=True)}


def even_grid(shop, rule, best, exact, is_good):
    """Give the steps that it takes to pick well 19 times in 20, each setting on runs of its own.

    That would take too long to play, so the means are drawn, with the best setting's variance.
    """
    found = playout.evaluate(shop, partial(rule, **best), average=True, horizon=20_000, seed=0)
    spread = found.value.stderr * np.sqrt(0.8 * found.steps)
    values, rng, steps = np.array(list(exact.values())), np.random.default_rng(0), 100
    while True:
        picks = rng.normal(values, spread / np.sqrt(steps), (2000, len(values))).argmax(axis=1)
        if is_good(values[picks]).mean() >= 0.95:
            return int(steps / 0.8) * len(values)
        steps *= 1.1


def tuning(runs=20):
    pairs = {(s, S): reorder.exact_value(s, S) for s in range(1, 21) for S in range(21, 71)}
    cases = (
        (
            "31 base-stock levels",
            lost_sales.shop(),
            lost_sales.rule,
            {"level": (10, 40)},
            base_stock_values(range(10, 41)),
            150,
        ),
        (
            "1,000 (s, S) pairs",
            reorder.shop,
            reorder.rule,
            {"low": (1, 20), "high": (21, 70)},
            pairs,
            1500,
        ),
    )
    heading(
        "Settings", "`--episodes`", "Within 0.2%", "Best named", "Steps", "An even grid's", "Ratio"
    )
    for name, shop, rule, params, exact, small in cases:
        top = max(exact, key=exact.get)
        best = dict(zip(params, top, strict=True))

        def is_good(value, least=exact[top] * 1.002):
            return value >= least

        grid = even_grid(shop, rule, best, exact, is_good)
        for episodes in (None, small):
            task = {"average": True, "episodes": episodes, "score_episodes": 32, "horizon": 8000}
            found = [playout.tune(shop, rule, params, seed=n, **task) for n in range(runs)]
            good = sum(is_good(exact[tuple(one.parameters.values())]) for one in found)
            named = sum(best in [one.parameters, *one.diagnostics["tied"]] for one in found)
            steps = np.mean([one.steps for one in found])
            counts = (f"{n} of {runs}" for n in (good, named))
            row(
                name,
                f"{episodes:,}" if episodes else "default",
                *counts,
                f"{steps / 1e6:.2f}M",
                f"{grid / 1e6:.1f}M",
                f"{grid / steps:.1f}",
            )


if __name__ == "__main__":
    run_sections(seen, unseen, tuning)
