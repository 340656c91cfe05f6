"""The report's table: columns of text and numbers, packed so that a large one stays light."""

import base64
import gzip
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import Floats
from playout.core.brevity import MOST_PARTS
from playout.core.labels import Label, label_order, spell
from playout.results.findings import Findings
from playout.show import wording
from playout.show.conduct import differing, each_policy
from playout.show.names import Names, printable, shortened
from playout.show.vocabulary import in_own_words
from playout.show.wording import LINE_WIDTH

SHOWN = 300
"""Rows that are on the page at first."""

_MOST_BYTES, _MOST_ROWS = 3_200_000, 200_000

_DIFFER = "actions differ"

Cells = list[Any]
Column = tuple[str, Cells, Cells]
"""A name and the cells; and if those are rounded, the ranks of the true ones."""


class StateTable(NamedTuple):
    names: list[str]
    first_rows: list[tuple[Any, ...]]
    packed: str
    """The columns, and the ranks of those that are rounded, as JSON,
    gzipped, in base 64. Nothing in it can be read as markup."""
    rows: int
    of: int
    parts: int
    """How many of the first columns are the state's own."""
    title: str
    notes: list[str]


def table_of(runs: Sequence[Findings], titles: Sequence[str]) -> StateTable | None:
    """Join the states of the first run that has any, and of the runs whose states are like its."""
    named = [
        (_title(run, view, title if len(runs) > 1 else ""), view)
        for run, title in zip(runs, titles, strict=True)
        for view in each_policy(run)
        if len(view.states) or (len(view.table) and (view.found_policy or view is not run))
    ]
    named = [(title, view) for title, view in named if _are_alike(view, named[0][1])]
    if not named:
        return None
    visits: dict[Label, float] = {}
    for _, run in named:
        if run.found_policy or len(named) > 1:
            visits = dict.fromkeys(run.table.labels, 0) | visits
        counts = [1] * len(run.states) if run.states.visits is None else run.states.visits.tolist()
        visits |= zip(map(tuple, run.states.states.tolist()), counts, strict=True)
    labels = list(visits)
    labels = [labels[place] for place in label_order(labels)]
    columns = _state_columns(Names(named[0][1]), labels)
    parts, orders = len(columns), dict[int, list[Any]]()
    for name, cells, order in _joined(named, labels):
        orders |= {len(columns): order} if order else {}
        columns.append((name, cells))
    heading = "States" + (f" under {named[0][0]}" if named[0][0] and len(named) == 1 else "")

    busiest = np.argsort([-visits[label] for label in labels], kind="stable")
    count = min(len(labels), _MOST_ROWS)
    while True:
        kept = np.sort(busiest[:count]).tolist()
        data = [cells if count == len(labels) else [cells[n] for n in kept] for _, cells in columns]
        ranks = {place: [order[n] for n in kept] for place, order in orders.items()}
        text = json.dumps([data, ranks], separators=(",", ":"))
        packed = base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()
        if len(packed) <= _MOST_BYTES:
            first = list(zip(*(cells[:SHOWN] for cells in data), strict=True))
            names, notes = [name for name, _ in columns], _notes([view for _, view in named])
            return StateTable(names, first, packed, count, len(labels), parts, heading, notes)
        count = int(0.9 * count * _MOST_BYTES / len(packed))


def _title(run: Findings, view: Findings, title: str) -> str:
    if run.verb != "compare":
        return title
    policy = wording.policy_names(run)[0]
    if view is not run:
        policy = wording.policy_names(run)[run.settings["policy"].index(view.settings["policy"])]
    return f"{title}, {policy}" if title else policy


def _are_alike(one: Findings, other: Findings) -> bool:
    """Parts that have no names of their own may mean anything in another task."""
    spaces = [
        (run.states.state_space.columns, run.states.state_space.edges) for run in (one, other)
    ]
    is_named = not spaces[0][0][0].startswith("state")
    same_task = (one.source, one.scene) == (other.source, other.scene)
    return spaces[0] == spaces[1] and (is_named or same_task)


def _joined(named: Sequence[tuple[str, Findings]], labels: Sequence[Label]) -> list[Column]:
    """Give one run's columns; or all the runs' actions, whether those differ, and their values."""
    each = [(title, list(_run_columns(run, labels))) for title, run in named]
    if len(each) == 1:
        return each[0][1]
    actions, values = (
        [(f"{title}: {kind}", *one[1:]) for title, own in each for one in own if one[0] == kind]
        for kind in ("action", "value")
    )
    if len(actions) > 1:
        marks = differing([run for _, run in named], labels)
        actions.append((_DIFFER, ["yes" if mark else "no" for mark in marks], []))
    return [*actions, *values]


def _notes(runs: Sequence[Findings]) -> list[str]:
    """Explain the columns."""
    run, notes = runs[0], []
    if any(len(one.states) for one in runs):
        notes.append("A state's value is the average of all that is earned from there on.")
    runs_on = run.engine != "log" and "could_not_run_on" not in run.codes
    if notes and run.horizon and runs_on and not run.states.state_space.clock:
        notes.append(f"Unless the state tells the time, it covers a full {run.horizon:,} steps.")
    if len(runs) == 1 and len(run.states) and run.verb != "solve":
        notes.append(f"Low and high are the ends of its {wording.level(run)}.")
    if len(runs) == 1 and len(run.states) and run.verb == "learn":
        notes.append(
            "The visits here and in values.csv are from the episodes that scored the policy. "
            "Those in policy.csv are from learning."
        )
    if len(runs) == 1 and run.table.settled is not None:
        notes.append("Where a state is not settled, the data leave room for a better action.")
    return [in_own_words(note, run) for note in (*notes, "A dash is a figure that is not known.")]


def _state_columns(words: Names, labels: Sequence[Label]) -> list[tuple[str, Cells]]:
    space = words.space
    if names := list(words.known_parts(labels[0])):
        rows = [words.known_parts(label).values() for label in labels]
        known = list(zip(names, map(list, zip(*rows, strict=True)), strict=True))
        return [("state", [label[0] for label in labels]), *known] if len(labels[0]) == 1 else known
    if len(space.columns) > MOST_PARTS:
        written = map(words.parts if space.edges else spell, labels)
        return [("state", list(map(_cell, written)))]
    columns = []
    for part, name in enumerate(space.columns):
        cells = [label[part] for label in labels]
        shown = [space.shown(part, cell) for cell in cells]
        if space.edges and space.edges[part]:  # The files have only the bin's number.
            shown = list(map("{}: {}".format, cells, shown))
        columns.append((name, list(map(_cell, shown))))
    return columns


def _cell(part: Any) -> Any:
    if isinstance(part, str):
        return shortened(printable(part), LINE_WIDTH)
    return part if abs(part) < 2**53 else str(part)  # JavaScript's numbers are floats.


def _run_columns(run: Findings, labels: Sequence[Label]) -> Iterator[Column]:
    def aligned(own: Sequence[Label], cells: Cells) -> Cells:
        return list(map(dict(zip(own, cells, strict=True)).get, labels))

    values, policy = run.states, run.table
    if len(policy):
        yield "action", [_cell(word) or None for word in Names(run).choices(labels)], []
    if policy.settled is not None:
        yield "settled", aligned(policy.labels, np.where(policy.settled, "yes", "no").tolist()), []
    if not len(values):
        return
    is_exact = run.verb == "solve"
    own, rounded = list(map(tuple, values.states.tolist())), _rounded(values.figures, is_exact)
    names = {"value": 0} if is_exact else {"value": 0, "low": 2, "high": 3}
    for name, place in names.items():
        cells = [None if math.isnan(x) else x for x in rounded[:, place].tolist()]
        ranks = np.unique(values.figures[:, place], return_inverse=True)[1].tolist()
        yield name, aligned(own, cells), aligned(own, ranks)
    if values.visits is not None:
        yield "visits", aligned(own, values.visits.tolist()), []


def _rounded(figures: Floats, is_exact: bool) -> Floats:
    """Round each row to the second digit of its half-width.

    An exact value keeps five digits, and an estimate without an interval keeps three.
    """
    half = (figures[:, 3] - figures[:, 2]) / 2
    unit = np.where(half > 0, half / 10, np.abs(figures[:, 0]) / (1e4 if is_exact else 1e2))
    places = -np.floor(np.log10(np.where(unit > 0, unit, 1)))[:, None]
    scale = 10.0 ** np.abs(np.clip(places, -300, 300))
    with np.errstate(over="ignore", invalid="ignore"):
        fine, coarse = np.round(figures * scale) / scale, np.round(figures / scale) * scale
    return np.asarray(np.where(places > 0, fine, coarse) + 0.0)  # Adding 0 turns -0 into 0.
