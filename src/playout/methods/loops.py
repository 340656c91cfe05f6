"""Playing a policy to see whether it goes round in circles, and where."""

from typing import NamedTuple

import numpy as np

from playout.core.actor import Actor
from playout.core.arrays import Ints
from playout.core.episodes import ENDED, Counts, Episodes
from playout.core.storing import stored
from playout.run.jobs import Job
from playout.run.runner import Runner
from playout.sources.base import Play


class _Part(NamedTuple):
    loops: list[Ints]
    longest: int

    def recoded(self, codes: Ints) -> "_Part":
        return self._replace(loops=[codes[loop] for loop in self.loops])


@stored("loops")
class Loops:
    def __init__(self) -> None:
        self.counts, self.longest = Counts(), 0
        self.loops: list[tuple[int, ...]] = []
        """The states that each cut episode came back to in its second half."""

    def absorb(self, counts: Counts, part: _Part) -> None:
        self.counts += counts
        self.longest = max(self.longest, part.longest)
        self.loops = sorted({*self.loops, *(tuple(sorted(x.tolist())) for x in part.loops)} - {()})


def find_loops(runner: Runner, actor: Actor, how: Play, episodes: range) -> Loops:
    """Play until some episodes are cut."""
    job = Job(actor, how, _digest, lambda counts, _: counts.cut > 0, kind=None)
    return runner.fold(job, episodes, Loops())


def _digest(batch: Episodes) -> _Part:
    loops = []
    for episode in np.flatnonzero(batch.endings != ENDED):
        first, end = batch.bounds[episode : episode + 2]
        states, visits = np.unique(batch.states[(first + end) // 2 : end], return_counts=True)
        loops.append(states[visits > 1])
    return _Part(loops, int(np.diff(batch.bounds).max()))
