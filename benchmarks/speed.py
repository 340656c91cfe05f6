"""Speed and memory, as ratios to the baseline from one run. It takes about four minutes.

Run it alone, on Linux or macOS: python bootstrap.py benchmark speed
"""

import importlib.util
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import baseline
import numpy as np
from tables import heading, row

import playout

REPEATS = 5
PLAYOUT = [sys.executable, "-m", "playout"]
MAIN_JOB = [*PLAYOUT, "evaluate", "Blackjack-v1", "--policy", "stick:19", "--episodes"]

# Name, Playout's policy, the baseline's, the unit, and episodes for a real and a table run.
PROBLEMS = [
    ("Blackjack-v1", "stick:19", baseline.stick_on_19, "episodes", 30_000, 40_000_000),
    ("FrozenLake8x8-v1", "random", lambda _: int(random.random() * 4), "steps", 8_000, 3_000_000),
    ("Taxi-v4", "random", lambda _: int(random.random() * 6), "steps", 500, 300_000),
]


def baseline_rate(name, policy, unit, episodes):
    began = time.perf_counter()
    _, steps = baseline.predict(name, policy, episodes)
    return (episodes if unit == "episodes" else steps) / (time.perf_counter() - began)


def playout_rates(name, policy, unit, episodes, **keywords):
    """Give the rate, and the rate with run-on steps counted too."""
    began = time.perf_counter()
    found = playout.evaluate(name, policy, episodes=episodes, progress=False, **keywords)
    seconds = time.perf_counter() - began
    run_on = found.diagnostics["run_on_steps"] if unit == "steps" else 0
    return getattr(found, unit) / seconds, (getattr(found, unit) + run_on) / seconds


def envpool_rate(name, unit):
    """Step only, with no policy look-up, returns or tallies. Its Taxi is the same dry game."""
    import envpool

    name, size = name.replace("Taxi-v4", "Taxi-v3"), 1024
    pool = envpool.make_gymnasium(name, num_envs=size)
    shown, _ = pool.reset()
    moves = np.random.default_rng(0).integers(pool.action_space.n, size=(64, size), dtype=np.int32)
    began, calls, ended = time.perf_counter(), 0, 0
    while time.perf_counter() < began + 1:
        actions = (shown[:, 0] < 19).astype(np.int32) if unit == "episodes" else moves[calls % 64]
        shown, _, terminated, truncated, _ = pool.step(actions)
        calls, ended = calls + 1, ended + np.count_nonzero(terminated | truncated)
    # The call after an ending is a reset, not a step.
    return (ended if unit == "episodes" else calls * size - ended) / (time.perf_counter() - began)


def throughput():
    heading("Prediction", "Baseline", "`table`", "`gymnasium`", "with run-on", "envpool")
    for name, policy, plain_policy, unit, few, many in PROBLEMS:
        playout.evaluate(name, policy, episodes=100)
        # The engines take turns, so that a busy spell on the machine slows them all.
        runs = [
            (
                baseline_rate(name, plain_policy, unit, few),
                playout_rates(name, policy, unit, many)[0],
                *playout_rates(name, policy, unit, few, engine="gymnasium", workers=1),
            )
            for _ in range(REPEATS)
        ]
        base, table, real, with_run_on = np.median(runs, axis=0)
        peer = "not installed"
        if importlib.util.find_spec("envpool"):
            peer = f"{envpool_rate(name, unit) / base:.0f} ×"
        row(
            f"{name}, {unit}/s",
            f"{base:,.0f}",
            f"{table / 1e6:.0f}M, {table / base:,.0f} ×",
            f"{real / base:.2f} ×",
            f"{with_run_on / base:.2f} ×",
            peer,
        )


def seconds(command, repeats=1, **variables):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def peak_megabytes(command):
    # A child's peak starts from its parent's size, so a small process does the launching.
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = int(subprocess.check_output([sys.executable, "-c", script, *command]))
    return peak / 1e6 * (1 if sys.platform == "darwin" else 1024)


def processes():
    heading("Whole process", "Measured")
    plain = seconds([sys.executable, Path(baseline.__file__), "500000"])
    fast = seconds([*MAIN_JOB, "500k"], REPEATS)
    row("500k episodes of Blackjack", f"{fast:.2f} s; baseline {plain:.1f} s, {plain / fast:.0f} ×")
    row("`playout --help`", f"{seconds([*PLAYOUT, '--help'], REPEATS):.2f} s")
    learning = [*PLAYOUT, "learn", "Blackjack-v1", "--seed", "0"]
    for name, command in (("evaluate", [*MAIN_JOB, "500k"]), ("learn", learning)):
        with tempfile.TemporaryDirectory() as empty:
            caches = {"NUMBA_CACHE_DIR": f"{empty}/numba", "MPLCONFIGDIR": f"{empty}/matplotlib"}
            cold = seconds([*command, "--out", f"{empty}/first"], **caches)
            warm = seconds([*command, "--out", f"{empty}/second"], **caches)
        row(
            f"The README's `{name}` with `--out`: first run ever; later",
            f"{cold:.1f} s; {warm:.1f} s",
        )
    small, large = (peak_megabytes([*MAIN_JOB, size]) for size in ("10M", "1000M"))
    growth = f"{100 * (large / small - 1):+.1f}%"
    row("Peak memory: 10M episodes; 1,000M", f"{small:.0f} MB; {large:.0f} MB, {growth}")


if __name__ == "__main__":
    print(playout.solve("FrozenLake-v1").versions, f"{os.cpu_count()} cores")
    throughput()
    processes()
