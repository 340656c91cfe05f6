"""What importance sampling shows of each state and action: its value, and if it was tried."""

from typing import Any

import numpy as np

from playout.core.arrays import Floats
from playout.core.brevity import MOST_LISTED, MOST_NAMED
from playout.core.catalog import Labelled
from playout.core.labels import spell
from playout.notes.base import Note
from playout.notes.off_policy import UntriedActions
from playout.offpolicy.balance import Balance
from playout.offpolicy.importance import ORDINARY, ImportanceSums
from playout.results.labelling import listed_values
from playout.results.values import Values
from playout.stats.intervals import ReturnRange, estimate
from playout.stats.tallies import CROSS, MEAN, SQUARES, WEIGHT, WEIGHT2
from playout.stats.weights import ScaledCells, unscaled

_DRAWN_STATES, _DRAWN_ACTIONS = 20, 12


def importance_values(
    source: Labelled,
    sums: ImportanceSums,
    span: ReturnRange,
    confidence: float,
    estimator: str,
    sound: bool,
) -> list[Values]:
    """Give the values of states and of actions. There are intervals only if `sound`.

    `span` is the range of the visits' returns.
    """
    count, tables = len(source.labels), []
    by_state = np.arange(count), None, sums.states.whole(count)
    for codes, actions, whole in (by_state, sums.tried(count)):
        balance = Balance.of(whole)
        holds = balance.is_sound()
        if estimator == ORDINARY:  # Its terms are visits, and so must be from different episodes.
            mean, *errors = _ordinary(whole, span, confidence)
            holds &= not sums.every_visit
        else:
            mean, *errors = _weighted(whole, balance.mean[:, None], span, confidence)
            holds |= np.isclose(balance.mean, 1, rtol=0)  # No weight is missing.
        errors = [np.where(sound & holds[:, None], one, np.nan) for one in errors]
        tables.append(listed_values(source, codes, actions, [mean, *errors], whole.visits))
    return tables


def _weighted(
    whole: ScaledCells, mean_weight: Floats, span: ReturnRange, confidence: float
) -> list[Floats]:
    found = estimate(whole.cells, span, confidence)
    missing = np.clip(1 - mean_weight, 0, 1)  # It could have carried any return.
    low = found.low + missing * (span.low - found.low)
    high = found.high + missing * (span.high - found.high)
    return [found.mean, found.stderr, low, high]


def _ordinary(whole: ScaledCells, span: ReturnRange, confidence: float) -> list[Floats]:
    """Tally weight times return as a plain mean, in units of each cell's largest weight."""
    cells, count = whole.cells, np.maximum(whole.visits, 1)
    centre, total = cells[..., MEAN], cells[..., MEAN] * cells[..., WEIGHT]
    squares = cells[..., SQUARES] + centre * (2 * cells[..., CROSS] + centre * cells[..., WEIGHT2])
    terms = cells.copy()
    terms[..., WEIGHT] = terms[..., WEIGHT2] = count
    terms[..., MEAN], terms[..., SQUARES] = total / count, squares - total**2 / count
    found = estimate(terms, span.joined(ReturnRange(0, 0)), confidence)
    return [
        unscaled(one, whole.scales) for one in (found.mean, found.stderr, found.low, found.high)
    ]


def untried_actions(
    source: Labelled, sums: ImportanceSums, target: Floats
) -> tuple[list[Note], dict[str, Any]]:
    """List the target's actions that were never tried, and the tries in the thinnest states."""
    rows, columns, cells = sums.tried(len(target))
    tries = np.zeros(target.shape)
    tries[rows, columns] = cells.visits[:, 0]
    visits = tries.sum(axis=1)
    untried = (tries == 0) & (target > 0) & (visits > 0)[:, None]
    needs = target / (tries + 0.5)
    # First come the states where untried actions would have had most steps, then the least tried.
    missed = visits * target.sum(axis=1, where=untried)
    states = np.lexsort((-needs.sum(axis=1), -missed, visits == 0))[: np.count_nonzero(visits)]

    pairs = [
        (source.labels[states[place]], source.action_space.members[action])
        for place, action in np.argwhere(untried[states[:MOST_LISTED]])[:MOST_LISTED]
    ]
    named = [(spell(state), spell(action)) for state, action in pairs[:MOST_NAMED]]
    states, count = states[:_DRAWN_STATES], int(untried.sum())
    actions = np.sort(np.argsort(-needs[states].sum(axis=0), kind="stable")[:_DRAWN_ACTIONS])
    drawn = {
        "states": [list(source.labels[state]) for state in states],
        "actions": list(map(source.action_space.word, actions)),
        "tries": tries[np.ix_(states, actions)].astype(int).tolist(),
        "policy": target[np.ix_(states, actions)].round(6).tolist(),
    }
    found = {
        "unsupported": [[one[0] if len(one) == 1 else list(one) for one in pair] for pair in pairs],
        "unsupported_count": count,
        "coverage": drawn if len(states) else None,
    }
    return [UntriedActions(count, named)] if count else [], found
