"""What the episodes tried, against what a target policy does."""

from typing import Any

import numpy as np

from playout.core.arrays import Floats
from playout.core.catalog import Labelled
from playout.core.labels import spell
from playout.notes.base import Note
from playout.notes.off_policy import UntriedActions
from playout.offpolicy.importance import ImportanceSums

_NAMED_PAIRS, _LISTED_PAIRS = 3, 1000
_DRAWN_STATES, _DRAWN_ACTIONS = 20, 12


def unsupported(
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
        for place, action in np.argwhere(untried[states[:_LISTED_PAIRS]])[:_LISTED_PAIRS]
    ]
    named = [(spell(state), spell(action)) for state, action in pairs[:_NAMED_PAIRS]]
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
