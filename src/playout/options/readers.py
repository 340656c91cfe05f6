"""Checking an option's value. Each reader takes what Python gives or what the command line does."""

import ast
import math
import os
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

from playout.core.errors import InputError

MOST_EPISODES = 10**12
MOST_WORKERS = 1024

Count = int | float | str
Folder = str | os.PathLike[str]
Horizon = int | Literal["default"] | None

_LONGEST_TIME = 366 * 24 * 3600
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9}
_WORDS = {"true": True, "false": False, "none": None, "null": None}


def count(flag: str, given: Count, most: int = MOST_EPISODES) -> int:
    """Read 500000, 500,000, 500k, 1e6 or 10M."""
    text = str(given).strip().lower().replace("_", "")
    if re.fullmatch(r"\d{1,3}(,\d{3})+", text):
        text = text.replace(",", "")
    elif re.fullmatch(r"[1-9]\d{0,2}\.000", text):
        raise InputError(
            f"{flag} {given} could be {text[:-4]} or {text[:-4]}000. Write it plainly."
        )
    found = re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?) ?([kmbg]?)", text)
    number = Decimal(found[1]) * _MULTIPLES[found[2]] if found else Decimal(0)
    if number < 1 or number != int(number):
        raise InputError(
            f"{flag} must be a whole number of at least 1, such as 2000, 500k or 1e6, "
            f"not {given!r}."
        )
    if number > most:
        raise InputError(f"{flag} can be at most {most:,}, not {given}.")
    return int(number)


def duration(flag: str, given: Any) -> str:
    """Read 90, 90s, 10m or 2h, as seconds. After a slash may come what repeats a run."""
    number = r"\d+(?:\.\d*)?(?:e\+?\d\d?)?"
    found = re.fullmatch(
        rf"({number}) ?(|s|secs?|seconds?|m|mins?|minutes?|h|hours?)(/(?:{number},?)*)?",
        str(given).strip().lower(),
    )
    seconds = float(found[1]) * {"m": 60, "h": 3600}.get(found[2][:1], 1) if found else 0
    if not (found and 1 <= seconds <= _LONGEST_TIME):
        raise InputError(
            f"{flag} must be from a second to a year, such as 90s, 10m or 2h, not {given!r}."
        )
    return f"{seconds:.10g}s{(found[3] or '').rstrip(',')}"


def fraction(interval: str) -> Callable[[str, Any], float]:
    """Read a number from 0 to 1. The brackets of `interval` say which ends are allowed."""

    def read(flag: str, given: Any) -> float:
        number = _real(given)
        above = number >= 0 if interval[0] == "[" else number > 0
        below = number <= 1 if interval[-1] == "]" else number < 1
        if not (above and below):
            raise InputError(f"{flag} must be a number in {interval}, not {given!r}.")
        return number

    return read


def positive(flag: str, given: Any) -> float:
    if not 0 < _real(given) < math.inf:
        raise InputError(f"{flag} must be a number above 0, not {given!r}.")
    return _real(given)


def one_of(*choices: str) -> Callable[[str, Any], str]:
    def read(flag: str, given: Any) -> str:
        word = str(given).strip().lower().replace("_", "-")
        if word not in choices:
            raise InputError(f"{flag} must be one of {', '.join(choices)}, not {given!r}.")
        return word

    return read


def switch(flag: str, given: Any) -> bool:
    if isinstance(given, str):  # Any text would count as on, "no" included.
        raise InputError(f"{flag} takes True or False, not {given!r}.")
    return bool(given)


def later(flag: str, given: Any) -> Any:
    """Keep a value that cannot be checked until the source is open."""
    return given


def horizon(flag: str, given: Count | None) -> Horizon:
    word = str(given).strip().lower()
    if word in ("none", "inf"):
        return None
    if word == "default":
        return "default"
    try:
        return count(flag, word, 2**63)
    except InputError:
        raise InputError(
            f"{flag} must be a number of steps, at least 1, or none; not {given!r}."
        ) from None


def seed(flag: str, given: Any) -> int:
    if not re.fullmatch("[0-9]{1,100}", str(given)):
        raise InputError(f"{flag} must be a whole number, 0 or more, not {given!r}.")
    return int(given)


def workers(flag: str, given: Count) -> int:
    return count(flag, given, MOST_WORKERS)


def return_range(flag: str, given: Any) -> tuple[float, float]:
    ends = [_real(end) for end in given] if hasattr(given, "__iter__") else []
    if len(ends) != 2 or not -1e150 < ends[0] <= ends[1] < 1e150:
        raise InputError(
            f"{flag} takes the least and then the greatest return, both finite, not {given!r}."
        )
    return ends[0], ends[1]


def names(flag: str, given: Any) -> tuple[str, ...] | None:
    listed = [given] if isinstance(given, str) else given
    if not isinstance(listed, list | tuple) or not all(isinstance(n, str) and n for n in listed):
        raise InputError(f'{flag} takes names, in Python a list such as ["cost"]; not {given!r}.')
    return tuple(dict.fromkeys(listed)) or None


def keywords(flag: str, given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"`{flag[2:]}` takes a mapping from keys to values, not {given!r}.")
    return dict(given)


def keys(flag: str, given: Any) -> tuple[str, ...] | None:
    """Read names that may also be given as one text, with commas between them."""
    return names(flag, list(map(str.strip, given.split(","))) if isinstance(given, str) else given)


def path(flag: str, given: Folder) -> Path:
    if not isinstance(given, str | os.PathLike) or not str(given):
        raise InputError(f"{flag} needs a name, not {given!r}.")
    return Path(given).expanduser()


def typed_policy(texts: list[str]) -> str:
    if len(texts) > 1:
        raise InputError("This takes one --policy. To set several side by side, use `compare`.")
    return texts[0]


def typed_columns(texts: list[str]) -> dict[str, str]:
    """Read `--column` options."""
    found: dict[str, str] = {}
    for text in texts:
        role, names = assignment(text, "--column takes ROLE=NAME, as in reward=clicks")
        found[role] = ",".join(filter(None, [found.get(role), names]))
    return found


def typed_keywords(
    texts: list[str], usage: str = "--set takes KEY=VALUE, as in is_slippery=false"
) -> dict[str, Any]:
    """Read KEY=VALUE options."""
    found: dict[str, Any] = {}
    for text in texts:
        key, word = assignment(text, usage)
        found[key] = literal(word)
    return found


def literal(word: str) -> Any:
    """Read true, false, none or a Python literal, and leave anything else as text."""
    try:
        return _WORDS[word.lower()] if word.lower() in _WORDS else ast.literal_eval(word)
    except (ValueError, SyntaxError, TypeError):
        return word


def assignment(text: str, form: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise InputError(f"{form}, not {text!r}.")
    return key, value


def _real(given: Any) -> float:
    try:
        return float(given)
    except (TypeError, ValueError):
        return math.nan
