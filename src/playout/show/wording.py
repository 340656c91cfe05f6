"""Numbers and headlines, as the terminal and the pictures both give them."""

import math

from playout.results.findings import Findings
from playout.results.values import Estimate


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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def precision_of(estimate: Estimate) -> float | None:
    if estimate.low is None or estimate.high is None:
        return estimate.stderr
    return (estimate.high - estimate.low) / 2


def interval(estimate: Estimate) -> str:
    if estimate.low is None:
        return ""
    precision = precision_of(estimate)
    return f"{number(estimate.low, precision)} to {number(estimate.high, precision)}"


def level(findings: Findings) -> str:
    return f"{100 * (findings.confidence or 0):.10g}% interval"


def subject(findings: Findings) -> str:
    """Say whose values these are."""
    if not findings.found_policy:
        name = findings.settings["policy"]
        whose = "whoever played" if name is None else f"policy {name}"
    elif findings.engine == "log":
        whose = "the policy learned from it"
    elif findings.verb == "solve":
        whose = "the best policy"
    else:
        whose = f"the policy learned by {findings.method}"
    start = findings.settings.get("start")
    return f"{findings.source}, {whose}" + ("" if start is None else f", from state {start}")


def headline(findings: Findings) -> str:
    value = findings.value
    name = "Value" if findings.horizon is None else f"{findings.horizon:,}-step value"
    if findings.verb == "solve" and value.mean is not None:
        return f"{name}: {number(value.mean, abs(value.mean) * 1e-5)} (exact)"
    return f"{name}: {with_interval(value, findings)}"


def with_interval(value: Estimate, findings: Findings) -> str:
    if value.mean is None:
        return "cannot tell"
    spread = "no interval" if value.low is None else f"{level(findings)} {interval(value)}"
    return f"{number(value.mean, precision_of(value))} ({spread})"
