"""The results of a sweep as one table."""

from collections.abc import Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from playout.results.as_json import jsonable
from playout.results.findings import Findings
from playout.results.values import Estimate, figures_of
from playout.show import terminal, wording
from playout.show.tables import setting_value


def estimates(findings: Findings) -> dict[str, Estimate]:
    """Give each policy's value by name, or the one value under no name."""
    if findings.verb != "compare":
        return {"": findings.value}
    return dict(zip(findings.settings["policy"], findings.values, strict=True))


def rows(keys: Sequence[str], results: Sequence[Findings]) -> list[dict[str, Any]]:
    found = []
    for one in results:
        for place, (name, value) in enumerate(estimates(one).items()):
            own = figures_of(value) | {"verdict": one.verdict}
            row: dict[str, Any] = {"policy": name, **own, "best": name == one.best} if name else own
            metrics = {n: each[place] for n, each in one.metric_values.items()} or one.metrics
            row = _joined(row, jsonable(one.parameters), "param_")
            row = _joined(row, {n: metric.mean for n, metric in metrics.items()}, "metric_")
            swept = {key: _plain(one.options[key]) for key in keys}
            found.append({f"set_{k}" if k in row else k: v for k, v in swept.items()} | row)
    return found


def _joined(row: dict[str, Any], more: dict[str, Any], prefix: str) -> dict[str, Any]:
    return row | {prefix * (name in row) + name: _plain(value) for name, value in more.items()}


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, list | dict) else value


def summary(keys: Sequence[str], results: Sequence[Findings], verbose: bool) -> RenderableType:
    first, lines, troubles = results[0], [], []
    named = ["policy"] if first.verb == "compare" else []
    metrics = list(dict.fromkeys(name for one in results for name in one.metrics if not named))
    for one in results:
        swept = [str(one.options[key]) for key in keys]
        more = list(map(setting_value, one.parameters.values()))
        more += [wording.figure(one.metrics.get(name, Estimate())) for name in metrics]
        names = [[name] for name in wording.policy_names(one)] if named else [[]]
        for name, value in zip(names, estimates(one).values(), strict=True):
            figures = wording.cells(value)[: 1 if one.verb == "solve" else 2]
            lines.append([*swept, *name, *figures, *more, one.verdict])
        where = ", ".join(map("{}={}".format, keys, swept))
        said = [*one.reasons, *one.assumptions] if verbose else [one.cause, one.next_step]
        troubles += [f"At {where}: {' '.join(filter(None, said))}"] if any(said) else []
    level = [] if first.verb == "solve" else [wording.level(first)]
    header = [*keys, *named, f"value{wording.per_step(first)}", *level, *first.parameters, *metrics]
    seed = "" if first.seed is None else f", seed {first.seed}"
    title = f"`{first.verb}` on {first.source}, by {' and '.join(keys)}{seed}"
    table = terminal.table(title, [*header, "verdict"], lines)
    return Group(table, *([Text()] if troubles else []), *map(terminal.as_written, troubles))
