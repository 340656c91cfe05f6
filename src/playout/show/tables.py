"""The small tables of estimates, by title, for the terminal and the report alike."""

from collections.abc import Sequence

from playout.notes.numbers import number
from playout.results.distribution import Distribution
from playout.results.findings import Findings
from playout.results.values import Estimate
from playout.show import wording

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
        tables |= _levels(findings)
        return _with_rows(tables | {"Measures": [["measure", mean, level], *rows]})
    gap, names = [level, "difference", level], findings.settings["policy"]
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
    return _with_rows(tables | {"Measures": measures})


def _levels(findings: Findings) -> dict[str, Rows]:
    column, level, rows = findings.settings.get("by"), wording.level(findings), []
    header = ["value", level]
    for name, own in findings.by.items():
        cells = [wording.cells(own.value)]
        if own.values:
            header = ["policy", "value", level, "difference", level]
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
    return _with_rows({"Distribution of returns": _returns(findings), "Estimators": estimators})


def _with_rows(tables: dict[str, Rows]) -> dict[str, Rows]:
    return {title: rows for title, rows in tables.items() if rows[1:]}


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
