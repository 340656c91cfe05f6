"""The keywords and the values of `--sweep`."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from playout.core.errors import InputError
from playout.options.readers import assignment, literal

MOST_RUNS = 1000
_USAGE = "--sweep takes KEY=a,b,c, as in penalty=1,2,4"


def sweep(flag: str, given: Any) -> dict[str, list[Any]]:
    if not isinstance(given, Mapping) or not 1 <= len(given) <= 2:
        raise InputError(f'{_USAGE}, for one key or two. In Python, sweep={{"penalty": [1, 2]}}.')
    found = {}
    for key, values in given.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"--sweep needs a list of values for {key}, not {values!r:.60}.")
        found[key] = values.tolist() if hasattr(values, "tolist") else list(values)
    if not 1 <= (runs := math.prod(map(len, found.values()))) <= MOST_RUNS:
        raise InputError(f"--sweep makes from 1 to {MOST_RUNS:,} runs, and these are {runs:,}.")
    return found


def typed_sweep(texts: list[str]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for text in texts:
        key, words = assignment(text, _USAGE)
        if not all(each := [word.strip() for word in words.split(",")]):
            raise InputError(f"{_USAGE}, not {text!r}.")
        whole = literal(f"[{words}]")  # A value may have commas of its own, as (1, 2) does.
        found.setdefault(key, []).extend(whole if isinstance(whole, list) else map(literal, each))
    return found
