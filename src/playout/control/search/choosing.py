"""Whether `learn` fills a table, or searches."""

import contextlib

import numpy as np

from playout.control.search.observations import Observed, observe
from playout.core.arrays import Ints
from playout.core.catalog import MOST_PAIRS
from playout.core.errors import InputError
from playout.options.verbs import SEARCH, LearnOptions
from playout.policies.acting import is_listed
from playout.policies.fixed import FixedPolicy
from playout.sources.base import OpenedSource, Tabular

_PILOT_STEPS, _PILOT_LENGTH = (3000, 30_000), 300
_MOST_NEW = 0.5
"""If more than this share of the pilot's visits are to a new state, states seldom repeat."""
_STEPS_PER_PAIR = 500
"""A table needs about this many steps for each state and action."""


def can_search_instead(options: LearnOptions, opened: OpenedSource) -> bool:
    return not (options.asks_for_table or isinstance(opened.source, Tabular))


def searches(options: LearnOptions, opened: OpenedSource) -> bool:
    if options.method == SEARCH or not can_search_instead(options, opened):
        return options.method == SEARCH
    states, actions = opened.spaces
    if (
        states.discrete
        and is_listed(actions)
        and states.size * (actions.size - 1) <= MOST_PAIRS // 4
    ):
        return False
    if opened.source is None:
        return True
    source, policy = opened.lockstep(False, False, []), FixedPolicy(states, actions)
    longest = min(opened.horizon or _PILOT_LENGTH, _PILOT_LENGTH)
    with contextlib.suppress(InputError):  # The run will name the fault.
        for steps in _PILOT_STEPS:
            visits = _visits(observe(source, policy, 0, steps, longest))
            if len(visits) <= _MOST_NEW * visits.sum():
                return False
        once, twice = np.count_nonzero(visits == 1), np.count_nonzero(visits == 2)
        in_all = len(visits) + once * (once - 1) / (2 * twice + 2)  # Chao's lower bound.
        affordable = opened.source.engine.learning_steps / _STEPS_PER_PAIR
        return options.average or bool(in_all * actions.size > affordable)
    return False


def _visits(seen: Observed) -> Ints:
    """Count, for each state, the episodes that visited it."""
    firsts = np.unique(np.column_stack((seen.episodes, seen.states)), axis=0)
    return np.unique(firsts[:, 1:], axis=0, return_counts=True)[1]
