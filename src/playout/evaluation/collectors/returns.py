"""The returns of whole episodes, from which a policy's value and its interval come."""

from typing import Self

from playout.core.arrays import Floats
from playout.core.catalog import Labelled
from playout.core.episodes import Counts
from playout.core.storing import stored
from playout.evaluation.collectors.base import Batch, Collector
from playout.evaluation.curve import CURVE_GROWTH
from playout.options.shared import EstimateOptions
from playout.policies.coded import CodedPolicy
from playout.stats.extremes import Extremes
from playout.stats.intervals import ReturnRange
from playout.stats.tallies import Averaging, Tally


@stored("episode returns", 1, "averaging", "tally", "range", "visit_range", "extremes", "history")
class EpisodeReturns(Collector[tuple[Floats, Extremes]]):
    def __init__(self, averaging: Averaging) -> None:
        self.averaging, self.tally = averaging, Tally(1, averaging.keep)
        self.range = self.visit_range = ReturnRange()
        self.extremes = Extremes()
        self.history: list[tuple[Counts, Floats, ReturnRange]] = []
        """The cell and the range as they stood at some points, for the convergence curve."""

    @classmethod
    def of(cls, source: Labelled, options: EstimateOptions, averaging: Averaging) -> Self:
        return cls(averaging)

    def takes_tallies(self, policy: CodedPolicy) -> bool:
        return True

    def summarise(self, batch: Batch) -> tuple[Floats, Extremes]:
        extremes = Extremes.of(batch.episodes, batch.discount, batch.returns, batch.visits)
        return self.averaging.overall(batch.returns), extremes

    def merge(self, summary: tuple[Floats, Extremes], played: Counts) -> None:
        cells, extremes = summary
        self.tally.add(cells)
        self.extremes += extremes
        of_episodes, of_visits = extremes.ranges()
        self.range = self.range.joined(of_episodes)
        self.visit_range = self.visit_range.joined(of_visits)
        if not self.history or played.episodes > CURVE_GROWTH * self.history[-1][0].episodes:
            self.history.append((played, self.tally.cell.copy(), self.range))
