"""A tabular model fitted to a log, and a policy's value in it.

It uses every step, and so is far tighter than importance sampling on long episodes. In exchange
it assumes that the logged state is Markov.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from playout.core.arrays import Bools, Floats, Ints
from playout.core.jit import njit
from playout.core.table import END
from playout.exact.chains import Chain
from playout.logs.coding import dense
from playout.logs.log import Log
from playout.logs.pairs import Pairs

UNSEEN = -2
"""The next state of a cut episode's last step: play went on, but the log does not say where."""
AT_HORIZON = -3
"""The next state of a step that reaches the horizon. Logs often cannot tell an ending from a cut
there, so such a step gives its reward and no transition."""

FEW_TRIES = 10
_MOST_SWEEPS, _MOST_SWEEP_WORK = 20_000, 300_000_000


@dataclass(frozen=True)
class Outcomes:
    """The distinct (state, action, next state) of a log, and which of them each step is."""

    log: Log
    codes: Ints
    pairs: Ints
    following: Ints

    @classmethod
    def of(cls, log: Log, horizon: int | None) -> "Outcomes":
        batch = log.episodes
        following = np.roll(batch.states, -1)
        following[batch.bounds[1:] - 1] = np.where(log.cut, UNSEEN, END)
        if horizon:
            following[batch.bounds[1:][log.lengths == horizon] - 1] = AT_HORIZON
        keys = log.pairs.codes.astype(np.int64)
        keys *= len(log.labels) + 3
        keys += following
        codes, rows = dense(keys)
        return cls(log, codes, log.pairs.codes[rows], following[rows])

    def model(self, episodes: Bools | None = None) -> "Model":
        """Fit a model to all the episodes, or to the marked ones."""
        log, batch = self.log, self.log.episodes
        chosen = np.ones(len(batch), bool) if episodes is None else episodes
        weights = np.broadcast_to(1.0, len(self.codes))
        firsts, starts = batch.states[batch.bounds[:-1][chosen]], None
        if log.weights is not None:
            weights = _effective(np.repeat(log.weights * chosen, log.lengths), log.pairs.codes)
            starts = _effective(log.weights[chosen], np.zeros_like(firsts))
        if log.unrewarded is not None:  # Such a step shows nothing.
            weights = weights.copy()
            weights[batch.bounds[1:][log.unrewarded] - 1] = 0
        steps = self.codes, batch.rewards, weights
        figures = _tally(*steps, batch.bounds, chosen, len(self.pairs))
        return Model(self, *figures, np.bincount(firsts, starts, len(log.labels)).astype(float))


def _effective(weights: Floats, cells: Ints) -> Floats:
    """Scale sampling weights to sum, in each cell, to its effective number."""
    sums, squares = (np.bincount(cells, one) for one in (weights, weights**2))
    return np.asarray(weights * (sums / np.maximum(squares, 1e-300))[cells])


@njit(cache=True, nogil=True, error_model="numpy")
def _tally(
    codes: Ints, rewards: Floats, weights: Floats, bounds: Ints, chosen: Bools, size: int
) -> tuple[Floats, Floats, Floats]:
    """Give each outcome's count, mean reward and centred sum of squares."""
    counts, means, squares = np.zeros(size), np.zeros(size), np.zeros(size)
    for episode in range(len(chosen)):
        for step in range(bounds[episode], bounds[episode + 1]):
            if chosen[episode] and weights[step] > 0:
                code = codes[step]
                gap = weights[step] * (rewards[step] - means[code])
                counts[code] += weights[step]
                means[code] += gap / counts[code]
                squares[code] += gap * (rewards[step] - means[code])
    return counts, means, squares


@dataclass(frozen=True)
class Fit:
    """A policy's values in a model."""

    value: float
    states: Floats
    pairs: Floats
    uses: Floats
    """The discounted number of times that an episode uses each state and action."""
    onward: Floats
    """For each outcome, the sum over those uses of the discounted value of its next state."""
    guessing: float
    """How often an episode needs something that the log never showed."""


@dataclass(frozen=True)
class Model:
    outcomes: Outcomes
    counts: Floats
    rewards: Floats
    squares: Floats
    starts: Floats

    @property
    def pairs(self) -> Pairs:
        """Those of the whole log. A policy is given here as its probability for each of them."""
        return self.outcomes.log.pairs

    @cached_property
    def tries(self) -> Floats:
        return self._by_pair(self.counts)

    @cached_property
    def _stretch(self) -> Floats:
        """What each outcome's count is multiplied by, to take in the steps of unseen outcome.

        Dropping those steps would keep the endings at a cut and lose the rest, and so overstate
        the chance of ending. They go the way of the pair's other steps that did not end.
        """
        pairs, following = self.outcomes.pairs, self.outcomes.following
        onward, unseen = (
            self._by_pair(self.counts * m)[pairs] for m in (following >= 0, following == UNSEEN)
        )
        stretch = np.where(following >= 0, 1 + unseen / np.maximum(onward, 1), 1.0)
        stretch[(following == UNSEEN) & (onward > 0)] = 0
        stretch[(following == AT_HORIZON) & (self._transitions < self.tries)[pairs]] = 0
        return stretch

    @cached_property
    def _transitions(self) -> Floats:
        """The tries that show a transition, or all of them for a pair that has none."""
        shown = self._by_pair(self.counts * (self.outcomes.following != AT_HORIZON))
        return np.where(shown > 0, shown, self.tries)

    @cached_property
    def _chances(self) -> Floats:
        return self.counts * self._stretch / np.maximum(self._transitions, 1)[self.outcomes.pairs]

    @cached_property
    def chain(self) -> Chain:
        pairs, following = self.outcomes.pairs, self.outcomes.following
        on = (following >= 0) & (self.counts > 0)
        shape = len(self.tries), len(self.starts)
        return Chain(
            sparse.csr_array((self._chances[on], (pairs[on], following[on])), shape=shape),
            self._by_pair(self.counts * self.rewards) / np.maximum(self.tries, 1),
            self._by_pair(self._chances * (following < 0)),
        )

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
        return Chain(mix @ chain.moves, mix @ chain.rewards, mix @ chain.ending)

    def values(self, chain: Chain, discount: float, horizon: int | None) -> list[Floats] | None:
        """Give the states' values with 0, 1, ... steps left; with no horizon, only the one array.

        Give None if an episode may never end, or the horizon is too long to work through.
        """
        if horizon is None or discount**horizon < 1e-16:
            known = ~chain.may_never_end() if discount == 1 else np.ones(len(self.starts), bool)
            return [chain.values(discount, known)] if known[self.starts > 0].all() else None
        work = len(self.counts) + 6 * len(self.starts)
        if horizon > min(_MOST_SWEEPS, _MOST_SWEEP_WORK / work):
            return None
        return list(chain.sweeps(discount, horizon))

    def action_values(self, by_time_left: list[Floats], discount: float) -> Floats:
        return self.chain.backup(by_time_left[-2:][0], discount)

    def guessing_early(self, policy: Floats, discount: float, steps: int) -> float:
        """Give a lower bound on `Fit.guessing`, from the first few steps and with no solving."""
        outcomes, pairs, playable = self.outcomes, self.pairs, self.within_support(policy)
        untried, on = 1 - pairs.by_state(policy * (self.tries > 0)), outcomes.following >= 0
        flows = discount * (self._chances * playable[outcomes.pairs])[on]
        origins, following = pairs.states[outcomes.pairs[on]], outcomes.following[on]
        present, total = self.starts / self.starts.sum(), 0.0
        for _ in range(steps):
            total += float(present @ untried)
            present = np.bincount(following, present[origins] * flows, len(present))
        return total

    def evaluate(self, policy: Floats, discount: float, horizon: int | None) -> Fit | None:
        pairs, playable = self.pairs, self.within_support(policy)
        chain, start = self.under(policy), self.starts / self.starts.sum()
        by_time_left = self.values(chain, discount, horizon)
        if by_time_left is None:
            return None
        states, following = pairs.states[self.outcomes.pairs], self.outcomes.following
        following_or_any = np.maximum(following, 0)
        values, backwards = by_time_left[-1], chain.moves.T.tocsr()
        if len(by_time_left) == 1:
            reached = np.isfinite(chain.steps_from(start > 0))
            visits = going_on = Chain(backwards, start, start).values(discount, reached)
            onward = discount * visits[states] * values[following_or_any]
        else:
            present, visits, onward = start, np.zeros(len(start)), np.zeros(len(following))
            for ahead in reversed(by_time_left[:-1]):
                going_on, visits = visits, visits + present
                onward += discount * present[states] * ahead[following_or_any]
                present = discount * (backwards @ present)

        untried = 1 - pairs.by_state(policy * (self.tries > 0))
        unseen = self._by_pair(self._chances * (following < END))
        return Fit(
            float(start @ values),
            values,
            self.action_values(by_time_left, discount),
            visits[pairs.states] * playable,
            onward * playable[self.outcomes.pairs] * (following >= 0),
            max(0.0, float(visits @ untried + going_on @ pairs.by_state(playable * unseen))),
        )

    def variances(self, uses: Floats, onward: Floats) -> Floats:
        """Give the variance of each pair's mean of (uses * reward + onward)."""
        pairs = self.outcomes.pairs
        effects = uses[pairs] * self.rewards + onward
        gaps = effects - self._by_pair(self._chances * effects)[pairs]
        spread = self._stretch * (self.counts * gaps**2 + uses[pairs] ** 2 * self.squares)
        return self._by_pair(spread) / np.maximum(self._transitions * (self._transitions - 1), 1)

    def standard_error(self, fit: Fit) -> tuple[float, float]:
        """Give the value's standard error by its influence function, and its effective episodes."""
        episodes = float(self.starts.sum())
        of_start = self.starts @ (fit.states - fit.value) ** 2 / max(episodes * (episodes - 1), 1)
        variance = self.variances(fit.uses, fit.onward).sum() + of_start
        effective = fit.uses.sum() / (fit.uses**2 / np.maximum(self.tries, 1)).sum()
        return float(np.sqrt(variance)), min(float(effective), episodes)

    def thinness(self, fit: Fit) -> float:
        """Give how often an episode relies on a state and action with few tries, or none."""
        return fit.guessing + float(fit.uses[self._transitions < FEW_TRIES].sum())

    def _by_pair(self, values: Floats) -> Floats:
        return np.bincount(self.outcomes.pairs, values, len(self.pairs)).astype(float)
