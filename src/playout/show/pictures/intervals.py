"""Estimates side by side, each with its interval."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from playout.core.arrays import Floats
from playout.results.findings import Findings
from playout.results.values import FIGURES, Estimate
from playout.show import wording
from playout.show.pictures.style import BLUE, figure_for, key_below, label, new_figure

_MOST_STATES = 40


def states(findings: Findings) -> Figure:
    """Draw each state's value with its interval, the best state at the top."""
    values = findings.states
    rows = values.most_visited(_MOST_STATES)
    rows = rows[np.argsort(-values.figures[rows, 0], kind="stable")]
    figure = figure_for(findings, 2.2 + 0.17 * len(rows))
    axes, labels = figure.subplots(), list(map(tuple, values.states[rows].tolist()))
    names = [label(wording.state(values.state_space, one)) for one in labels]
    title = "State"
    if findings.found_policy:
        title += " → action"
        actions = (label(wording.action(findings.table, one), 16) for one in labels)
        names = [f"{name} → {action}" for name, action in zip(names, actions, strict=True)]
    draw(axes, names, values.figures[rows], size=8)
    exact = findings.verb == "solve"
    axes.set_xlabel("Exact value" if exact else f"Value, with its {wording.level(findings)}")
    if len(rows) < len(values):
        title += f" ({wording.selection(len(rows), values)})"
    axes.set_ylabel(title)
    return figure


def estimators(findings: Findings) -> Figure:
    named = {"value (the answer)": findings.value, **findings.estimates}
    figure = figure_for(findings, 4.0)
    axes, figures = figure.subplots(), _as_rows(list(named.values()))
    draw(axes, list(named), figures)
    axes.set_xlabel(f"Each estimator, with its {wording.level(findings)}")
    return figure


def comparison(findings: Findings) -> Figure:
    names = [label(name, 24) for name in findings.settings["policy"]]
    figure = figure_for(findings, 2.8 + 0.5 * len(names))
    above, below = figure.subplots(2, height_ratios=[len(names) + 1, len(names)])
    draw(above, names, _as_rows(findings.values))
    above.set_xlabel(f"Value{wording.per_step(findings)}, with its {wording.level(findings)}")
    draw(below, names[1:], _as_rows(findings.differences))
    below.axvline(0, color="black", linewidth=1)
    below.set_xlabel(f"Difference from {names[0]}", parse_math=False)
    return figure


def runs(names: Sequence[str], values: Sequence[Estimate]) -> Figure:
    figure = new_figure("Each run's value, with its interval", 1.6 + 0.35 * len(names))
    draw(figure.subplots(), [label(name, 24) for name in names], _as_rows(values))
    return figure


def draw(axes: Axes, names: Sequence[str], figures: Floats, size: float = 9.5) -> None:
    """Draw rows of the four figures from the top down."""
    mean, _, low, high = figures.T
    places, bare = np.arange(len(names)), np.isnan(low) & ~np.isnan(mean)
    axes.hlines(places, low, high, color=BLUE)
    axes.plot(mean[~bare], places[~bare], "o", color=BLUE, markersize=4)
    if bare.any():
        key = axes.plot(mean[bare], places[bare], "o", color=BLUE, mfc="white", label="no interval")
        if isinstance(axes.figure, Figure) and not axes.figure.legends:
            key_below(axes.figure, key)
    for place in places[np.isnan(mean)]:
        where = axes.get_yaxis_transform()
        axes.text(0.5, place, "cannot tell", transform=where, color="0.4", ha="center", va="center")
    axes.set_yticks(places, names, fontsize=size, parse_math=False)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.locator_params(axis="x", nbins=5)
    axes.grid(alpha=0.25)


def _as_rows(estimates: Sequence[Estimate]) -> Floats:
    return np.array([[getattr(one, name) for name in FIGURES] for one in estimates], float)
