"""Blackjack's value surfaces and strategy chart."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from playout.results.findings import Findings
from playout.show import blackjack
from playout.show.pictures.style import ORANGE, SKY, UNVISITED, figure_for, legend, unvisited_key

_LOWEST_SURFACE_TOTAL = 12
_UNSETTLED: dict[str, Any] = {"fill": False, "edgecolor": "black", "linewidth": 1.6}


def surfaces(findings: Findings) -> Figure:
    """Draw Sutton and Barto's figure 5.1: values over the totals where a hit can go bust."""
    figure, known = figure_for(findings, 8.6), findings.states.figures[:, 0]
    for place, grid in enumerate(blackjack.value_grids(findings.states), 1):
        draw_surface(figure, (2, 1, place), grid, (known.min(initial=-1), known.max(initial=1)))
    return figure


def draw_surface(
    figure: Figure, place: tuple[int, int, int], grid: blackjack.Grid, ends: tuple[float, float]
) -> None:
    totals = range(_LOWEST_SURFACE_TOTAL, grid.totals.stop)
    values = grid.cells[-len(totals) :]
    dealer, player = np.meshgrid(blackjack.DEALER, totals)
    axes: Any = figure.add_subplot(*place, projection="3d", computed_zorder=False)
    # A face needs all four corners, so that no surface is drawn over an unvisited state.
    points = np.stack((dealer, player, values), axis=-1)
    corners = (points[:-1, :-1], points[:-1, 1:], points[1:, 1:], points[1:, :-1])
    faces = np.stack(corners, axis=2).reshape(-1, 4, 3)
    faces = faces[np.isfinite(faces).all(axis=(1, 2))]
    if len(faces):
        surface = Poly3DCollection(faces, cmap="viridis", edgecolor="white", linewidth=0.4)
        surface.set(array=faces[..., 2].mean(axis=1), clim=ends)
        axes.add_collection3d(surface)
    if np.isnan(values).any():
        axes.plot(dealer.ravel(), player.ravel(), values.ravel(), "k.", markersize=4, zorder=3)
    axes.set(xlabel="Dealer showing", ylabel="Player sum", zlabel="Value")
    axes.set(xlim=(1, 10), ylim=(totals[0], totals[-1]), zlim=ends)
    axes.set_title(grid.title, y=0.97)
    axes.set_xticks(blackjack.DEALER, blackjack.DEALER_NAMES)
    axes.set_yticks(totals)
    axes.set_zticks([-1, -0.5, 0, 0.5, 1])
    axes.tick_params(labelsize=8, pad=0)
    axes.set_box_aspect((1, 1, 0.6), zoom=1.0)
    axes.view_init(elev=26, azim=-55)


def strategy_chart(findings: Findings) -> Figure:
    figure, policy = figure_for(findings, 6.3), findings.policy
    grids, doubts = blackjack.hit_grids(policy), blackjack.unsettled_grids(policy)
    for axes, grid, doubt in zip(figure.subplots(1, 2), grids, doubts, strict=True):
        draw_chart(axes, grid, doubt)
    keys = [Patch(color=ORANGE, label="H  hit"), Patch(color=SKY, label="S  stick")]
    if not policy.deterministic:
        keys.append(Patch(color="none", label="h, s  mostly"))
    if any((doubt.cells == 1).any() for doubt in doubts):
        keys.append(Patch(label="not settled", **_UNSETTLED))
    if any(np.isnan(grid.cells).any() for grid in grids):
        keys.append(unvisited_key())
    legend(figure, keys, loc="center", bbox_to_anchor=(0.28, 0.25))
    return figure


def draw_chart(axes: Axes, grid: blackjack.Grid, unsettled: blackjack.Grid) -> None:
    colours = ListedColormap([SKY, ORANGE]).with_extremes(bad=UNVISITED)
    edges = np.arange(0.5, 11), np.arange(grid.totals.start - 0.5, grid.totals.stop)
    axes.pcolormesh(*edges, grid.cells, cmap=colours, vmin=0, vmax=1, edgecolor="white")
    for row, column in np.argwhere(np.isfinite(grid.cells)):
        x, y = column + 1, grid.totals[row]
        letter = blackjack.letter(grid.cells[row, column])
        axes.text(x, y, letter, ha="center", va="center", in_layout=False)
        if unsettled.cells[row, column] == 1:
            axes.add_artist(
                Rectangle((x - 0.42, y - 0.42), 0.84, 0.84, in_layout=False, **_UNSETTLED)
            )
    axes.set(title=grid.title, xlabel="Dealer showing", ylabel="Player sum")
    axes.set_xticks(blackjack.DEALER, blackjack.DEALER_NAMES)
    axes.set_yticks(grid.totals)
    axes.set_box_aspect(len(grid.totals) / len(blackjack.DEALER))
    axes.set_anchor("N")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
