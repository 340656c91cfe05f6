"""The small tables of estimates, by title, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from functools import partial
from typing import Any

import numpy as np

from playout.notes.numbers import number, two_digits
from playout.results.distribution import Distribution
from playout.results.findings import Findings
from playout.results.settings import AS_GOOD, MAY_BE, WINNER, standings
from playout.results.values import Estimate
from playout.show import wording
from playout.show.names import shortened
from playout.show.vocabulary import in_own_words
from playout.show.wording import FEW_ROWS

Rows = list[list[str]]
"""A header, and then the rows."""

_WORST, _MEDIAN = "mean of the worst 5%", "median"


def main_tables(findings: Findings) -> dict[str, Rows]:
    """Give those that go with the answer: the policies that were compared, and the measures."""
    level, mean = wording.level(findings), "per step" if findings.per_step else "per episode"
    if findings.verb != "compare":
        rows = [[name, *wording.cells(found)] for name, found in findings.metrics.items()]
        seats = [[str(seat), *wording.cells(found)] for seat, found in enumerate(findings.seats)]
        tables = {"Seats": [["seat", "value", level], *seats]}
        tables |= _levels(findings) | _single_actions(findings)
        return _with_rows(tables | {"Measures": [["measure", mean, level], *rows]}, findings)
    names = findings.settings["policy"]
    gap = [level, _difference_header(findings), level]
    policies = [["policy", f"value{wording.per_step(findings)}", *gap]]
    policies += _compared(wording.policy_names(findings), findings.values, findings.differences)
    measures = [["measure", "policy", mean, *gap]]
    for name, values in findings.metric_values.items():
        rows = _compared(names, values, findings.metric_differences[name])
        measures += [[name, *row] for row in rows]
    pairs = [["policy", "against", "value", level]] + [
        [names[i], names[j], *wording.cells(found)]
        for i, row in enumerate(findings.head_to_head)
        for j, found in enumerate(row)
        if found
    ]
    tables = {"Policies": policies, "Head to head": pairs, **_levels(findings)}
    return _with_rows(tables | {"Measures": measures} | _losses(findings), findings)


def _difference_header(findings: Findings) -> str:
    return f'gain over "{shortened(findings.settings["policy"][0], 20)}"'


def _losses(findings: Findings) -> dict[str, Rows]:
    """There are no rows unless episodes can both lose and not lose."""
    chances = [one.chance_below(0) for one in findings.distributions]
    if {one.mean for one in chances} <= {0, 1}:
        return {}
    percents = (Estimate.of(100 * np.array(astuple(one)[:4], float)) for one in chances)
    rows = zip(findings.settings["policy"], map(wording.cells, percents), strict=True)
    header = ["policy", "chance in %", wording.level(findings)]
    return {"The chance of losing: an episode ends below 0": [header, *([n, *c] for n, c in rows)]}


def _single_actions(findings: Findings) -> dict[str, Rows]:
    level, rows = wording.level(findings), []
    for word, found in findings.diagnostics.get("single_actions", {}).items():
        value, gain = (wording.cells(Estimate(**found[key])) for key in ("value", "gain"))
        rows.append([word, *value, *gain])
    header = ["always", "value", level, "the policy's gain over it", level]
    return {"One action for every episode": [header, *rows]}


def close_settings(findings: Findings, most: int) -> dict[str, Rows]:
    """List the winner of `tune`, and the settings that are or may be as good."""
    if not findings.diagnostics.get("tried"):
        return {}
    tried, stands = findings.diagnostics["tried"], standings(findings)
    close = [n for kind in (WINNER, AS_GOOD, MAY_BE) for n, one in enumerate(stands) if one == kind]
    rows = []
    most = min(most, max(1 + stands.count(AS_GOOD), FEW_ROWS))
    for row in close[:most]:
        values = (cells[row] for cells in tried["parameters"].values())
        behind, margin = tried["behind"][row], tried["margin"][row]
        ends = (number(behind + side * margin, margin) for side in (-1, 1))
        gap = [number(behind, margin), " to ".join(ends)] if margin < 1e300 else ["not known", ""]
        rows.append([*map(setting_value, values), stands[row], *(gap if row else ["", ""])])
    title = "Settings that are, or may be, as good as the winner"
    if tolerance := findings.diagnostics["tolerance"]:
        title += f", to within {two_digits(tolerance)}"
    if len(close) > most:
        title += f": {most} of {len(close):,}; settings.csv has all"
    header = [*tried["parameters"], "standing", "behind by", "interval"]
    return {title: [header, *rows]} if len(close) > 1 else {}


def setting_value(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def is_shown_as_table(sample: Mapping[str, Any]) -> bool:
    """Say whether a sample episode is a game, or too short to make curves."""
    return "seats" in sample or len(sample["rewards"]) <= FEW_ROWS


def sample_table(findings: Findings) -> dict[str, Rows]:
    sample = findings.diagnostics.get("sample")
    if not (sample and is_shown_as_table(sample)):
        return {}
    steps = len(sample["rewards"])
    columns: dict[str, Any] = {"step": range(steps)} | (
        {"seat": sample["seats"]} if "seats" in sample else {}
    )
    columns |= sample["inputs"] | sample.get("amounts", {"action": sample.get("actions")})
    columns |= {} if "seats" in sample else {"reward": sample["rewards"]}
    written = [[name, *map(setting_value, cells[:FEW_ROWS])] for name, cells in columns.items()]
    title = "A sample episode"
    if steps > FEW_ROWS:
        title += f": the first {FEW_ROWS} of {steps} steps"
    return _with_rows({title: list(map(list, zip(*written, strict=True)))}, findings)


def _levels(findings: Findings) -> dict[str, Rows]:
    column, level, rows = findings.settings.get("by"), wording.level(findings), []
    header = ["value", level]
    for name, own in findings.by.items():
        cells = [wording.cells(own.value)]
        if own.values:
            header = ["policy", "value", level, _difference_header(findings), level]
            cells = _compared(findings.settings["policy"], own.values, own.differences)
        rows += [[name, f"{own.episodes:,}", *row] for row in cells]
    return {
        f"By {column}; these intervals hold together": [[column or "", "episodes", *header], *rows]
    }


def detail_tables(findings: Findings) -> dict[str, Rows]:
    """Give those that go with the details: the distribution of returns, and the estimators."""
    named = {} if findings.verb == "compare" else wording.estimators(findings)
    rows = [[name, *wording.cells(one)] for name, one in named.items() if one.mean is not None]
    estimators = [["estimator", "value", wording.level(findings)], *rows]
    tables = {"Distribution of returns": _returns(findings), "Estimators": estimators}
    return _with_rows(tables, findings)


def _with_rows(tables: dict[str, Rows], findings: Findings) -> dict[str, Rows]:
    """Drop the empty tables, and put the others' titles and headers in the task's own words."""
    own = partial(in_own_words, findings=findings)
    return {own(title): [list(map(own, t[0])), *t[1:]] for title, t in tables.items() if t[1:]}


def _compared(names: Sequence[str], values: list[Estimate], differences: list[Estimate]) -> Rows:
    rows = zip(names, values, [["", ""], *map(wording.cells, differences)], strict=True)
    return [[name, *wording.cells(value), *gap] for name, value, gap in rows]


def _returns(findings: Findings) -> Rows:
    """There are no rows if no return is random."""
    each, level = findings.all_distributions, wording.level(findings)
    if all(one.exact for one in each):
        return []
    if not findings.distributions:
        return [["return", "estimate", level], *([n, *c] for n, c in _cells(each[0]).items())]
    named = zip(findings.settings["policy"], map(_cells, each), strict=True)
    rows = ([name, *cells[_WORST], *cells[_MEDIAN]] for name, cells in named)
    return [["policy", _WORST, level, _MEDIAN, level], *rows]


def _cells(distribution: Distribution) -> dict[str, list[str]]:
    def written(found: Estimate) -> list[str]:
        precision = wording.precision_of(found) or (distribution.std or 0) / 10
        given = found.mean, found.low, found.high
        if all(x is None or x.is_integer() for x in given):
            precision = 10  # No decimals.
        figures = [number(x, precision) for x in given]
        return [figures[0], "none" if found.low is None else " to ".join(figures[1:])]

    quantiles = distribution.quantiles
    shown = {
        _WORST: distribution.cvars["0.05"],
        "5% quantile": quantiles["0.05"],
        _MEDIAN: quantiles["0.5"],
        "95% quantile": quantiles["0.95"],
    }
    return {name: written(found) for name, found in shown.items()}
