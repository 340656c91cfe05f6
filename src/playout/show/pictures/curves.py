"""How a run went: convergence, and learning."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from playout.core.arrays import Floats
from playout.results.findings import Findings
from playout.show import wording
from playout.show.pictures import style
from playout.show.pictures.style import BLUE, ORANGE, count_axis, key_below, new_figure

_CURVES = {
    "auto": "policy in trials",
    "search": "best in trials",
    "gradient": "best in trials",
    "race": "leader of the race",
}


def column(findings: Findings, key: str) -> Floats:
    """Give one of the curve's figures, with NaN where it is not known."""
    return np.array([point.get(key) for point in findings.curve], float)


def convergence(findings: Findings) -> Figure:
    figure = new_figure(4.2)
    axes, episodes, mean = figure.subplots(), column(findings, "episodes"), column(findings, "mean")
    low, high, ordinary = (column(findings, key) for key in ("low", "high", "ordinary"))
    off_policy = bool(np.isfinite(ordinary).any())
    name = "weighted" if off_policy else "mean so far"
    keys: list[Any] = axes.plot(episodes, mean, color=BLUE, label=name)
    if off_policy:
        keys += axes.plot(episodes, ordinary, "--", color=ORANGE, label="ordinary")
    if np.isfinite(low).any():
        band = wording.level(findings)
        keys.append(axes.fill_between(episodes, low, high, color=BLUE, alpha=0.2, lw=0, label=band))
    count_axis(axes, "Runs" if findings.per_step else "Episodes")
    axes.set_ylabel(f"Value{wording.per_step(findings)}")
    key_below(figure, keys)
    return figure


def learning(findings: Findings) -> Figure:
    figure = new_figure(4.2)
    axes = figure.subplots()
    name = _CURVES.get(findings.method, "episodes learned from")
    keys = _learning_curve(axes, findings, BLUE, name)
    if (value := findings.value.mean) is not None:
        keys.append(axes.axhline(value, color=ORANGE, ls="--", label="returned policy"))
    key_below(figure, keys)
    return figure


def learning_together(named_runs: Sequence[tuple[str, Findings]]) -> Figure:
    figure, keys = style.titled(style.new_figure(4.2), "Learning curves"), list[Any]()
    axes = figure.subplots()
    for place, (name, run) in enumerate(named_runs):
        colour = style.CYCLE[place % len(style.CYCLE)]
        keys += _learning_curve(axes, run, colour, style.label(name, 20), "os^Dv"[place % 5])
    key_below(figure, keys)
    return figure


def _learning_curve(
    axes: Axes, run: Findings, colour: str, name: str, marker: str = "o"
) -> list[Any]:
    steps, mean, error = (column(run, key) for key in ("steps", "mean", "stderr"))
    axes.fill_between(steps, mean - error, mean + error, color=colour, alpha=0.2, lw=0)
    count_axis(axes, "Steps of learning")
    axes.set_ylabel(f"Mean reward per {'step' if run.per_step else 'episode'} ± 1 standard error")
    return axes.plot(steps, mean, color=colour, marker=marker, markersize=3, label=name)
