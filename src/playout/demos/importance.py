"""Importance sampling: ordinary against weighted, and a case of infinite variance."""

from typing import Any

import gymnasium as gym
import numpy as np

import playout
from playout.demos.outcome import Demo, Row
from playout.show.pictures.curves import column
from playout.show.pictures.style import BLUE, CYCLE, ORANGE, count_axis, key_below, new_figure


def importance_sampling(seed: int, runs: int = 100, episodes: int = 10_000) -> Demo:
    task: dict[str, Any] = {"source": "Blackjack-v1", "policy": "stick:20", "start": (13, 2, 1)}
    exact = playout.solve(**task).value.mean or 0
    results = [
        playout.evaluate(**task, behavior="random", episodes=episodes, seed=seed * runs + run)
        for run in range(runs)
    ]
    counts = column(results[0], "episodes")
    figure = new_figure(f"Figure 5.3: one Blackjack state from random play, over {runs} runs", 4.4)
    axes, keys, rows = figure.subplots(), list[Any](), []
    for name, key, look in (("ordinary", "ordinary", ORANGE), ("weighted", "mean", BLUE)):
        # As in the book, an estimate that has no weight yet counts as 0.
        estimates = np.nan_to_num([column(result, key) for result in results])
        errors = ((estimates - exact) ** 2).mean(axis=0)
        keys += axes.plot(
            counts, errors, "--" if name == "ordinary" else "-", color=look, label=name
        )
        early = int(np.searchsorted(counts, 10))
        rows.append(Row(f"{name}, mean of the runs", estimates[:, -1].mean(), exact))
        rows += [
            Row(f"  mean squared error after {counts[n]:,.0f}", errors[n], 0) for n in (early, -1)
        ]
    count_axis(axes, "Episodes")
    axes.set(ylabel="Mean squared error", yscale="log")
    key_below(figure, keys)
    return Demo(figure, rows, "Weighted sampling is biased, and yet has the lower error early on.")


class _OneState(gym.Env[Any, Any]):
    """The book's example 5.5: going left loops, or one time in ten ends with a reward of 1."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    P = (([(0.9, 0, 0, False), (0.1, 0, 1, True)], [(1.0, 0, 0, True)]),)
    initial_state_distrib = (1.0,)


def infinite_variance(seed: int, runs: int = 10, episodes: int = 100_000_000) -> Demo:
    task: dict[str, Any] = {"source": _OneState(), "policy": {0: 0}, "engine": "table"}
    exact = playout.solve(**task).value.mean or 0
    figure = new_figure(f"Figure 5.4: {runs} runs of ordinary importance sampling", 4.4)
    axes, rows = figure.subplots(), []
    for run in range(runs):
        found = playout.evaluate(
            **task, behavior="random", episodes=episodes, seed=seed * runs + run
        )
        ordinary = np.nan_to_num(column(found, "ordinary"))
        axes.plot(column(found, "episodes"), ordinary, color=CYCLE[run % len(CYCLE)], linewidth=1)
        rows.append(Row(f"ordinary, run {run + 1}", ordinary[-1], exact))
    rows.append(Row(f"weighted, run {runs}", found.estimates["weighted"].mean, exact))
    key_below(figure, [axes.axhline(exact, color="black", linestyle="--", label="true value")])
    count_axis(axes, "Episodes")
    axes.set(ylabel="Estimate", ylim=(0, 3))
    lesson = (
        f"After {episodes:,} episodes the runs still disagree: the weighted returns have infinite "
        "variance."
    )
    return Demo(figure, rows, lesson)
