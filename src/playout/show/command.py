"""The command that repeats a run, as it was or with some options changed."""

import shlex
from collections.abc import Iterator
from typing import Any

from playout.options.declaring import Option
from playout.options.readers import literal
from playout.options.verbs import VERBS
from playout.results.findings import Findings

_PLACEHOLDER = "file.py:name"


def command(findings: Findings, changes: dict[str, Any] | None = None) -> tuple[str, bool]:
    """Give the command, and whether it has placeholders for objects that were given in Python."""
    source = findings.inputs.get("source", findings.source)
    words = ["playout", findings.verb]
    words.append(source or ("log.csv" if findings.engine == "log" else _PLACEHOLDER))
    declared = VERBS[findings.verb].declared()
    for name, value in (options_of(findings) | (changes or {})).items():
        if name in declared and value not in (None, declared[name].default):
            words += _words(declared[name], value)
    made_up = source is None or _PLACEHOLDER in words or bool(findings.inputs.get("objects"))
    return shlex.join(words), made_up


def options_of(findings: Findings) -> dict[str, Any]:
    """Give the run's options by their keywords, with the policies as they were typed."""
    settings, inputs = findings.settings, findings.inputs
    options: dict[str, Any] = {"policy": None, "set": findings.options}
    options["method"] = inputs.get("method", findings.method)
    options |= {"discount": findings.discount} | settings
    for role in ("policy", "behavior", "opponent"):
        if settings.get(role) is not None:
            typed = inputs.get(role, settings[role])
            listed = typed if isinstance(typed, list) else [typed]
            options[role] = [one or _PLACEHOLDER for one in listed]
    if inputs.get("horizon", True):
        options["horizon"] = findings.horizon or "none"
    options["engine"] = inputs.get("engine", None if findings.engine == "log" else findings.engine)
    sampling = {"confidence": findings.confidence, "episodes": findings.budget}
    options["time"] = findings.diagnostics.get("time", settings.get("time"))
    return options | sampling | {"seed": findings.seed}


def _words(option: Option[Any, Any], value: Any) -> Iterator[str]:
    """Write one option. Its flag is repeated for each entry of a mapping or a list."""
    if isinstance(value, dict):
        write = _literal if option.metavar == "KEY=VALUE" else _joined
        value = [f"{key}={write(entry)}" for key, entry in value.items()]
    if value is True:
        yield option.flag
    elif isinstance(value, list) and not option.repeated:
        yield from (option.flag, *map(str, value))
    else:
        for text in map(str, value if isinstance(value, list) else [value]):
            yield from [f"{option.flag}={text}"] if text.startswith("-") else [option.flag, text]


def _literal(value: Any) -> str:
    """Quote text only if it would otherwise be read as something else."""
    return value if isinstance(value, str) and literal(value.strip()) == value else repr(value)


def _joined(names: Any) -> str:
    return ",".join(names) if isinstance(names, list) else str(names)
