"""The states that a source has found so far, and the actions that are legal in each."""

from collections.abc import Sequence

import numpy as np

from playout.core.arrays import Bools, with_room
from playout.core.cells import Label


class Catalog(list[Label]):
    """Labels in the order in which they were first seen. A label's position is its code."""

    def __init__(self, actions: int, *, masked: bool) -> None:
        super().__init__()
        self.codes: dict[Label, int] = {}
        self.masks: Bools | None = np.zeros((0, actions), bool) if masked else None

    def add(self, label: Label, legal: Bools | None = None) -> int:
        """Give a label's code, which is a new one if need be."""
        if label not in self.codes:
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


def legal_actions(labels: Sequence[Label], actions: int) -> Bools:
    """Mark the legal actions of each state."""
    if isinstance(labels, Catalog) and labels.masks is not None:
        return labels.masks[: len(labels)]
    return np.ndarray((len(labels), actions), bool, b"\1", strides=(0, 0))  # One byte, all over.
