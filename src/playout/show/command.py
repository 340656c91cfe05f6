"""The command that repeats a run."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from playout.results.findings import Findings

_DEFAULTS = {"discount": 1, "confidence": 0.95, "estimator": "weighted", "holdout": 0.2}
_DEFAULTS |= {"engine": "auto", "method": "auto", "visits": "first"}
_STAND_IN = "file.py:name"


def command(findings: Findings) -> tuple[str, bool]:
    """Give the command, and whether it has stand-ins for objects that were given in Python."""
    words = ["playout", findings.verb]
    source = findings.inputs.get("source", findings.source)
    words.append(source or ("log.csv" if findings.engine == "log" else _STAND_IN))
    for name, value in _options(findings):
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, list):
            words += [flag, *map(str, value)]
        elif value is not None and value is not False and value != _DEFAULTS.get(name):
            words += [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]
    made_up = source is None or _STAND_IN in words or bool(findings.inputs.get("objects"))
    return shlex.join(words), made_up


def _options(findings: Findings) -> Iterator[tuple[str, Any]]:
    settings, inputs = dict(findings.settings), findings.inputs
    for role in ("policy", "behavior"):
        named = settings.pop(role, None)
        if named is not None:
            typed = inputs.get(role, named)
            for one in typed if isinstance(typed, list) else [typed]:
                yield role, one or _STAND_IN
    for key, value in findings.options.items():
        plain = isinstance(value, str) and re.fullmatch(
            r"(?!true$|false$|none$|null$)[a-z/~][\w./~-]*", value, re.I
        )
        yield "set", f"{key}={value if plain else repr(value)}"
    for role, names in (settings.pop("columns", None) or {}).items():
        yield "column", f"{role}={','.join(names) if isinstance(names, list) else names}"
    yield "discount", findings.discount
    if inputs.get("horizon", True):
        yield "horizon", findings.horizon or "none"
    yield "engine", inputs.get("engine", None if findings.engine == "log" else findings.engine)
    if findings.verb == "learn":
        yield "method", findings.method
    yield from settings.items()
    yield "confidence", findings.confidence
    yield "episodes", findings.budget
    yield "seed", findings.seed
