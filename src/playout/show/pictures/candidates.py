"""What tuning found, and what a requirement costs."""

from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from playout.core.arrays import Bools, Floats, Ints
from playout.core.brevity import MOST_PARTS
from playout.options.measures import Requirement
from playout.results.findings import Findings
from playout.results.settings import AS_GOOD, BARRED, MAY_BE, WINNER, WORSE, standings
from playout.show import wording
from playout.show.pictures.charts import ticked
from playout.show.pictures.style import BLUE, GREEN, ORANGE, RED, key_below, label, new_figure

_MARKS = {
    BARRED: ("x", "0.7"),
    WORSE: ("o", BLUE),
    MAY_BE: ("^", ORANGE),
    AS_GOOD: ("s", GREEN),
    WINNER: ("*", RED),
}
_FAR, _MOST_IN_VIEW = 0.75, 50
"""That share of the settings, up to so many, is sure to be in view. The rest may squeeze them."""


def settings(findings: Findings) -> Figure:
    """Draw two parameters as a map. Otherwise give each a panel of the settings' values."""
    tried, stands = findings.diagnostics["tried"], np.array(standings(findings))
    names, top = list(tried["parameters"])[:MOST_PARTS], findings.value.mean
    values = (top or 0) - np.array(tried["behind"])
    shown, is_map = _in_view(values), len(names) == 2
    figure = new_figure(5.4 if is_map else 2.2 + 2.0 * len(names))
    panels = figure.subplots(len(names) - is_map, squeeze=False, sharey=True)[:, 0]
    for axes, name in zip(panels, names, strict=False):
        rows = np.flatnonzero(shown)
        across, up = places_on(axes.xaxis, _at(tried["parameters"][name], rows)), values[rows]
        height = "Value less the winner's" if top is None else f"Value{wording.per_step(findings)}"
        if is_map:
            up, height = places_on(axes.yaxis, _at(tried["parameters"][names[1]], rows)), names[1]
        keys = []
        for word, (marker, colour) in _MARKS.items():
            size = 13 if word == WINNER else 5 if len(rows) < 200 else 3
            if (own := stands[rows] == word).any():
                keys += axes.plot(across[own], up[own], marker, color=colour, label=word, ms=size)
        axes.set_xlabel(label(name), parse_math=False)
        axes.set_ylabel(label(height), parse_math=False)
        axes.grid(alpha=0.25)
    if not shown.all():
        panels[0].set_title("Some far worse settings are out of view.", fontsize=9)
    key_below(figure, keys[::-1])
    return figure


def _at(cells: list[Any], rows: Ints) -> list[Any]:
    return [cells[row] for row in rows]


def trade_off(findings: Findings) -> Figure:
    """Give each requirement a panel, with each setting's value against its measure."""
    tried, wanted = findings.diagnostics["tried"], findings.settings["require"][:MOST_PARTS]
    values = (findings.value.mean or 0) - np.array(tried["behind"])
    allowed, shown = np.array(tried["allowed"]), _in_view(values)
    figure = new_figure(1.6 + 2.8 * len(wanted))
    panels = figure.subplots(len(wanted), squeeze=False)[:, 0]
    for axes, one in zip(panels, map(Requirement.read, wanted), strict=True):
        places, keys = np.array(tried["measures"][one.measure], float), []
        for rows, marker, colour, word in (
            (~allowed & shown, "x", "0.6", BARRED),
            (allowed & shown, "o", BLUE, "within the limits"),
        ):
            keys += axes.plot(places[rows], values[rows], marker, color=colour, label=word, ms=3)
        keys += axes.plot(places[0], values[0], "*", color=RED, markersize=13, label="winner")
        axes.axvline(one.limit, color="black", linewidth=1)
        axes.set_xlabel(f"{label(one.measure)}; the line is the limit", parse_math=False)
        axes.set_ylabel(f"Value{wording.per_step(findings)}")
        axes.grid(alpha=0.25)
    key_below(figure, keys[::-1])
    return figure


def gain_by_budget(findings: Findings) -> Figure:
    wanted, points = (
        Requirement.read(findings.settings["require"][0]),
        findings.diagnostics["trade_off"],
    )
    places, gains, reaches = np.array([list(point.values()) for point in points], float).T
    axes = (figure := new_figure(4.0)).subplots()
    axes.fill_between(places, gains - reaches, gains + reaches, color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(places, gains, color=BLUE)
    axes.axvline(wanted.limit, color="black", linewidth=1)
    axes.set_xlabel(f"{label(wanted.measure)}; the line is the limit", parse_math=False)
    axes.set_ylabel(f"Gain, with its {wording.level(findings)}")
    axes.grid(alpha=0.25)
    return figure


def _in_view(values: Floats) -> Bools:
    """Leave out settings that are far worse than the winner, which comes first."""
    behind = values[0] - values[values <= values[0]]
    reach = np.sort(behind)[min(int(_FAR * len(behind)), _MOST_IN_VIEW)]
    reach = max(reach, values.max() - values[0])
    return values >= (values[0] - 1.5 * reach if reach and behind.max() > 3 * reach else -np.inf)


def places_on(axis: Axis, values: list[Any]) -> Floats:
    """Put numbers at their own places, and other choices side by side."""
    if {int, float}.issuperset(map(type, values)):
        axis.set_major_locator(MaxNLocator("auto", integer=float not in map(type, values)))
        return np.array(values, float)
    words = list(map(str, values))
    places = {word: place for place, word in enumerate(sorted(set(words)))}
    ticks, distinct = ticked(len(places)), list(places)
    axis.set_ticks(ticks, [label(distinct[place], 12) for place in ticks], parse_math=False)
    return np.array([places[word] for word in words], float)
