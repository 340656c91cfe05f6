"""A batch's steps as the Python loop collects them, and their conversion to `Episodes`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from playout.core.arrays import Floats
from playout.core.episodes import CUT, OUTSIDE_BOX, Episodes
from playout.core.spaces import Space
from playout.sources.base import Play
from playout.sources.faults import outside_space
from playout.sources.infos import InfoReader


@dataclass
class Rows:
    """A row for each step, in the order of play. A column that nobody asked for stays empty."""

    owners: list[int] = field(default_factory=list)
    """The number of each row's episode. A step is finished once it is listed here."""
    rewards: list[float] = field(default_factory=list)
    pairs: list[int] = field(default_factory=list)
    """The state's code times the number of actions, plus the action's code."""
    full_states: list[list[int]] = field(default_factory=list)
    observations: list[Any] = field(default_factory=list)
    masks: list[bytes] = field(default_factory=list)
    probabilities: list[float] = field(default_factory=list)
    raw_actions: dict[int, Floats] = field(default_factory=dict)
    """An array for each step of a wave, under the number of its first row."""
    measures: dict[int, Mapping[str, float]] = field(default_factory=dict)
    """By row, for the steps that gave any."""
    reader: InfoReader | None = None
    endings: dict[int, int] = field(default_factory=dict)
    """By episode. One that is not listed was cut."""
    began: list[int] = field(default_factory=list)
    walked: int = 0
    missed: int = 0

    def measure(self, given: Iterable[Any]) -> None:
        """Keep the measures of the step that is being finished, or read them from its infos."""
        for row, one in enumerate(given, len(self.owners)):
            if one:
                self.measures[row] = self.reader(one) if self.reader else one

    def drop_unfinished_step(self) -> None:
        end = len(self.owners)
        seen = self.full_states, self.observations, self.masks
        for column in (*seen, self.pairs, self.probabilities):
            del column[end:]
        self.raw_actions.pop(end, None)
        while self.measures and next(reversed(self.measures)) >= end:
            self.measures.popitem()

    def episodes(self, how: Play, spaces: tuple[Space, Space], actions: int) -> Episodes:
        """Sort the rows by episode. `actions` is the number of action codes."""
        owners = np.array(self.owners, np.int64)
        order = np.argsort(owners, kind="stable")
        firsts = np.flatnonzero(np.diff(owners[order], prepend=-1))
        endings = [self.endings.get(owner, CUT) for owner in owners[order[firsts]].tolist()]
        pairs = np.array(self.pairs, np.int32)[order] if self.pairs else np.zeros(len(order), "i4")
        measures: dict[str, Floats] = {}
        for row, given in self.measures.items():
            for name, value in given.items():
                if name not in measures:
                    measures[name] = np.zeros(len(order))
                measures[name][row] = value
        columns: dict[str, Any] = {}
        if self.raw_actions:
            taken, space = np.concatenate(list(self.raw_actions.values())), spaces[1]
            if (outside := (taken < space.low) | (taken > space.high)).any():
                measures[OUTSIDE_BOX] = outside.max(axis=1).astype(float)
            if how.observations:
                columns["raw_actions"] = taken.astype(np.int64) if space.discrete else taken
            if how.probabilities:
                columns["probabilities"] = np.array(self.probabilities)
        if self.observations:
            columns["observations"] = _as_array(self.observations, spaces[0])
        if self.masks:
            columns["masks"] = np.frombuffer(b"".join(self.masks), bool).reshape(len(order), -1)
        if self.full_states:
            columns["full_states"] = np.array(self.full_states, np.int64)
        return Episodes(
            pairs // actions,
            pairs % actions,
            np.array(self.rewards, float)[order],
            np.append(firsts, len(order)),
            np.array(endings, np.int8),
            how.limit.steps,
            walked=self.walked,
            missed=self.missed,
            began=np.array(self.began, np.int64) if how.starts else None,
            measures={name: column[order] for name, column in measures.items()},
            info_keys=self.reader.keys if self.reader else (),
            **{name: column[order] for name, column in columns.items()},
        )


def _as_array(observations: Sequence[Any], space: Space) -> NDArray[Any]:
    try:
        numbers = np.array(observations, float)
    except (TypeError, ValueError) as error:
        raise outside_space(ValueError(error)) from None
    if not space.discrete or space.edges:
        return numbers
    if (numbers % 1).any():
        raise outside_space(ValueError("it has a fraction where whole numbers were expected"))
    return np.array(observations, np.int64)
