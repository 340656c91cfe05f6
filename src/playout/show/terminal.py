"""A result as text. Everything goes through `Text`, so users' words are never read as markup."""

from collections.abc import Callable, Iterator

import numpy as np
from rich.columns import Columns
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from playout.core.cells import Label, label_order, spell
from playout.core.policy import Policy
from playout.results.findings import Findings
from playout.results.values import Estimate
from playout.show import blackjack, wording

_ALL_STATES_UP_TO = 64
_OTHERWISE_SHOWN = 20
_MOST_STATE_COLUMNS = 5
_VERDICT_STYLES = {"ok": "green", "weak": "yellow", "unanswerable": "red"}


def summary(findings: Findings) -> RenderableType:
    """Give the tables, then the answer, which so stays in view."""
    parts: list[RenderableType] = []
    for table in _tables(findings):
        parts += [table, Text()]
    if findings.estimates and (findings.found_policy or findings.settings["policy"] is not None):
        parts += [*_estimators(findings), Text()]
    gain = (
        findings.gain and f"Gain over the player: {wording.with_interval(findings.gain, findings)}"
    )
    parts += [
        _text(wording.subject(findings)),
        Text(wording.headline(findings), "bold"),
        *([Text(gain, "bold")] if gain else []),
        Text(_run(findings), "dim"),
        Text.assemble("Verdict: ", (findings.verdict, _VERDICT_STYLES[findings.verdict])),
    ]
    notes = Table.grid(padding=(0, 1))
    notes.add_column()
    notes.add_column(overflow="fold")
    for reason in findings.reasons:
        notes.add_row("-", _text(reason))
    for assumption in findings.assumptions:
        notes.add_row("-", Text(assumption), style="dim")
    return Group(*parts, *([notes] if notes.row_count else []))


def _estimators(findings: Findings) -> Iterator[RenderableType]:
    table = _plain_table("Estimators", ["", "value", wording.level(findings)])
    for name, found in findings.estimates.items():
        if found.mean is not None:
            precision = wording.precision_of(found) or abs(found.mean) / 100
            table.add_row(
                name, wording.number(found.mean, precision), wording.interval(found) or "none"
            )
    if table.row_count:
        weights = findings.diagnostics
        yield table
        yield Text(
            f"Effective episodes {weights['ess']:,.1f}, mean weight "
            f"{wording.number(weights['mean_weight'], 0.01) or 'too large to write'}, "
            f"probabilities {weights['probabilities']}",
            "dim",
        )


def _run(findings: Findings) -> str:
    facts = [f"discount {findings.discount:.10g}", f"horizon {findings.horizon or 'none'}"]
    if findings.verb != "solve":
        counts = [
            wording.counted(findings.episodes, "episode"),
            wording.counted(findings.steps, "step"),
        ]
        facts += [f"{findings.engine} engine"] * (findings.engine != "log")
        facts += [f"seed {findings.seed}"] * (findings.seed is not None)
        return f"{', '.join(counts)}\n{', '.join(facts).capitalize()}"
    return ", ".join(facts).capitalize()


def _tables(findings: Findings) -> Iterator[RenderableType]:
    if not blackjack.fits(findings):
        if findings.found_policy and findings.engine == "log":
            yield _policy_table(findings.policy)
        elif len(findings.states):
            yield _state_table(findings)
    elif findings.found_policy:
        mixed = "" if findings.policy.deterministic else " (small letters: mostly)"
        yield Text(f"H hit, S stick{mixed}; the player's total by the dealer's card")
        grids = blackjack.hit_grids(findings.policy)
        yield Columns([_grid(grid, _move) for grid in grids], padding=(1, 4))
    else:
        yield Text("State values; the player's total by the dealer's card")
        grids = blackjack.value_grids(findings.states)
        yield Columns([_grid(grid, lambda v: Text(f"{v:z.2f}")) for grid in grids], padding=(1, 4))
        widths = np.diff(findings.states.figures[:, 2:]) / 2
        if findings.verb != "solve" and np.isfinite(widths).any():
            typical, widest = np.nanmedian(widths), np.nanmax(widths)
            yield Text(
                f"A state's {wording.level(findings)} typically reaches {typical:.2g} each way, "
                f"and at most {widest:.2g}.",
                "dim",
            )


def _move(hit: float) -> Text:
    return Text(blackjack.letter(hit), "bold dark_orange" if hit > 0.5 else "dodger_blue1")


def _grid(grid: blackjack.Grid, cell: Callable[[float], Text]) -> Table:
    table = _plain_table(grid.title, ["", *blackjack.DEALER_NAMES], gap=1)
    for total, row in zip(reversed(grid.totals), grid.cells[::-1], strict=True):
        cells = (Text(".", "dim") if np.isnan(value) else cell(value) for value in row)
        table.add_row(Text(str(total), "bold"), *cells)
    return table


def _state_table(findings: Findings) -> Table:
    values, policy, exact = findings.states, findings.policy, findings.verb == "solve"
    rows = values.most_visited(
        len(values) if len(values) <= _ALL_STATES_UP_TO else _OTHERWISE_SHOWN
    )
    which = f"{'first' if exact else 'most visited'} {len(rows)} of {len(values):,}"
    title = "States" if len(rows) == len(values) else f"States, {which}"
    columns = values.state_space.columns
    in_parts = len(columns) <= _MOST_STATE_COLUMNS
    names = [*(columns if in_parts else ["state"]), *["action"] * findings.found_policy, "value"]
    table = _plain_table(title, names if exact else [*names, wording.level(findings), "visits"])
    for row in rows:
        state, estimate = tuple(values.states[row].tolist()), Estimate.of(values.figures[row])
        cells = list(map(str, state)) if in_parts else [spell(state)]
        if findings.found_policy:
            cells.append(_action(policy, state))
        cells.append(wording.number(estimate.mean, wording.precision_of(estimate)))
        if values.visits is not None:
            cells += [wording.interval(estimate) or "none", f"{values.visits[row]:,}"]
        table.add_row(*map(_text, cells))
    return table


def _policy_table(policy: Policy) -> Table:
    visits = np.zeros(len(policy), int) if policy.visits is None else policy.visits
    count = len(policy) if len(policy) <= _ALL_STATES_UP_TO else _OTHERWISE_SHOWN
    which = f", most visited {count} of {len(policy):,} states" if count < len(policy) else ""
    table = _plain_table(f"Policy{which}", ["state", "action", "steps learned from"])
    order = np.array(label_order(policy.labels), int)
    for row in order[np.sort(np.argsort(-visits[order], kind="stable")[:count])].tolist():
        state = policy.labels[row]
        table.add_row(*map(_text, (spell(state), _action(policy, state), f"{visits[row]:,}")))
    return table


def _action(policy: Policy, state: Label) -> str:
    if state not in policy:
        return "a guess"
    chances = policy.probabilities(state)
    share = "" if chances.max() == 1 else f" ({chances.max():.0%})"
    return spell(policy.action_space.members[chances.argmax()]) + share


def _text(words: str) -> Text:
    """Show users' words without letting control characters drive the terminal."""
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in words))


def _plain_table(title: str, columns: list[str], gap: int = 2) -> Table:
    return Table(
        *(Column(_text(name), justify="right", overflow="fold") for name in columns),
        title=Text(title, "bold"),
        title_justify="left",
        box=None,
        padding=(0, 0, 0, gap),
        pad_edge=False,
        min_width=len(title),
    )
