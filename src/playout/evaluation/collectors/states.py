"""The returns that follow each state, and each state and action."""

from typing import NamedTuple, Self

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.core.catalog import Labelled
from playout.core.episodes import Counts
from playout.core.spaces import UNCODED_STATES
from playout.core.storing import stored
from playout.evaluation.collectors.base import Batch, Collector
from playout.options.shared import EstimateOptions
from playout.policies.coded import CodedPolicy
from playout.stats.tallies import VISITS, Averaging, Tally


class _Cells(NamedTuple):
    codes: Ints
    states: Floats
    pairs: Floats


@stored("state returns", 1, "averaging", "states", "pairs")
class StateReturns(Collector[_Cells]):
    needs_visits = True

    def __init__(self, actions: int, averaging: Averaging) -> None:
        self.states, self.pairs = Tally(1, averaging.keep), Tally(actions, averaging.keep)
        self.averaging = averaging

    @classmethod
    def of(cls, source: Labelled, options: EstimateOptions, averaging: Averaging) -> Self | None:
        if source.state_space == UNCODED_STATES or options.average:
            return None
        return cls(source.action_space.size, averaging)

    def visits(self, states: int) -> Floats:
        return self.states.cells(states)[:, 0, VISITS]

    def takes_tallies(self, policy: CodedPolicy) -> bool:
        return self.averaging.is_plain

    def summarise(self, batch: Batch) -> _Cells:
        if found := batch.episodes.tallies:
            return _Cells(np.arange(len(found.by_state)), found.by_state, found.by_pair)
        assert batch.visits
        return _Cells(batch.visits.rows, *self.averaging.by_both(batch.visits))

    @staticmethod
    def recoded(summary: _Cells, codes: Ints) -> _Cells:
        return summary._replace(codes=codes[summary.codes])

    def merge(self, summary: _Cells, played: Counts) -> None:
        self.states.merge(summary.codes, summary.states)
        self.pairs.merge(summary.codes, summary.pairs)
