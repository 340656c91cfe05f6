"""Checking the verbs' options. Each takes what Python gives or what the command line does."""

import math
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

from playout.core.errors import InputError

MOST_EPISODES = 10**12
MOST_WORKERS = 1024

Count = int | float | str
Folder = str | os.PathLike[str]

_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9}


def count(name: str, given: Count, most: int = MOST_EPISODES) -> int:
    """Read 500000, 500,000, 500k, 1e6 or 10M."""
    text = str(given).strip().lower().replace("_", "")
    if re.fullmatch(r"\d{1,3}(,\d{3})+", text):
        text = text.replace(",", "")
    elif re.fullmatch(r"[1-9]\d{0,2}\.000", text):
        raise InputError(
            f"--{name} {given} could be {text[:-4]} or {text[:-4]}000. Write it plainly."
        )
    found = re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?) ?([kmbg]?)", text)
    number = Decimal(found[1]) * _MULTIPLES[found[2]] if found else Decimal(0)
    if number < 1 or number != int(number):
        raise InputError(
            f"--{name} must be a whole number of at least 1, such as 2000, 500k or 1e6, "
            f"not {given!r}."
        )
    if number > most:
        raise InputError(f"--{name} can be at most {most:,}, not {given}.")
    return int(number)


def fraction(name: str, given: Any, interval: str = "[0, 1]") -> float:
    """Read a number from 0 to 1. The brackets of `interval` say which ends are allowed."""
    number = _real(given)
    above = number >= 0 if interval[0] == "[" else number > 0
    below = number <= 1 if interval[-1] == "]" else number < 1
    if not (above and below):
        raise InputError(f"--{name} must be a number in {interval}, not {given!r}.")
    return number


def positive(name: str, given: Any) -> float | None:
    if given is not None and not 0 < _real(given) < math.inf:
        raise InputError(f"--{name} must be a number above 0, not {given!r}.")
    return None if given is None else _real(given)


def one_of(name: str, given: Any, choices: Sequence[str]) -> str:
    word = str(given).strip().lower().replace("_", "-")
    if word not in choices:
        raise InputError(f"--{name} must be one of {', '.join(choices)}, not {given!r}.")
    return word


def horizon(given: Count | None) -> int | Literal["default"] | None:
    word = str(given).strip().lower()
    if word in ("none", "inf"):
        return None
    if word == "default":
        return "default"
    try:
        return count("horizon", word, 2**63)
    except InputError:
        raise InputError(
            f"--horizon must be a number of steps, at least 1, or none; not {given!r}."
        ) from None


def seed(given: Any) -> int:
    if given is None:
        return secrets.randbits(31)
    if not re.fullmatch("[0-9]{1,100}", str(given)):
        raise InputError(f"--seed must be a whole number, 0 or more, not {given!r}.")
    return int(given)


def workers(given: Count | None) -> int:
    if given is not None:
        return count("workers", given, MOST_WORKERS)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def return_range(given: Any) -> tuple[float, float] | None:
    if given is None:
        return None
    ends = [_real(end) for end in given] if hasattr(given, "__iter__") else []
    if len(ends) != 2 or not -1e150 < ends[0] <= ends[1] < 1e150:
        raise InputError(
            "--return-range takes the least and then the greatest return, both finite, "
            f"not {given!r}."
        )
    return ends[0], ends[1]


def refuse(kind: str, **given: Any) -> None:
    """Raise if any of these options was given, since `kind` of source has no use for it."""
    for name, value in given.items():
        if value is not None and value is not False and not (isinstance(value, dict) and not value):
            flag = name.replace("columns", "column").replace("_", "-")
            raise InputError(f"--{flag} does not apply to {kind}. Leave it out.")


def keywords(given: Any) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f'`set` takes a mapping such as {{"is_slippery": False}}, not {given!r}.')
    return dict(given or {})


def folder(given: Folder) -> Path:
    if not isinstance(given, str | os.PathLike) or not str(given):
        raise InputError(f"--out needs a name, not {given!r}.")
    return Path(given).expanduser()


def _real(given: Any) -> float:
    try:
        return float(given)
    except (TypeError, ValueError):
        return math.nan
