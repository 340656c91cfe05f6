"""Whether episodes that Python code plays are independent, as every interval takes them to be."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import numpy as np

from playout.core.arrays import Floats
from playout.core.catalog import Labelled
from playout.core.episodes import Counts
from playout.core.storing import stored
from playout.evaluation.collectors.base import Batch, Collector
from playout.notes.sources import DependentEpisodes
from playout.options.shared import EstimateOptions
from playout.results.answer import Answer
from playout.results.values import Estimate
from playout.stats.serial import is_serially_dependent
from playout.stats.tallies import Averaging

_KEPT = 1 << 14


@stored("dependence", 1, "returns")
class Dependence(Collector[Floats]):
    def __init__(self) -> None:
        self.returns: Floats = np.zeros(0)
        """Those of the first episodes, in order."""

    @classmethod
    def of(cls, source: Labelled, options: EstimateOptions, averaging: Averaging) -> Self | None:
        """Compiled code can keep nothing, and gives each episode a stream of its own."""
        engine = getattr(source, "engine", None)
        return cls() if engine and not engine.threaded else None

    def summarise(self, batch: Batch) -> Floats:
        return batch.returns[:_KEPT]

    def merge(self, summary: Floats, played: Counts) -> None:
        if len(self.returns) < _KEPT:
            self.returns = np.append(self.returns, summary)[:_KEPT]

    @classmethod
    def report(cls, answer: Answer, by_policy: Mapping[str, Self], source: Labelled) -> Answer:
        kept = (one.returns for one in by_policy.values())
        if answer.value.mean is None or not any(map(is_serially_dependent, kept)):
            return answer
        return replace(
            Answer.empty(source, DependentEpisodes()),
            value=Estimate(answer.value.mean),
            values=[Estimate(one.mean) for one in answer.values],
            differences=[Estimate(one.mean) for one in answer.differences],
        )
