"""Playing one round of a race: many candidates on the same episodes, for their returns alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.core.catalog import MOST_PAIRS
from playout.core.episodes import CUT, Counts, Episodes
from playout.core.errors import naming
from playout.core.storing import stored
from playout.evaluation.collectors.measures import episode_sums
from playout.evaluation.replications import never_ending
from playout.options.measures import Requirement, parts_of
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.policies.population import Population
from playout.run.jobs import Job, Played
from playout.run.runner import Runner
from playout.sources.base import Play, Sampler
from playout.sources.infos import LAST
from playout.stats.racing import BlockReturns
from playout.stats.returns import episode_returns

RUN_PARTS = 5
"""For a long-run average, a run has this many equal parts. The first is the warm-up."""


class _Batch(NamedTuple):
    first: int
    """Counting through the episodes of each candidate in turn."""
    returns: Floats
    drifts: Floats
    capped: Bools
    measures: list[Floats]
    given: set[str]
    keys: set[str]


class _Chunk(NamedTuple):
    batches: list[_Batch]

    def recoded(self, codes: Ints) -> "_Chunk":
        return self


@stored("round scores", 2, "returns", "drifts", "capped", "counts", "measures", "given", "keys")
class Scores:
    def __init__(self, candidates: int, episodes: int, requirements: int = 0) -> None:
        self.returns = BlockReturns.blank(candidates, episodes)
        self.drifts = BlockReturns.blank(candidates, episodes)
        """For a long-run average: the reward per step late in a run, less that early in it."""
        self.capped = np.zeros(candidates, np.int64)
        """By candidate, the episodes that the limit cut."""
        self.counts = Counts()
        self.measures = [BlockReturns.blank(candidates, episodes) for _ in range(2 * requirements)]
        """Each requirement's slacks, and then each one's denominators."""
        self.given, self.keys = list[str](), list[str]()
        """The required measures that some step gave, and all other names that were seen."""

    def absorb(self, counts: Counts, part: _Chunk) -> None:
        self.counts += counts
        for first, returns, drifts, capped, measures, given, keys in part.batches:
            self.given, self.keys = sorted(given.union(self.given)), sorted(keys.union(self.keys))
            for own, values in zip(self.measures, measures, strict=True):
                own.add(first, values)
            self.returns.add(first, returns)
            self.drifts.add(first, drifts)
            np.add.at(self.capped, (first + np.flatnonzero(capped)) // self.returns.sizes.sum(), 1)


@dataclass(frozen=True, kw_only=True)
class _RoundJob(Job[Any]):
    """Its numbers run through `each` episodes of each entrant in turn.

    So workers can share out many candidates with few episodes.
    """

    entrants: Sequence[CodedPolicy]
    each: int
    discount: float | None
    title: str
    offset: int
    """The episodes that come before its own in the round."""
    requirements: Sequence[Requirement]

    @property
    def name(self) -> str:
        return f"{self.title}, seed {self.how.seed}"

    @property
    def policies(self) -> tuple[CodedPolicy, ...]:
        return tuple(self.entrants)

    def play(self, samplers: tuple[Sampler, ...], episodes: range) -> Iterator[Played]:
        chunk, counts, number = _Chunk([]), Counts(), episodes.start
        while number < episodes.stop:
            place, first = divmod(number, self.each)
            policy, count = self.entrants[place], min(self.each - first, episodes.stop - number)
            with naming(policy.name):
                for batch in samplers[place].play(policy, self.how, first, count):
                    figures = *self._returns(batch), batch.endings == CUT, *self._measures(batch)
                    chunk.batches.append(_Batch(self.offset + number, *figures))
                    counts, number = counts + Counts.of(batch), number + len(batch)
        yield counts, chunk

    def _returns(self, batch: Episodes) -> tuple[Floats, Floats]:
        if self.discount is not None:
            returns = episode_returns(batch.rewards, batch.bounds, batch.window, self.discount)
            return returns, returns[:0]
        never_ending(batch)
        parts = batch.rewards.reshape(len(batch), RUN_PARTS, -1).mean(axis=2)
        early, late = parts[:, 1:3].mean(axis=1), parts[:, 3:].mean(axis=1)
        return (early + late) / 2, late - early

    def _measures(self, batch: Episodes) -> tuple[list[Floats], set[str], set[str]]:
        if not self.requirements:
            return [], set(), set()
        given, slacks, divisors = set(), [], []

        def of(name: str) -> Floats:
            if (sums := episode_sums(batch, name)) is None:
                return np.zeros(len(batch))
            given.add(name)
            if self.discount is not None or name.endswith(LAST):
                return sums
            return self._returns(replace(batch, rewards=batch.measures[name]))[0]

        for one in self.requirements:
            is_key = one.measure.removesuffix(LAST) in batch.measures
            top, *bottom = map(of, [one.measure] if is_key else parts_of(one.measure))
            divisors.append(bottom[0] if bottom else np.ones(len(batch)))
            slacks.append(one.slack(top, divisors[-1]))
        return slacks + divisors, given, {*batch.measures, *batch.info_keys}


def play_round(
    runner: Runner,
    acts: bool,
    candidates: Sequence[Policy],
    how: Play,
    discount: float | None,
    episodes: int,
    kind: str,
    name: str,
    requirements: Sequence[Requirement] = (),
) -> Scores:
    """With no discount, an episode is a run of a task that never ends, and returns its average.

    A checkpoint files the round under `name`.
    """
    source, scores = runner.source, Scores(len(candidates), episodes, len(requirements))
    together = Population.of(candidates, episodes) if source.engine.plays_populations else None
    # Each candidate that does not act needs a table, and only so many are held at once.
    pairs = 0 if acts else len(source.labels) * source.action_space.size
    size = max(MOST_PAIRS // max(pairs, 1), 1)
    for first in range(0, len(candidates), size):
        some = candidates[first : first + size]
        playing = [together] if together else some
        coded = [CodedPolicy.asking(one, source, acts=acts) for one in playing]
        job = _RoundJob(
            coded[0],
            how,
            len,
            kind=kind,
            entrants=coded,
            each=len(some) * episodes // len(coded),
            discount=discount,
            title=f"{name}, from candidate {first}",
            offset=first * episodes,
            requirements=requirements,
        )
        scores = runner.fold(job, range(len(some) * episodes), scores)
    return scores
