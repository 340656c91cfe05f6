"""The settings that some parameters allow, and their coordinates for a search."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from playout.core.arrays import Floats
from playout.options.parameters import Parameters, Span
from playout.policies.base import Policy

_FINEST = 1e-7
"""The smallest share of a range that is told apart."""
_LADDER, _NEAREST = 4.0 ** -np.arange(1, 12), 1e-3
"""The steps to a setting's neighbours, as shares of a range, down to this share of its size."""
_MOST_OTHER_CHOICES = 32


class Settings:
    """A setting has a number for each parameter: its value, or its place in a list of choices.

    Its coordinates are the same as shares of the ranges.
    """

    def __init__(self, parameters: Parameters, policy: Callable[[Floats], Policy]) -> None:
        self.parameters, self.policy = parameters, policy
        each = parameters.values()
        spans = [one if isinstance(one, Span) else Span(0, len(one) - 1) for one in each]
        self._low, self._high = np.array([(span.low, span.high) for span in spans], float).T
        self._whole = np.array([span.whole or span.low == span.high for span in spans])
        self._listed = np.array([not isinstance(one, Span) for one in each])
        self._widths = self._high - self._low + self._whole
        self._zero = self.coordinates(np.clip(0, self._low, self._high))
        """The coordinates nearest to 0, from which a parameter's size is measured."""

    @property
    def count(self) -> float:
        return math.prod(np.where(self._whole, self._widths, np.inf).tolist())

    @property
    def resolution(self) -> Floats:
        """In coordinates, the spread below which a search has converged."""
        return np.asarray(np.where(self._whole, 1 / self._widths, _FINEST))

    @property
    def middle(self) -> Floats:
        return self.at(np.full(len(self._low), 0.5))

    def all(self) -> Floats:
        each = (np.arange(low, high + 0.5) for low, high in zip(self._low, self._high, strict=True))
        return np.array(list(itertools.product(*each)))

    def scattered(self, count: int, rng: np.random.Generator) -> Floats:
        """Give the settings of a Latin hypercube, of which half are drawn towards 0.

        A range may be far too wide, so those are spread evenly over the orders of magnitude.
        """
        strata = rng.permuted(np.tile(np.arange(count), (len(self._low), 1)), axis=1).T
        points = (strata + rng.random(strata.shape)) / count
        most = np.where(self._listed, 1, self.resolution)
        shrunk = most ** rng.random(points[1::2].shape)
        points[1::2] = self._zero + shrunk * (points[1::2] - self._zero)
        return self.at(points)

    def steps(self, setting: Floats) -> Floats:
        """Give the first steps of a search from a setting, in coordinates. They follow its size."""
        sizes = np.where(self._listed, 1, np.abs(self.coordinates(setting) - self._zero))
        return np.asarray(np.maximum(np.minimum(sizes / 2, 0.1), 2 * self.resolution))

    def coordinates(self, setting: Floats) -> Floats:
        return np.asarray((setting - self._low + self._whole / 2) / self._widths)

    def at(self, coordinates: Floats) -> Floats:
        """Give the setting at a point of the unit cube. One beyond it is mirrored back."""
        offsets = np.abs((coordinates + 1) % 2 - 1) * self._widths
        settings = self._low + np.where(self._whole, np.floor(offsets), offsets)
        return np.asarray(np.minimum(settings, self._high))

    def around(self, setting: Floats) -> Floats:
        """Give the settings that differ in one parameter: at every scale, or to its ends."""
        found = []
        for place, own in enumerate(setting):
            low, high = self._low[place], self._high[place]
            steps = (high - low) * _LADDER
            steps = steps[steps >= _NEAREST * abs(own - np.clip(0, low, high))]
            if self._whole[place]:
                nearest = _MOST_OTHER_CHOICES if self._listed[place] else 2
                steps = np.append(np.ceil(steps), np.arange(1, nearest + 1))
            for other in np.unique(np.clip([low, high, *own - steps, *own + steps], low, high)):
                found.append(np.where(np.arange(len(setting)) == place, other, setting))
        return np.array(found)
