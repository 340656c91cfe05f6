"""A result as Matplotlib figures. They are made without pyplot, and so need no screen."""

import io
import textwrap
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from playout.core.cells import spell
from playout.results.findings import Findings
from playout.show import blackjack, wording

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_BLUE, _SKY, _ORANGE = "#0072B2", "#56B4E9", "#E69F00"
_UNVISITED = "#EEEEEE"
_MOST_STATES = 64
_LOWEST_SURFACE_TOTAL = 12


def pictures(findings: Findings) -> dict[str, Callable[[Findings], Figure]]:
    """Name the pictures that fit a result, the most telling first."""
    if not blackjack.fits(findings):
        return {"values": _intervals} if len(findings.states) else {}
    chart = {"policy": _strategy_chart} if findings.found_policy else {}
    return chart | {"values": _surfaces}


def to_png(figure: Figure) -> bytes:
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A label's script may have no font.
        figure.savefig(image, format="png", dpi=120)
    return image.getvalue()


def _figure(findings: Findings, width: float, height: float) -> Figure:
    figure = Figure(figsize=(width, height), layout="constrained")
    title = textwrap.fill(wording.subject(findings), int(width * 10))
    figure.suptitle(f"{title}\n{wording.headline(findings)}", parse_math=False)
    return figure


def _surfaces(findings: Findings) -> Figure:
    """Draw Sutton and Barto's figure 5.1: values over the totals where a hit can go bust."""
    figure, grids = _figure(findings, 11, 5.8), blackjack.value_grids(findings.states)
    known = findings.states.figures[:, 0]
    low, high = known.min(initial=-1), known.max(initial=1)
    for place, grid in enumerate(grids, 1):
        totals = range(_LOWEST_SURFACE_TOTAL, grid.totals.stop)
        values = grid.cells[-len(totals) :]
        dealer, player = np.meshgrid(blackjack.DEALER, totals)
        axes: Any = figure.add_subplot(1, 2, place, projection="3d", computed_zorder=False)
        # A face needs all four corners, so that no surface is drawn over an unvisited state.
        points = np.stack((dealer, player, values), axis=-1)
        corners = (points[:-1, :-1], points[:-1, 1:], points[1:, 1:], points[1:, :-1])
        faces = np.stack(corners, axis=2).reshape(-1, 4, 3)
        faces = faces[np.isfinite(faces).all(axis=(1, 2))]
        if len(faces):
            surface = Poly3DCollection(faces, cmap="viridis", edgecolor="white", linewidth=0.4)
            surface.set(array=faces[..., 2].mean(axis=1), clim=(low, high))
            axes.add_collection3d(surface)
        if np.isnan(values).any():
            axes.plot(dealer.ravel(), player.ravel(), values.ravel(), "k.", markersize=4, zorder=3)
        axes.set(title=grid.title, xlabel="Dealer showing", ylabel="Player sum", zlabel="Value")
        axes.set(xlim=(1, 10), ylim=(totals[0], totals[-1]), zlim=(low, high))
        axes.set_xticks(blackjack.DEALER, blackjack.DEALER_NAMES)
        axes.set_yticks(totals)
        axes.set_zticks([-1, -0.5, 0, 0.5, 1])
        axes.set_box_aspect((1, 1, 0.65), zoom=0.92)
        axes.view_init(elev=26, azim=-55)
    return figure


def _strategy_chart(findings: Findings) -> Figure:
    figure, grids = _figure(findings, 8, 7.8), blackjack.hit_grids(findings.policy)
    colours = ListedColormap([_SKY, _ORANGE]).with_extremes(bad=_UNVISITED)
    for axes, grid in zip(figure.subplots(1, 2), grids, strict=True):
        edges = np.arange(0.5, 11), np.arange(grid.totals.start - 0.5, grid.totals.stop)
        axes.pcolormesh(*edges, grid.cells, cmap=colours, vmin=0, vmax=1, edgecolor="white")
        for row, column in np.argwhere(np.isfinite(grid.cells)):
            letter = blackjack.letter(grid.cells[row, column])
            axes.text(column + 1, grid.totals[row], letter, ha="center", va="center")
        axes.set(title=grid.title, xlabel="Dealer showing", ylabel="Player sum")
        axes.set_xticks(blackjack.DEALER, blackjack.DEALER_NAMES)
        axes.set_yticks(grid.totals)
        axes.set_box_aspect(len(grid.totals) / len(blackjack.DEALER))
        axes.set_anchor("N")
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    keys = [Patch(color=_ORANGE, label="H  hit"), Patch(color=_SKY, label="S  stick")]
    if not findings.policy.deterministic:
        keys.append(Patch(color="none", label="h, s  mostly"))
    if any(np.isnan(grid.cells).any() for grid in grids):
        keys.append(Patch(color=_UNVISITED, label="not visited"))
    figure.legend(handles=keys, loc="center", bbox_to_anchor=(0.28, 0.25), frameon=False)
    return figure


def _intervals(findings: Findings) -> Figure:
    """Draw each state's value with its interval, the best state at the top."""
    values = findings.states
    rows = values.most_visited(_MOST_STATES)
    rows = rows[np.argsort(values.figures[rows, 0], kind="stable")]
    mean, _, low, high = values.figures[rows].T
    figure = _figure(findings, 8, 2.2 + 0.17 * len(rows))
    axes, places = figure.subplots(), np.arange(len(rows))
    bare = np.isnan(low)
    axes.hlines(places, low, high, color=_BLUE)
    axes.plot(mean[~bare], places[~bare], "o", color=_BLUE, markersize=4)
    if bare.any():
        axes.plot(mean[bare], places[bare], "o", color=_BLUE, mfc="white", label="no interval")
        axes.legend(loc="lower right")
    names = [spell(tuple(label))[:40] for label in values.states[rows].tolist()]
    axes.set_yticks(places, names, fontsize=8, parse_math=False)
    axes.set_ylim(-1, len(rows))
    axes.grid(alpha=0.25)
    exact = findings.verb == "solve"
    axes.set_xlabel("Exact value" if exact else f"Value, with its {wording.level(findings)}")
    which = f" ({'first' if exact else 'most visited'} {len(rows)} of {len(values):,})"
    axes.set_ylabel("State" + (which if len(rows) < len(values) else ""))
    return figure
