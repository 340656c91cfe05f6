"""The distribution of the returns of whole episodes."""

from typing import Self

from playout.core.catalog import Labelled
from playout.core.episodes import Counts
from playout.core.storing import stored
from playout.evaluation.collectors.base import Batch, Collector
from playout.options.shared import EstimateOptions
from playout.policies.coded import CodedPolicy
from playout.stats.sketch import Counted, Sketch
from playout.stats.tallies import Averaging


@stored("return distribution", 1, "sketch")
class ReturnDistribution(Collector[Counted]):
    def __init__(self) -> None:
        self.sketch = Sketch()

    @classmethod
    def of(cls, source: Labelled, options: EstimateOptions, averaging: Averaging) -> Self | None:
        return None if options.average else cls()

    def takes_tallies(self, policy: CodedPolicy) -> bool:
        return True

    def summarise(self, batch: Batch) -> Counted:
        return Counted.of(batch.returns)

    def merge(self, summary: Counted, played: Counts) -> None:
        self.sketch.add(summary)
