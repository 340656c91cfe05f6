"""The command that repeats a run."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from playout.options.verbs import VERBS
from playout.results.findings import Findings

_PLACEHOLDER = "file.py:name"


def command(findings: Findings) -> tuple[str, bool]:
    """Give the command, and whether it has placeholders for objects that were given in Python."""
    source = findings.inputs.get("source", findings.source)
    words = ["playout", findings.verb]
    words.append(source or ("log.csv" if findings.engine == "log" else _PLACEHOLDER))
    declared = VERBS[findings.verb].declared()
    for name, value in _options(findings):
        if name not in declared or value is None or value == declared[name].default:
            continue
        flag = declared[name].flag
        if value is True:
            words.append(flag)
        elif isinstance(value, list):
            words += [flag, *map(str, value)]
        else:
            words += [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]
    made_up = source is None or _PLACEHOLDER in words or bool(findings.inputs.get("objects"))
    return shlex.join(words), made_up


def _options(findings: Findings) -> Iterator[tuple[str, Any]]:
    settings, inputs = dict(findings.settings), findings.inputs
    for role in ("policy", "behavior"):
        named = settings.pop(role, None)
        if named is not None:
            typed = inputs.get(role, named)
            for one in typed if isinstance(typed, list) else [typed]:
                yield role, one or _PLACEHOLDER
    for name, given in (("set", findings.options), ("reset", settings.pop("reset", None) or {})):
        for key, value in given.items():
            plain = isinstance(value, str) and re.fullmatch(
                r"(?!true$|false$|none$|null$)[a-z/~][\w./~-]*", value, re.I
            )
            yield name, f"{key}={value if plain else repr(value)}"
    for name, values in (settings.pop("params", None) or {}).items():
        yield "params", f"{name}={values}"
    yield "observe", ",".join(settings.pop("observe", None) or ()) or None
    for role, names in (settings.pop("columns", None) or {}).items():
        yield "columns", f"{role}={','.join(names) if isinstance(names, list) else names}"
    for name in settings.pop("metrics", None) or ():
        yield "metrics", name
    yield "discount", findings.discount
    if inputs.get("horizon", True):
        yield "horizon", findings.horizon or "none"
    yield "engine", inputs.get("engine", None if findings.engine == "log" else findings.engine)
    yield "method", findings.method
    yield from settings.items()
    yield "confidence", findings.confidence
    yield "episodes", findings.budget
    yield "seed", findings.seed
