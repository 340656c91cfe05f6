"""Grid worlds and racetracks as arrays, for the terminal and the pictures."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from playout.core.arrays import Bools, Floats
from playout.results.findings import Findings

_MOST_PATHS, _LONGEST_PATH = 6, 500


class GridWorld(NamedTuple):
    kinds: NDArray[np.str_]
    values: Floats
    """NaN where no episode went."""
    arrows: NDArray[np.str_]
    """The likeliest action; empty where there is none, or it is a guess."""
    unsettled: Bools


def grid_world(findings: Findings) -> GridWorld:
    kinds, policy = np.array(list(map(list, findings.scene["grid"]))), findings.policy
    values, arrows = np.full(kinds.size, np.nan), np.full(kinds.size, "")
    values[findings.states.states[:, 0]] = findings.states.figures[:, 0]
    cells = np.array([label[0] for label in policy.labels], int)
    clear = (policy.table == policy.table.max(axis=1, keepdims=True)).sum(axis=1) == 1
    clear &= True if policy.visits is None else policy.visits > 0
    arrows[cells[clear]] = np.array(list(findings.scene["arrows"]))[
        policy.table.argmax(axis=1)[clear]
    ]
    unsettled = np.zeros(kinds.size, bool)
    if policy.settled is not None:
        unsettled[cells] = clear & ~policy.settled
    never_in = np.isin(kinds.ravel(), ["x", "g"])
    values[never_in], arrows[never_in], unsettled[never_in] = np.nan, "", False
    return GridWorld(kinds, *(array.reshape(kinds.shape) for array in (values, arrows, unsettled)))


def track_values(findings: Findings) -> Floats:
    """Give each cell's value, averaged over the speeds at which it was visited."""
    rows, states = findings.scene["track"], findings.states
    shape = len(rows), len(rows[0])
    cells = np.ravel_multi_index(states.states[:, :2].T, shape)
    weights = np.ones(len(states)) if states.visits is None else states.visits
    totals, counts = (
        np.bincount(cells, terms, shape[0] * shape[1]).reshape(shape)
        for terms in (weights * states.figures[:, 0], weights)
    )
    return np.asarray(np.where(counts > 0, totals / np.maximum(counts, 1), np.nan))


def track_paths(findings: Findings) -> list[list[tuple[int, int]]]:
    """Give the cells that the policy's likeliest actions lead through, with no push failing."""
    from playout.envs.racetrack import RacetrackEnv

    env = RacetrackEnv(findings.scene["track"], max_speed=findings.scene["max_speed"])
    starts, policy = list(env.initial_state_distrib), findings.policy
    chosen = np.unique(np.linspace(0, len(starts) - 1, _MOST_PATHS).round().astype(int))
    return [
        env.path(
            starts[n],
            lambda s: int(policy.at(s).argmax()) if policy.lists(s) else None,
            _LONGEST_PATH,
        )
        for n in chosen
    ]
