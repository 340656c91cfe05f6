"""How a policy that an earlier release learned from a log acts in a state that it does not list.

Stored results must act as they did, so this stays. Nothing new uses it.
"""

from collections.abc import Sequence

import numpy as np

from playout.core.arrays import Floats
from playout.core.labels import Label, label_order

_VOTES = np.array([1.0, 0.9, 0.8])
"""The say of the nearest listed states."""
_ESCAPE = 0.02
"""The probability of a random action, so that a bad copy cannot loop for ever."""
_APART = 1e6
"""The distance between different texts, which are not alike at all."""


class Neighbours:
    """Numbers are compared in standard deviations of the listed states. Text must match."""

    def __init__(self, labels: Sequence[Label]) -> None:
        from scipy.spatial import KDTree

        self._order = label_order(labels)  # Ties then fall the same way in any order.
        self._scales, self._texts = [], []
        for parts in zip(*labels, strict=True):
            numbers = sorted(part for part in parts if not isinstance(part, str))
            texts = sorted({part for part in parts if isinstance(part, str)})
            self._scales.append(float(np.std(numbers or [0], dtype=float)) or 1.0)
            self._texts.append({text: number for number, text in enumerate(texts, 2)})
        self._tree = KDTree(self._points(labels)[self._order])

    def vote(self, labels: Sequence[Label], table: Floats) -> Floats:
        """Give the action probabilities. With no listed state alike, they are uniform."""
        say = _VOTES[: len(table)]
        distances, found = self._tree.query(self._points(labels), range(1, len(say) + 1), p=1)
        votes = (table[self._order[found]] * (say * (distances < _APART))[..., None]).sum(axis=1)
        probabilities = np.full((len(labels), table.shape[1]), 1 / table.shape[1])
        alike = np.flatnonzero(distances[:, 0] < _APART)
        probabilities[alike] *= _ESCAPE
        probabilities[alike, votes[alike].argmax(axis=1)] += 1 - _ESCAPE
        return probabilities

    def _points(self, labels: Sequence[Label]) -> Floats:
        columns: list[list[float]] = []
        for parts, scale, texts in zip(
            zip(*labels, strict=True), self._scales, self._texts, strict=True
        ):
            columns.append([0 if isinstance(part, str) else part / scale for part in parts])
            columns.append(
                [_APART * texts.get(part, 1) if isinstance(part, str) else 0 for part in parts]
            )
        return np.array(columns, float).T
