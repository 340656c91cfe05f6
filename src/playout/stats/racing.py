"""Racing candidates on the same random numbers, so that clear losers cost few episodes.

A race is a series of rounds, each on episodes of its own and about twice as long as the one before.
A candidate is judged against the leader on the rounds that it has played. So one that has dropped
out comes back, and catches up, if it cannot be told from a new leader. The idea is Maron and
Moore's (1993); where the budget is short it becomes successive halving (Karnin and others, 2013).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.core.jit import njit
from playout.core.storing import stored
from playout.stats.paired import RISK, margin, missed_chance

BLOCKS = 16
"""A round's returns are kept as the means of this many blocks, so memory does not grow with it."""


@stored("block returns", 1, "sums", "sizes", "lows", "highs")
@dataclass(frozen=True)
class BlockReturns:
    """Some candidates' returns on the same episodes."""

    sums: Floats
    """By candidate and block."""
    sizes: Ints
    lows: Floats
    highs: Floats
    """Each candidate's least and greatest return."""

    @classmethod
    def blank(cls, candidates: int, episodes: int) -> "BlockReturns":
        blocks = min(BLOCKS, episodes)
        sizes = (episodes - np.arange(blocks) + blocks - 1) // blocks
        ends = np.full(candidates, np.inf), np.full(candidates, -np.inf)
        return cls(np.zeros((candidates, blocks)), sizes, *ends)

    @property
    def means(self) -> Floats:
        return np.asarray(self.sums.sum(axis=1) / self.sizes.sum())

    def add(self, first: int, returns: Floats) -> None:
        """Take in returns from number `first` on, counting through each candidate's in turn."""
        _deal(self.sums, self.sizes, self.lows, self.highs, first, returns)

    def reliability(self) -> float:
        """Give the share of the variance between the means that is not noise."""
        spread, (candidates, blocks) = self.means.var(ddof=1), self.sums.shape
        if blocks < 2 or not spread:
            return 1.0
        left = self.sums / self.sizes - self.means[:, None]
        left -= left.mean(axis=0)  # What common random numbers give to all is no noise.
        noise = (left**2 @ self.sizes).sum() / ((candidates - 1) * (blocks - 1) * self.sizes.sum())
        return float(max(0.0, 1 - noise / spread))


class Round(NamedTuple):
    number: int
    """It is to set the round's seed."""
    candidates: Ints
    episodes: int


@stored("standings", 1, "leader", "gaps", "errors", "margins")
class Standings(NamedTuple):
    leader: int
    gaps: Floats
    """How far each candidate is behind the leader."""
    errors: Floats
    margins: Floats
    """How much of a gap may be chance. It allows for one more episode as extreme as any so far."""

    @property
    def ranked(self) -> Ints:
        """The leader, and then the others by their gaps."""
        gaps = np.where(np.arange(len(self.gaps)) == self.leader, -np.inf, self.gaps)
        return np.argsort(gaps, kind="stable")

    def may_win(self, tolerance: float = 0.0) -> Bools:
        """Mark those that may beat the leader by more than the tolerance."""
        return self.margins - self.gaps > tolerance


KEPT = ("first", "risk", "rounds", "sums", "sizes", "blocks", "lows", "highs", "reach")


@stored("race", 2, *KEPT, latest="_latest")
class Race:
    def __init__(self, candidates: int, first: int, risk: float = RISK, reach: float = 0.0) -> None:
        """`first` is the first round's episodes, and `risk` a comparison's chance to mislead.

        `reach` is the width of a range that any candidate's returns are known to be able to span.
        """
        self.first, self.risk, self.reach = first, risk, reach
        self.rounds: list[int] = []
        """The episodes of each."""
        self.sums, self.sizes = np.zeros((candidates, 0)), np.zeros(0, np.int64)
        self.blocks = np.zeros(candidates, np.int64)
        """How many of the blocks each candidate has played."""
        self.lows, self.highs = np.full(candidates, np.inf), np.full(candidates, -np.inf)
        self._latest: Standings | None = None
        """The standings are asked for many times between two rounds."""

    @classmethod
    def of(cls, returns: BlockReturns, risk: float) -> "Race":
        """Give the race whose only round had these returns."""
        race = cls(len(returns.sums), int(returns.sizes.sum()), risk)
        race.add(Round(0, np.arange(len(returns.sums)), race.first), returns)
        return race

    @property
    def episodes(self) -> Ints:
        return np.append(0, self.sizes.cumsum())[self.blocks]

    def enter(self, count: int) -> None:
        """Add candidates, which will catch up."""
        self.sums = np.pad(self.sums, ((0, count), (0, 0)))
        self.blocks = np.pad(self.blocks, (0, count))
        self.lows = np.append(self.lows, [np.inf] * count)
        self.highs = np.append(self.highs, [-np.inf] * count)
        self._latest = None

    @property
    def means(self) -> Floats:
        return np.asarray(self.sums.sum(axis=1) / np.maximum(self.episodes, 1))

    def errors(self, rows: slice = slice(None)) -> Floats:
        """Give the standard errors of some candidates' own means."""
        return _gaps(np.zeros(len(self.sizes)), self.sums[rows], self.sizes, self.blocks[rows])[1]

    def add(self, round_: Round, returns: BlockReturns) -> None:
        rows, width = round_.candidates, len(returns.sizes)
        if round_.number == len(self.rounds):
            self.rounds.append(round_.episodes)
            self.sizes = np.concatenate((self.sizes, returns.sizes))
            self.sums = np.concatenate((self.sums, np.zeros((len(self.sums), width))), axis=1)
        start = self.blocks[rows[0]]
        self.sums[rows, start : start + width] = returns.sums
        self.blocks[rows] += width
        self.allow_for(rows, returns.lows, returns.highs)

    def allow_for(self, rows: Ints | int, lows: Floats | float, highs: Floats | float) -> None:
        """Note returns that these candidates have been seen to have."""
        self.lows[rows] = np.minimum(self.lows[rows], lows)
        self.highs[rows] = np.maximum(self.highs[rows], highs)
        self._latest = None

    def standings(self, leader: int | None = None) -> Standings:
        """Set all against the best of those that have played most, or against another of them."""
        if leader is not None:
            return self._against(leader)
        self._latest = self._latest or self._leading()
        return self._latest

    def _leading(self) -> Standings:
        is_level = self.blocks == len(self.sizes)
        return self._against(int(np.where(is_level, self.sums.sum(axis=1), -np.inf).argmax()))

    def _against(self, leader: int) -> Standings:
        gaps, errors = _gaps(self.sums[leader], self.sums, self.sizes, self.blocks)
        widths, episodes = self.highs - self.lows, np.maximum(self.episodes, 1)
        widths = np.maximum(widths, widths[leader])
        unseen = widths / episodes
        if self.reach:  # Returns further out than any so far may have been missed.
            unseen += missed_chance(episodes, self.risk) * np.maximum(self.reach - widths, 0)
        errors[leader] = unseen[leader] = 0
        return Standings(leader, gaps, errors, margin(errors, self.blocks, unseen, self.risk))

    def next_round(self, left: float, playing: Bools | None = None) -> Round | None:
        """Plan a round of the leader and those `playing`, if there is room in `left` episodes.

        By default those play on that may beat the leader.
        """
        if not self.rounds:
            return Round(0, np.arange(len(self.blocks)), self.first)
        found = self.standings()
        ranked, playing = found.ranked, found.may_win() if playing is None else playing
        rivals = ranked[1:][playing[ranked[1:]]]
        if not len(rivals):
            return None
        size = 2 * self.rounds[-1]
        # At most half of what is left goes on one round, and those furthest behind make way.
        waiting, rivals = rivals, rivals[: max(1, int(left / (2 * size)) - 1)]
        if (fewest := self.blocks[rivals].min()) < len(self.sizes):
            number = int(np.searchsorted(np.minimum(self.rounds, BLOCKS).cumsum(), fewest, "right"))
            # An early round is short, so others that have yet to play it come along.
            room = int(min(size, left / 2) / self.rounds[number])
            behind = waiting[self.blocks[waiting] == fewest]
            behind = behind[: max(room, np.count_nonzero(self.blocks[rivals] == fewest))]
            if len(behind) * self.rounds[number] > left:
                return None
            return Round(number, behind, self.rounds[number])
        entrants = np.concatenate((ranked[:1], rivals))
        size = min(size, int(left / len(entrants)))
        return Round(len(self.rounds), entrants, size) if 4 * size >= self.rounds[-1] else None


@njit(cache=True, nogil=True)
def _deal(
    sums: Floats, sizes: Ints, lows: Floats, highs: Floats, first: int, returns: Floats
) -> None:
    each = sizes.sum()
    for place, value in enumerate(returns):
        row, episode = divmod(first + place, each)
        sums[row, episode % len(sizes)] += value
        lows[row], highs[row] = min(lows[row], value), max(highs[row], value)


@njit(cache=True, nogil=True)
def _gaps(ahead: Floats, sums: Floats, sizes: Ints, blocks: Ints) -> tuple[Floats, Floats]:
    """Give how far each row of `sums` is behind `ahead` in its blocks, with standard errors."""
    gaps, errors = np.zeros(len(blocks)), np.zeros(len(blocks))
    for row in range(len(blocks)):
        episodes, squares, free = sizes[: blocks[row]].sum(), 0.0, blocks[row] - 1
        for block in range(blocks[row]):
            gaps[row] += (ahead[block] - sums[row, block]) / episodes
        for block in range(blocks[row]):
            own = (ahead[block] - sums[row, block]) / sizes[block]
            squares += sizes[block] * (own - gaps[row]) ** 2
        errors[row] = np.sqrt(squares / episodes / free) if free > 0 else np.inf
    return gaps, errors
