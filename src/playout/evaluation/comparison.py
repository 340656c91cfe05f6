"""Tallying the differences between policies that play on the same random numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.core.episodes import Counts
from playout.core.storing import stored
from playout.evaluation.collectors.base import Collector
from playout.evaluation.collectors.returns import EpisodeReturns
from playout.evaluation.prediction import Plan, Prediction, Summaries, Summariser, carry_out
from playout.policies.coded import CodedPolicy
from playout.run.jobs import Job, Played
from playout.run.runner import Runner
from playout.sources.base import Play, Sampler
from playout.stats.differences import DifferenceExtremes
from playout.stats.intervals import ReturnRange
from playout.stats.paired import is_clear_lead
from playout.stats.tallies import FIELDS, MEAN, Averaging, Tally


class _Chunk(NamedTuple):
    batches: list[list[tuple[Counts, Summaries]]]
    """For each policy."""
    cells: Floats | None
    """None if an episode hit the safety cap."""
    returns: Floats | None = None
    """A row for each policy, if the job `keeps_extremes`."""

    def recoded(self, codes: Ints) -> "_Chunk":
        batches = [[(counts, one.recoded(codes)) for counts, one in own] for own in self.batches]
        return self._replace(batches=batches)


@dataclass(frozen=True, kw_only=True)
class PairedJob(Job[Any]):
    summarisers: Sequence[Summariser]
    keeps_extremes: bool = False
    """Whether the furthest differences are wanted, as they are for intervals."""

    @classmethod
    def of(cls, policies: Sequence[CodedPolicy], how: Play, discount: float) -> "PairedJob":
        """Give a job that keeps only the episodes' returns, as a learner's trial does."""
        summarisers = [Summariser(one, discount, [EpisodeReturns(Averaging())]) for one in policies]
        return cls.keeping(summarisers, how)

    @classmethod
    def keeping(cls, summarisers: Sequence[Summariser], how: Play) -> "PairedJob":
        first = summarisers[0]
        return cls(first.policy, how, first, _hit_cap, "paired", summarisers=summarisers)

    @property
    def policies(self) -> tuple[CodedPolicy, ...]:
        return tuple(summariser.policy for summariser in self.summarisers)

    def play(self, samplers: tuple[Sampler, ...], episodes: range) -> Iterator[Played]:
        chunk, total = _Chunk([[] for _ in samplers], None), Counts()
        returns = np.empty((len(samplers), len(episodes)))
        # Only the values of states need episodes to run on past the limit.
        within = replace(self.how, limit=replace(self.how.limit, run_on=0))
        for place, (sampler, summariser) in enumerate(zip(samplers, self.summarisers, strict=True)):
            how, done = self.how if summariser.needs_visits else within, 0
            for played in sampler.play(summariser.policy, how, episodes.start, len(episodes)):
                counts, batch = Counts.of(played), summariser.batch(played)
                total += counts
                chunk.batches[place].append((counts, summariser.summarise(batch)))
                if how.limit.exceeded(counts):
                    yield total, chunk
                    return
                returns[place, done : done + len(played)] = batch.returns
                done += len(played)
        kept = returns if self.keeps_extremes else None
        # The runner takes the pace from these counts, so an episode is one play by every policy.
        total = replace(total, episodes=len(episodes))
        yield total, chunk._replace(cells=_paired_cells(returns), returns=kept)


def _hit_cap(counts: Counts, chunk: _Chunk) -> bool:
    return chunk.cells is None


def _paired_cells(returns: Floats) -> Floats:
    cells = np.zeros((len(returns), len(returns), FIELDS))
    for later, own in enumerate(returns):
        for earlier in range(later + 1):
            values = own if earlier == later else own - returns[earlier]
            cells[later, earlier] = Averaging().overall(values)[0, 0]
    return cells


@stored("comparison", 2, "counts", "predictions", "extremes", tally="_tally")
class Comparison:
    def __init__(self, job: PairedJob) -> None:
        self.counts = Counts()
        self.predictions = [Prediction(one, job.how.limit) for one in job.summarisers]
        self._tally = Tally(len(self.predictions))
        self.extremes = DifferenceExtremes.among(len(job.policies)) if job.keeps_extremes else None

    @property
    def each(self) -> list[Counts]:
        return [one.counts for one in self.predictions]

    @property
    def spans(self) -> list[ReturnRange]:
        return [one[EpisodeReturns].range for one in self.predictions]

    @property
    def cells(self) -> Floats:
        """Cell [i, i] is of policy i's returns; and [i, j], for j < i, of those less policy j's."""
        return self._tally.cells(len(self.predictions))

    def beats(self, one: int, other: int, width: float = 0.0) -> bool:
        """Say whether one policy is clearly better than another, given their places.

        `width` is that of the returns, if they are known to spread more widely than these did.
        """
        lead, seen = self.cells[max(one, other), min(one, other)].copy(), self.spans
        if one < other:
            lead[MEAN] = -lead[MEAN]
        both = seen[one].joined(seen[other])
        return is_clear_lead(lead, max(width, both.high - both.low))

    def absorb(self, counts: Counts, part: _Chunk) -> None:
        self.counts += counts
        for found, batches in zip(self.predictions, part.batches, strict=True):
            for own, summaries in batches:
                if part.cells is None:  # Its episodes are spent, and have no returns to pair.
                    found.counts += own
                else:
                    found.absorb(own, summaries)
        if part.cells is not None:
            first, *others = ([summaries for _, summaries in own] for own in part.batches)
            for found, later in zip(self.predictions[1:], others, strict=True):
                found.pair(later, first)
            self._tally.add(part.cells)
        if self.extremes and part.returns is not None:
            self.extremes.add(part.returns)


def compare(
    runner: Runner,
    policies: Sequence[CodedPolicy],
    plan: Plan,
    collectors: Sequence[Collector[Any]],
) -> Comparison:
    """Play the same episodes with each policy. Only the first gets values for its states."""
    overall = [collector for collector in collectors if not collector.needs_visits]
    summarisers = [
        Summariser(policy, plan.discount, overall if place else collectors)
        for place, policy in enumerate(policies)
    ]
    job = PairedJob.keeping(summarisers, Play(plan.seed, plan.limit, paired=True))
    job = replace(job, keeps_extremes=True)
    return carry_out(runner, job, plan, Comparison(job))
