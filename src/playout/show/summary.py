"""A result in sentences, the same for the terminal, the report and a notebook."""

import re
import textwrap
from dataclasses import dataclass

from playout.notes.numbers import counted, number, two_digits
from playout.results.findings import Findings
from playout.results.values import Estimate
from playout.show import wording
from playout.show.names import Names
from playout.show.vocabulary import episode_noun, in_own_words

_MOST_LINES, _MOST_WORDS = 3, 95


@dataclass(frozen=True)
class Summary:
    answer: str
    """What was found, and how sure it is."""
    against: str
    """What that is set against, if anything."""
    verdict: str
    counts: str
    cause: str
    next_step: str
    remarks: list[str]
    details: list[str]

    @classmethod
    def of(cls, findings: Findings) -> "Summary":
        answer, counts = _answer(findings), _counts(findings)
        against = f"{_against(findings)} {_by_model(findings)}".strip()
        cause, remarks = findings.cause or "", list[str]()
        if findings.verdict == "ok":
            remarks = _fitting(findings.remarks, len(f"{answer} {against} {counts}".split()))
        elif findings.by:  # The word on the levels stands whatever the verdict.
            remarks = findings.remarks[:1]
        elif not cause:  # Results from before 0.3.0 do not say which reason is the chief one.
            cause = " ".join(findings.reasons)
        details = [*findings.reasons, *findings.assumptions, *_calls(findings), *_facts(findings)]
        against, counts, cause, advice, *remarks = (
            in_own_words(text, findings)
            for text in (against, counts, cause, findings.next_step or "", *remarks)
        )
        return cls(answer, against, findings.verdict, counts, cause, advice, remarks, details)


def _fitting(remarks: list[str], words: int) -> list[str]:
    """Keep those that a short summary has room for. The details have them all."""
    kept, lines = [], 0
    for remark in remarks:
        own = len(textwrap.wrap(remark, wording.LINE_WIDTH))
        if lines + own <= _MOST_LINES and words + len(remark.split()) <= _MOST_WORDS:
            kept.append(remark)
            lines, words = lines + own, words + len(remark.split())
    return kept


def _stated(value: Estimate, findings: Findings, unit: str = "") -> str:
    figure = wording.figure(value, exact=findings.verb == "solve")
    sureness = wording.sureness(value, findings)
    return f"exactly {figure}{unit}" if sureness == "exactly" else f"{figure}{unit} ({sureness})"


def _unit(findings: Findings) -> str:
    """Say what a value is of."""
    if findings.per_step:
        return " per step in the long run"
    unit = f" per {episode_noun(findings)}"
    if findings.horizon is not None and not findings.settings.get("one_step"):
        unit += f" of up to {counted(findings.horizon, 'step')}"
    return f"{unit}, at discount {findings.discount:.10g}" if findings.discount < 1 else unit


def _outcome(findings: Findings) -> str:
    """Name what is averaged, if the user has named its column."""
    columns = findings.settings.get("columns") or {}
    reward, cost = columns.get("reward"), columns.get("cost")
    if not cost:
        return reward if isinstance(reward, str) else ""
    return f"{reward} less {cost}" if reward else f"the negative of {cost}"


def _answer(findings: Findings) -> str:
    source = re.sub("^The ", "the ", findings.source)
    where = f"On {source}{wording.from_where(findings)}"
    if opponent := findings.settings.get("opponent"):
        where += f' against "{opponent}"'
    elif findings.seats and findings.verb != "compare":
        where += " in the first seat against itself"
    if findings.verb != "compare":
        if findings.value.mean is None:
            return f"{where}, this data cannot tell how good {wording.whose(findings)} is."
        value = _stated(findings.value, findings, _unit(findings))
        if outcome := _outcome(findings):
            return f"{where}, {outcome} averages {value} under {wording.whose(findings)}."
        return f"{where}, {wording.whose(findings)} averages {value}."
    names = findings.settings["policy"]
    if findings.codes[:1] == ["circle"] and findings.best is None:
        return f"{where}, none of the {len(names)} policies beats all the others."
    if findings.best is None:
        among = " or ".join(f'"{name}"' for name in names) + " is better"
        among = f"whether {among}" if len(names) == 2 else f"which of {len(names)} policies is best"
        return f"{where}, this data cannot tell {among}."
    value = _stated(findings.values[names.index(findings.best)], findings, _unit(findings))
    kind = "method" if findings.runs and findings.runs[names.index(findings.best)] else "policy"
    outcome = _outcome(findings) and f"under it {_outcome(findings)} "
    return f'{where}, the {kind} "{findings.best}" wins, and {outcome}averages {value}.'


def _against(findings: Findings) -> str:
    baselines, value = findings.baselines, findings.value.mean
    if findings.lead:
        it = "Head to head, it" if findings.head_to_head else "It"
        return f'{it} leads "{findings.runner_up}" by {_stated(findings.lead, findings)}.'
    if findings.verb == "compare":
        first, second, *others = findings.settings["policy"]
        if others or not findings.differences or findings.differences[0].low is None:
            return ""
        gap = _stated(findings.differences[0], findings)
        return f'The average of "{second}" less that of "{first}" is {gap}.'
    if value is None:
        return ""
    if score := findings.diagnostics.get("against_random"):
        return f"Against random play it averages {_stated(Estimate(**score), findings)}."
    player = findings.diagnostics.get("player_value")
    if findings.gain and findings.gain.mean is not None:
        text = _lead(findings, findings.gain, "the logged player", player)
        lead = baselines.get("constant", Estimate())
        if lead.mean is not None and not lead.low == lead.high == 0:
            constant = Names(findings).action(findings.diagnostics["constant"])
            text += f' Its gain over always "{constant}" is {_stated(lead, findings)}.'
        return text
    for name, other in (("start", "the given policy"), ("random", "random play")):
        lead = baselines.get(name, Estimate())
        if lead.mean is not None and findings.diagnostics.get("returned") != name:
            own = findings.diagnostics.get("baseline_values", {}).get(name)
            return _lead(findings, lead, other, own, " in a separate match")
    if player is not None and findings.settings["policy"] is not None:
        precision = wording.precision_of(findings.value) or abs(player) / 100
        return f"The logged player averaged {number(player, precision)}."
    return ""


def _by_model(findings: Findings) -> str:
    """Where the value has no interval, the model's may be the best guide that there is."""
    model = wording.estimators(findings).get("model", Estimate())
    if findings.verb == "compare" or findings.value.low is not None or model.low is None:
        return ""
    return f"If the state holds all that matters, the value is {_stated(model, findings)}."


def _lead(
    findings: Findings, lead: Estimate, other: str, own: float | None, where: str = ""
) -> str:
    """`own` is the other's value, which results from before 0.4.0 do not keep."""
    assert lead.mean is not None
    assert findings.value.mean is not None
    precision = wording.precision_of(lead) or abs(lead.mean) / 100
    own = findings.value.mean - lead.mean if own is None else own
    how, gap = ("loses", lead.negated()) if (lead.high or 0) < 0 else ("gains", lead)
    return (
        f"Against {number(own, precision)} for {other}, it {how} {_stated(gap, findings, where)}."
    )


def _counts(findings: Findings) -> str:
    """Say how much the answer rests on."""
    if findings.verb == "solve":
        return ""
    episodes = counted(findings.episodes, "run" if findings.per_step else "episode")
    if findings.per_step and findings.found_policy:  # Its runs are of many lengths.
        episodes = counted(findings.steps, "step")
    held_out = findings.diagnostics.get("held_out_episodes")
    if findings.engine == "log" and held_out and findings.settings.get("holdout") is not None:
        episodes = f"learned from {episodes}, scored on {held_out:,} others"
    elif scoring := findings.diagnostics.get("scoring"):
        scored = scoring["steps" if findings.per_step else "episodes"]
        verb = "tuned on" if findings.verb == "tune" else "learned from"
        episodes = f"{verb} {episodes}, scored on {scored:,} others"
    elif findings.head_to_head:
        episodes = (
            f"{findings.diagnostics['games']:,} games on {counted(findings.episodes, 'deal')}"
        )
    elif findings.verb == "compare" and findings.engine != "log":
        episodes += " each"
    return episodes if findings.seed is None else f"{episodes}, seed {findings.seed}"


def _calls(findings: Findings) -> list[str]:
    """Name the decisions that came nearest to going the other way."""
    names, lines = Names(findings), []
    for call in findings.diagnostics.get("closest_calls", []):
        state, lead = names.state(tuple(call["state"])), -call["advantage"]
        action, rival = (names.action(call[key]) for key in ("action", "rival"))
        margin = f"ahead of {rival} by {two_digits(lead)}"
        margin = margin if call["at_most"] < 0 < lead else f"about as good as {rival}"
        lines.append(f"{state[0].upper()}{state[1:]}: {action}, {margin}.")
    return [f"The closest decisions follow. {' '.join(lines)}"] if lines else []


def _facts(findings: Findings) -> list[str]:
    task = (
        f"The discount is {findings.discount:.10g}, and the horizon {findings.horizon or 'none'}."
    )
    facts = [] if findings.per_step else [task]
    if findings.verb != "solve":
        engine = "" if findings.engine == "log" else f", on the {findings.engine} engine"
        facts.append(f"The episodes had {counted(findings.steps, 'step')}{engine}.")
    found = findings.diagnostics
    if findings.verb == "learn":
        facts.append(f"The method was {findings.method}.")
    if found.get("plan"):
        facts.append(found["plan"])
    if wording.estimators(findings) and findings.verb != "compare" and "ess" in found:
        mean = number(found["mean_weight"], 0.01) or "too much to write"
        facts.append(
            f"With {found['probabilities']} probabilities the weights average {mean}, and the "
            f"scored episodes count as {found['ess']:,.1f}."
        )
    return [" ".join(facts)] if facts else []
