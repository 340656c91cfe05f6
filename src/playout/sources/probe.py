"""Playing a little before a run, to see how a source's states recur."""

import copy
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from playout.core.catalog import Catalog
from playout.core.episodes import Episodes
from playout.core.errors import InputError
from playout.policies.coded import CodedPolicy
from playout.sources.base import Play, Source

PROBE_STEPS = 3000
"""Enough for a look at a source, even where each step is slow."""


@dataclass
class Probe:
    """What some episodes showed."""

    episodes: int = 0
    steps: int = 0
    visits: Counter[int] = field(default_factory=Counter)
    """For each state's code, the number of episodes that visited it."""
    largest: int = 0
    """The size of the largest part of any state."""
    tells_time: bool = True
    """Whether each state was only ever met at one step."""
    failed: bool = False
    """Whether a policy met a fault. If the run meets it too, the run will name it."""
    _times: dict[int, int] = field(default_factory=dict)

    @property
    def states(self) -> int:
        return len(self.visits)

    @property
    def states_in_all(self) -> float:
        """Chao's lower bound on the number of states, counting those not yet seen."""
        having = Counter(self.visits.values())
        return self.states + having[1] * (having[1] - 1) / (2 * having[2] + 2)

    def add(self, batch: Episodes) -> None:
        self.episodes, self.steps = self.episodes + len(batch), self.steps + len(batch.states)
        for episode in np.split(batch.states, batch.bounds[1:-1]):
            states = episode.tolist()
            self.visits.update(set(states))
            for time, state in enumerate(states):
                self.tells_time &= self._times.setdefault(state, time) == time


def probe(
    source: Source,
    policies: Sequence[CodedPolicy],
    how: Play,
    steps: int,
    is_enough: Callable[[Probe], bool],
) -> Probe:
    """Play the policies in turn, for about so many steps or until that `is_enough`.

    The source must code its states. Those that it finds here are no part of the run.
    """
    found, labels = Probe(), source.labels
    scratch = copy.deepcopy(labels)
    assert isinstance(scratch, Catalog)
    scratch.most_pairs = sys.maxsize
    source.adopt(scratch)
    playing = [policy.on(scratch) for policy in policies]
    try:
        while playing and found.steps < steps:
            # Each round about doubles the episodes, since a call costs more than a short one.
            room = (steps - found.steps) * found.episodes // max(found.steps, 1)
            count = max(1, min(found.episodes, room) // len(playing))
            for policy in list(playing):
                try:
                    for batch in source.play(policy, how, found.episodes, count):
                        found.add(batch)
                except InputError:
                    found.failed = True
                    playing.remove(policy)
                if is_enough(found):
                    playing.clear()
                    break
    finally:
        source.adopt(labels)
    found.largest = max((abs(part) for label in scratch for part in label), default=0)
    return found
