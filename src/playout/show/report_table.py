"""The report's table: columns of text and numbers, packed so that a large one stays light."""

import base64
import gzip
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import Floats
from playout.core.bins import spell_bin
from playout.core.labels import Label, label_order, spell
from playout.core.spaces import Space
from playout.results.findings import Findings
from playout.show.names import MOST_PARTS, Names, printable, shortened
from playout.show.wording import LINE_WIDTH

SHOWN = 300
"""Rows that are on the page at first."""

_MOST_BYTES, _MOST_ROWS = 3_200_000, 200_000

Cells = list[Any]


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
    first_policy: str | None
    """If the figures are those of a comparison's first policy, its name."""


def table_of(runs: Sequence[Findings], titles: Sequence[str]) -> StateTable | None:
    """Join the runs' states, if they have the same kind."""
    space = runs[0].table.state_space
    visits: dict[Label, float] = {}
    for run in runs:
        own = run.table.state_space
        if (own.columns, own.edges) != (space.columns, space.edges):
            return None
        if run.found_policy:
            visits = dict.fromkeys(run.table.labels, 0) | visits
        counts = [1] * len(run.states) if run.states.visits is None else run.states.visits.tolist()
        visits |= zip(map(tuple, run.states.states.tolist()), counts, strict=True)
    if not visits:
        return None
    labels = list(visits)
    labels = [labels[place] for place in label_order(labels)]
    words = Names(runs[0])
    columns = _state_columns(words, space, labels)
    parts, orders = len(columns), dict[int, list[Any]]()
    if words.known_state(labels[0]):
        columns.append(("name", list(map(words.known_state, labels))))
    firsts = [run.settings["policy"][0] if run.verb == "compare" else None for run in runs]
    for run, title, policy in zip(runs, titles, firsts, strict=True):
        prefix = f"{title}{f' ({policy})' if policy else ''}: " if len(runs) > 1 else ""
        for name, cells, order in _run_columns(run, labels):
            orders |= {len(columns): order} if order else {}
            columns.append((prefix + name, cells))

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
            names, policy = [name for name, _ in columns], firsts[0] if len(runs) == 1 else None
            return StateTable(names, first, packed, count, len(labels), parts, policy)
        count = int(0.9 * count * _MOST_BYTES / len(packed))


def _state_columns(words: Names, space: Space, labels: Sequence[Label]) -> list[tuple[str, Cells]]:
    if len(space.columns) > MOST_PARTS:
        written = map(words.parts if space.edges else spell, labels)
        return [("state", list(map(_cell, written)))]
    edges = space.edges or [()] * len(space.columns)
    return [
        (name, [f"{n}: {spell_bin(cuts, n)}" for n in parts] if cuts else list(map(_cell, parts)))
        for name, cuts, parts in zip(space.columns, edges, zip(*labels, strict=True), strict=True)
    ]


def _cell(part: Any) -> Any:
    if isinstance(part, str):
        return shortened(printable(part), LINE_WIDTH)
    return part if abs(part) < 2**53 else str(part)  # JavaScript's numbers are floats.


def _run_columns(run: Findings, labels: Sequence[Label]) -> Iterator[tuple[str, Cells, Cells]]:
    """Give each column's name and cells; and if those are rounded, the ranks of the true ones."""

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
