"""The restarts of a search: where they begin, and their generations."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from playout.control.candidates.evolution import FEWEST_EPISODES, evolve
from playout.control.candidates.objective import Objective
from playout.control.search.observations import Observed
from playout.control.search.task import Task, fresh_weights
from playout.core.arrays import Floats
from playout.core.storing import stored
from playout.policies.acting import is_listed
from playout.policies.base import Policy
from playout.policies.network import Architecture, Network, NetworkPolicy
from playout.stats.cma import Cma

FIRST_CUT = 0.12
"""The share of the budget after which restarts begin to drop out."""
FEWEST_PAIRS = 4

_MOST_RESTARTS, RESTART_EPISODES = 16, 1920
"""A restart needs this many episodes to get going, which is about thirty generations."""
_FROM_NOTHING, _NEAR = (0.6, 0.2), 0.05
"""The step sizes of restarts from nothing, and of one from a policy that is known."""
_WIDEST = 10.0
"""Steps grow to at most this many times their first size."""
_MOST_PAIRS = 16
_LEAST_GENERATIONS = 200
"""A generation takes at most one part in this many of the budget."""
_AVERAGED_SHARE, _EPSILON = 0.2, 0.1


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


@dataclass(frozen=True)
class Restarting:
    """Makes and advances restarts. It keeps nothing."""

    objective: Objective
    task: Task
    observed: Callable[..., Observed]

    def first(self, known: Policy, is_given: bool) -> list[Restart]:
        """Begin near the best policy that is known, which may be the user's, and from nothing.

        Some have their inputs standardised by its play, and the others by random play.
        """
        objective, task, rng = self.objective, self.task, self.objective.rng
        by_chance, seen = task.architectures(self.observed(task.random())), self.observed(known)
        # Random actions show how far inputs can move. Without them, lost sales end 7% worse.
        varied = self.observed(known, _EPSILON) if is_listed(task.actions) else seen
        own = task.architectures(varied, by_chance[0].scale)
        if is_given and isinstance(known, NetworkPolicy) and known.family is Architecture:
            near = [known.network]
        else:
            near = [task.imitation(shape, seen, rng) for shape in (own if is_given else own[-1:])]
        restarts = [Restart.at(network, _NEAR, task.reach(seen)) for network in near]
        affordable = min(objective.episodes_for(FIRST_CUT) // RESTART_EPISODES, _MOST_RESTARTS)
        plans = itertools.cycle(itertools.product(_FROM_NOTHING, [*by_chance, *own]))
        count = max(affordable - len(near), 0 if is_given else len(own))
        for sigma, shape in itertools.islice(plans, count):
            restarts.append(Restart.at(Network(shape, fresh_weights(shape, rng)), sigma))
        return restarts

    def advance(self, restarts: list[Restart], episodes: float) -> float:
        """Play a generation of each, and give the episodes that the next one's samples need."""
        objective = self.objective

        def policy(place: int, weights: Floats) -> Policy:
            return self.task.playing(Network(restarts[place].architecture, weights))

        room = objective.episodes_for(1 / _LEAST_GENERATIONS) / len(restarts)
        pairs = int(np.clip(room / (2 * FEWEST_EPISODES), FEWEST_PAIRS, _MOST_PAIRS))
        # A generation must be worth sharing out among workers.
        latest = objective.spending.latest
        least = 2 * objective.engine.least_chunk_steps * latest.episodes / latest.work
        episodes = max(episodes, least / (2 * pairs * len(restarts)))
        episodes = max(FEWEST_EPISODES, min(episodes, room / (2 * pairs)))
        episodes, found = evolve(objective, [one.cma for one in restarts], policy, pairs, episodes)
        for restart, (samples, means) in zip(restarts, found, strict=True):
            restart.advance(samples[means.argmax()])
        return episodes
