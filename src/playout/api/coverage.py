"""What the episodes tried, against what a target policy does."""

from typing import Any

import numpy as np

from playout.core.arrays import Floats
from playout.core.cells import spell
from playout.methods.importance import Weighing
from playout.sources.base import Labelled

_NAMED_PAIRS, _LISTED_PAIRS = 3, 1000
_DRAWN_STATES, _DRAWN_ACTIONS = 20, 12


def unsupported(
    source: Labelled, weighing: Weighing, target: Floats
) -> tuple[dict[str, Any], list[str]]:
    """List the target's actions that the episodes never tried, commonest state first."""
    tries = weighing.pairs.whole(len(target)).visits
    visits = tries.sum(axis=1)
    states, actions = np.nonzero((target > 0) & (tries == 0) & (visits > 0)[:, None])
    order = np.argsort(-visits[states] * target[states, actions], kind="stable")[:_LISTED_PAIRS]
    pairs = [(source.labels[states[n]], source.action_space.members[actions[n]]) for n in order]
    listed = [[part[0] if len(part) == 1 else list(part) for part in pair] for pair in pairs]
    named = [f"{spell(action)} in state {spell(state)}" for state, action in pairs[:_NAMED_PAIRS]]
    more = f"; and {len(states) - len(named):,} more" if len(states) > len(named) else ""
    note = f"The policy takes actions that were never tried: {'; '.join(named)}{more}."
    found = {"unsupported": listed, "unsupported_count": len(states)}
    return found | {"coverage": _thinnest(source, tries, target)}, [note] * bool(named)


def _thinnest(source: Labelled, tries: Floats, target: Floats) -> dict[str, Any] | None:
    """Give the tries in the states with the largest holes, and then in those with fewest."""
    visits = tries.sum(axis=1)
    holes, lack = visits * (target * (tries == 0)).sum(axis=1), (target / (tries + 0.5)).sum(axis=1)
    states = np.lexsort((-lack, -holes, visits == 0))[
        : min(_DRAWN_STATES, np.count_nonzero(visits))
    ]
    needs = (target[states] / (tries[states] + 0.5)).sum(axis=0)
    actions = np.sort(np.argsort(-needs, kind="stable")[:_DRAWN_ACTIONS])
    cells = np.ix_(states, actions)
    found = {
        "states": [list(source.labels[state]) for state in states],
        "actions": list(map(source.action_space.word, actions)),
        "tries": tries[cells].astype(int).tolist(),
        "policy": target[cells].round(6).tolist(),
    }
    return found if len(states) else None
