"""The names of measures, and requirements on them."""

import math
import re
from typing import Any, NamedTuple

from playout.core.errors import InputError
from playout.options.readers import names

SHARE = "share:"
"""On a log, it begins the name of an action's share of the decisions."""


def parts_of(measure: str) -> tuple[str, ...]:
    """Give a ratio's numerator and denominator, or else the one name."""
    parts = tuple(map(str.strip, measure.split("/")))
    return parts if len(parts) == 2 and all(parts) else (measure,)


class Requirement(NamedTuple):
    measure: str
    sign: int
    """1 if the limit is the least that is allowed, and -1 if it is the most."""
    limit: float

    @classmethod
    def read(cls, text: str) -> "Requirement":
        form = r"\s*([^<>=≤≥]*[^<>=≤≥\s])\s*(>=|<=|≥|≤)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
        found = re.fullmatch(rf"{form}\s*(%?)\s*", text, re.I)
        if not found or not math.isfinite(limit := float(found[3])):
            raise InputError(
                f'--require takes a measure, >= or <=, and a number, as in "sold/demand>=0.95"; '
                f"not {text!r}. In a shell, put it in quotes."
            )
        limit /= 100 if found[4] else 1
        if found[1].startswith(SHARE) and "/" not in found[1] and not 0 <= limit <= 1:
            raise InputError(f"A share is from 0 to 1, and {text} is not. Write 0.3 or 30%.")
        return cls(found[1], 1 if found[2] in (">=", "≥") else -1, limit)

    def __str__(self) -> str:
        return f"{self.measure}{'>=' if self.sign > 0 else '<='}{self.limit:.12g}"

    def slack(self, numerator: Any, denominator: Any = 1.0) -> Any:
        """Give what has a mean of at least 0 if it is met, where the denominator's is above 0."""
        return self.sign * (numerator - self.limit * denominator)


def requirements(flag: str, given: Any) -> tuple[str, ...] | None:
    return tuple(str(Requirement.read(text)) for text in names(flag, given) or ()) or None
