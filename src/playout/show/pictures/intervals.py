"""Estimates side by side, each with its interval."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from playout.core.arrays import Floats
from playout.results.findings import Findings
from playout.results.values import FIGURES, Estimate
from playout.show import wording
from playout.show.names import Names
from playout.show.pictures.style import BLUE, RED, key_below, label, new_figure

_MOST_STATES, _MOST_IN_FULL = 40, 4


def states(findings: Findings) -> Figure:
    """Draw each state's value with its interval, the best state at the top."""
    values = findings.states
    rows = values.most_visited(_MOST_STATES)
    rows = rows[np.argsort(-values.figures[rows, 0], kind="stable")]
    figure = new_figure(2.2 + 0.17 * len(rows))
    axes, labels = figure.subplots(), list(map(tuple, values.states[rows].tolist()))
    words = Names(findings)
    names = [words.known_state(one) or label(words.parts(one), 24) for one in labels]
    title = "State"
    if len(findings.table):
        title += " → action"
        actions = (label(one, 16) for one in words.choices(labels))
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
    figure = new_figure(4.0)
    axes, figures = figure.subplots(), _as_rows(list(named.values()))
    draw(axes, list(named), figures)
    axes.set_xlabel(f"Each estimator, with its {wording.level(findings)}")
    return figure


def comparison(findings: Findings) -> Figure:
    names = [label(name, 32) for name in wording.policy_names(findings)]
    figure = new_figure(2.8 + 0.5 * len(names))
    above, below = figure.subplots(2, height_ratios=[len(names) + 1, len(names)])
    draw(above, names, _as_rows(findings.values))
    for place, each in enumerate(findings.runs):
        means = np.array([one.mean for one in each], float)
        above.plot(means, np.full(len(means), place + 0.2), "|", color=RED, markersize=9)
    above.set_xlabel(f"Value{wording.per_step(findings)}, with its {wording.level(findings)}")
    draw(below, names[1:], _as_rows(findings.differences))
    below.axvline(0, color="black", linewidth=1)
    below.set_xlabel(
        f"Difference from {label(findings.settings['policy'][0], 32)}", parse_math=False
    )
    return figure


def levels(findings: Findings) -> Figure:
    """Draw each level's value, or after `compare` each policy's difference from the first."""
    rows = [(label(name), own.value) for name, own in findings.by.items()]
    title = "Value"
    if findings.verb == "compare":
        first, *others = findings.settings["policy"]
        title = f"Difference from {label(first)}"
        rows = [
            (f"{label(other, 20)}, {label(name, 20)}", own.differences[place])
            for place, other in enumerate(others)
            for name, own in findings.by.items()
        ][:_MOST_STATES]
    figure = new_figure(1.6 + 0.3 * len(rows))
    draw(axes := figure.subplots(), [name for name, _ in rows], _as_rows([one for _, one in rows]))
    if findings.verb == "compare":
        axes.axvline(0, color="black", linewidth=1)
    axes.set_xlabel(
        f"{title}, with {wording.level(findings)}s that hold together", parse_math=False
    )
    return figure


def head_to_head(findings: Findings) -> Figure:
    names = [label(name, 24) for name in findings.settings["policy"]]
    table, places = findings.head_to_head, range(len(names))
    means = np.array([[one and one.mean for one in row] for row in table], float)
    figure = new_figure(2.2 + 0.6 * len(names))
    axes, leads = figure.subplots(), means - means.T
    reach = 1.6 * np.nanmax(np.abs(leads)) or 1  # Pale enough to write on.
    axes.imshow(leads, "RdBu", vmin=-reach, vmax=reach, aspect="auto")
    for (i, j), _ in np.ndenumerate(means):
        if found := table[i][j]:
            words = "\n".join(wording.cells(found)[: 2 if len(names) <= _MOST_IN_FULL else 1])
            axes.text(j, i, words, ha="center", va="center", fontsize=9)
    axes.set_xticks(places, names, rotation=20, ha="right", parse_math=False)
    axes.set_yticks(places, names, parse_math=False)
    axes.set_xlabel("The opponent. Blue is where the row earned more than its opponent.")
    return figure


def runs(names: Sequence[str], each: Sequence[Findings]) -> Figure:
    """Draw each run's value. A comparison has one for each of its policies."""
    rows: list[tuple[str, Estimate]] = []
    for name, findings in zip(names, each, strict=True):
        if findings.verb == "compare":
            policies = (
                f"{label(name, 16)}: {label(one, 24)}" for one in wording.policy_names(findings)
            )
            rows += zip(policies, findings.values, strict=False)
        else:
            rows.append((label(name, 24), findings.value))
    figure = new_figure(1.4 + 0.35 * len(rows))
    draw(figure.subplots(), [name for name, _ in rows], _as_rows([value for _, value in rows]))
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
