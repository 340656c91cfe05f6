"""The settings that a rule's parameters allow, and their coordinates for a search."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from playout.core.arrays import Bools, Floats
from playout.core.spaces import Space
from playout.options.parameters import Span
from playout.policies.base import Policy
from playout.policies.rules import Rule

_OVERHANG = 0.1
"""Coordinates this far outside the unit range stand for its ends, so that those get tried."""
_NEIGHBOURS = (1 / 4, 1 / 16, 1 / 64, 1 / 256)
"""As shares of a range."""
_FINEST = 0.003
_MOST_OTHER_CHOICES = 32


@dataclass(frozen=True)
class Settings:
    """A setting is as `Rule` has it."""

    rule: Rule
    states: Space
    actions: Space

    @cached_property
    def _spans(self) -> list[Span]:
        each = self.rule.parameters.values()
        return [one if isinstance(one, Span) else Span(0, len(one) - 1) for one in each]

    @cached_property
    def _low(self) -> Floats:
        return np.array([span.low for span in self._spans], float)

    @cached_property
    def _high(self) -> Floats:
        return np.array([span.high for span in self._spans], float)

    @cached_property
    def _whole(self) -> Bools:
        return np.array([span.whole or span.low == span.high for span in self._spans])

    @property
    def count(self) -> float:
        return math.prod(np.where(self._whole, self._high - self._low + 1, np.inf).tolist())

    @property
    def has_lists(self) -> bool:
        return not all(isinstance(one, Span) for one in self.rule.parameters.values())

    @property
    def resolution(self) -> Floats:
        """In coordinates, the spread below which a search has converged."""
        return np.maximum(self._whole / (self._high - self._low + 1), _FINEST)

    @property
    def middle(self) -> Floats:
        return self.at(np.full(len(self._spans), 0.5))

    def policy(self, setting: Floats) -> Policy:
        return self.rule.policy(setting, self.states, self.actions)

    def all(self) -> Floats:
        each = (np.arange(low, high + 0.5) for low, high in zip(self._low, self._high, strict=True))
        return np.array(list(itertools.product(*each)))

    def scattered(self, count: int, rng: np.random.Generator) -> Floats:
        """Give the coordinates of a Latin hypercube."""
        strata = rng.permuted(np.tile(np.arange(count), (len(self._spans), 1)), axis=1).T
        return np.asarray((strata + rng.random(strata.shape)) / count)

    def at(self, coordinates: Floats) -> Floats:
        """Give the setting at a point of the unit cube. One beyond it is mirrored back."""
        width = 1 + 2 * _OVERHANG
        inside = np.abs((coordinates + _OVERHANG + width) % (2 * width) - width) - _OVERHANG
        offsets = np.clip(inside, 0, 1) * (self._high - self._low + self._whole)
        settings = self._low + np.where(self._whole, np.floor(offsets), offsets)
        return np.asarray(np.minimum(settings, self._high))

    def around(self, setting: Floats) -> Floats:
        """Give the settings that differ in one parameter: by a little, by much, or to its ends."""
        found = []
        for place, values in enumerate(self.rule.parameters.values()):
            low, high, own = self._low[place], self._high[place], setting[place]
            steps = (high - low) * np.array(_NEIGHBOURS)
            if not isinstance(values, Span):
                steps = np.append(np.ceil(steps), np.arange(1, _MOST_OTHER_CHOICES))
            elif self._whole[place]:
                steps = np.append(np.ceil(steps), (1, 2))
            for other in np.unique(np.clip([low, high, *own - steps, *own + steps], low, high)):
                found.append(np.where(np.arange(len(setting)) == place, other, setting))
        return np.array(found)
