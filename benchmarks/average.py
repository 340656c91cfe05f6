"""The coverage of `--average` and of further measures. Each section takes a few minutes."""

from unittest import mock

import gymnasium as gym
import numpy as np
from random_problems import Tabular
from tables import heading, row, run_sections

import playout

COLUMNS = ("Runs", "Median length", "`ok`", "Missed")


def table(P):
    return Tabular(P, np.eye(len(P))[0])


def queue(*loads, room=150):
    """A queue that starts empty and costs its length. A step is an arrival or a service."""

    def outcomes(held, load):
        up = load / (1 + load)
        return [(up, min(held + 1, room), -held, False), (1 - up, max(held - 1, 0), -held, False)]

    return table([[outcomes(held, load) for load in loads] for held in range(room + 1)])


def breakdowns(fails, mends):
    working = [(1 - fails, 0, 1.0, False), (fails, 1, 1.0, False)]
    return table([[working], [[(1 - mends, 1, 0.0, False), (mends, 0, 0.0, False)]]])


def seasons(period):
    def outcomes(day):
        mean = 10 * np.sin(2 * np.pi * day / period) + 1
        return [(0.5, (day + 1) % period, mean + noise, False) for noise in (-0.01, 0.01)]

    return table([[outcomes(day)] for day in range(period)])


def study(name, source, policies, runs, truth=None):
    """Play on the fast engine, with the shorter runs that a Python environment would get."""
    task = {"average": True, "engine": "table", "workers": 1}
    if truth is None:
        exact = [playout.solve(source, one, average=True, engine="table") for one in policies]
        truth = exact[-1].value.mean - (exact[0].value.mean if policies[1:] else 0)
    verb, given = (playout.compare, policies) if policies[1:] else (playout.evaluate, policies[0])
    with mock.patch("playout.evaluation.average.USUAL_RUN", 1_000_000 // 128):
        found = [verb(source, given, seed=seed, **task) for seed in range(runs)]
    shown = [one.differences[0] if policies[1:] else one.value for one in found]
    missed = [one.low is not None and not one.low <= truth <= one.high for one in shown]
    length = np.median([one.diagnostics["average"]["length"] for one in found])
    ok = np.mean([one.verdict == "ok" for one in found])
    row(name, f"{runs:,}", f"{length:,.0f}", f"{ok:.1%}", f"{np.mean(missed):.1%}")


def quick():
    heading("Task", *COLUMNS)
    study("Fails once in 10,000 steps, for 100", breakdowns(1e-4, 1e-2), ["random"], 200)
    study("A season of 365 steps, with little noise", seasons(365), ["random"], 100)


def busy():
    heading("Task", *COLUMNS)
    study("A queue at 90% load", queue(0.9), ["random"], 1000)


def differences():
    heading("Task", *COLUMNS)
    study("Loads of 80% and 81%", queue(0.8, 0.81, room=80), ["always:0", "always:1"], 1000)


def unsettled():
    heading("Task", *COLUMNS)
    study("A queue at 110% load", queue(1.1, room=8000), ["random"], 3, -np.inf)
    study("A queue at 100% load", queue(1.0, room=2000), ["random"], 3, -np.inf)
    study("Fails once in a million steps, for good", breakdowns(1e-6, 0), ["random"], 20)


class Shop(gym.Env):
    """One day, with a rare complaint and a skewed bill."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        draw, spend = self.np_random.random(), self.np_random.lognormal()
        info = {"complaints": draw < 0.02 + 0.02 * action, "bill": spend * (1 + action * draw)}
        return 0, draw + action, True, False, info


def measures(runs=1000, episodes=200):
    heading(f"Measure, from {episodes} episodes", "Shown", "Missed")
    truths = {"complaints": (0.02, 0.02), "bill": (np.exp(0.5), np.exp(0.5) / 2)}
    task = {"metrics": list(truths), "episodes": episodes, "workers": 1}
    found = [playout.compare(Shop(), ["always:0", "always:1"], seed=n, **task) for n in range(runs)]
    for name, (mean, gap) in truths.items():
        for title, truth, estimates in (
            (name, mean, [one.metrics[name] for one in found]),
            (f"{name}, difference", gap, [one.metric_differences[name][0] for one in found]),
        ):
            shown = [one for one in estimates if one.low is not None]
            missed = sum(not one.low <= truth <= one.high for one in shown)
            row(title, f"{len(shown) / runs:.1%}", f"{missed / runs:.1%}")


if __name__ == "__main__":
    run_sections(quick, busy, differences, unsettled, measures)
