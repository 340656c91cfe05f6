"""Numbers as sentences give them, and the sentences of a text."""

import math
import re
from collections.abc import Sequence


def number(value: float | None, precision: float | None = None) -> str:
    """Write a figure down to the second digit of `precision`, or else to six digits."""
    if value is None:
        return ""
    if not precision or not value:
        return f"{value + 0.0:.6g}"
    places = 1 - math.floor(math.log10(precision))
    if places > 9 or abs(value) >= 1e15:
        return f"{value:.{max(2, places + 1 + math.floor(math.log10(abs(value))))}g}"
    return f"{value:z.{max(places, 0)}f}"


def two_digits(value: float) -> str:
    return number(value, abs(value))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(words: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def percent(share: float) -> str:
    return "none" if not share else "under 0.1%" if share < 0.001 else f"{100 * share:.3g}%"


def sentences(text: str) -> list[str]:
    return re.split(r"(?<=\.) (?=[A-Z]|--)", text)
