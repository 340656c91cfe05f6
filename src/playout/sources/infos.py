"""Reading further measures from Gymnasium's `info`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from playout.core.episodes import LARGEST_REWARD
from playout.core.errors import InputError

LAST = ":last"
"""Ends the name of a measure's value at an episode's last step."""
_MOST_KEYS = 40


class InfoReader:
    """Picks the named keys from each step's `info`, and notes which keys there are."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self._seen = [name.removesuffix(LAST) for name in names], set[Any]()

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(sorted(map(str, self._seen))[:_MOST_KEYS])

    def __call__(self, info: Any) -> dict[str, float]:
        if not isinstance(info, Mapping):
            raise InputError(f"--metric needs an info that is a dict, not {info!r:.60}.")
        if len(self._seen) < _MOST_KEYS:
            self._seen.update(info)
        return {name: self._number(name, info[name]) for name in self._names if name in info}

    def _number(self, name: str, given: Any) -> float:
        value = given.item() if isinstance(given, np.ndarray) and given.size == 1 else given
        try:
            number = math.nan if isinstance(value, str | bytes | np.ndarray) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not abs(number) <= LARGEST_REWARD:
            raise InputError(
                f"info[{name!r}] is {given!r:.60}, and --metric needs a finite number. Name "
                f"another key, or leave it out. The keys seen are: {', '.join(self.keys)}."
            )
        return number
