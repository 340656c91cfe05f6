"""Maps, with each cell's value and the policy's moves or routes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray

from playout.core.arrays import Floats
from playout.envs.maps import GridMap, RouteMap
from playout.notes.numbers import number
from playout.results.findings import Findings
from playout.show import cells
from playout.show.pictures import style
from playout.show.pictures.charts import ticked
from playout.show.pictures.style import CENTRED, WALL, key_below, new_figure, shade

_DIRECTIONS = {"←": (-1, 0), "→": (1, 0), "↑": (0, -1), "↓": (0, 1)}
_OUTLINE = [withStroke(linewidth=2.5, foreground="white")]


def grid_map(findings: Findings, world: GridMap, by_visits: bool = False) -> Figure:
    grid = cells.GridCells.of(world, findings.states, findings.table)
    if by_visits:
        figure, axes = _map_figure(grid.kinds, grid.visits, "Share of episodes that come here")
        axes.images[0].set_clim(0, 1)
    else:
        figure, axes = _map_figure(grid.kinds, grid.values, "Value")
    for side, count in zip((axes.yaxis, axes.xaxis), grid.kinds.shape, strict=True):
        places = ticked(count)
        side.set_ticks(places, [str(place + 1) for place in places], fontsize=8)
    keys: list[Any] = _keys(grid.kinds, grid.values, world.hazard)
    if grid.unsettled.any():
        keys.append(Line2D([], [], marker=">", color="white", mec="black", label="not settled"))
    key_below(figure, keys)
    size = min(250 / max(grid.kinds.shape), 44.0)
    numbered = max(grid.kinds.shape) <= cells.MOST_NUMBERED and not by_visits
    _draw_arrows(axes, grid, numbered)
    if numbered and np.isfinite(grid.values).any():
        low, high = np.nanmin(grid.values), np.nanmax(grid.values)
        for row, column in np.argwhere(np.isfinite(grid.values)):
            value = grid.values[row, column]
            text = number(float(value), max(-low, high) / 10)
            colour = "black" if value - low > 0.6 * (high - low) else "white"
            axes.text(column, row + 0.3, text, fontsize=min(9, size / 3), color=colour, **CENTRED)
    # A start's letter goes in a corner, since the cell also has an arrow.
    for letter, shift, points in (("S", -0.33, size / 3), ("G", 0.0, size / 2)):
        for y, x in np.argwhere(grid.kinds == letter.lower())[: style.MOST_MARKS] + shift:
            axes.text(x, y, letter, fontsize=points, path_effects=_OUTLINE, **CENTRED)
    axes.set_xlabel("Column", fontsize=9)
    axes.set_ylabel("Row", fontsize=9)
    return figure


def _draw_arrows(axes: Axes, grid: cells.GridCells, above_numbers: bool) -> None:
    rows, columns = np.nonzero(grid.arrows)
    if not 0 < len(rows) <= style.MOST_MARKS:
        return
    across, down = np.array([_DIRECTIONS[arrow] for arrow in grid.arrows[rows, columns]]).T
    length, lift = (0.45, 0.13) if above_numbers else (0.7, 0.0)
    unsettled = grid.unsettled[rows, columns]
    axes.quiver(
        *(columns, rows - lift, across * length, down * length),
        angles="xy",
        scale_units="xy",
        scale=1,
        units="xy",
        width=0.09,
        headwidth=3,
        headlength=2.6,
        headaxislength=2.6,
        pivot="middle",
        facecolor=np.where(unsettled, "white", "black"),
        edgecolor=np.where(unsettled, "black", "white"),
        linewidth=0.7,
    )


def route_map(findings: Findings, world: RouteMap) -> Figure:
    kinds, values = cells.kinds_of(world), cells.mean_values(world, findings.states)
    figure, axes = _map_figure(kinds, values, f"Value, over all {world.other_parts}")
    for route in cells.routes(world, findings.table):
        rows, columns = np.array(route).T
        axes.plot(columns, rows, "o-", color="black", markersize=3, lw=1.1, path_effects=_OUTLINE)
    rows, columns = np.nonzero(kinds == "s")
    axes.plot(columns, rows, "s", color=style.RED, markersize=5)
    keys = [
        Line2D([], [], color="black", marker="o", markersize=3, label=world.route_key),
        Line2D([], [], color=style.RED, marker="s", lw=0, label="start"),
    ]
    key_below(figure, [*keys, *_keys(kinds, values)])
    return figure


def _map_figure(kinds: NDArray[np.str_], values: Floats, name: str) -> tuple[Figure, Axes]:
    figure = new_figure(min(4.9 * kinds.shape[0] / kinds.shape[1], 6.0) + 1.7)
    axes = figure.subplots()
    shade(axes, values, name, aspect="equal")
    fixed = np.select([kinds == "x", kinds == "g"], [0.0, 1.0], np.nan)
    colours = ListedColormap([WALL, style.PINK])
    axes.imshow(fixed, cmap=colours, vmin=0, vmax=1, interpolation="nearest")
    axes.set(xticks=[], yticks=[])
    return figure, axes


def _keys(kinds: NDArray[np.str_], values: Floats, hazard: str = "") -> list[Patch]:
    keys = [Patch(color=style.PINK, label="goal")]
    if hazard and (kinds == "x").any():
        keys.append(Patch(color=WALL, label=hazard))
    return keys + style.unvisited_keys((np.isnan(values) & np.isin(kinds, [".", "s"])).any())
