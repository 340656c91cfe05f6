"""A policy that acts on observations: what its inputs do to its action, and a sample episode."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from playout.core.spaces import numbers_in
from playout.envs.names import with_input_names
from playout.policies.acting import Wave, is_listed
from playout.results.findings import Findings
from playout.show.pictures import style
from playout.show.pictures.candidates import places_on
from playout.show.pictures.charts import UPRIGHT, draw_actions
from playout.show.pictures.style import BLUE, CYCLE, ORANGE, key_below, label, new_figure

_CELLS = 120


def action_map(findings: Findings) -> Figure:
    """Colour the observations that the policy meets by its action, or that action's first part."""
    policy, space = findings.policy, findings.policy.action_space
    low, high = np.array(findings.diagnostics["extent"])
    margin = np.where(high > low, (high - low) / 20, 0.5)
    across, up = np.linspace(low - margin, high + margin, _CELLS).T
    actions = policy.act([np.array((x, y)) for y in up for x in across], Wave(0, range(0), []))
    figure, extent = new_figure(5.4), (*across[[0, -1]], *up[[0, -1]])
    axes, keys = figure.subplots(), list[Any]()
    if is_listed(space):
        codes = np.reshape(list(map(space.code, actions)), (_CELLS, _CELLS))
        keys = draw_actions(axes, codes, space, extent=extent)
    else:
        amounts = np.reshape([numbers_in(action)[0] for action in actions], (_CELLS, _CELLS))
        title = "Action" if len(space.low) == 1 else "Action, first part"
        style.shade(axes, amounts, title, extent=extent, **UPRIGHT)
    if sample := findings.diagnostics.get("sample"):
        path = np.array(list(sample["inputs"].values()), float)
        keys += axes.plot(*path, "k.", markersize=3, label="sample episode")
    key_below(figure, keys)
    names = with_input_names(policy.state_space, findings.scene).columns
    for side, name in zip((axes.xaxis, axes.yaxis), names, strict=True):
        side.set_label_text(label(name), parse_math=False)
    return figure


def effects(findings: Findings) -> Figure:
    """Give each input a panel, the strongest first, with a line for each action."""
    inputs, found = findings.diagnostics["effects"], findings.diagnostics["usual"]
    words = list(found.get("shares") or found["ranges"])
    sizes = np.max([np.abs(one["responses"]).max(axis=1) for one in inputs], axis=0)
    shown = np.sort(np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), len(CYCLE))])
    across = min(len(inputs), 2)
    figure = new_figure(1.2 + 1.9 * math.ceil(len(inputs) / across))
    panels = figure.subplots(math.ceil(len(inputs) / across), across, sharey=True, squeeze=False)
    keys: list[Any] = []
    for axes, one in zip(panels.flat, inputs, strict=False):
        is_text, values = isinstance(one["values"][0], str), one["values"]
        places, line = places_on(axes.xaxis, values), "o" if is_text else ".-"
        keys = [
            axes.plot(places, one["responses"][n], line, color=colour, label=name)[0]
            for n, colour in zip(shown, CYCLE, strict=False)
            for name in [label(words[n] if words[n][:1].isalpha() else f"action {words[n]}", 20)]
        ]
        axes.set_xlabel(label(one["input"]), parse_math=False)
        if is_text:
            axes.tick_params(axis="x", labelrotation=35, labelsize=8)
        else:
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=not np.any(np.mod(values, 1))))
        axes.grid(alpha=0.25)
    for axes in panels.flat[len(inputs) :]:
        axes.set_axis_off()
    if "shares" in found:
        panels[0, 0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.supylabel("How often it is chosen" if "shares" in found else "Mean amount", fontsize=10)
    key_below(figure, keys)
    return figure


def episode(findings: Findings) -> Figure:
    """Draw the inputs, the actions and the reward so far, step by step."""
    sample = findings.diagnostics["sample"]
    series = [(name, values, BLUE) for name, values in sample["inputs"].items()]
    series += [(name, values, ORANGE) for name, values in sample.get("amounts", {}).items()][:3]
    series.append(("reward so far", np.cumsum(sample["rewards"]), style.GREEN))
    count = len(series) + ("actions" in sample)
    figure = new_figure(1.0 + 0.8 * count)
    panels = list(figure.subplots(count, sharex=True))
    panels[-1].set_xlabel("Step" if sample["ended"] else "Step (the episode was cut off here)")
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    if "actions" in sample:
        axes = panels.pop(-2)
        words, places = np.unique(sample["actions"], return_inverse=True)
        axes.plot(places, "|", color=ORANGE)
        axes.set_yticks(range(len(words)), [label(one, 14) for one in words], parse_math=False)
        axes.set_ylim(-0.6, len(words) - 0.4)
        axes.tick_params(axis="y", labelsize=min(8, 36 / len(words)))
        axes.set_title("action", loc="left", fontsize=9, pad=2)
    for axes, (name, values, colour) in zip(panels, series, strict=True):
        axes.plot(np.array(values, float), color=colour, linewidth=1.2)
        axes.set_title(label(name), loc="left", fontsize=9, pad=2, parse_math=False)
        axes.tick_params(axis="y", labelsize=8)
        axes.grid(alpha=0.25)
    return figure
