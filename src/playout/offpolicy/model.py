"""A tabular model fitted to a log, and a policy's value in it.

It uses every step, and so is far tighter than importance sampling on long episodes. In exchange
it assumes that the logged state is Markov.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from playout.core.arrays import Bools, Floats, Ints
from playout.core.table import END
from playout.exact.chains import MOST_WORK, Chain
from playout.logs.log import Log
from playout.logs.pairs import Pairs
from playout.stats.transitions import OUT_OF_TIME, TransitionCounts, Transitions

UNSEEN = OUT_OF_TIME - 1
"""What follows a cut episode's last step, where play went on."""

_MOST_SWEEPS = 20_000


def next_states(log: Log, horizon: int | None) -> Ints:
    """Give each step's next state.

    Logs often cannot tell an ending from a cut at the horizon, so a step there shows neither.
    """
    lasts, following = log.episodes.bounds[1:] - 1, np.roll(log.episodes.states, -1)
    following[lasts] = END
    following[lasts[log.cut]] = UNSEEN
    following[lasts[log.lengths == (horizon or 0)]] = OUT_OF_TIME
    return following


def value_ahead(values: Floats, following: Ints) -> Floats:
    """Give the value of each next state, or 0 where there is none."""
    return np.asarray(values.take(following, mode="clip") * (following >= 0))


@dataclass(frozen=True)
class Fit:
    """A policy's values in a model."""

    value: float
    states: Floats
    pairs: Floats
    uses: Floats
    """The discounted number of times that an episode uses each state and action."""
    onward: Floats
    """For each transition, the sum over those uses of the discounted value of its next state."""
    guessing: float
    """How often an episode needs something that the log never showed."""


@dataclass(frozen=True)
class Model:
    pairs: Pairs
    """Those of the whole log. A policy is given here as its probability for each of them."""
    rows: Transitions
    """Its pairs are coded by their places in `pairs`."""
    starts: Floats

    @classmethod
    def of(cls, log: Log, horizon: int | None, episodes: Bools | None = None) -> "Model":
        """Count the transitions of all the episodes, or of the marked ones."""
        batch, codes = log.episodes, log.pairs.codes
        starts = np.ones(len(log)) if episodes is None else 1.0 * episodes
        weights = np.repeat(starts, log.lengths)
        if log.weights is not None:
            weights = _effective(np.repeat(starts * log.weights, log.lengths), codes)
            starts = _effective(starts * log.weights, np.zeros(len(log), np.int64))
        if log.unrewarded is not None:  # Such a step shows nothing.
            weights[batch.bounds[1:][log.unrewarded] - 1] = 0
        counts = TransitionCounts.of(codes, next_states(log, horizon), batch.rewards, weights)
        firsts = np.bincount(batch.states[batch.bounds[:-1]], starts, len(log.labels))
        return cls(log.pairs, counts.rows, firsts.astype(float))

    def by_pair(self, values: Floats | Bools) -> Floats:
        """Sum values of the transitions."""
        return np.bincount(self.rows.pairs, values, len(self.pairs)).astype(float)

    def ahead(self, values: Floats) -> Floats:
        return value_ahead(values, self.rows.following)

    @cached_property
    def tries(self) -> Floats:
        return self.by_pair(self.rows.counts)

    @cached_property
    def shown(self) -> Floats:
        """Each pair's tries before the horizon, or all of them if it has none."""
        before = self.by_pair(self.rows.counts * (self.rows.following != OUT_OF_TIME))
        return np.where(before > 0, before, self.tries)

    @cached_property
    def _probabilities(self) -> Floats:
        """Steps whose next state is unseen go the way of the pair's others that did not end.

        To drop them would keep the endings at a cut and lose the rest, and so overstate endings.
        """
        pairs, following, counts = self.rows.pairs, self.rows.following, self.rows.counts
        onward = self.by_pair(counts * (following >= 0))[pairs]
        unseen = self.by_pair(counts * (following == UNSEEN))[pairs]
        counts = counts * np.where(following >= 0, 1 + unseen / np.maximum(onward, 1e-300), 1)
        counts[(following == UNSEEN) & (onward > 0)] = 0
        counts[(following == OUT_OF_TIME) & (self.shown < self.tries)[pairs]] = 0
        return np.asarray(counts / self.shown[pairs])

    @cached_property
    def chain(self) -> Chain:
        rows, on = self.rows, self.rows.following >= 0
        where = rows.pairs[on].astype(np.int32), rows.following[on]
        shape = len(self.pairs), len(self.starts)
        return Chain(
            sparse.csr_array((self._probabilities[on], where), shape=shape),
            self.by_pair(rows.counts * rows.means) / np.maximum(self.tries, 1e-300),
            self.by_pair(self._probabilities * ~on),
        )

    def untried(self, policy: Floats) -> Floats:
        """Give each state's probability of an action that was never tried there."""
        return 1 - self.pairs.by_state(policy * (self.tries > 0))

    def within_support(self, policy: Floats) -> Floats:
        """Keep a policy to the actions that were tried; where it has none, play as the log did."""
        kept = policy * (self.tries > 0)
        has_any = self.pairs.by_state(kept)[self.pairs.states] > 0
        return self.pairs.shares(np.where(has_any, kept, self.tries))

    def under(self, policy: Floats) -> Chain:
        """Give the chain of states that a policy makes, once it is kept `within_support`."""
        playable = self.within_support(policy)
        taken = np.flatnonzero(playable).astype(np.int32)
        where, shape = (self.pairs.states[taken], taken), (len(self.starts), len(playable))
        mix, chain = sparse.csr_array((playable[taken], where), shape=shape), self.chain
        return Chain(mix @ chain.transitions, mix @ chain.rewards, mix @ chain.ending)

    def values(self, chain: Chain, discount: float, horizon: int | None) -> list[Floats] | None:
        """Give the states' values with 0, 1, ... steps left; with no horizon, only the one array.

        Give None if an episode may never end, or the horizon is too long to work through.
        """
        if horizon is None or discount**horizon < 1e-16:
            known = ~chain.may_never_end() if discount == 1 else np.ones(len(self.starts), bool)
            return [chain.values(discount, known)] if known[self.starts > 0].all() else None
        work = len(self.rows.counts) + 6 * len(self.starts)
        if horizon > min(_MOST_SWEEPS, MOST_WORK / work):
            return None
        return list(chain.sweeps(discount, horizon))

    def evaluate(
        self, policy: Floats, chain: Chain, discount: float, horizon: int | None
    ) -> Fit | None:
        """Solve for a policy, whose `chain` is the one `under` it."""
        by_time_left = self.values(chain, discount, horizon)
        if by_time_left is None:
            return None
        pairs, playable = self.pairs, self.within_support(policy)
        values, start = by_time_left[-1], self.starts / self.starts.sum()
        origins = pairs.states[self.rows.pairs]
        # The values of the reversed chain, which pays the start, are the states' discounted visits.
        backwards = Chain(chain.transitions.T.tocsr(), start, start)
        if len(by_time_left) == 1:
            visits = going_on = backwards.values(discount, np.isfinite(chain.steps_from(start > 0)))
            onward = visits[origins] * self.ahead(values)
        else:
            steps = pairwise(backwards.sweeps(discount, len(by_time_left) - 1))
            onward = np.zeros(len(origins))
            for later, (going_on, visits) in zip(by_time_left[-2::-1], steps, strict=True):
                onward += (visits - going_on)[origins] * self.ahead(later)
        cut_off = self.by_pair(self._probabilities * (self.rows.following < END))
        unseen = pairs.by_state(playable * cut_off)
        return Fit(
            float(start @ values),
            values,
            self.chain.backup(by_time_left[-2:][0], discount),
            visits[pairs.states] * playable,
            discount * onward * playable[self.rows.pairs],
            max(0.0, float(visits @ self.untried(policy) + going_on @ unseen)),
        )

    def variances(self, uses: Floats, onward: Floats) -> Floats:
        """Give the variance of each pair's mean of (uses * reward + onward)."""
        rows, pairs = self.rows, self.rows.pairs
        effects = uses[pairs] * rows.means + onward
        gaps = effects - self.by_pair(self._probabilities * effects)[pairs]
        spread = gaps**2 + uses[pairs] ** 2 * rows.squares / rows.counts
        return self.by_pair(self._probabilities * spread) / np.maximum(self.shown - 1, 1)

    def standard_error(self, fit: Fit) -> tuple[float, float]:
        """Give the value's standard error by its influence function, and its effective episodes."""
        episodes = float(self.starts.sum())
        of_start = self.starts @ (fit.states - fit.value) ** 2 / max(episodes * (episodes - 1), 1)
        variance = self.variances(fit.uses, fit.onward).sum() + of_start
        effective = fit.uses.sum() / (fit.uses**2 / np.maximum(self.tries, 1)).sum()
        return float(np.sqrt(variance)), min(float(effective), episodes)


def _effective(weights: Floats, cells: Ints) -> Floats:
    """Scale sampling weights to sum, in each cell, to its effective number."""
    sums, squares = (np.bincount(cells, one) for one in (weights, weights**2))
    return np.asarray(weights * (sums / np.maximum(squares, 1e-300))[cells])
