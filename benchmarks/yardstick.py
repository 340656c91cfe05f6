"""Quality, coverage and speed on a spread of problems, to compare two versions of the source.

Run it alone, on Linux or macOS: python bootstrap.py benchmark yardstick [WORDS ...]

It takes about ten minutes on two cores. With words, it runs only the rows whose names have one of
them. Each row has a new process with one worker, whose processor time and peak memory are given.
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import intervals
import log_cells
import numpy as np
import policy_problems
import ranges
from cohorts import Calls, Cohort, Money, compare_arms
from covariate_intervals import tally
from learning import OPEN, exact, wrongly_settled
from random_problems import lake, problem, ward
from tables import heading, row
from traps import Corridor, insurance

import playout

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import blackjack
import casino
import lost_sales

SEED = 1000
learn = partial(playout.learn, workers=1, progress=False)
evaluate = partial(playout.evaluate, workers=1, progress=False, seed=SEED)


def tables(make, runs=1, **keywords):
    """Score `auto` exactly. `make` gives a source and its task for each seed."""
    closed, settled, optimal, false, good = [], 0, 0, 0, 0
    for seed in range(SEED, SEED + runs):
        source, task = make(seed)
        found = learn(source, seed=seed, **task, **keywords)
        own, best, random = (exact(source, policy, task) for policy in (found, None, "random"))
        closed.append((own - random) / (best - random))
        optimal += best - own <= 1e-9 * abs(best)
        settled += wrongly_settled(source, found, task)
        claimed = max(found.diagnostics["possible_loss"] or np.inf, found.diagnostics["tolerance"])
        false += best - own > claimed
        good += found.verdict == "ok"
    return (
        f"{min(closed):.2%} of the gap; of {runs}: {optimal} optimal, {good} `ok`, {false} over "
        f"the possible loss; {settled[0]} of {settled[1]:,} wrongly settled"
    )


def named(source, task, runs, **keywords):
    return partial(tables, lambda seed: (source, task), runs, **keywords)


def drawn(states, actions, discount, runs=1, **family):
    task = {"engine": "table", "discount": discount}
    return partial(tables, lambda seed: (problem(seed, states, actions, **family), task), runs)


def trap(source, runs, is_right):
    right = sum(is_right(learn(source, seed=SEED + n)) for n in range(runs))
    return f"{right} of {runs} right"


def learned(source, best, **task):
    with tempfile.TemporaryDirectory() as home:
        found = learn(source, seed=SEED, **task, out=(out := Path(home) / "run"))
        size = sum(path.stat().st_size for path in out.iterdir()) / 1e6
    return f"{found.value.mean:.5g} (best {best}), `{found.verdict}`, {size:.0f} MB saved"


def against_basic_strategy():
    found = learn(casino.game, seed=SEED)
    pair = [casino.basic, found]
    gap = playout.compare(casino.game, pair, episodes="10M", seed=SEED, workers=1).differences[0]
    return f"{gap.low:.3%} to {gap.high:.3%} of a stake, `{found.verdict}`"


def tuned():
    rule, levels = lost_sales.rule, {"level": (10, 40)}
    found = playout.tune(lost_sales.shop(), rule, levels, average=True, seed=SEED, workers=1)
    valley = ranges.one_shot(ranges.valley, 2, 1.0)
    wide = playout.tune(valley, ranges.two, dict.fromkeys("ab", (0.0, 2e4)), seed=SEED, workers=1)
    cost = ranges.valley(list(wide.parameters.values()))
    return f"level {found.parameters['level']} (best 25); valley {cost:.4g} (best 5)"


def missed_in_play(cell):
    missed, shown, _ = intervals.sample(cell, range(400))
    return f"{missed[:, 0].mean():.1%} missed, {shown[:, 0].mean():.0%} shown, of 400"


def missed_in_logs(cell, runs=100):
    is_table = isinstance(cell, log_cells.Cell)
    figures = log_cells.tally(cell, range(runs))[0]["value"] if is_table else None
    missed, shown, width = figures or tally(cell, range(runs))[0][-1]
    return f"{missed:.1%} missed, {shown:.0%} shown, {width:.3g} wide, of {runs}"


def missed_effect(cell, effect, runs=10):
    found = [compare_arms(cell.log(seed)) for seed in range(runs)]
    gaps = [one.differences[0] for one in found if one.verdict == "ok"]
    wrong = sum(not gap.low <= effect <= gap.high for gap in gaps)
    width = np.median([gap.high - gap.low for gap in gaps] or np.nan)
    return f"of {runs}: {len(gaps)} `ok`, {wrong} of them wrong, {width:.3g} wide"


def value(source, policy, **keywords):
    return f"{evaluate(source, policy, **keywords).value.mean:.4g}"


def from_a_file():
    with tempfile.TemporaryDirectory() as home:
        path = Path(home) / "hands.csv"
        playout.record("Blackjack-v1", "stick:20", epsilon=0.4, episodes="2M", seed=SEED, out=path)
        return value(path, "stick:17")


def balance(seen):
    return int(seen[2] + 0.5 * seen[3] > 0)


STEPPED = {"engine": "gymnasium"}
ROWS = {
    "learn Pig": lambda: learned(policy_problems.pig(), 0.5874),
    "learn casino Blackjack": against_basic_strategy,
    "learn criss-cross": lambda: learned(policy_problems.criss_cross(), -15.228, average=True),
    "learn FrozenLake8x8, stepped": named("FrozenLake8x8-v1", {"discount": 0.99}, 1, **STEPPED),
    "learn a ward": partial(tables, lambda seed: (ward(seed), {"engine": "table"})),
    "learn lakes of 30 × 30": partial(tables, lambda seed: ("FrozenLake-v1", lake(seed)), 2),
    "learn Blackjack": named("Blackjack-v1", {}, 10),
    "learn FrozenLake": named("FrozenLake-v1", OPEN, 10),
    "learn FrozenLake, 100 steps": named("FrozenLake-v1", {}, 2),
    "learn FrozenLake8x8": named("FrozenLake8x8-v1", OPEN, 3),
    "learn Taxi": named("Taxi-v4", OPEN, 2),
    "learn slippery CliffWalking": named("CliffWalkingSlippery-v1", OPEN, 3),
    "learn 150 × 6, dense": drawn(150, 6, 0.98, 3, sparse=False, ending=0, scale=1e-3),
    "learn 400 × 16, local": drawn(400, 16, 0.99, sparse=True, ending=0.005, local=True),
    "learn 1,000 × 25, sparse": drawn(1000, 25, 1, sparse=True, ending=0.03, scale=1e6),
    "learn insurance": lambda: trap(insurance(1e-5), 5, lambda found: found.policy(0) == 1),
    "learn a corridor": lambda: trap(Corridor(30), 2, lambda found: found.value.mean == 100),
    "search MountainCar": lambda: learned("MountainCar-v0", "about -97"),
    "search lost sales": lambda: learned(lost_sales.shop(), -4.73, average=True),
    "tune": tuned,
    "cover Blackjack, 20 hands": partial(missed_in_play, intervals.CELLS[0]),
    "cover FrozenLake8x8, rare wins": partial(missed_in_play, intervals.CELLS[10]),
    "cover a Blackjack log": partial(missed_in_logs, log_cells.Cell("Blackjack", 1000, 0.4)),
    "cover a log of clicks": partial(missed_in_logs, log_cells.Cell("clicks", 10_000, 0.5)),
    "cover a cohort": partial(missed_in_logs, Cohort(1000, shape="curved"), 60),
    "cover hidden causes": partial(missed_effect, Calls("late"), 0),
    "cover skewed money": partial(missed_effect, Money("savings"), Money.effect),
    "play a table": partial(value, "Blackjack-v1", "stick:19", episodes="100M"),
    "play compiled, a table": partial(value, blackjack.game, "stick:19", episodes="50M"),
    "play compiled, a rule": partial(value, "CartPole-v1", balance, episodes="200k"),
    "play stepped": partial(value, "FrozenLake8x8-v1", "random", episodes="15k", **STEPPED),
    "play interpreted": partial(
        value, blackjack.game, "stick:19", episodes="300k", engine="interpreted"
    ),
    "read a log": from_a_file,
}


def measure(name):
    began, found = time.process_time(), ROWS[name]()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    return name, found, f"{time.process_time() - began:.1f} s", f"{megabytes:,.0f} MB"


if __name__ == "__main__":
    words = sys.argv[1:]
    names = [name for name in ROWS if not words or any(word in name for word in words)]
    os.environ["OMP_NUM_THREADS"] = os.environ["POLARS_MAX_THREADS"] = "1"
    heading("Row", "Found", "Time", "Memory")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(2, context, max_tasks_per_child=1) as pool:
        pool.submit(learned, "Blackjack-v1", "").result()  # It fills the cache of compiled kernels.
        for cells in pool.map(measure, names):
            row(*cells)
