"""A result as text. Everything goes through `Text`, so users' words are never read as markup."""

from collections.abc import Callable, Iterator

import numpy as np
from rich.columns import Columns
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from playout.core.spaces import spell
from playout.envs.blackjack import is_blackjack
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
    parts += [
        Text(wording.subject(findings)),
        Text(wording.headline(findings), "bold"),
        Text(_run(findings), "dim"),
        Text.assemble("Verdict: ", (findings.verdict, _VERDICT_STYLES[findings.verdict])),
    ]
    notes = Table.grid(padding=(0, 1))
    notes.add_column()
    notes.add_column(overflow="fold")
    for reason in findings.reasons:
        notes.add_row("-", Text(reason))
    for assumption in findings.assumptions:
        notes.add_row("-", Text(assumption), style="dim")
    return Group(*parts, *([notes] if notes.row_count else []))


def _run(findings: Findings) -> str:
    facts = [f"discount {findings.discount:.10g}", f"horizon {findings.horizon or 'none'}"]
    if findings.verb != "solve":
        counts = [
            wording.counted(findings.episodes, "episode"),
            wording.counted(findings.steps, "step"),
        ]
        facts += [f"{findings.engine} engine", f"seed {findings.seed}"]
        return f"{', '.join(counts)}\n{', '.join(facts).capitalize()}"
    return ", ".join(facts).capitalize()


def _tables(findings: Findings) -> Iterator[RenderableType]:
    if not is_blackjack(findings.states.state_space):
        if len(findings.states):
            yield _state_table(findings)
    elif findings.found_policy:
        yield Text("H hit, S stick; the player's total by the dealer's card")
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
    return Text("H", "bold dark_orange") if hit > 0.5 else Text("S", "dodger_blue1")


def _grid(grid: blackjack.Grid, cell: Callable[[float], Text]) -> Table:
    table = _plain_table(grid.title)
    for name in ("", *blackjack.DEALER_NAMES):
        table.add_column(name, justify="right")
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
    table = _plain_table("States" if len(rows) == len(values) else f"States, {which}")
    table.padding = (0, 0, 0, 2)
    columns = values.state_space.columns
    in_parts = len(columns) <= _MOST_STATE_COLUMNS
    names = [*(columns if in_parts else ["state"]), *["action"] * findings.found_policy, "value"]
    for name in names if exact else [*names, wording.level(findings), "visits"]:
        table.add_column(Text(name), justify="right", overflow="fold")
    for row in rows:
        state, estimate = tuple(values.states[row].tolist()), Estimate.of(values.figures[row])
        cells = list(map(str, state)) if in_parts else [spell(state)]
        if findings.found_policy:
            action = policy.action_space.members[policy.probabilities(state).argmax()]
            cells.append(spell(action) if state in policy else "random")
        cells.append(wording.number(estimate.mean, wording.precision_of(estimate)))
        if values.visits is not None:
            cells += [wording.interval(estimate) or "none", f"{values.visits[row]:,}"]
        table.add_row(*map(Text, cells))
    return table


def _plain_table(title: str) -> Table:
    return Table(
        title=Text(title, "bold"),
        title_justify="left",
        box=None,
        padding=(0, 0, 0, 1),
        pad_edge=False,
        min_width=len(title),
    )
