"""Numbers and short phrases, as the terminal, the pictures and the report all give them."""

from playout.notes.numbers import number
from playout.policies.rules import setting_text
from playout.results.findings import Findings
from playout.results.values import Estimate, Values
from playout.show.vocabulary import in_own_words

LINE_WIDTH, MOST_ROWS = 80, 64
"""What a reader can take in at once: characters across, and rows of a table or a chart."""
FEW_ROWS = 15
"""Of a table in brief."""

_NAMELESS = ("<lambda>", "dict", "list", "tuple", "ndarray", "DataFrame", "partial")
"""What the settings call a policy that has no name of its own."""


def selection(count: int, values: Values) -> str:
    """Say which states `values.most_visited(count)` gives."""
    return f"{'first' if values.visits is None else 'most visited'} {count} of {len(values):,}"


def precision_of(estimate: Estimate) -> float | None:
    if estimate.low is None or estimate.high is None:
        return estimate.stderr
    return (estimate.high - estimate.low) / 2


def interval(estimate: Estimate) -> str:
    if estimate.low is None:
        return ""
    precision = precision_of(estimate)
    return " to ".join(_written(end, precision, estimate) for end in (estimate.low, estimate.high))


def _written(value: float | None, precision: float | None, estimate: Estimate) -> str:
    """A small figure keeps its digits if its sign is known, as that of a rare chance is."""
    text = number(value, precision)
    spans_zero = (estimate.low or 0) < 0 < (estimate.high or 0)
    return f"{value:.2g}" if value and not float(text) and not spans_zero else text


def level(findings: Findings) -> str:
    return f"{100 * (findings.confidence or 0):.10g}% interval"


def subject(findings: Findings) -> str:
    """Say whose values these are."""
    return f"{findings.source}, {whose(findings)}{from_where(findings)}"


def whose(findings: Findings) -> str:
    if findings.verb == "compare":
        return f"{len(findings.settings['policy'])} policies compared"
    if not findings.found_policy:
        name = findings.settings["policy"]
        if name in _NAMELESS:
            return "the given policy"
        return (
            in_own_words("the logged player", findings) if name is None else f'the policy "{name}"'
        )
    if findings.verb == "solve":
        return "the best policy"
    if findings.verb == "tune":
        return f"{findings.settings['policy']} with {setting_text(findings.parameters)}"
    if findings.diagnostics.get("returned", "learned") != "learned":
        return "the returned policy"
    return "the learned policy"


def from_where(findings: Findings) -> str:
    start = findings.settings.get("start")
    return "" if start is None else f", from state {start}"


def per_step(findings: Findings) -> str:
    """Give the words that follow the name of a value."""
    return " per step" if findings.per_step else ""


def cells(found: Estimate) -> list[str]:
    """Give a table's two cells: the mean and its interval."""
    return ["cannot tell", ""] if found.mean is None else [figure(found), interval(found) or "none"]


def policy_names(findings: Findings) -> list[str]:
    """Name the policies that were compared, with the winner marked."""
    names = findings.settings["policy"]
    return [f"{name} (winner)" if name == findings.best else name for name in names]


def estimators(findings: Findings) -> dict[str, Estimate]:
    """Give the estimators worth showing. For the value of whoever played, they add nothing."""
    whoever_played = not findings.found_policy and findings.settings["policy"] is None
    return {} if whoever_played else findings.estimates


def figure(value: Estimate, exact: bool = False) -> str:
    """Write a mean to the digits that its precision supports."""
    if value.mean is None:
        return "cannot tell"
    exact |= value.low is not None and value.low == value.high
    return _written(
        value.mean, None if exact else precision_of(value) or abs(value.mean) / 100, value
    )


def sureness(value: Estimate, findings: Findings) -> str:
    if findings.verb == "solve" or (value.low is not None and value.low == value.high):
        return "exactly"
    return "no interval" if value.low is None else f"{level(findings)} {interval(value)}"
