"""Users' simulators: speed, workers, a cluster and kills. It takes about a quarter of an hour.

Run it alone, on Linux or macOS: python bootstrap.py benchmark simulators [SECTION ...]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import baseline
import numpy as np
from gymnasium.spaces import Box
from local_cluster import local_cluster
from tables import heading, row, run_sections, timed

import playout
from playout.run import remote

HERE = Path(__file__).parent
GAME, SLOW = f"{HERE.parent}/examples/blackjack.py:game", f"{HERE}/slow_walk.py:SlowWalk"
CART_BINS = "-2.4:2.4:3,-1:1:4,-0.12:0.12:8,-1:1:8"


def speed():
    heading("Blackjack, card by card", "Measured")
    with tempfile.TemporaryDirectory() as empty:
        line = f"-m playout evaluate {GAME} --policy stick:19 --episodes 10k"
        run = {"env": os.environ | {"XDG_CACHE_HOME": empty}, "check": True, "capture_output": True}
        first, later = (
            timed(subprocess.run, [sys.executable, *line.split()], **run)[1] for _ in "12"
        )
    row("10k episodes, whole process: compiling; later", f"{first:.1f} s; {later:.1f} s")
    turns = [
        (
            30_000 / timed(baseline.predict, "Blackjack-v1", baseline.stick_on_19, 30_000)[1],
            3e7 / timed(playout.evaluate, GAME, "stick:19", episodes="30M")[1],
            1e5
            / timed(
                playout.evaluate, GAME, "stick:19", episodes="100k", engine="interpreted", workers=1
            )[1],
        )
        for _ in range(5)
    ]
    plain, fast, slow = np.median(turns, axis=0)
    row(
        "Compiled, two threads", f"{fast / 1e6:.1f}M episodes/s, {fast / plain:,.0f} × the baseline"
    )
    row("Interpreted, one process", f"{slow:,.0f} episodes/s, {slow / plain:.1f} ×")


def acting():
    """A policy that acts at each step, in each of the places where it can run."""
    heading("A point mass, with no `shape`", "Steps a second")
    rng = np.random.default_rng(0)
    layers = [
        rng.normal(0, 0.3, shape).astype(np.float32) for shape in ((2, 64), (64, 64), (64, 1))
    ]

    def step(state, action, rng):
        place, speed = state
        speed += 0.1 * float(action[0]) + rng.normal(0, 0.01)
        return (place + 0.1 * speed, speed), -abs(place), False

    def rule(seen):
        return -seen[0] - seen[1]

    def in_python(seen):
        return json.loads("0") or rule(seen)

    @playout.batched
    def network(seen):
        for weights in layers:
            seen = np.tanh(seen @ weights)
        return seen

    mass = playout.Simulator(
        lambda rng: (rng.normal(), 0.0),
        step,
        Box(-1, 1, (1,)),
        observe=lambda state: np.array(state, np.float32),
        horizon=200,
    )
    for name, policy, episodes, options in (
        ("A compiled rule, two threads", rule, 500_000, {}),
        ("A batched 64 × 64 network, one process", network, 20_000, {"workers": 1}),
        ("A rule that stays in Python, one process", in_python, 1000, {"workers": 1}),
        ("The same, `interpreted`", in_python, 500, {"workers": 1, "engine": "interpreted"}),
    ):
        playout.evaluate(mass, policy, episodes=2, **options)
        found, seconds = timed(playout.evaluate, mass, policy, episodes=episodes, **options)
        row(name, f"{found.steps / seconds:,.0f}")


def workers():
    heading("1 ms a step", "One worker", "Two", "Ratio")
    task = {"source": SLOW, "policy": "random", "seed": 0}
    playout.evaluate(**task, episodes=1)
    for episodes in (1000, 4000):
        one, two = (
            timed(playout.evaluate, **task, episodes=episodes, workers=n)[1] for n in (1, 2)
        )
        row(
            f"Processes, {episodes:,} episodes",
            f"{one:.1f} s",
            f"{two:.1f} s",
            f"{one / two:.2f} ×",
        )
    times = []
    for count in (1, 2):
        with local_cluster(count) as (address, _):
            times.append(timed(playout.evaluate, **task, episodes=4000, cluster=address)[1])
    row(
        "Dask, 4,000 episodes",
        *(f"{seconds:.1f} s" for seconds in times),
        f"{times[0] / times[1]:.2f} ×",
    )


def coordinator():
    """Count this process's own processor time while others play."""
    heading("Coordinator's time", "Per chunk", "Per request", "Per second of a worker's play")
    tally, outcome = [], remote.RemoteExecutor._response

    def counting(executor, pending):
        found = outcome(executor, pending)
        tally.append((1, len(found.chunks), found.seconds))
        return found

    remote.RemoteExecutor._response = counting
    with local_cluster() as (address, _):
        for name, task in {
            "1 ms a step, 21 states": {"source": SLOW, "policy": "random", "episodes": 2000},
            "Taxi-v4, stepped": {
                "source": "Taxi-v4",
                "policy": "random",
                "engine": "gymnasium",
                "episodes": 3000,
            },
            "Blackjack, compiled": {"source": GAME, "policy": "stick:19", "episodes": "100M"},
        }.items():
            playout.evaluate(**task | {"episodes": 200}, cluster=address)
            tally.clear()
            began = time.process_time()
            playout.evaluate(**task, cluster=address)
            own = 1000 * (time.process_time() - began) / np.sum(tally, axis=0)
            row(name, *(f"{own[place]:.2g} ms" for place in (1, 0, 2)))
    remote.RemoteExecutor._response = outcome


def kills():
    """Run one job in every way, and compare its tables byte for byte."""
    heading("`learn`, one seed", "Same `values.csv` and `policy.csv`")
    line = f"-m playout learn {SLOW} --set seconds=0.0004 --episodes 12k --seed 5 --json --out"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with tempfile.TemporaryDirectory() as home:

        def start(name, *more):
            return subprocess.Popen([sys.executable, *line.split(), name, *more], cwd=home, **quiet)

        def tables(name, *more):
            assert start(name, *more).wait() == 0
            return [Path(home, name, table).read_bytes() for table in ("values.csv", "policy.csv")]

        first = tables("one", "--workers", "1")
        row("Two workers", tables("two", "--workers", "2") == first)
        with local_cluster() as (address, processes):
            row("Dask", tables("dask", "--cluster", address) == first)
            threading.Timer(15, processes[0].kill).start()
            row("Dask, a worker killed midway", tables("lost", "--cluster", address) == first)
        rng, killed = random.Random(0), 0
        for _ in range(20):
            process = start("killed", "--resume")
            try:
                assert process.wait(rng.uniform(0.2, 6)) == 0
            except subprocess.TimeoutExpired:
                process.kill()
                killed += process.wait() == -9
        row(
            f"{killed} kills at random moments, each resumed", tables("killed", "--resume") == first
        )


def cart_pole():
    heading("CartPole-v1, seed", "Mean return", "Time")
    for seed in range(1000, 1005):
        found, seconds = timed(playout.learn, "CartPole-v1", bins=CART_BINS, seed=seed)
        row(seed, f"{found.value.mean:.1f}", f"{seconds:.0f} s")


if __name__ == "__main__":
    run_sections(speed, acting, workers, coordinator, kills, cart_pole)
