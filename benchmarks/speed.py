"""Speed and memory, as ratios to the baseline from one run. It takes about five minutes.

Run it alone, on Linux or macOS: python bootstrap.py benchmark speed [SECTION ...]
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
import by_hand
import gymnasium
import numpy as np
import state_forms
from gymnasium.spaces import Discrete
from tables import heading, row, run_sections, timed

import playout

REPEATS, COPIES = 5, 1024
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
    run_on = found.diagnostics.get("run_on_steps", 0) if unit == "steps" else 0
    return getattr(found, unit) / seconds, (getattr(found, unit) + run_on) / seconds


def stepping_rate(pool, unit):
    """Step only, with no policy look-up, returns or tallies."""
    shown, _ = pool.reset()
    actions = getattr(pool, "single_action_space", pool.action_space).n
    moves = np.random.default_rng(0).integers(actions, size=(64, COPIES))
    began, calls, ended = time.perf_counter(), 0, 0
    while time.perf_counter() < began + 1:
        chosen = moves[calls % 64]
        if unit == "episodes":
            chosen = np.asarray(shown[0] if isinstance(shown, tuple) else shown[:, 0]) < 19
        shown, _, terminated, truncated, _ = pool.step(chosen.astype(np.int32))
        calls, ended = calls + 1, ended + np.count_nonzero(terminated | truncated)
    # The call after an ending is a reset, not a step.
    return (ended if unit == "episodes" else calls * COPIES - ended) / (time.perf_counter() - began)


def jax_rate():
    """Gymnasium's own Blackjack in JAX, with whole episodes mapped and compiled."""
    import jax
    from gymnasium.envs.tabular.blackjack import BlackjackFunctional

    game, size = BlackjackFunctional(), 1 << 14

    def step(carried):
        state, key = carried
        key, own = jax.random.split(key)
        return game.transition(state, game.observation(state, own)[0] < 19, own), key

    def episode(key):
        key, own = jax.random.split(key)
        first = game.initial(own), key
        return jax.lax.while_loop(lambda one: ~game.terminal(*one).astype(bool), step, first)

    play, keys = jax.jit(jax.vmap(episode)), jax.random.split(jax.random.key(0), size)
    jax.block_until_ready(play(keys))
    return size / timed(lambda: jax.block_until_ready(play(keys)))[1]


def peer_rates(name, unit):
    """Give None for a peer that is missing. envpool's Taxi is the same dry game."""
    rates = [stepping_rate(gymnasium.make_vec(name, COPIES), unit), None, None]
    if importlib.util.find_spec("envpool"):
        import envpool

        pool = envpool.make_gymnasium(name.replace("Taxi-v4", "Taxi-v3"), num_envs=COPIES)
        rates[1] = stepping_rate(pool, unit)
    if name == "Blackjack-v1" and importlib.util.find_spec("flax"):
        rates[2] = jax_rate()
    return rates


def throughput():
    ours = "`table`", "`gymnasium`", "with run-on"
    heading("Prediction", "Baseline", *ours, "`make_vec`", "envpool", "JAX")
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
        row(
            f"{name}, {unit}/s",
            f"{base:,.0f}",
            f"{table / 1e6:.0f}M, {table / base:,.0f} ×",
            f"{real / base:.2f} ×",
            f"{with_run_on / base:.2f} ×",
            *(f"{rate / base:.2g} ×" if rate else "" for rate in peer_rates(name, unit)),
        )


class Jumps(gymnasium.Env):
    """Each step goes to any of a million states, and one in ten ends the episode."""

    observation_space, action_space = Discrete(10**6), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        rng = self.np_random
        return int(rng.integers(10**6)), rng.random(), rng.random() < 0.1, False, {}


def jump(state, action, rng):
    return rng.integers(10**6), rng.random(), rng.random() < 0.1


def harder():
    """Nearly every state new, and importance sampling."""
    heading("Steps a second", "Baseline", "Playout")
    gymnasium.register("Jumps-v0", Jumps)
    compiled = playout.Simulator(lambda rng: 0, jump, 2, shape=10**6)
    for title, name, source, episodes, keywords in (
        ("New states, compiled", "Jumps-v0", compiled, 100_000, {}),
        ("New states, stepped", "Jumps-v0", "Jumps-v0", 20_000, {"workers": 1}),
        (
            "Blackjack-v1, `--behavior`",
            "Blackjack-v1",
            "Blackjack-v1",
            10**7,
            {"behavior": "random"},
        ),
    ):
        policy = "stick:19" if "behavior" in keywords else "random"
        playout.evaluate(source, policy, episodes=1000, **keywords)
        runs = [
            (
                baseline_rate(name, lambda _: int(random.random() * 2), "steps", 20_000),
                playout_rates(source, policy, "steps", episodes, **keywords)[0],
            )
            for _ in range(3)
        ]
        base, own = np.median(runs, axis=0)
        row(title, f"{base:,.0f}", f"{own:,.0f}, {own / base:,.{0 if own > 10 * base else 2}f} ×")


def best_rate(play):
    """Give the most steps a second in three turns, in millions."""
    return max(steps / time / 1e6 for steps, time in (timed(play) for _ in range(3)))


def simulated_rate(source, policy, episodes, **keywords):
    task = {"seed": 0, "workers": 1, "progress": False, **keywords}
    playout.evaluate(source, policy, episodes=episodes // 10, **task)
    return best_rate(lambda: playout.evaluate(source, policy, episodes=episodes, **task).steps)


def hand_loops():
    heading("Millions of steps a second, one core", "Playout", "By hand", "Ratio")
    for name, (source, policy, keywords, loop, episodes) in by_hand.PAIRS.items():
        own = simulated_rate(source, policy, int(episodes), **keywords)
        hand = best_rate(lambda: loop(int(episodes))[0])  # noqa: B023
        row(name, f"{own:.0f}", f"{hand:.0f}", f"{own / hand:.2f} ×")


def forms():
    heading("The state", "Against a tuple")
    rates = {name: simulated_rate(*pair, 2_000_000) for name, pair in state_forms.FORMS.items()}
    for name, rate in list(rates.items())[1:]:
        row(name, f"{rate / rates['A tuple']:.2f} ×")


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
    commands = {"`evaluate` of those": [*MAIN_JOB, "500k"], "`learn` on Blackjack": learning}
    for name, command in commands.items():
        with tempfile.TemporaryDirectory() as empty:
            caches = {"NUMBA_CACHE_DIR": f"{empty}/numba", "MPLCONFIGDIR": f"{empty}/matplotlib"}
            cold = seconds([*command, "--out", f"{empty}/first"], **caches)
            warm = seconds([*command, "--out", f"{empty}/second"], **caches)
        row(
            f"{name} with `--out`: first run ever; later",
            f"{cold:.1f} s; {warm:.1f} s",
        )
    small, large = (peak_megabytes([*MAIN_JOB, size]) for size in ("10M", "1000M"))
    growth = f"{100 * (large / small - 1):+.1f}%"
    row("Peak memory: 10M episodes; 1,000M", f"{small:.0f} MB; {large:.0f} MB, {growth}")


if __name__ == "__main__":
    print(playout.solve("FrozenLake-v1").versions, f"{os.cpu_count()} cores")
    run_sections(throughput, harder, hand_loops, forms, processes)
