"""Advice as a page gives it: without its options, and with the commands that follow it."""

import re
from typing import Any, NamedTuple

from playout.core.episodes import LONG_EPISODE
from playout.notes.numbers import sentences
from playout.options.declaring import LOG, SIMULATOR
from playout.options.verbs import VERBS
from playout.results.findings import Findings
from playout.show.command import command, options_of

_IN_BRACKETS = re.compile(r" \((leave out |as in )?(--[a-z-]+)(?: ((?:[^()]|\([^()]*\))*))?\)")
_PASSED = re.compile(r"pass (--[a-z-]+)(?: (.*?))?(?= for |[.]$)")
_BLANKS = {
    "return_range": ["LOW", "HIGH"],
    "bins": "LOW:HIGH:COUNT",
    "policy": "POLICY",
}
"""What only the user can know."""
_BLANK = re.compile(r"\b(LOW|HIGH|COUNT|POLICY|NAME|LIMIT|FOLDER)\b")
_MORE = 4
"""So many times the episodes halve an interval."""


class Advice(NamedTuple):
    text: str
    commands: list[str]
    blanks: list[str]
    """The words in them that the reader must replace."""


def advice(text: str, findings: Findings, folder: str) -> list[Advice]:
    """Cut a text after each sentence that names an option."""
    parts: list[Advice] = []
    for sentence in sentences(text) if text else ():
        wanted = [(found[2], found[3], found[1]) for found in _IN_BRACKETS.finditer(sentence)]
        wanted = [one for one in wanted if one == wanted[0] or one[0] == "--column"]
        sentence = _IN_BRACKETS.sub("", sentence)
        if passed := _PASSED.search(sentence):
            wanted = [(passed[1], passed[2], "")]
            sentence = f"{sentence[: passed.start()]}run this:"
        each = list(filter(None, (_changes(findings, *one, folder) for one in wanted)))
        if parts and not parts[-1].commands:
            sentence = f"{parts.pop().text} {sentence}"
        commands = [command(findings, changes)[0] for changes in each]
        parts.append(Advice(sentence, commands, list(dict.fromkeys(_BLANK.findall(str(each))))))
    return parts


def _changes(
    findings: Findings, flag: str, value: str | None, how: str | None, folder: str
) -> dict[str, Any]:
    """Give the options that differ from the run's own."""
    kind, declared = LOG if findings.engine == "log" else SIMULATOR, VERBS[findings.verb].declared()
    names = {one.flag: name for name, one in declared.items() if one.only in (None, kind)}
    if flag not in names:
        return {}
    name, old = names[flag], options_of(findings)
    if how == "leave out ":
        return {name: None}
    if name == "time" and old["time"]:
        return {name: f"{_MORE * float(old['time'].partition('s')[0]):g}s"}
    if name in ("time", "episodes"):
        return {"episodes": _MORE * max(findings.budget or 0, findings.episodes, 25), "time": None}
    if name in ("resume", "overwrite"):
        return {"out": folder, name: True}
    if name == "columns":
        role, _, column = (value if value and "=" in value else "adjust=NAME").partition("=")
        known = old.get(name) or {}
        if role in ("adjust", "ignore") and known.get(role):
            earlier = known[role] if isinstance(known[role], list) else [known[role]]
            column = ",".join([*earlier, column])
        return {name: known | {role: column}}
    if name == "horizon":
        longest = findings.horizon or findings.diagnostics.get("average", {}).get("length")
        return {name: value or (_MORE * longest if longest else LONG_EPISODE)}
    if name == "params":
        return {
            name: {key: _widened(one, findings.parameters[key]) for key, one in old[name].items()}
        }
    if name == "require":
        return {name: [re.sub(r"(?<=[<>]=).*", "LIMIT", one) for one in old[name]]}
    return {name: _BLANKS.get(name, value or True)}


def _widened(values: str, winner: Any) -> str:
    """Double a range on the side where the winner lies at its edge."""
    if ":" not in values or "," in values:
        return values
    low, high = (int(end) if end.lstrip("-").isdigit() else float(end) for end in values.split(":"))
    width = high - low
    if high - winner <= width / 100:
        return f"{low}:{high + width}"
    return f"{low - width}:{high}" if low and winner - low <= width / 100 else values
