"""Testing whether the behavior policy's probabilities can be believed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, chdtrc, ndtr

from playout.core.arrays import Floats, Ints
from playout.logs.log import Log
from playout.logs.pairs import Pairs
from playout.notes.base import Note
from playout.notes.logs import BehaviorDrifts, BehaviorRemembers
from playout.offpolicy.history import History
from playout.stats.independence import FALSE_ALARM, Sums, spread_about_mean, summed_p_values

_FEWEST_VISITS_FOR_DRIFT, _FEWEST_VISITS_FOR_MEMORY = 5, 30
_RECENT_STEPS = 200
_DRIFT, _MEMORY = slice(0, 2), slice(2, 6)


@dataclass(frozen=True)
class Contradiction:
    """A state and action whose stated probability does not fit how often it was taken."""

    pair: int
    stated: float
    frequency: float

    @property
    def inflates(self) -> bool:
        """Whether weights come out too large. Ones that are too small only widen the interval."""
        return self.stated < self.frequency


def dependence_notes(log: Log, target: Floats, kind: str) -> Iterator[Note]:
    """Test that one unchanging policy chose each action from the logged state alone.

    Then, in a given state, the action is unrelated to the episode's place in the log and to what
    came before. Each state is tested, and so is a shift that all states share: towards the usual
    action, or towards the target's.
    """
    pairs = log.pairs
    tested = (pairs.visits >= _FEWEST_VISITS_FOR_DRIFT) & (pairs.by_state(np.ones(len(pairs))) > 1)
    if not (tested.any() and log.timed):
        return
    chances = pairs.shares(pairs.counts)
    usualness = chances - pairs.by_state(chances**2)[pairs.states]
    used = tested[pairs.states]
    groups = np.where(used, np.cumsum(used) - 1, -1).astype(np.int32)
    sums = Sums.empty(int(used.sum()), _MEMORY.stop)
    for history in History.through(log):
        part, codes = history.log, pairs.codes[history.rows]
        usual = usualness[codes]
        before = np.append(0, np.cumsum(usual))
        firsts = part.episodes.bounds[:-1]
        covariates = [
            history.order,
            history.by_step(before[firsts] - before[np.maximum(firsts - _RECENT_STEPS, 0)]),
            history.earlier_sum(usual),
            history.previous(part.episodes.actions + 1),
            history.previous(part.episodes.rewards),
            history.lateness,
        ]
        sums.add(groups[codes], usual, covariates)

    states = pairs.states[used]
    directions = chances[used], pairs.at(target)[used]
    drift = _dependence(sums, states, directions, _FEWEST_VISITS_FOR_DRIFT)[_DRIFT]
    if drift.min() < FALSE_ALARM:
        yield BehaviorDrifts(kind)
    memory = _dependence(sums, states, directions, _FEWEST_VISITS_FOR_MEMORY)[_MEMORY]
    if memory.min() < FALSE_ALARM:
        yield BehaviorRemembers(kind)


def _dependence(sums: Sums, states: Ints, directions: tuple[Floats, ...], fewest: int) -> Floats:
    """Give each covariate's smallest p-value. `sums` has a group for each state's every action."""
    _, firsts, home = np.unique(states, return_index=True, return_inverse=True)

    def by_state(values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, firsts, axis=0))

    visits, totals = by_state(sums.counts), by_state(sums.totals)
    spread = spread_about_mean(by_state(sums.squares), totals, visits)
    spread = np.where(visits >= fewest, spread, np.nan)
    gaps = sums.totals - sums.counts * (totals / visits)[home]
    statistics = (visits - 1) * by_state(gaps**2 / sums.counts) / spread
    chances = summed_p_values(statistics, by_state(np.ones_like(sums.counts)) - 1)
    for direction in directions:
        centred = direction[:, None] - (by_state(direction[:, None] * sums.counts) / visits)[home]
        variance = np.nansum(spread * by_state(centred**2 * sums.counts) / (visits - 1), axis=0)
        shift = (by_state(centred * gaps) * np.isfinite(spread)).sum(axis=0)
        chances = np.minimum(chances, chdtrc(1, shift**2 / np.maximum(variance, 1e-12)))
    return chances


def stated_probabilities(pairs: Pairs, log_probabilities: Floats) -> Floats:
    """Give each pair's logged probability where it never varies; NaN elsewhere."""
    lowest, highest = np.full(len(pairs), np.inf), np.full(len(pairs), -np.inf)
    np.minimum.at(lowest, pairs.codes, log_probabilities)
    np.maximum.at(highest, pairs.codes, log_probabilities)
    return np.where(highest - lowest < 1e-6, np.exp(np.minimum(lowest, 0)), np.nan)


def contradiction(pairs: Pairs, log_probabilities: Floats) -> Contradiction | None:
    """Find the stated probability that the log's own frequencies contradict most clearly.

    Whoever played, and however they changed, 1/p summed over an action's uses in a state has the
    number of visits as its mean. Where p never varies, the uses are also binomial.
    """
    taken, visits = pairs.counts, pairs.visits[pairs.states].astype(np.int64)
    inverse = np.exp(np.minimum(-log_probabilities, 100))
    total, squares = (np.bincount(pairs.codes, x) for x in (inverse, inverse**2))
    variance = np.maximum(squares - total, squares - 2 * total + visits)
    too_often = ndtr(-(total - visits) / np.sqrt(np.maximum(variance, 1e-12)))
    stated = stated_probabilities(pairs, log_probabilities)
    # The margin allows for probabilities that were rounded. One of exactly 1 may mean that
    # something unlogged made the choice.
    steady = np.isfinite(stated)
    too_seldom = np.where(steady, bdtr(taken, visits, np.where(steady, stated * 0.99, 0)), 1)
    too_often[total < 1.01 * visits] = 1
    for chances in (too_often, too_seldom):
        worst = int(chances.argmin())
        if chances[worst] * len(pairs) < FALSE_ALARM:
            figures = taken[worst] / total[worst], taken[worst] / visits[worst]
            return Contradiction(worst, *map(float, figures))
    return None
