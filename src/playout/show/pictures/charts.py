"""Values and actions over two parts of the state, in one panel or in several."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from playout.core.arrays import Floats
from playout.core.labels import label_array
from playout.core.spaces import Space
from playout.envs.layouts import Action, Layout, Panel
from playout.results.findings import Findings
from playout.results.values import Values
from playout.show import cells
from playout.show.cells import MOST_NUMBERED, Choices
from playout.show.names import Names
from playout.show.pictures import style
from playout.show.pictures.style import key_below, label, new_figure, shade, unvisited_keys

_SMALLEST_LETTERS = 4.5
UPRIGHT: dict[str, Any] = {"origin": "lower", "aspect": "auto"}
_UNSETTLED: dict[str, Any] = {"fill": False, "edgecolor": "black", "linewidth": 1.6}
_BEHIND_LETTERS = (style.ORANGE, style.SKY, style.GREEN, style.PINK, style.YELLOW)
"""The colours on which black letters can be read."""


def surfaces(findings: Findings, layout: Layout) -> Figure:
    figure = new_figure(4.3 * len(layout.surfaces))
    for place, panel in enumerate(layout.surfaces, 1):
        draw_surface(figure, (len(layout.surfaces), 1, place), panel, findings.states, layout)
    return figure


def draw_surface(
    figure: Figure, place: Sequence[int], panel: Panel, states: Values, layout: Layout
) -> None:
    """Add a subplot with the states' values as a surface."""
    rows, columns, values = panel.rows, panel.columns, cells.values_on(panel, states)
    low, high = layout.value_range
    ends = states.figures[:, 0].min(initial=low), states.figures[:, 0].max(initial=high)
    x, y = np.meshgrid(columns.values, rows.values)
    axes: Any = figure.add_subplot(*place, projection="3d", computed_zorder=False)
    # A face needs all four corners, so that no surface is drawn over an unvisited state.
    points = np.stack((x, y, values), axis=-1)
    corners = (points[:-1, :-1], points[:-1, 1:], points[1:, 1:], points[1:, :-1])
    faces = np.stack(corners, axis=2).reshape(-1, 4, 3)
    faces = faces[np.isfinite(faces).all(axis=(1, 2))]
    if len(faces):
        surface = Poly3DCollection(faces, cmap="viridis", edgecolor="white", linewidth=0.4)
        surface.set(array=faces[..., 2].mean(axis=1), clim=ends)
        axes.add_collection3d(surface)
    if np.isnan(values).any():
        axes.plot(x.ravel(), y.ravel(), values.ravel(), "k.", markersize=4, zorder=3)
    axes.set(xlabel=columns.title, ylabel=rows.title, zlabel="Value")
    axes.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()), zlim=ends)
    axes.set_title(panel.title, y=0.97)
    axes.set_xticks(columns.values, columns.ticks)
    axes.set_yticks(rows.values, rows.ticks)
    axes.set_zticks(np.linspace(low, high, 5))
    axes.tick_params(labelsize=8, pad=0)
    axes.set_box_aspect((1, 1, 0.6), zoom=1.0)
    axes.view_init(elev=26, azim=-55)


def strategy_chart(findings: Findings, layout: Layout) -> Figure:
    """Write each state's action as a letter, with the panels in rows of two or three."""
    across = min(len(layout.panels), 2 if len(layout.panels) <= 4 else 3)
    down, widest = math.ceil(len(layout.panels) / across), len(layout.panels[0].columns.values)
    tallest = [
        max(len(panel.rows.values) for panel in layout.panels[row * across :][:across])
        for row in range(down)
    ]
    width = style.WIDTH * (1 if across < 3 else 1.3)
    cell = min(0.8 * width / across / (widest + 1), 0.3)
    figure = new_figure(1.1 + cell * sum(tallest) + 0.85 * down, width)
    grid = figure.add_gridspec(down, across, wspace=0.06, height_ratios=[n + 1 for n in tallest])
    charts = [Choices.on(panel, findings.table) for panel in layout.panels]
    for place, (panel, chart) in enumerate(zip(layout.panels, charts, strict=True)):
        axes = figure.add_subplot(grid[place])
        draw_letters(axes, panel, chart, layout.actions, points=min(50 * cell, 10))
    keys = action_keys(layout.actions)
    if not findings.table.deterministic:
        keys.append(Patch(color="none", label="small letters: mostly"))
    if any(chart.unsettled.any() for chart in charts):
        keys.append(Patch(label="not settled", **_UNSETTLED))
    key_below(figure, keys + unvisited_keys(any(np.isnan(one.actions).any() for one in charts)))
    return figure


def draw_letters(
    axes: Axes, panel: Panel, chart: Choices, actions: Sequence[Action], points: float = 10
) -> None:
    height, width = chart.actions.shape
    edges = np.arange(width + 1) - 0.5, np.arange(height + 1) - 0.5
    places, look = _coloured(
        chart.actions, [action.code for action in actions], _behind(len(actions))
    )
    axes.pcolormesh(*edges, places, edgecolor="white", **look)
    for action in actions if points >= _SMALLEST_LETTERS else ():
        for (row, column), letter in chart.letters(action).items():
            axes.text(column, row, letter, fontsize=points, parse_math=False, **style.CENTRED)
    for row, column in np.argwhere(chart.unsettled):
        corner = column - 0.42, row - 0.42
        axes.add_artist(Rectangle(corner, 0.84, 0.84, in_layout=False, **_UNSETTLED))
    axes.set_title(label(panel.title, 40), fontsize=max(points, 8) + 1, parse_math=False)
    _label_axes(axes, panel, max(points, 6), most=25 if points >= _SMALLEST_LETTERS else 8)
    axes.set(box_aspect=height / width, anchor="N")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _behind(actions: int) -> Sequence[Any]:
    if actions <= len(_BEHIND_LETTERS):
        return _BEHIND_LETTERS
    return list(colormaps["viridis"](np.linspace(0.35, 1, actions)))


def action_keys(actions: Sequence[Action]) -> list[Patch]:
    pairs = zip(actions, _behind(len(actions)), strict=False)
    return [
        Patch(color=colour, label=f"{one.letter}  {label(one.name, 20)}")
        for one, colour in pairs
        if one.letter != one.name
    ]


def heat_map(findings: Findings, panel: Panel) -> Figure:
    figure, values = new_figure(5.4), cells.values_on(panel, findings.states)
    axes = figure.subplots()
    shade(axes, values, "Value", **UPRIGHT)
    _label_axes(axes, panel)
    key_below(figure, unvisited_keys(np.isnan(values).any()))
    return figure


def action_map(findings: Findings, visited: Panel) -> Figure:
    """Colour each state by its likeliest action. The policy may list more states than `visited`."""
    policy = findings.table
    panel = cells.plane(Names(findings).space, label_array(policy.labels, 2))
    if panel is None:
        return heat_map(findings, visited)
    figure, chart = new_figure(5.4), Choices.on(panel, policy)
    axes = figure.subplots()
    keys = draw_actions(axes, chart.actions, policy.action_space)
    rows, columns = np.nonzero(chart.unsettled)
    if 0 < len(rows) <= style.MOST_MARKS:
        dots: dict[str, Any] = {"color": "black", "mec": "white", "mew": 0.5, "markersize": 3.5}
        keys += axes.plot(columns, rows, "o", label="not settled", **dots)
    _label_axes(axes, panel)
    key_below(figure, keys + unvisited_keys(np.isnan(chart.actions).any()))
    return figure


def draw_actions(axes: Axes, codes: Floats, space: Space, **how: Any) -> list[Any]:
    """Colour cells by their action's code, and give the keys. Many actions get a colour bar."""
    used = np.unique(codes[~np.isnan(codes)]).astype(int).tolist()
    if 0 < len(used) < len(style.CYCLE):
        places, look = _coloured(codes, used, style.CYCLE)
        axes.imshow(places, interpolation="nearest", **look, **UPRIGHT, **how)
        words = (("" if space.names else "action ") + label(space.word(n), 20) for n in used)
        return [Patch(color=c, label=word) for c, word in zip(style.CYCLE, words, strict=False)]
    bar = shade(axes, codes, "Action", **UPRIGHT, **how)
    ticks = [used[place] for place in ticked(len(used))]
    bar.set_ticks(ticks, labels=[label(space.word(n), 14) for n in ticks], parse_math=False)
    return []


def _coloured(
    actions: Floats, codes: Sequence[int], colours: Sequence[str]
) -> tuple[Floats, dict[str, Any]]:
    """Give each cell's place among the codes, and the keywords that colour those in turn."""
    places = np.select([actions == code for code in codes], range(len(codes)), np.nan)
    palette = ListedColormap(colours[: len(codes)]).with_extremes(bad=style.UNVISITED)
    return places, {"cmap": palette, "vmin": -0.5, "vmax": len(codes) - 0.5}


def ticked(count: int, most: int = MOST_NUMBERED) -> range:
    return range(0, count, math.ceil(count / most) or 1)


def _label_axes(axes: Axes, panel: Panel, points: float = 9, most: int = MOST_NUMBERED) -> None:
    for side, axis in ((axes.yaxis, panel.rows), (axes.xaxis, panel.columns)):
        places = ticked(len(axis.ticks), most)
        words = [label(axis.ticks[place], 18) for place in places]
        slant = style.SLANTED if side is axes.xaxis and max(map(len, words)) > 4 else {}
        side.set_ticks(places, words, parse_math=False, fontsize=points, **slant)
        side.set_label_text(label(axis.title), fontsize=max(points, 8), parse_math=False)
