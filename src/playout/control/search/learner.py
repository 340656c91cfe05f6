"""Policy search: restarts of CMA-ES race each other, and the best goes on alone.

Each time the run has grown by half, a trial on fresh episodes sets the restarts against the best
network so far, drops the worse ones, and measures what the later half of the run has gained.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from playout.control.candidates.evolution import FEWEST_EPISODES, evolve
from playout.control.candidates.learner import KEPT, LONGER
from playout.control.learner import BUDGET, SETTLED, TRIAL_GROWTH
from playout.control.search.champions import CHAMPIONS, TRIAL_SHARE, NetworkLearner
from playout.control.search.task import fresh_weights
from playout.core.arrays import Floats
from playout.core.storing import Schema, stored
from playout.options.verbs import SEARCH
from playout.policies.acting import is_listed
from playout.policies.base import Policy
from playout.policies.network import Architecture, Network, NetworkPolicy
from playout.results.answer import Answer
from playout.stats.cma import Cma

_FIRST_CUT = 0.12
"""The share of the budget after which restarts begin to drop out."""
_MOST_RESTARTS, RESTART_EPISODES = 16, 1920
"""A restart needs this many episodes to get going, which is about thirty generations."""
_FROM_NOTHING, _NEAR = (0.6, 0.2), 0.05
"""The step sizes of restarts from nothing, and of one from a policy that is known."""
_WIDEST = 10.0
"""Steps grow to at most this many times their first size."""
_FEWEST_PAIRS, _MOST_PAIRS = 4, 16
_LEAST_GENERATIONS = 200
"""A generation takes at most one part in this many of the budget."""
_AVERAGED_SHARE, _EPSILON = 0.2, 0.1
_CUT_BY = 2.5
"""From the first cut on, each trial divides the restarts by this."""
_FIRST_RUN, _LAST_RUN = 250, 2000
"""For a long-run average, runs double between these lengths as the restarts drop out."""


@stored("restart", 2, "architecture", "cma", "best", "averaged", "generations")
@dataclass
class Restart:
    architecture: Architecture
    cma: Cma
    best: Floats
    """The sample that did best in the last generation."""
    averaged: Floats
    """Of the means of the last generations, which smooths out their noise."""
    generations: int = 0

    @classmethod
    def at(cls, network: Network, sigma: float, reach: Floats | float = 1.0) -> "Restart":
        """`reach` scales the steps of the weights that lead to each amount."""
        shape, weights = network.architecture, network.weights
        steps = np.full(shape.size, sigma)
        if not shape.scores:
            first, second = shape.layers(steps)
            first[:, shape.hidden :] *= reach
            second *= reach
        return cls(shape, Cma(weights, steps, _WIDEST * steps.max()), weights, weights)

    @property
    def entrants(self) -> list[Network]:
        return [Network(self.architecture, w) for w in (self.averaged, self.cma.mean, self.best)]

    def advance(self, best: Floats) -> None:
        self.best, self.generations = best, self.generations + 1
        rate = min(1.0, 1 / (_AVERAGED_SHARE * self.generations))
        self.averaged = self.averaged + rate * (self.cma.mean - self.averaged)


class SearchLearner(NetworkLearner):
    method = SEARCH
    kept = Schema.of("search learner", 4, *KEPT, *CHAMPIONS, "restarts")
    restarts: list[Restart] = []  # noqa: RUF012  It is only ever replaced.

    def step(self) -> None:
        if not self.restarts:
            self._begin()
        elif self._is_spent():
            self._finish(SETTLED if self._trial() else BUDGET)
        elif self.objective.progress < self.next_trial or not self.restarts[0].generations:
            self._advance()
        elif self._trial():
            self._finish(SETTLED)

    def _begin(self) -> None:
        if self.objective.options.average:
            self.spending.length = _FIRST_RUN
        start = self._measure_simple()
        known = self._simple[-1] if start is None else start
        self.restarts = self._first_restarts(known, is_given=start is not None)
        self.champions = self.restarts[0].entrants[:1]

    def _first_restarts(self, known: Policy, is_given: bool) -> list[Restart]:
        """Begin near the best policy that is known, which may be the user's, and from nothing.

        Some have their inputs standardised by its play, and the others by random play.
        """
        objective, task, rng = self.objective, self._task, self.objective.rng
        by_chance, seen = task.architectures(self._observed(task.random())), self._observed(known)
        # Random actions show how far inputs can move. Without them, lost sales end 7% worse.
        varied = self._observed(known, _EPSILON) if is_listed(task.actions) else seen
        own = task.architectures(varied, by_chance[0].scale)
        if is_given and isinstance(known, NetworkPolicy) and known.family is Architecture:
            near = [known.network]
        else:
            near = [task.imitation(shape, seen, rng) for shape in (own if is_given else own[-1:])]
        restarts = [Restart.at(network, _NEAR, task.reach(seen)) for network in near]
        affordable = min(objective.episodes_for(_FIRST_CUT) // RESTART_EPISODES, _MOST_RESTARTS)
        plans = itertools.cycle(itertools.product(_FROM_NOTHING, [*by_chance, *own]))
        count = max(affordable - len(near), 0 if is_given else len(own))
        for sigma, shape in itertools.islice(plans, count):
            restarts.append(Restart.at(Network(shape, fresh_weights(shape, rng)), sigma))
        return restarts

    def _advance(self) -> None:
        """Play a generation of each restart."""
        objective, restarts = self.objective, self.restarts

        def policy(place: int, weights: Floats) -> Policy:
            return self._task.playing(Network(restarts[place].architecture, weights))

        room = objective.episodes_for(1 / _LEAST_GENERATIONS) / len(restarts)
        pairs = int(np.clip(room / (2 * FEWEST_EPISODES), _FEWEST_PAIRS, _MOST_PAIRS))
        # A generation must be worth sharing out among workers.
        latest = objective.spending.latest
        least = 2 * objective.engine.least_chunk_steps * latest.episodes / latest.work
        episodes = max(self.episodes, least / (2 * pairs * len(restarts)))
        episodes = max(FEWEST_EPISODES, min(episodes, room / (2 * pairs)))
        searches = [one.cma for one in restarts]
        self.episodes, found = evolve(objective, searches, policy, pairs, episodes)
        for restart, (samples, means) in zip(restarts, found, strict=True):
            restart.advance(samples[means.argmax()])

    def _is_spent(self) -> bool:
        """Leave room for another generation and two trials."""
        objective, restarts = self.objective, len(self.restarts)
        generation = 2 * _FEWEST_PAIRS * FEWEST_EPISODES * restarts
        needed = generation + 2 * (3 * restarts + 2) * 2 + objective.few(32)
        return objective.episodes_left < max(needed, objective.episodes_for(2 * TRIAL_SHARE))

    def _trial(self) -> bool:
        """Choose the champion, drop the worse restarts, and say whether the search has settled."""
        objective, restarts, progress = self.objective, self.restarts, self.objective.progress
        own = [network for restart in restarts for network in restart.entrants]
        entrants = [*own, self.champions[-1], self.champions[0]]
        race, is_cut = self._race(entrants)
        since = race.standings(len(entrants) - 1)
        gains, best = -since.gaps, int(since.gaps[:-1].argmin())
        if len(restarts) == 1 and gains[best] - gains[0] < race.standings(0).errors[best]:
            best = 0  # The average of the means is the likeliest to be best.
        may_settle = len(restarts) == 1 and len(self.champions) > 1 and progress > 2 * _FIRST_CUT
        self._crown(entrants, race, best)

        self.next_trial = TRIAL_GROWTH * objective.progress
        if progress >= _FIRST_CUT:
            each = gains[: len(own)].reshape(len(restarts), -1).max(axis=1)
            kept = np.argsort(-each, kind="stable")[: max(1, round(len(restarts) / _CUT_BY))]
            self.restarts = [restarts[place] for place in kept]
        if objective.options.average:
            if progress >= _FIRST_CUT and objective.length < _LAST_RUN:
                self._lengthen(2)
        elif is_cut and self._lengthen(2):
            return False
        unmoved = (gains + 2 * since.errors).max() <= self._tolerance
        return bool(may_settle and unmoved and float(race.means[best]) > self.random_value)

    def _lengthen(self, times: int) -> bool:
        if lengthened := self.objective.lengthen(times, RESTART_EPISODES):
            self.episodes /= times
        return lengthened

    def reconsider(self, scored: Answer) -> bool:
        """Go on with longer runs, if those so far were too short to show the long run."""
        if self.objective.options.average:
            self.misled = self.differs_from(scored.value, self._tolerance)
        if not (self.misled and self._lengthen(LONGER)):
            return False
        self.stopped, self.scorings, self.champions = None, self.scorings + 1, self.champions[-1:]
        return True
