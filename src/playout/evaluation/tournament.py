"""A tournament: each policy plays each other in every seat, on the same deals.

A deal is one episode's random numbers. Every figure is a mean over the deals, of something that is
worked out from all the games of one deal.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.core.episodes import Counts
from playout.core.storing import stored
from playout.evaluation.collectors.measures import Sums
from playout.evaluation.collectors.seats import seat_returns
from playout.evaluation.estimates import Intervals, assumed_range, tail_notes
from playout.evaluation.precision import Sampling, Seen, is_steady
from playout.evaluation.prediction import carry_out
from playout.evaluation.ranking import each_confidence, rank
from playout.evaluation.scoring import counted, cut_notes
from playout.notes.evaluation import Endless
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.policies.lineup import Lineup
from playout.results.answer import Answer
from playout.results.values import Estimate
from playout.run.jobs import Job, Played, any_capped
from playout.simulators.simulator import Simulator
from playout.sources.base import Play, Sampler
from playout.stats.tallies import Averaging

Seating = tuple[int, int, int]
"""The place of one policy, that of the one in all the other seats, and the first one's seat."""


def seatings(policies: int, players: int) -> list[Seating]:
    """With two seats, one game serves both of its players."""
    pairs = itertools.combinations if players == 2 else itertools.permutations
    return [(i, j, seat) for i, j in pairs(range(policies), 2) for seat in range(players)]


def lineups(policies: Sequence[Policy], game: Simulator) -> list[Policy]:
    each = seatings(len(policies), game.players)
    return [Lineup.of(policies[i], seat, policies[j], game.turn) for i, j, seat in each]


class _Deals(NamedTuple):
    by_name: dict[str, Sums]

    def recoded(self, codes: Ints) -> "_Deals":
        return self


@dataclass(frozen=True, kw_only=True)
class _Job(Job[Any]):
    lineups: tuple[CodedPolicy, ...]
    entrants: int
    players: int

    @property
    def policies(self) -> tuple[CodedPolicy, ...]:
        return self.lineups

    def play(self, samplers: tuple[Sampler, ...], episodes: range) -> Iterator[Played]:
        returns = np.zeros((self.entrants, self.entrants, self.players, len(episodes)))
        total, each = Counts(), seatings(self.entrants, self.players)
        for (i, j, seat), lineup, sampler in zip(each, self.lineups, samplers, strict=True):
            done = 0
            for batch in sampler.play(lineup, self.how, episodes.start, len(episodes)):
                counts, deals = Counts.of(batch), slice(done, done + len(batch))
                total, done = total + counts, deals.stop
                if self.how.limit.exceeded(counts):
                    yield total, _Deals({})
                    return
                returns[i, j, seat, deals] = seat_returns(batch, seat)
                if self.players == 2:
                    returns[j, i, 1 - seat, deals] = seat_returns(batch, 1 - seat)
        found = {name: Sums.of(one) for name, one in _figures(returns)}
        yield replace(total, episodes=len(episodes)), _Deals(found)


def _figures(returns: Floats) -> Iterator[tuple[str, Floats]]:
    """Take the returns by policy, opponent, seat and deal."""
    count, against = len(returns), returns.mean(axis=2)
    values = against.sum(axis=1) / (count - 1)
    yield "game", returns[~np.eye(count, dtype=bool)].ravel()
    for seat, own in enumerate(returns[0].sum(axis=0) / (count - 1)):
        yield f"seat {seat}", own
    for i in range(count):
        yield from ((f"value {i}", values[i]), (f"gap {i}", values[i] - values[0]))
        yield from ((f"{i} against {j}", against[i, j]) for j in range(count) if j != i)
        yield from ((f"gap {i} over {j}", against[i, j] - against[j, i]) for j in range(i))


@stored("tournament", 1, "counts", "sums")
@dataclass
class _Tournament:
    counts: Counts = field(default_factory=Counts)
    sums: dict[str, Sums] = field(default_factory=dict)

    def absorb(self, counts: Counts, part: _Deals) -> None:
        self.counts += counts
        for name, later in part.by_name.items():
            self.sums.setdefault(name, Sums()).add(later)

    def estimate(self, name: str, given: Intervals) -> Estimate:
        """If a figure never varied, the single games show how far off a rare one may be."""
        games, own = given.episode_range(self.sums["game"].extremes.ranges()[0]), self.sums[name]
        width = games.high - games.low
        ends = (-width, width) if name.startswith("gap") else (games.low, games.high)
        known = None if games.is_point else ends
        intervals = Intervals(given.confidence, ends if games.given else None, known)
        return intervals.estimate(own.cell, own.observed)


def tournament(
    sampling: Sampling,
    policies: Sequence[Policy],
    game: Simulator,
    coded: Callable[[Policy], CodedPolicy],
) -> Answer:
    """One policy beats another if it earns more against that than that does against it."""
    source, given = sampling.runner.source, sampling.intervals
    limit = sampling.limit.within_horizon()
    names, places = [one.name for one in policies], range(len(policies))
    jointly = replace(given, confidence=each_confidence(given.confidence, len(policies)))
    leads = [f"gap {i} over {j}" for j, i in itertools.combinations(places, 2)]

    def look(found: _Tournament) -> Seen:
        steady = all(is_steady(found.sums[n].cell, found.sums[n].observed) for n in leads)
        estimates = [found.estimate(name, jointly) for name in leads]
        return Seen(estimates, steady, found.sums["game"].observed.tails)

    plan, playing = sampling.plan(Averaging(), look), tuple(map(coded, lineups(policies, game)))
    how, halts = Play(plan.seed, limit, paired=True), any_capped if limit.kind == "safety" else None
    sizes = {"entrants": len(policies), "players": game.players}
    job = _Job(playing[0], how, Counts.of, halts, "tournament", lineups=playing, **sizes)
    found = carry_out(sampling.runner, job, replace(plan, limit=limit), _Tournament())
    if limit.exceeded(found.counts):
        unknown = [Estimate()] * len(policies)
        answer = Answer.empty(source, Endless(limit.steps, "A game"))
        answer = replace(answer, values=unknown, differences=unknown[1:])
        return counted(answer, found.counts, limit)
    ranking = rank(names, lambda i, j: found.estimate(f"gap {i} over {j}", jointly))
    span = given.episode_range(found.sums["game"].observed)
    games = replace(found.counts, episodes=found.counts.episodes * len(playing))
    notes = assumed_range(span), *tail_notes(span.tails), *cut_notes(games, limit, by_state=False)
    answer = replace(
        ranking.put_into(Answer.empty(source, *notes)),
        value=found.estimate("value 0", given),
        values=[found.estimate(f"value {i}", given) for i in places],
        differences=[found.estimate(f"gap {i}", jointly) for i in places[1:]],
        seats=[found.estimate(f"seat {seat}", given) for seat in range(game.players)],
        head_to_head=[
            [None if i == j else found.estimate(f"{i} against {j}", given) for j in places]
            for i in places
        ],
        diagnostics={"games": games.episodes, "return_range": {"episodes": [span.low, span.high]}},
    )
    return counted(sampling.judged(answer, look(found).estimates), found.counts, limit)
