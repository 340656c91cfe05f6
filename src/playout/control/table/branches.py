"""Playing several actions from one full state, on the same random numbers.

The noise that they share cancels in their differences, and actions that are alike tie exactly.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.core.episodes import Counts, Episodes
from playout.core.storing import stored
from playout.policies.coded import CodedPolicy
from playout.run.jobs import Job, Played, stream
from playout.sources.base import Sampler
from playout.sources.starts import Origins
from playout.stats.intervals import ReturnRange
from playout.stats.returns import Visits, episode_returns, local_codes
from playout.stats.tallies import Averaging, Tally


@dataclass(frozen=True)
class Groups:
    """Sets of actions to compare. Each is of one state, and has that state's reference first."""

    codes: Ints
    shares: Floats
    """Of the origins; or on a walk, of the visits to each group's state."""
    bounds: Ints
    actions: Ints

    @classmethod
    def of(cls, references: Ints, others: Bools, shares: Floats) -> "Groups":
        """Make a group in each state that has a share. `others` marks actions by state."""
        codes = np.flatnonzero(shares)
        sizes = others[codes].sum(axis=1)
        actions = np.insert(np.nonzero(others[codes])[1], sizes.cumsum() - sizes, references[codes])
        return cls(codes, shares[codes], np.append(0, (sizes + 1).cumsum()), actions)

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.bounds)

    def origins(self, groups: Ints, times: Ints, states: Ints) -> Origins:
        """Give an episode for each action of these groups. Its stream is its group's place."""
        sizes = self.sizes[groups]
        shifts = np.repeat(self.bounds[groups + 1] - sizes.cumsum(), sizes)
        columns = self.codes[groups], times, states, np.arange(len(groups))
        codes, times, states, streams = (np.repeat(one, sizes, axis=0) for one in columns)
        return Origins(codes, self.actions[np.arange(len(codes)) + shifts], times, states, streams)


class Compared(NamedTuple):
    """Tallies of the returns that followed some first actions."""

    counts: Counts
    rows: Ints
    returns: Floats
    compared: Floats
    """Of the returns less their references', if they have any."""
    span: ReturnRange

    @classmethod
    def of(
        cls,
        counts: Counts,
        firsts: tuple[Ints, Ints],
        returns: Floats,
        references: Floats | float,
        shape: tuple[int, int],
    ) -> "Compared":
        """`firsts` has each episode's first state and action."""
        rows, local = local_codes(firsts[0].astype(np.int32), *shape)
        actions, owners = firsts[1].astype(np.int32), np.arange(len(local), dtype=np.int32)
        visits = Visits(rows, local, actions, shape[1], returns, owners, returns, returns)
        compared = Averaging().by_pair(visits, returns - references)
        return cls(counts, rows, Averaging().by_pair(visits), compared, ReturnRange.of(returns))

    @classmethod
    def unpaired(cls, batch: Episodes, discount: float, shape: tuple[int, int]) -> "Compared":
        firsts = batch.states[batch.bounds[:-1]], batch.actions[batch.bounds[:-1]]
        returns = episode_returns(batch.rewards, batch.bounds, batch.window, discount)
        return cls.of(Counts.of(batch), firsts, returns, 0.0, shape)

    def recoded(self, codes: Ints) -> "Compared":
        return self._replace(rows=codes[self.rows])


@dataclass(frozen=True, kw_only=True)
class BranchingJob(Job[Any]):
    """To the runner, an episode is one origin with all its branches, or else one walk."""

    summarise: Any = None
    kind: str | None = "branches"
    groups: Groups
    discount: float
    walker: CodedPolicy | None = None
    """Where the state hides something, a pool's few entries would stand in for it badly. Each
    origin is then a fresh visit, on a walk by this policy from the usual start."""

    @property
    def policies(self) -> tuple[CodedPolicy, ...]:
        return (self.policy, self.walker) if self.walker else (self.policy,)

    def play(self, samplers: tuple[Sampler, ...], episodes: range) -> Iterator[Played]:
        rng, starts = np.random.default_rng([self.how.seed, episodes.start]), self.how.starts
        assert starts
        if self.walker:
            counts, origins = self._walked(samplers[1], episodes, rng)
        else:
            counts, origins = Counts(), self._drawn(len(episodes), rng)
        how, each = replace(self.how, starts=replace(starts, given=origins)), [np.zeros(0)]
        for batch in samplers[0].play(self.policy, how, episodes.start, len(origins.codes)):
            counts += Counts.of(batch)
            each.append(episode_returns(batch.rewards, batch.bounds, batch.window, self.discount))
        returns, firsts = np.concatenate(each), (origins.codes, origins.actions)
        references = returns[np.diff(origins.streams, prepend=-1) > 0][origins.streams]
        part = Compared.of(counts, firsts, returns, references, self.policy.shape)
        yield replace(counts, episodes=len(episodes)), part

    def _drawn(self, count: int, rng: np.random.Generator) -> Origins:
        starts, known = self.how.starts, self.groups
        assert starts
        groups = np.repeat(np.arange(len(known.codes)), rng.multinomial(count, known.shares))
        if starts.pool is None:  # A table with no horizon needs only the state's code.
            return known.origins(groups, np.zeros(count, np.int64), np.zeros((count, 0), np.int64))
        entries = starts.entries(known.codes[groups], rng)
        return known.origins(groups, starts.pool.times[entries], starts.pool.states[entries])

    def _walked(
        self, sampler: Sampler, episodes: range, rng: np.random.Generator
    ) -> tuple[Counts, Origins]:
        """Take some visits of each state, and no more in all than there are walks."""
        assert self.walker
        limit, known = replace(self.how.limit, run_on=0), self.groups
        seed, counts, found = stream(self.how.seed, 0), Counts(), []
        how = replace(self.how, seed=seed, limit=limit, starts=None, full_states=True)
        for batch in sampler.play(self.walker, how, episodes.start, len(episodes)):
            assert batch.full_states is not None
            counts += Counts.of(batch)
            shares = self._by_state.take(batch.states, mode="clip")
            steps = np.flatnonzero(rng.random(len(shares)) < shares)
            groups = np.searchsorted(known.codes, batch.states[steps])
            found.append((groups, batch.times_at(steps), batch.full_states[steps]))
        columns = (np.concatenate(parts)[: len(episodes)] for parts in zip(*found, strict=True))
        return counts, known.origins(*columns)

    @cached_property
    def _by_state(self) -> Floats:
        """The last share is 0, and stands for all later states."""
        codes = self.groups.codes
        return np.bincount(codes, self.groups.shares, codes[-1] + 2).astype(float)


@stored("compared", 1, "counts", "returns", "compared", "span")
class ComparedSum:
    def __init__(self, actions: int) -> None:
        self.counts, self.span = Counts(), ReturnRange()
        self.returns, self.compared = Tally(actions), Tally(actions)

    def absorb(self, counts: Counts, part: Compared) -> None:
        self.counts, self.span = self.counts + part.counts, self.span.joined(part.span)
        self.returns.merge(part.rows, part.returns)
        self.compared.merge(part.rows, part.compared)
