"""The states that a source has found so far, and the actions that are legal in each."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from playout.core.arrays import Bools, with_room
from playout.core.errors import TooLarge
from playout.core.label_rows import LabelRows
from playout.core.labels import Label
from playout.core.spaces import Space

MOST_PAIRS = 4_000_000
"""Policies and tallies have a cell for each action of each state that has been seen."""


class Labelled(Protocol):
    """Whatever gives codes their meaning: a source, or a log."""

    @property
    def state_space(self) -> Space: ...

    @property
    def action_space(self) -> Space: ...

    @property
    def labels(self) -> Sequence[Label]:
        """The label of each state code. If it is a `Catalog`, it grows as episodes are played."""


def check_pairs(states: int, actions: int, most: int = MOST_PAIRS) -> None:
    if states * actions > most:
        raise TooLarge(
            f"The source has at least {states:,} states with {actions:,} actions each. The limit "
            f"for their product is {most:,} in this run. Give it fewer actions or coarser states."
        )


def limit_pairs(labels: Sequence[Label], actions: int, most: int) -> None:
    """Lower the limit, for a run that keeps more than usual for each pair."""
    check_pairs(len(labels), actions, most)
    if isinstance(labels, Catalog):
        labels.most_pairs = most


class Catalog(list[Label]):
    """Labels in the order in which they were first seen. A label's position is its code."""

    def __init__(self, actions: int, *, masked: bool) -> None:
        super().__init__()
        self._actions, self.most_pairs = actions, MOST_PAIRS
        self.codes: dict[Label, int] = {}
        self.masks: Bools | None = np.zeros((0, actions), bool) if masked else None

    def add(self, label: Label, legal: Bools | None = None) -> int:
        """Give a label's code, which is a new one if need be."""
        if label not in self.codes:
            check_pairs(len(self) + 1, self._actions, self.most_pairs)
            if self.masks is not None:
                self.masks = with_room(self.masks, len(self) + 1)
                self.masks[len(self)] = legal
            self.codes[label] = len(self)
            self.append(label)
        return self.codes[label]

    def entries(self, first: int, end: int) -> list[tuple[Label, Bools | None]]:
        """Give what another catalog needs to add these states."""
        masks = self.masks
        return [(self[code], None if masks is None else masks[code]) for code in range(first, end)]


def masks_of(labels: Sequence[Label]) -> Bools | None:
    """Mark the legal actions of each state, if some may be illegal."""
    masks = labels.masks if isinstance(labels, Catalog | LabelRows) else None
    return None if masks is None else masks[: len(labels)]


def legal_actions(labels: Sequence[Label], actions: int) -> Bools:
    """Mark the legal actions of each state."""
    if (masks := masks_of(labels)) is not None:
        return masks
    return np.ndarray((len(labels), actions), bool, b"\1", strides=(0, 0))  # One byte, all over.
