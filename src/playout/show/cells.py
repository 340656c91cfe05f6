"""Values and actions laid out on the cells of a panel or a map, for the terminal and pictures."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from playout.core.arrays import Bools, Floats
from playout.core.labels import distinct_labels, label_array
from playout.core.spaces import Space
from playout.envs.layouts import Action, Axis, Panel
from playout.envs.maps import GridMap, RouteMap
from playout.policies.table import PolicyTable
from playout.results.values import Values

_LONGEST_AXIS = 1500
MOST_NUMBERED = 12
"""So many numbers fit along a side of a map or a chart."""


def plane(space: Space, states: NDArray[Any], parts: tuple[int, int] | None = None) -> Panel | None:
    """Give one panel for these states, by two `parts` or their only two, unless it is too large."""
    if (parts is None and states.shape[1] != 2) or not len(states):
        return None
    axes = []
    for part in parts or (0, 1):
        seen = set(states[:, part].tolist())
        if len(seen) > _LONGEST_AXIS:
            return None
        values = [value for (value,) in distinct_labels((value,) for value in seen)]
        whole = all(type(value) is int for value in values)
        if whole and values[-1] - values[0] < min(4 * len(values) + 50, _LONGEST_AXIS):
            values = list(range(values[0], values[-1] + 1))  # The gaps keep their place.
        ticks = [str(space.shown(part, value)) for value in values]
        axes.append(Axis(part, space.columns[part], values, ticks))
    return Panel(rows=axes[0], columns=axes[1])


def values_on(panel: Panel, values: Values) -> Floats:
    """Give each cell's value, or NaN where no episode went."""
    return _on(panel, values.states, values.figures[:, 0])


class Choices(NamedTuple):
    """A policy on a panel. Guesses are left out."""

    actions: Floats
    """The likeliest action's code, or NaN."""
    mixed: Bools
    unsettled: Bools

    @classmethod
    def on(cls, panel: Panel, policy: PolicyTable) -> "Choices":
        learned = _learned(policy)
        states = label_array(policy.labels, len(policy.state_space.columns))[learned]
        columns = policy.table.argmax(axis=1), policy.table.max(axis=1) < 1, unsettled(policy)
        cells = _on(panel, states, np.column_stack(columns)[learned])
        return cls(cells[..., 0], cells[..., 1] == 1, cells[..., 2] == 1)

    def letters(self, action: Action) -> dict[tuple[int, int], str]:
        """Give the cells that take an action, with its letter: a small one for a mixed choice."""
        return {
            (row, column): action.letter.lower() if self.mixed[row, column] else action.letter
            for row, column in np.argwhere(self.actions == action.code).tolist()
        }


def unsettled(policy: PolicyTable) -> Bools:
    """Mark the listed states in which `learn` could not settle the action."""
    return np.zeros(len(policy), bool) if policy.settled is None else ~policy.settled


def _learned(policy: PolicyTable) -> Bools:
    return np.ones(len(policy), bool) if policy.visits is None else policy.visits > 0


def _on(panel: Panel, states: NDArray[Any], figures: NDArray[Any]) -> Floats:
    """Put each state's figures in its cell, if the panel has one. Other cells hold NaN."""
    places = []
    for axis in (panel.rows, panel.columns):
        where = {value: place for place, value in enumerate(axis.values)}
        places.append(np.array([where.get(x, -1) for x in states[:, axis.part].tolist()], int))
    rows, columns = places
    inside = (rows >= 0) & (columns >= 0)
    for part, value in panel.fixed.items():
        inside &= states[:, part] == value
    cells = np.full((len(panel.rows.values), len(panel.columns.values), *figures.shape[1:]), np.nan)
    cells[rows[inside], columns[inside]] = figures[inside]
    return cells


def kinds_of(world: GridMap | RouteMap) -> NDArray[np.str_]:
    return np.array([list(row) for row in world.rows])


class GridCells(NamedTuple):
    kinds: NDArray[np.str_]
    values: Floats
    """NaN where no episode went."""
    arrows: NDArray[np.str_]
    """The likeliest action; empty where there is none, or it is a guess."""
    unsettled: Bools
    visits: Floats
    """Each cell's share of those of the most visited one."""

    @classmethod
    def of(cls, world: GridMap, values: Values, policy: PolicyTable) -> "GridCells":
        kinds = kinds_of(world)
        means = np.full(kinds.shape, np.nan)
        means.flat[values.states[:, 0]] = values.figures[:, 0]

        likeliest = policy.table == policy.table.max(axis=1, keepdims=True)
        clear = _learned(policy) & (likeliest.sum(axis=1) == 1)
        cells = np.array([cell for (cell,) in policy.labels], int)[clear]
        arrows, marked = np.full(kinds.shape, ""), np.zeros(kinds.shape, bool)
        arrows.flat[cells] = np.array(list(world.arrows))[likeliest[clear].argmax(axis=1)]
        marked.flat[cells] = unsettled(policy)[clear]

        never_in = np.isin(kinds, ["x", "g"])
        means[never_in], arrows[never_in], marked[never_in] = np.nan, "", False
        visits = np.where(np.isnan(means), np.nan, 0)
        if values.visits is not None:
            visits.flat[values.states[:, 0]] += values.visits / values.visits.max(initial=1)
        return cls(kinds, means, arrows, marked, visits)


def mean_values(world: RouteMap, values: Values) -> Floats:
    """Give each cell's value, averaged over the visits to its states."""
    weights = np.ones(len(values)) if values.visits is None else values.visits
    totals, counts = np.zeros((2, *kinds_of(world).shape))
    cells = values.states[:, 0], values.states[:, 1]
    np.add.at(totals, cells, weights * values.figures[:, 0])
    np.add.at(counts, cells, weights)
    return np.asarray(np.where(counts > 0, totals / np.maximum(counts, 1), np.nan))


def routes(world: RouteMap, policy: PolicyTable) -> list[list[tuple[int, int]]]:
    """Follow the policy's likeliest actions, as far as it lists the states."""
    return world.routes(lambda s: int(policy.at(s).argmax()) if policy.lists(s) else None)
