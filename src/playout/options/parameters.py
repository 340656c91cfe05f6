"""The parameters that `tune` varies."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import MOST_EXACT, Floats
from playout.core.errors import InputError
from playout.options.readers import assignment, literal

MOST_PARAMETERS, MOST_CHOICES = 100, 4096
_USAGE = "--param takes NAME=LOW:HIGH or NAME=a,b,c, as in level=10:40"


class Span(NamedTuple):
    """The numbers from `low` to `high`, and only the whole ones if both ends are whole."""

    low: float
    high: float

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int)


Parameters = dict[str, Span | list[Any]]
"""By name, a range or a list of choices."""


def values_at(parameters: Parameters, setting: Floats) -> dict[str, Any]:
    """Read a number for each parameter: its value, or its place in a list of choices."""
    return {
        name: (int(x) if each.whole else x) if isinstance(each, Span) else each[int(x)]
        for (name, each), x in zip(parameters.items(), setting.tolist(), strict=True)
    }


def typed_parameters(texts: list[str]) -> dict[str, str]:
    pairs = [assignment(text, _USAGE) for text in texts]
    if len(dict(pairs)) < len(pairs):
        raise InputError("--param names one parameter twice. List its choices as NAME=a,b,c.")
    return dict(pairs)


def parameters(flag: str, given: Any) -> Parameters:
    if not isinstance(given, Mapping) or not 1 <= len(given) <= MOST_PARAMETERS:
        raise InputError(
            f"Give from 1 to {MOST_PARAMETERS} parameters to tune: {_USAGE}. In Python, "
            'params={"level": (10, 40), "kind": ["a", "b"]}.'
        )
    return {str(name): _parameter(str(name), values) for name, values in given.items()}


def spelled(values: Span | list[Any]) -> str:
    """Write a parameter's values as the command line takes them."""
    if isinstance(values, Span):
        return f"{values.low}:{values.high}"
    return ",".join(str(getattr(one, "__name__", one)) for one in values)


def _parameter(name: str, given: Any) -> Span | list[Any]:
    if isinstance(given, str):
        is_span = ":" in given and "," not in given
        words = [word.strip() for word in given.split(":" if is_span else ",")]
        if not all(words):
            raise InputError(f"{_USAGE}, not {name}={given}.")
        given = (tuple if is_span else list)(map(literal, words))
    elif isinstance(given, range) and given.step == 1 and given:
        given = given[0], given[-1]
    if isinstance(given, tuple):
        return _span(name, given)
    if not isinstance(given, list | range | np.ndarray) or not 1 <= len(given) <= MOST_CHOICES:
        raise InputError(
            f"The parameter {name} takes (low, high), or a list of 1 to {MOST_CHOICES:,} choices; "
            f"not {given!r:.60}."
        )
    choices = [one.item() if isinstance(one, np.generic) else one for one in given]
    return list({repr(one): one for one in choices}.values())


def _span(name: str, ends: tuple[Any, ...]) -> Span:
    shown = ":".join(map(str, ends))
    if len(ends) != 2 or not all(isinstance(e, Real) and not isinstance(e, bool) for e in ends):
        raise InputError(
            f"The range of {name} needs two numbers, LOW:HIGH, and is {shown:.60}. List choices "
            "as a,b,c, or in Python in a list."
        )
    if not all(abs(end) <= MOST_EXACT and math.isfinite(end) for end in ends):
        raise InputError(f"The range of {name} is {shown:.60}. Give finite ends, within ±2^53.")
    if ends[0] > ends[1]:
        raise InputError(f"The range of {name} is {shown}. Give the lower end first.")
    kind = int if all(isinstance(end, Integral) for end in ends) else float
    return Span(kind(ends[0]), kind(ends[1]))
