"""A result as text. Everything goes through `Text`, so users' words are never read as markup."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import cycle

import numpy as np
from numpy.typing import NDArray
from rich.columns import Columns
from rich.console import Console, Group, RenderableType
from rich.constrain import Constrain
from rich.table import Column, Table
from rich.text import Text

from playout.core.brevity import MOST_PARTS
from playout.core.label_rows import labels_at
from playout.core.labels import label_order
from playout.envs.layouts import Layout, Panel
from playout.envs.maps import GridMap, RouteMap, map_of
from playout.notes.numbers import counted, number
from playout.policies.table import PolicyTable
from playout.results.findings import Findings
from playout.results.values import Estimate
from playout.show import cells, wording
from playout.show.conduct import conduct, each_policy
from playout.show.facets import chart_layout
from playout.show.names import Names, printable
from playout.show.rules import rule_lines
from playout.show.summary import Summary
from playout.show.tables import close_settings, detail_tables, main_tables, sample_table
from playout.show.vocabulary import in_own_words
from playout.show.wording import FEW_ROWS, LINE_WIDTH, MOST_ROWS

_VERDICT_STYLES = {"ok": "green", "weak": "yellow", "unanswerable": "red"}
_ACTION_STYLES = ("bold dark_orange", "dodger_blue1", "green", "magenta", "yellow")


def summary(findings: Findings, verbose: bool = False) -> RenderableType:
    """Give the answer, then its chart or table, and if `verbose` everything else."""
    said = Summary.of(findings)
    verdict = Text.assemble("Verdict: ", (findings.verdict, _VERDICT_STYLES[findings.verdict]))
    verdict.append(f" ({said.counts})" if said.counts else "", "dim")
    above = [as_written(said.answer, "bold"), *map(as_written, filter(None, [said.against]))]
    below = map(as_written, filter(None, [said.cause, said.next_step, *said.remarks]))
    parts = Constrain(Group(*above), LINE_WIDTH), verdict, Constrain(Group(*below), LINE_WIDTH)
    tables = main_tables(findings)
    tables |= close_settings(findings, MOST_ROWS if verbose else FEW_ROWS)
    tables |= sample_table(findings) | detail_tables(findings) if verbose else {}
    shown = [*_states(findings, verbose)]
    shown += [table(title, rows[0], rows[1:]) for title, rows in tables.items()]
    if verbose:
        notes = Table.grid(Column(), Column(overflow="fold"), padding=(0, 1))
        for detail in said.details:
            notes.add_row("-", as_written(detail))
        shown.append(Constrain(Group(Text("Details", "bold"), notes), LINE_WIDTH))
    return Group(*parts, *(one for part in shown for one in (Text(), part)))


def as_text(shown: RenderableType) -> str:
    console = Console(color_system=None, force_jupyter=False)
    console.width = console.width if console.is_terminal else 100
    with console.capture() as capture:
        console.print(shown)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def _states(findings: Findings, verbose: bool) -> Iterable[RenderableType]:
    """Show the states in the way that fits them best."""
    if findings.verb == "compare":
        return []
    if lines := rule_lines(findings):
        lines += filter(None, [conduct(findings)])
        return [Group(Text("Policy", "bold"), *map(as_written, lines))]
    if "effects" in findings.diagnostics and not len(findings.states):
        words = as_written(in_own_words(conduct(findings), findings))
        return [Constrain(Group(Text("Policy", "bold"), words), LINE_WIDTH)]
    layout = chart_layout(findings := each_policy(findings)[0])
    if layout and findings.found_policy and (layout.surfaces or _fits(layout)):
        return [Group(*_strategy_chart(findings.table, layout))] if len(findings.table) else []
    if layout and layout.surfaces:
        return [Group(*_value_chart(findings, layout))] if len(findings.states) else []
    lacks_values = findings.verb == "learn" and (findings.engine == "log" or findings.per_step)
    most = MOST_ROWS if verbose else FEW_ROWS
    if lacks_values and findings.policy is findings.table:
        return [_policy_table(findings, most)]
    if len(findings.states) <= (not findings.found_policy):  # A lone state is the answer again.
        return []
    world = map_of(findings.scene)
    if isinstance(world, GridMap) and len(world.rows[0]) <= LINE_WIDTH // 3:
        return [Group(*_grid_map(findings, world))]
    if isinstance(world, RouteMap) and len(world.rows[0]) <= LINE_WIDTH:
        return [_route_map(findings.table, world)]
    return [_state_table(findings, most)]


def _fits(layout: Layout) -> bool:
    widths = (sum(len(tick) + 2 for tick in panel.columns.ticks) for panel in layout.panels)
    rows = sum(len(panel.rows.ticks) for panel in layout.panels)
    return max(widths) <= LINE_WIDTH - 10 and rows <= MOST_ROWS


def _strategy_chart(policy: PolicyTable, layout: Layout) -> Iterator[RenderableType]:
    named = [one for one in layout.actions if one.letter != one.name]
    key = ", ".join(f"{one.letter} {one.name}" for one in named) or "Actions"
    if not policy.deterministic:
        key += " (small letters: mostly)"
    if cells.unsettled(policy).any():
        key += ", ? not settled"
    yield as_written(f"{key}; {layout.caption}")
    tables = []
    for panel in layout.panels:
        chart = cells.Choices.on(panel, policy)
        texts: dict[tuple[int, ...], Text] = {}
        unmarked = "\N{NO-BREAK SPACE}" if chart.unsettled.any() else ""
        for action, style in zip(layout.actions, cycle(_ACTION_STYLES)):
            for cell, letter in chart.letters(action).items():
                texts[cell] = Text(letter + ("?" if chart.unsettled[cell] else unmarked), style)
        tables.append(_panel(panel, texts))
    yield Columns(tables, padding=(1, 4))


def _value_chart(findings: Findings, layout: Layout) -> Iterator[RenderableType]:
    yield Text(f"State values; {layout.caption}")
    tables = []
    for panel in layout.panels:
        values = np.ndenumerate(cells.values_on(panel, findings.states))
        tables.append(_panel(panel, {at: Text(f"{x:z.2f}") for at, x in values if np.isfinite(x)}))
    yield Columns(tables, padding=(1, 4))
    widths = np.diff(findings.states.figures[:, 2:]) / 2
    if findings.verb != "solve" and np.isfinite(widths).any():
        typical, widest = np.nanmedian(widths), np.nanmax(widths)
        reach = f"typically reaches {typical:.2g} each way, and at most {widest:.2g}"
        lacking = int(np.isnan(widths).sum())
        rest = f" Too little is known of {counted(lacking, 'state')} for one." if lacking else ""
        yield Text(f"A state's {wording.level(findings)} {reach}.{rest}", "dim")


def _panel(panel: Panel, texts: Mapping[tuple[int, ...], Text]) -> Table:
    """Lay out texts, which are given by row and column."""
    grid = table(panel.title, ["", *panel.columns.ticks], [], gap=1)
    columns = range(len(panel.columns.ticks))
    for row, tick in reversed(list(enumerate(panel.rows.ticks))):
        line = (texts.get((row, column), Text(".", "dim")) for column in columns)
        grid.add_row(as_written(tick, "bold"), *line)
    return grid


def _grid_map(findings: Findings, world: GridMap) -> Iterator[RenderableType]:
    grid = cells.GridCells.of(world, findings.states, findings.table)
    bare = np.select([grid.kinds == "x", grid.kinds == "g"], ["#", "G"], ".")
    has_moves = (grid.arrows != "").any()
    if has_moves:
        arrows = np.char.add(grid.arrows, np.where(grid.unsettled, "?", " "))
        yield _aligned("Moves", np.where(grid.arrows == "", bare, arrows), "<")
    if bare.shape[1] <= cells.MOST_NUMBERED or not has_moves:
        values = np.nan_to_num(grid.values)
        precision = np.abs(values).max() / 10
        numbers = [[number(value, precision) for value in row] for row in values.tolist()]
        yield _aligned("Values", np.where(np.isnan(grid.values), bare, numbers), ">")
    key = f"# {world.hazard}, G goal, . not visited"
    key += ", ? not settled" if grid.unsettled.any() else ""
    yield Text(f"{key}; moves may slip sideways" if has_moves and world.slips else key, "dim")


def _route_map(policy: PolicyTable, world: RouteMap) -> RenderableType:
    rows = [list(row.upper().replace("X", "#")) for row in world.rows]
    for route in cells.routes(world, policy):
        for row, column in route[1:-1]:
            rows[row][column] = "o"
    gap = " " if 2 * len(rows[0]) <= LINE_WIDTH else ""
    key = Text(f"S start, G goal, # wall, o {world.stops_key}", "dim")
    return Group(_aligned("Routes", np.array(rows), "<", gap), key)


def _aligned(title: str, texts: NDArray[np.str_], side: str, gap: str = " ") -> RenderableType:
    """Write a map's cells at equal width. `side` is < or >, as in a format."""
    width = max(map(len, texts.ravel()))
    lines = (gap.join(f"{text:{side}{width}}" for text in row) for row in texts.tolist())
    return Group(Text(title, "bold"), Text("\n".join(lines), no_wrap=True))


def _state_table(findings: Findings, most: int) -> Table:
    values, policy, space = findings.states, findings.table, Names(findings).space
    shown, names = values.most_visited(most), Names(findings)
    states = list(map(tuple, values.states[shown].tolist()))
    unsettled = set(labels_at(policy.labels, np.flatnonzero(cells.unsettled(policy))))
    title = "States"
    if len(shown) < len(values):
        title += f", {wording.selection(len(shown), values)}"
    if unsettled.intersection(states):
        title += " (? not settled)"

    in_parts = len(space.columns) <= MOST_PARTS and not space.edges
    header = list(space.columns) if in_parts else ["state"]
    header += names.known_parts(states[0])
    header += ["action", "value"] if findings.found_policy else ["value"]
    if values.visits is not None:
        header += [wording.level(findings), "visits"]
    rows = []
    for place, state, choice in zip(shown, states, names.choices(states), strict=True):
        estimate = Estimate.of(values.figures[place])
        row = (
            [str(space.shown(*one)) for one in enumerate(state)]
            if in_parts
            else [names.parts(state)]
        )
        row += map(str, names.known_parts(state).values())
        if findings.found_policy:
            row.append(choice + ("?" if state in unsettled else ""))
        row.append(wording.figure(estimate, exact=estimate.low is None))
        if values.visits is not None:
            row += [wording.interval(estimate) or "none", f"{values.visits[place]:,}"]
        rows.append(row)
    return table(title, header, rows)


def _policy_table(findings: Findings, most: int) -> Table:
    policy, names = findings.table, Names(findings)
    visits = np.zeros(len(policy), int) if policy.visits is None else policy.visits
    count = min(most, len(policy))
    which = f", most visited {count} of {len(policy):,} states" if count < len(policy) else ""
    order = label_order(policy.labels)
    shown = order[np.sort(np.argsort(-visits[order], kind="stable")[:count])]
    states = labels_at(policy.labels, shown)
    rows = [
        [names.state(state).removeprefix("state "), choice, f"{steps:,}"]
        for state, choice, steps in zip(states, names.choices(states), visits[shown], strict=True)
    ]
    return table(f"Policy{which}", ["state", "action", "steps learned from"], rows)


def as_written(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]], gap: int = 2) -> Table:
    made = Table(
        *(Column(as_written(name), justify="right", overflow="fold") for name in header),
        title=as_written(title, "bold"),
        title_justify="left",
        box=None,
        padding=(0, 0, 0, gap),
        pad_edge=False,
        min_width=len(title),
    )
    for row in rows:
        made.add_row(*map(as_written, row))
    return made
