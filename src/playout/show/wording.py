"""Numbers and headlines, as the terminal, the pictures and the report all give them."""

from playout.core.bins import spell_bin
from playout.core.labels import Label, spell
from playout.core.spaces import Space
from playout.notes.numbers import counted, number
from playout.policies.rules import setting_text
from playout.policies.table import PolicyTable
from playout.results.findings import Findings
from playout.results.values import Estimate, Values

VERDICTS = {
    "ok": "The data support this answer.",
    "weak": "Take this answer with care.",
    "unanswerable": "This data cannot tell.",
}


def printable(words: str) -> str:
    """Show users' words without letting control characters act."""
    if words.isprintable():
        return words
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in words)


def shortened(words: str, most: int) -> str:
    """Cut out the middle. Names often differ only at one end."""
    return words if len(words) <= most else f"{words[: most // 2]}…{words[1 - most // 2 :]}"


def state(space: Space, label: Label) -> str:
    if not space.edges:
        return spell(label)
    parts = zip(space.edges, label, strict=True)
    return spell(tuple(spell_bin(cuts, part) if cuts else part for cuts, part in parts))


def action(policy: PolicyTable, label: Label) -> str:
    if not policy.lists(label):
        return "a guess"
    chances = policy.at(label)
    return with_chance(policy.action_space.word(int(chances.argmax())), chances.max())


def with_chance(action: str, chance: float) -> str:
    return action if chance == 1 else f"{action} ({chance:.0%})"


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
    return f"{number(estimate.low, precision)} to {number(estimate.high, precision)}"


def level(findings: Findings) -> str:
    return f"{100 * (findings.confidence or 0):.10g}% interval"


def subject(findings: Findings) -> str:
    """Say whose values these are."""
    return f"{findings.source}, {_whose(findings)}{_from_where(findings)}"


def _whose(findings: Findings) -> str:
    if findings.verb == "compare":
        return f"{len(findings.settings['policy'])} policies compared"
    if not findings.found_policy:
        name = findings.settings["policy"]
        return "whoever played" if name is None else f"policy {name}"
    if findings.engine == "log":
        return "the policy learned from it"
    if findings.verb == "solve":
        return "the best policy"
    if findings.verb == "tune":
        return f"{findings.settings['policy']} with {setting_text(findings.parameters)}"
    if findings.method == "auto":
        return "the learned policy"
    return f"the policy learned by {findings.method}"


def _from_where(findings: Findings) -> str:
    start = findings.settings.get("start")
    return "" if start is None else f", from state {start}"


def per_step(findings: Findings) -> str:
    """Give the words that follow the name of a value."""
    return " per step" if findings.per_step else ""


def headline(findings: Findings) -> str:
    if findings.verb == "compare":
        return f"Best{per_step(findings)}: {findings.best or 'cannot tell'}"
    if findings.per_step:
        return f"Long-run reward per step: {with_interval(findings.value, findings)}"
    name = "Value" if findings.horizon is None else f"{findings.horizon:,}-step value"
    return f"{name}: {with_interval(findings.value, findings)}"


def answer(findings: Findings) -> str:
    """Give the answer in a sentence."""
    where = f"On {findings.source}{_from_where(findings)}"
    if findings.verb == "compare":
        names = findings.settings["policy"]
        if findings.best is None:
            return f"{where}, this data cannot tell which of {len(names)} policies is best."
        value = with_interval(findings.values[names.index(findings.best)], findings)
        value += per_step(findings)
        text = f"{where}, the best of {len(names)} policies is {findings.best}, with {value}."
        if findings.lead:
            text += f" It leads {findings.runner_up} by {with_interval(findings.lead, findings)}."
        return text
    if findings.value.mean is None:
        return f"{where}, this data cannot tell how good {_whose(findings)} is."
    value = with_interval(findings.value, findings)
    if findings.per_step:
        return f"{where}, {_whose(findings)} earns {value} per step in the long run."
    text = f"{where}, {_whose(findings)} returns {value} per episode"
    if findings.horizon is not None:
        text += f" of up to {counted(findings.horizon, 'step')}"
    if findings.discount < 1:
        text += f", at discount {findings.discount:.10g}"
    if findings.gain and findings.gain.mean is not None:
        text += f". Its gain over the player is {with_interval(findings.gain, findings)}"
    return f"{text}."


def over_constant(findings: Findings) -> str:
    """Give a learned policy's gain over the best single action, unless it is that action."""
    lead = findings.baselines.get("constant", Estimate())
    if lead.mean is None or lead.low == lead.high == 0:
        return ""
    return f"always {findings.diagnostics['constant']}: {with_interval(lead, findings)}"


def facts(findings: Findings) -> list[str]:
    """Say how much was played, and of what task."""
    task = f"Discount {findings.discount:.10g}, horizon {findings.horizon or 'none'}"
    if findings.per_step:
        task = "Long-run average"
    if findings.verb == "solve":
        return [task]
    episodes = counted(findings.episodes, "run" if findings.per_step else "episode")
    if findings.engine != "log":
        task += f", {findings.engine} engine"
        if findings.verb == "compare":
            episodes += " each"
    if findings.seed is not None:
        task += f", seed {findings.seed}"
    return [f"{episodes}, {counted(findings.steps, 'step')}", task]


def estimate_rows(findings: Findings) -> list[list[str]]:
    """Give a header and rows: the policies that were compared, or else the estimators."""

    def cells(found: Estimate) -> list[str]:
        if found.mean is None:
            return ["cannot tell", ""]
        precision = precision_of(found) or abs(found.mean) / 100
        return [number(found.mean, precision), interval(found) or "none"]

    if findings.verb == "compare":
        gaps = [["", ""], *map(cells, findings.differences)]
        rows = zip(findings.settings["policy"], findings.values, gaps, strict=True)
        header = [
            "policy",
            f"value{per_step(findings)}",
            level(findings),
            "difference",
            level(findings),
        ]
        return [header, *([name, *cells(value), *gap] for name, value, gap in rows)]
    known = [[name, *cells(e)] for name, e in estimators(findings).items() if e.mean is not None]
    return [["estimator", "value", level(findings)], *known] if known else []


def estimators(findings: Findings) -> dict[str, Estimate]:
    """Give the estimators worth showing. For the value of whoever played, they add nothing."""
    whoever_played = not findings.found_policy and findings.settings["policy"] is None
    return {} if whoever_played else findings.estimates


def with_interval(value: Estimate, findings: Findings) -> str:
    if value.mean is None:
        return "cannot tell"
    if findings.verb == "solve":
        return f"{number(value.mean, abs(value.mean) * 1e-5)} (exact)"
    spread = "no interval" if value.low is None else f"{level(findings)} {interval(value)}"
    return f"{number(value.mean, precision_of(value))} ({spread})"
