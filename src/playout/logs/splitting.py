"""Dealing a log's episodes at random into folds, in a way that its layout cannot sway."""

import zlib
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from playout.core.arrays import Floats, Ints
from playout.core.label_rows import LabelRows
from playout.core.labels import spell
from playout.logs.log import Log

Hashes = NDArray[np.uint64]


def random_ranks(log: Log, seed: int) -> Ints:
    """Give each episode a place in a random order. The episodes of a group share theirs.

    Where each row is an episode and their order means nothing, the same rows
    get the same places in any order.
    """
    rng = np.random.default_rng(seed)
    if log.groups is not None:
        groups = np.unique(log.groups, return_inverse=True)[1]
        return rng.permutation(int(groups.max()) + 1)[groups]
    ranks = rng.permutation(len(log))
    if not log.timed and log.longest == 1:
        others = np.zeros(len(log), np.uint64) if log.adjust is None else _rows(log.adjust)
        if log.log_probabilities is not None:
            others += _numbers(log.log_probabilities)
        ranks[np.lexsort((others, episode_hashes(log)))] = ranks.copy()
    return ranks


def episode_hashes(
    log: Log, columns: Ints | None = None, only: Literal["rewards", "actions"] | None = None
) -> Hashes:
    """Hash these columns of each episode's raw states, and its rewards, its actions or both.

    Results store these hashes, so they must never change.
    """
    batch = log.episodes
    states = log.labels if log.unbinned is None else log.unbinned
    if columns is None:
        columns = np.arange(len(states.categories) - log.state_space.clock)
    kept = LabelRows(states.values[:, columns], tuple(states.categories[c] for c in columns))
    hashes = _rows(kept)[batch.states if log.unbinned is None else slice(None)]
    if only == "actions":
        names = tuple(map(spell, log.action_space.members))
        rest = _rows(LabelRows(batch.actions[:, None].astype(float), (names,)))
    else:
        rest = _numbers(batch.rewards)
    hashes = _mixed(hashes + _mixed(rest)) + batch.times.astype(np.uint64)
    if only is None:  # Actions are told apart by the steps that took them, not by their names.
        marks = np.zeros(log.action_space.size, np.uint64)
        np.add.at(marks, batch.actions, _mixed(hashes))
        hashes += marks[batch.actions]
    return np.add.reduceat(_mixed(hashes), batch.bounds[:-1])


def _rows(labels: LabelRows) -> Hashes:
    hashes = np.zeros(len(labels), np.uint64)
    for values, names in zip(labels.values.T, labels.categories, strict=True):
        if names:
            checks = np.array([*(zlib.crc32(str(name).encode()) for name in names), np.nan])
            values = checks[np.nan_to_num(values, nan=-1).astype(np.int64)]
        hashes += _numbers(values)
    return hashes


def _numbers(values: Floats) -> Hashes:
    """Six digits or so count, which is what survives being saved in another format."""
    short = np.nan_to_num(np.clip(values, -1e38, 1e38), nan=3e38).astype(np.float32) + 0
    return _mixed(short.view(np.uint32).astype(np.uint64))


def _mixed(keys: Hashes) -> Hashes:
    """SplitMix64 (Steele, Lea and Flood, 2014)."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))
