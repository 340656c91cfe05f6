"""Which returns are certain under a policy, because nothing on their way is random.

Equal returns do not show that, since a rare prize may not have come yet. It is read from a
table's structure, or from an episode in which nothing is drawn.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from playout.core.arrays import Bools, Floats
from playout.core.episodes import Counts
from playout.core.labels import Label
from playout.core.table import END, Table
from playout.policies.coded import CodedPolicy
from playout.sources.base import EnvironmentBacked, Inspectable, Source, Tabular
from playout.stats.intervals import ReturnRange


class Certainty(NamedTuple):
    """Whether an episode's return is certain, and the same by state code."""

    start: bool = False
    states: Bools | bool = False


def certainty(source: Source, policy: CodedPolicy, counts: Counts, seen: ReturnRange) -> Certainty:
    """Find what is certain, after a run of `counts` whose episodes' returns spanned `seen`."""
    if isinstance(source, Tabular):
        return _of_table(source.table, policy.probabilities, seen)
    repeats = seen.is_point and not policy.acts and _repeats(source, policy, counts, seen)
    return Certainty(repeats, repeats)


def _repeats(source: Source, policy: CodedPolicy, counts: Counts, seen: ReturnRange) -> bool:
    steps = -(-counts.work // counts.episodes)
    rows = dict(zip(source.labels, policy.probabilities, strict=True))
    unknown = np.zeros(source.action_space.size)

    def only_action(label: Label) -> int | None:
        actions = np.flatnonzero(rows.get(label, unknown))
        return int(actions[0]) if len(actions) == 1 else None

    # Gymnasium's own tabular tasks draw at every step, even among a single outcome.
    if isinstance(source, EnvironmentBacked) and (table := source.known_model()):
        probabilities = np.array([rows.get(label, unknown) for label in table.labels])
        return _of_table(table, probabilities, seen).start
    return isinstance(source, Inspectable) and source.is_deterministic(only_action, steps)


def _of_table(table: Table, probabilities: Floats, seen: ReturnRange) -> Certainty:
    count = len(table.shown)
    possible = (probabilities[table.shown] > 0).ravel()[table.pairs]
    states = table.pairs[possible] // table.actions
    following, rewards = table.following[possible], table.rewards[possible]

    # The end is a last state that leads to itself. A state with no action counts as random.
    successor, random = np.full(count + 1, END), np.ones(count + 1, bool)
    successor[states], random[states], random[END] = following, False, False
    differs = (np.diff(following) != 0) | (np.diff(rewards) != 0)
    random[states[1:][differs & (np.diff(states) == 0)]] = True
    for _ in range(count.bit_length()):  # Each pass looks twice as far ahead.
        random, successor = random | random[successor], successor[successor]

    starts = np.flatnonzero(table.start)
    certain_start = len(starts) == 1 and not random[starts[0]]
    if not certain_start and seen.low == seen.high == 0:
        offsets = np.searchsorted(states, np.arange(count + 1))
        reached = replace(table, actions=1, offsets=offsets, following=following).reachable()
        acts = np.diff(offsets) > 0
        if acts[reached].all() and not rewards[reached[states]].any():
            return Certainty(True, True)
    alone = np.bincount(table.shown, minlength=len(table.labels)) == 1
    return Certainty(certain_start and seen.is_point, alone & ~random[table.entries])
