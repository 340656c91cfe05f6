"""With `--average`: whether the reward and each measure have settled into their long run."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from playout.core.arrays import Floats
from playout.core.catalog import Labelled
from playout.core.episodes import OUTSIDE_BOX, Counts
from playout.core.storing import stored
from playout.evaluation.collectors.base import Batch, Collector
from playout.evaluation.replications import Replications
from playout.notes.average import Drifting, Series, SlowMixing, Unsettled
from playout.options.shared import EstimateOptions
from playout.results.answer import Answer
from playout.stats.settling import BlockMoments
from playout.stats.tallies import Averaging

_REWARD, _MEASURE = "reward", "measure "
_PLAIN = 2.0
"""A drift of this many times what chance allows is beyond doubt."""

_Blocks = dict[str, Floats]
"""For the reward and each measure: its means by replication and block."""


@stored("settling", 1, "moments", "gaps")
class Settling(Collector[_Blocks]):
    def __init__(self) -> None:
        self.moments: dict[str, BlockMoments] = {}
        self.gaps: dict[str, BlockMoments] = {}
        """In `compare`, of the differences from the first policy. Being less noisy, they can show
        a drift that neither policy does."""

    @classmethod
    def of(cls, source: Labelled, options: EstimateOptions, averaging: Averaging) -> Self | None:
        return cls() if options.average else None

    def summarise(self, batch: Batch) -> _Blocks:
        played = batch.episodes
        assert isinstance(played, Replications)
        measures = {_MEASURE + name: blocks for name, blocks in played.measure_blocks.items()}
        measures.pop(_MEASURE + OUTSIDE_BOX, None)
        return {_REWARD: played.reward_blocks} | measures

    def merge(self, summary: _Blocks, played: Counts) -> None:
        for name, blocks in summary.items():
            _add(self.moments, name, blocks)

    def pair(self, own: Sequence[_Blocks], first: Sequence[_Blocks]) -> None:
        for name in dict.fromkeys(name for one in (*own, *first) for name in one):
            _add(self.gaps, name, _joined(own, name) - _joined(first, name))

    @classmethod
    def report(cls, answer: Answer, by_policy: Mapping[str, Self], source: Labelled) -> Answer:
        return answer.adding(list(cls.troubles(by_policy)))

    @classmethod
    def troubles(cls, by_policy: Mapping[str, Self]) -> Iterator[Unsettled]:
        """Give a note for each series that has not settled, but none that follows from another."""
        each = list(by_policy.values())
        count, several = each[0].moments[_REWARD].count, len(each) > 1
        series = sum(len(one.moments) + len(one.gaps) for one in each)
        if count < 2:
            return
        for name in sorted({name for one in each for name in one.moments}):
            size = max(np.abs(one.moments[name].means).max() for one in each if name in one.moments)
            measure = None if name == _REWARD else name.removeprefix(_MEASURE)
            for is_gap in (False, True):
                notes = []
                for place, (policy, one) in enumerate(by_policy.items()):
                    if moments := (one.gaps if is_gap else one.moments).get(name):
                        which = Series(measure, policy if several else None, place, is_gap)
                        notes.append(_trouble(which, moments.among(count), series, size))
                if any(notes):
                    yield from filter(None, notes)
                    break


def _joined(summaries: Sequence[_Blocks], name: str) -> Floats:
    return np.concatenate([one.get(name, np.zeros_like(one[_REWARD])) for one in summaries])


def _add(moments: dict[str, BlockMoments], name: str, blocks: Floats) -> None:
    new = BlockMoments.of(blocks)
    moments[name] = moments[name] + new if name in moments else new


def _trouble(which: Series, moments: BlockMoments, series: int, size: float) -> Unsettled | None:
    drift = moments.drift(series, size)
    if drift.excess > 1:
        return Drifting(which, drift.early, drift.late, plain=drift.excess > _PLAIN)
    return SlowMixing(which) if moments.remembers(size) else None
