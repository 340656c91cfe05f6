"""Values and actions over a plane: grid worlds, racetracks, and any state of two parts."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray

from playout.core.arrays import Floats, Ints
from playout.core.bins import spell_bin
from playout.core.cells import distinct_labels, label_array
from playout.core.spaces import Space
from playout.results.findings import Findings
from playout.show import maps, wording
from playout.show.pictures import style
from playout.show.pictures.style import UNVISITED, WALL, figure_for, key_below, label, unvisited_key

_MOST_SIDE, _MOST_TICKS, _MOST_MARKS = 1500, 10, 2500
_MOST_NUMBERED = 12
_DIRECTIONS = {"←": (-1, 0), "→": (1, 0), "↑": (0, -1), "↓": (0, 1)}
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center", "in_layout": False}
_OUTLINE = [withStroke(linewidth=2.5, foreground="white")]


def grid_world(findings: Findings) -> Figure:
    world = maps.grid_world(findings)
    figure, axes = _map_figure(findings, world.kinds, world.values, "Value", "hole or cliff")
    size = min(float(min(250 / np.array(world.kinds.shape))), 44.0)
    numbered = max(world.kinds.shape) <= _MOST_NUMBERED
    rows, columns = np.nonzero(world.arrows)
    if 0 < len(rows) <= _MOST_MARKS:
        across, down = np.array([_DIRECTIONS[arrow] for arrow in world.arrows[rows, columns]]).T
        fills = np.where(world.unsettled[rows, columns], "white", "black")
        length = 0.45 if numbered else 0.7
        axes.quiver(
            *(columns, rows - 0.13 * numbered, across * length, down * length),
            angles="xy",
            scale_units="xy",
            scale=1,
            units="xy",
            width=0.09,
            headwidth=3,
            headlength=2.6,
            headaxislength=2.6,
            pivot="middle",
            facecolor=fills,
            edgecolor=np.where(fills == "white", "black", "white"),
            linewidth=0.7,
        )
    if numbered and np.isfinite(world.values).any():
        low, high = np.nanmin(world.values), np.nanmax(world.values)
        for row, column in np.argwhere(np.isfinite(world.values)):
            value = world.values[row, column]
            text = wording.number(float(value), max(-low, high) / 10)
            colour = "black" if value - low > 0.6 * (high - low) else "white"
            axes.text(column, row + 0.3, text, fontsize=min(9, size / 3), color=colour, **_CENTRED)
    for kind, place in (("s", -0.33), ("g", 0.0)):
        for row, column in np.argwhere(world.kinds == kind)[:100]:
            look: dict[str, Any] = {
                "fontsize": size / (3 if place else 2),
                "path_effects": _OUTLINE,
            }
            axes.text(column + place, row + place, kind.upper(), **look, **_CENTRED)
    if world.unsettled.any():
        axes.set_xlabel("White arrows are not settled", fontsize=9)
    return figure


def racetrack(findings: Findings) -> Figure:
    kinds = np.array(list(map(list, findings.scene["track"])))
    values = maps.track_values(findings)
    figure, axes = _map_figure(findings, kinds, values, "Value, over all speeds", None)
    for path in maps.track_paths(findings):
        rows, columns = np.array(path).T
        axes.plot(columns, rows, "o-", color="black", markersize=3, lw=1.1, path_effects=_OUTLINE)
    rows, columns = np.nonzero(kinds == "s")
    axes.plot(columns, rows, "s", color=style.RED, markersize=5)
    keys = [
        Line2D([], [], color="black", marker="o", markersize=3, label="route, if no push fails"),
        Line2D([], [], color=style.RED, marker="s", lw=0, label="start"),
        *_keys(kinds, values, None),
    ]
    key_below(figure, keys)
    return figure


def _map_figure(
    findings: Findings, kinds: NDArray[np.str_], values: Floats, name: str, hazard: str | None
) -> tuple[Figure, Axes]:
    height = min(4.9 * kinds.shape[0] / kinds.shape[1], 6.0)
    figure = figure_for(findings, height + 1.4)
    axes = figure.subplots()
    _shade(figure, axes, values, name, aspect="equal")
    fixed = np.where(kinds == "x", 0.0, np.where(kinds == "g", 1.0, np.nan))
    axes.imshow(
        fixed, cmap=ListedColormap([WALL, style.PINK]), vmin=0, vmax=1, interpolation="nearest"
    )
    axes.set(xticks=[], yticks=[])
    if hazard:
        key_below(figure, _keys(kinds, values, hazard))
    return figure, axes


def _keys(kinds: NDArray[np.str_], values: Floats, hazard: str | None) -> list[Patch]:
    keys = [Patch(color=style.PINK, label="goal")]
    keys += [Patch(color=WALL, label=hazard)] if hazard and (kinds == "x").any() else []
    return keys + [unvisited_key()] * bool((np.isnan(values) & np.isin(kinds, [".", "s"])).any())


def _shade(figure: Figure, axes: Axes, values: Floats, name: str, **how: Any) -> Any:
    colours = colormaps["viridis"].with_extremes(bad=UNVISITED)
    image = axes.imshow(np.ma.masked_invalid(values), cmap=colours, interpolation="nearest", **how)
    return figure.colorbar(image, ax=axes, label=name, shrink=0.8)


class _Plane:
    """Where each state of two parts lies. Whole numbers that no state has still get their place."""

    def __init__(self, states: NDArray[Any], space: Space) -> None:
        self._space = space
        self.ticks: list[list[Any]] = []
        places: list[Ints] = []
        for part in states.T.tolist():
            ticks = [value for (value,) in distinct_labels((value,) for value in set(part))]
            whole = all(type(value) is int for value in ticks)
            if whole and ticks[-1] - ticks[0] < min(4 * len(ticks) + 50, _MOST_SIDE):
                ticks = list(range(ticks[0], ticks[-1] + 1))
            where = {value: place for place, value in enumerate(ticks)}
            self.ticks.append(ticks)
            places.append(np.array([where[value] for value in part]))
        self.rows, self.columns = places

    def filled(self, figures: Any) -> Floats:
        cells = np.full(tuple(map(len, self.ticks)), np.nan)
        cells[self.rows, self.columns] = figures
        return cells

    def label_axes(self, axes: Axes) -> None:
        edges = self._space.edges or ((), ())
        for axis, ticks, name, cuts in zip(
            (axes.yaxis, axes.xaxis), self.ticks, self._space.columns, edges, strict=True
        ):
            places = range(0, len(ticks), -(-len(ticks) // _MOST_TICKS))
            words = [label(spell_bin(cuts, ticks[n]) if cuts else ticks[n], 18) for n in places]
            slanted = axis is axes.xaxis and max(map(len, words)) > 4
            slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if slanted else {}
            axis.set_ticks(places, words, parse_math=False, fontsize=9, **slant)
            axis.set_label_text(label(name), parse_math=False)


def is_plane(findings: Findings) -> bool:
    states = findings.states.states
    if states.shape[1] != 2 or not len(states):
        return False
    return all(len(set(part)) <= _MOST_SIDE for part in states.T.tolist())


def heat_map(findings: Findings) -> Figure:
    values, figure = findings.states, figure_for(findings, 5.4)
    plane, axes = _Plane(values.states, values.state_space), figure.subplots()
    cells = plane.filled(values.figures[:, 0])
    _shade(figure, axes, cells, "Value", origin="lower", aspect="auto")
    plane.label_axes(axes)
    key_below(figure, [unvisited_key()] * bool(np.isnan(cells).any()))
    return figure


def action_map(findings: Findings) -> Figure:
    """Colour each state by its likeliest action."""
    policy, figure = findings.policy, figure_for(findings, 5.4)
    states = label_array(policy.labels, 2)
    if any(len(set(part)) > _MOST_SIDE for part in states.T.tolist()):
        return heat_map(findings)
    plane, axes, space = _Plane(states, policy.state_space), figure.subplots(), policy.action_space
    learned = np.ones(len(policy), bool) if policy.visits is None else policy.visits > 0
    chosen = policy.table.argmax(axis=1)
    used, keys = np.unique(chosen[learned]), list[Any]()
    if 0 < len(used) < len(style.CYCLE):
        cells = plane.filled(np.where(learned, np.searchsorted(used, chosen), np.nan))
        colours = ListedColormap(style.CYCLE[: len(used)]).with_extremes(bad=UNVISITED)
        how: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
        axes.imshow(cells, cmap=colours, vmin=-0.5, vmax=len(used) - 0.5, **how)
        prefix = "" if space.names else "action "
        keys += [
            Patch(color=colour, label=prefix + label(space.word(action), 20))
            for colour, action in zip(style.CYCLE, used, strict=False)
        ]
    else:
        cells = plane.filled(np.where(learned, chosen, np.nan))
        bar = _shade(figure, axes, cells, "Action", origin="lower", aspect="auto")
        ticks = used[:: -(-len(used) // _MOST_TICKS) or 1]
        bar.set_ticks(ticks, labels=[label(space.word(n), 14) for n in ticks], parse_math=False)
    if policy.settled is not None and 0 < (doubt := learned & ~policy.settled).sum() <= _MOST_MARKS:
        dots: dict[str, Any] = {"color": "black", "mec": "white", "mew": 0.5, "markersize": 3.5}
        keys += axes.plot(plane.columns[doubt], plane.rows[doubt], "o", label="not settled", **dots)
    plane.label_axes(axes)
    key_below(figure, keys + [unvisited_key()] * bool(np.isnan(cells).any()))
    return figure
