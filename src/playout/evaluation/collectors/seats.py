"""In a game: the policy's return in each seat."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Self

from playout.core.arrays import Floats
from playout.core.catalog import Labelled
from playout.core.episodes import EARLY, SEAT, Counts, Episodes, reward_of
from playout.core.storing import stored
from playout.evaluation.collectors.base import Batch, Collector
from playout.evaluation.collectors.measures import Sums
from playout.evaluation.estimates import Intervals
from playout.notes.games import PaidBeforeTurn
from playout.options.shared import EstimateOptions
from playout.results.answer import Answer
from playout.stats.intervals import ReturnRange
from playout.stats.returns import episode_returns
from playout.stats.tallies import Averaging

_Summary = tuple[list[Sums], bool]
"""The returns by seat, and whether a seat was paid before its first turn."""


def seat_returns(episodes: Episodes, seat: int) -> Floats:
    rewards = episodes.measures[reward_of(seat)]
    return episode_returns(rewards, episodes.bounds, episodes.window, 1.0)


@stored("seats", 1, "has_opponent", "confidence", "sums", "is_early")
class Seats(Collector[_Summary]):
    def __init__(self, players: int, has_opponent: bool, confidence: float) -> None:
        self.has_opponent, self.confidence = has_opponent, confidence
        self.sums = [Sums() for _ in range(players)]
        self.is_early = False

    @classmethod
    def of(cls, source: Labelled, options: EstimateOptions, averaging: Averaging) -> Self | None:
        game = getattr(source, "simulator", None)
        if game is None or not game.turn:
            return None
        return cls(game.players, game.opponent is not None, options.confidence)

    def summarise(self, batch: Batch) -> _Summary:
        episodes, seats = batch.episodes, range(len(self.sums))
        if self.has_opponent:
            taken = episodes.measures[SEAT][episodes.bounds[:-1]]
            each = [batch.returns[taken == seat] for seat in seats]
        else:
            each = [seat_returns(episodes, seat) for seat in seats]
        return list(map(Sums.of, each)), EARLY in episodes.measures

    def merge(self, summary: _Summary, played: Counts) -> None:
        self.is_early |= summary[1]
        for sums, later in zip(self.sums, summary[0], strict=True):
            sums.add(later)

    @classmethod
    def report(cls, answer: Answer, by_policy: Mapping[str, Self], source: Labelled) -> Answer:
        if answer.value.mean is None:
            return answer
        first = next(iter(by_policy.values()))
        # If one seat's returns are all equal, the others' show how far off a rare one may be.
        each = [(one.cell, one.observed) for one in first.sums]
        span = functools.reduce(ReturnRange.joined, (observed for _, observed in each))
        known = None if span.is_point else (span.low, span.high)
        intervals = Intervals(first.confidence, None, known)
        is_exact = answer.value.stderr == 0 and answer.value.low == answer.value.high
        seats = [intervals.estimate(cell, observed, is_exact) for cell, observed in each]
        if first.is_early:
            none = Answer.empty(source)
            answer = replace(answer, states=none.states, action_values=none.action_values)
        return replace(answer, seats=seats).adding([PaidBeforeTurn()] if first.is_early else [])
