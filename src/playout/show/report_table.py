"""The report's table: columns of text and numbers, packed so that a large one stays light."""

import base64
import gzip
import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import Floats
from playout.core.bins import spell_bin
from playout.core.labels import Label, label_order
from playout.core.spaces import Space
from playout.results.findings import Findings
from playout.show import wording

SHOWN = 300
"""Rows that are on the page at first."""

_MOST_BYTES, _MOST_ROWS = 3_200_000, 200_000
_MOST_STATE_COLUMNS = 6
_LONGEST_CELL = 200


class Table(NamedTuple):
    names: list[str]
    first_rows: list[tuple[Any, ...]]
    packed: str
    """All the columns as JSON, gzipped, in base 64. Nothing in it can be read as markup."""
    rows: int
    of: int


def table_of(runs: Sequence[Findings], titles: Sequence[str]) -> Table | None:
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
    columns = _state_columns(space, labels)
    for run, title in zip(runs, titles, strict=True):
        prefix = f"{title}: " if len(runs) > 1 else ""
        columns += [(prefix + name, cells) for name, cells in _run_columns(run, labels)]

    busiest = np.argsort([-visits[label] for label in labels], kind="stable")
    count = min(len(labels), _MOST_ROWS)
    while True:
        kept = np.sort(busiest[:count]).tolist()
        data = [cells if count == len(labels) else [cells[n] for n in kept] for _, cells in columns]
        text = json.dumps(data, separators=(",", ":"))
        packed = base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()
        if len(packed) <= _MOST_BYTES:
            first = list(zip(*(cells[:SHOWN] for cells in data), strict=True))
            return Table([name for name, _ in columns], first, packed, count, len(labels))
        count = int(0.9 * count * _MOST_BYTES / len(packed))


def _state_columns(space: Space, labels: Sequence[Label]) -> list[tuple[str, list[Any]]]:
    if len(space.columns) > _MOST_STATE_COLUMNS:
        return [("state", [_cell(wording.state(space, label)) for label in labels])]
    edges = space.edges or [()] * len(space.columns)
    return [
        (name, [f"{n}: {spell_bin(cuts, n)}" for n in parts] if cuts else list(map(_cell, parts)))
        for name, cuts, parts in zip(space.columns, edges, zip(*labels, strict=True), strict=True)
    ]


def _cell(part: Any) -> Any:
    if isinstance(part, str):
        return wording.shortened(wording.printable(part), _LONGEST_CELL)
    return part if abs(part) < 2**53 else str(part)  # JavaScript's numbers are floats.


def _run_columns(run: Findings, labels: Sequence[Label]) -> list[tuple[str, list[Any]]]:
    def aligned(own: Sequence[Label], cells: list[Any]) -> list[Any]:
        return list(map(dict(zip(own, cells, strict=True)).get, labels))

    values, policy, columns = run.states, run.table, []
    if len(policy):
        words = [_cell(policy.action_space.word(code)) for code in range(policy.action_space.size)]
        chances = policy.table.max(axis=1).tolist()
        chosen = zip(policy.table.argmax(axis=1).tolist(), chances, strict=True)
        moves = [wording.with_chance(words[action], chance) for action, chance in chosen]
        columns.append(("action", aligned(policy.labels, moves)))
    if policy.settled is not None:
        settled = np.where(policy.settled, "yes", "no").tolist()
        columns.append(("settled", aligned(policy.labels, settled)))
    own, rounded = list(map(tuple, values.states.tolist())), _rounded(values.figures)
    names = {"value": 0} if run.verb == "solve" else {"value": 0, "low": 2, "high": 3}
    for name, place in names.items():
        cells = [None if math.isnan(x) else x for x in rounded[:, place].tolist()]
        columns.append((name, aligned(own, cells)))
    if values.visits is not None:
        columns.append(("visits", aligned(own, values.visits.tolist())))
    return columns


def _rounded(figures: Floats) -> Floats:
    """Round each row to the second digit of its half-width, or else to five digits."""
    half = (figures[:, 3] - figures[:, 2]) / 2
    unit = np.where(half > 0, half / 10, np.abs(figures[:, 0]) / 1e4)
    places = -np.floor(np.log10(np.where(unit > 0, unit, 1)))[:, None]
    scale = 10.0 ** np.abs(np.clip(places, -300, 300))
    with np.errstate(over="ignore", invalid="ignore"):
        fine, coarse = np.round(figures * scale) / scale, np.round(figures / scale) * scale
    return np.asarray(np.where(places > 0, fine, coarse) + 0.0)  # Adding 0 turns -0 into 0.
