"""What search and tuning found: a network's actions, and a rule's value by its parameters."""

from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from playout.core.arrays import Bools, Floats
from playout.core.spaces import numbers_in
from playout.options.measures import Requirement
from playout.policies.acting import Wave, is_listed
from playout.results.findings import Findings
from playout.show import wording
from playout.show.pictures import style
from playout.show.pictures.charts import UPRIGHT, draw_actions, ticked
from playout.show.pictures.style import BLUE, GREEN, ORANGE, RED, key_below, label, new_figure

_CELLS, _MOST_PANELS = 120, 6
_BARRED = "not shown to keep the limits"
_FAR, _MOST_IN_VIEW = 0.75, 50
"""That share of the settings, up to so many, is sure to be in view. The rest may squeeze them."""


def network_map(findings: Findings) -> Figure:
    """Colour the observations that the policy meets by its action, or that action's first part."""
    policy, space = findings.policy, findings.policy.action_space
    low, high = np.array(findings.diagnostics["extent"])
    margin = np.where(high > low, (high - low) / 20, 0.5)
    across, up = np.linspace(low - margin, high + margin, _CELLS).T
    actions = policy.act([np.array((x, y)) for y in up for x in across], Wave(0, range(0), []))
    figure, extent = new_figure(5.4), (*across[[0, -1]], *up[[0, -1]])
    axes = figure.subplots()
    if is_listed(space):
        codes = np.reshape(list(map(space.code, actions)), (_CELLS, _CELLS))
        key_below(figure, draw_actions(axes, codes, space, extent=extent))
    else:
        amounts = np.reshape([numbers_in(action)[0] for action in actions], (_CELLS, _CELLS))
        title = "Action" if len(space.low) == 1 else "Action, first part"
        style.shade(axes, amounts, title, extent=extent, **UPRIGHT)
    for side, name in zip((axes.xaxis, axes.yaxis), policy.state_space.columns, strict=True):
        side.set_label_text(label(name), parse_math=False)
    return figure


def settings(findings: Findings) -> Figure:
    """Give each parameter a panel, with a dot for each setting that was raced."""
    tried = findings.diagnostics["tried"]
    names = list(tried["parameters"])[:_MOST_PANELS]
    top = findings.value.mean
    values = (top or 0) - np.array(tried["behind"])
    behind, margins = np.array(tried["behind"][1:]), np.array(tried["margin"][1:])
    tolerance = findings.diagnostics["tolerance"]
    close, worse = behind + margins <= tolerance, behind - margins > tolerance
    allowed = np.array(tried.get("allowed", [True] * len(values)))[1:]
    kinds = (
        (~allowed, "x", "0.7", _BARRED),
        (worse & allowed, "o", BLUE, "worse"),
        (~close & ~worse & allowed, "^", ORANGE, "may be as good"),
        (close & allowed, "s", GREEN, "as good"),
    )
    shown = _in_view(values)
    figure = new_figure(2.2 + 2.0 * len(names))
    panels = figure.subplots(len(names), squeeze=False, sharey=True)[:, 0]
    for axes, name in zip(panels, names, strict=True):
        places = places_on(axes.xaxis, tried["parameters"][name])
        dots: dict[str, Any] = {"markersize": 4 if shown.sum() < 200 else 2.5}
        keys = []
        for rows, marker, colour, word in kinds:
            seen = 1 + np.flatnonzero(rows & shown[1:])
            keys += axes.plot(places[seen], values[seen], marker, color=colour, label=word, **dots)
        keys += axes.plot(places[0], values[0], "*", color=RED, markersize=13, label="winner")
        axes.set_xlabel(label(name), parse_math=False)
        axes.set_ylabel(
            "Value less the winner's" if top is None else f"Value{wording.per_step(findings)}"
        )
        axes.grid(alpha=0.25)
    if not shown.all():
        panels[0].set_title("Some far worse settings are out of view.", fontsize=9)
    key_below(figure, [key for key in keys[::-1] if np.size(key.get_xdata())])
    return figure


def trade_off(findings: Findings) -> Figure:
    """Give each requirement a panel, with each setting's value against its measure."""
    tried, wanted = findings.diagnostics["tried"], findings.settings["require"][:_MOST_PANELS]
    values = (findings.value.mean or 0) - np.array(tried["behind"])
    allowed, shown = np.array(tried["allowed"]), _in_view(values)
    figure = new_figure(1.6 + 2.8 * len(wanted))
    panels = figure.subplots(len(wanted), squeeze=False)[:, 0]
    for axes, one in zip(panels, map(Requirement.read, wanted), strict=True):
        places, keys = np.array(tried["measures"][one.measure], float), []
        for rows, marker, colour, word in (
            (~allowed & shown, "x", "0.6", _BARRED),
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
