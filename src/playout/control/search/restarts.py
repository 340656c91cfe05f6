"""The restarts of a search: where they begin, and their generations."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from playout.control.candidates.evolution import FEWEST_EPISODES, evolve
from playout.control.candidates.objective import Objective
from playout.control.search.observations import Observed, observe
from playout.control.search.task import Network, Task, fresh_weights
from playout.core.arrays import Floats
from playout.core.storing import stored
from playout.policies.base import Policy
from playout.policies.network import Architecture, NetworkPolicy
from playout.run.jobs import stream
from playout.stats.cma import Cma

FIRST_CUT = 0.12
"""The share of the budget after which restarts begin to drop out."""
FEWEST_PAIRS = 4

_MOST_RESTARTS, _FIRST_GENERATIONS = 16, 30
"""There are as many restarts as can have that many generations before the first cut."""
_FROM_NOTHING, _NEAR = (0.6, 0.2), (0.05, 0.15)
"""The step sizes of restarts from nothing, and of those from an imitation."""
_WIDEST = 10.0
"""Steps grow to at most this many times their first size."""
_PAIRS, _NOISY = 16, 8
"""A generation has that many mirrored pairs, until each sample needs this many episodes."""
_LEAST_GENERATIONS = 200
"""A generation takes at most one part in this many of the budget."""
_AVERAGED_SHARE = 0.2
_OBSERVED_STEPS, _OBSERVED_LENGTH, _EPSILON = 1500, 500, 0.1
_MISFIT = 3.0
"""Inputs are standardised anew if their spread has changed by this factor."""


@stored("restart", 1, "architecture", "cma", "best", "averaged", "generations", "on_plateau")
@dataclass
class Restart:
    architecture: Architecture
    cma: Cma
    best: Floats
    """The sample that did best in the last generation."""
    averaged: Floats
    """Of the means of the last generations, which smooths out their noise."""
    generations: int = 0
    on_plateau: bool = False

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

    def advance(self, best: Floats, on_plateau: bool) -> None:
        self.best, self.on_plateau, self.generations = best, on_plateau, self.generations + 1
        rate = min(1.0, 1 / (_AVERAGED_SHARE * self.generations))
        self.averaged = self.averaged + rate * (self.cma.mean - self.averaged)


@dataclass(frozen=True)
class Restarting:
    """Makes and advances restarts. It keeps nothing."""

    objective: Objective
    task: Task

    def first(
        self, start: Policy | None, constant: Network | None
    ) -> tuple[list[Restart], Network]:
        """Give the restarts, and the best network so far.

        Some have their inputs standardised by random play, and the others by better play.
        """
        objective, task, rng = self.objective, self.task, self.objective.rng
        by_chance = task.architectures(self.observed(task.random()))
        best = None if start is not None else self._best_at_random(by_chance, constant)
        leader = start if best is None else task.playing(best)
        assert leader is not None
        own, restarts = self._standardised(leader, by_chance[0].scale), []
        if isinstance(start, NetworkPolicy):
            network, reach = Network(start.architecture, start.weights), self._reach(start)
            restarts = [Restart.at(network, _NEAR[0], reach)]
        elif start is not None:
            restarts = list(itertools.islice(self._near(start, own), len(own)))
        elif best is constant:  # The range may be so wide that no random network is any good.
            restarts = [next(self._near(leader, own[-1:]))]
        cost = _FIRST_GENERATIONS * 2 * _PAIRS * FEWEST_EPISODES
        count = int(np.clip(objective.episodes_for(FIRST_CUT) / cost, len(own), _MOST_RESTARTS))
        plans = itertools.cycle(itertools.product(_FROM_NOTHING, [*own, *by_chance]))
        for sigma, shape in itertools.islice(plans, max(count - len(restarts), start is None)):
            restarts.append(Restart.at(Network(shape, fresh_weights(shape, rng)), sigma))
        return restarts, best or restarts[0].entrants[0]

    def advance(self, restarts: list[Restart], episodes: float) -> float:
        """Play a generation of each, and give the episodes that the next one's samples need."""
        objective = self.objective

        def policy(place: int, weights: Floats) -> Policy:
            return self.task.playing(Network(restarts[place].architecture, weights))

        room = objective.episodes_for(1 / _LEAST_GENERATIONS) / len(restarts)
        # Samples that share episodes share their luck, so under much noise few are better.
        wanted = min(room / (2 * FEWEST_EPISODES), _PAIRS * np.sqrt(_NOISY / episodes))
        pairs = int(np.clip(wanted, FEWEST_PAIRS, _PAIRS))
        # A generation must be worth sharing out among workers.
        latest = objective.spending.latest
        least = 2 * objective.engine.least_chunk_steps * latest.episodes / latest.work
        episodes = max(episodes, least / (2 * pairs * len(restarts)))
        episodes = max(FEWEST_EPISODES, min(episodes, room / (2 * pairs)))
        episodes, found = evolve(objective, [one.cma for one in restarts], policy, pairs, episodes)
        for restart, generation in zip(restarts, found, strict=True):
            restart.advance(generation.best, generation.on_plateau)
        return episodes

    def renewed(self, restarts: list[Restart], champion: Network) -> list[Restart]:
        """Begin anew, near the champion, in place of restarts that are stuck or cannot see it.

        The restarts are given with the best first.
        """
        policy = self.task.playing(champion)
        shapes = self._standardised(policy, champion.architecture.scale)
        kept = restarts[:1] + [one for one in restarts[1:] if not one.on_plateau]
        if not any(one.architecture.suits(shapes[0], _MISFIT) for one in kept):
            del kept[max(1, len(restarts) // 2) :]
        return [*kept, *itertools.islice(self._near(policy, shapes), len(restarts) - len(kept))]

    def observed(self, policy: Policy, epsilon: float = 0.0) -> Observed:
        objective = self.objective
        seed, longest = stream(objective.seed, 3), min(objective.length, _OBSERVED_LENGTH)
        return observe(
            objective.arena.runner.source, policy, seed, _OBSERVED_STEPS, longest, epsilon
        )

    def _best_at_random(self, shapes: list[Architecture], constant: Network | None) -> Network:
        """Give the best of some random networks, or the constant if that is no worse."""
        objective, rng = self.objective, self.objective.rng
        count = min(4 * _PAIRS, 2 + objective.episodes_for(0.02))
        plans = itertools.islice(itertools.cycle(itertools.product(_FROM_NOTHING, shapes)), count)
        tried = [Network(shape, rng.normal(0, sigma, shape.size)) for sigma, shape in plans]
        scores = objective.play(list(map(self.task.playing, tried)), 2, "generation")
        best = tried[scores.returns.means.argmax()]
        if constant is None:
            return best
        episodes = max(objective.few(4), objective.episodes_for(0.001))
        scores = objective.play(list(map(self.task.playing, (constant, best))), episodes, "trial")
        return (constant, best)[scores.returns.means.argmax()]

    def _near(self, policy: Policy, shapes: list[Architecture]) -> Iterator[Restart]:
        """Give as many restarts as are wanted, each from an imitation of a policy."""
        seen, rng = self.observed(policy), self.objective.rng
        for sigma, shape in itertools.cycle(itertools.product(_NEAR, shapes)):
            yield Restart.at(self.task.imitation(shape, seen, rng), sigma, self.task.reach(seen))

    def _reach(self, policy: Policy) -> Floats:
        return self.task.reach(self.observed(policy))

    def _standardised(self, policy: Policy, spare: Floats) -> list[Architecture]:
        """Some random actions show how far the observations move, if they are of a fitting size."""
        epsilon = _EPSILON if (self._reach(policy) == 1).all() else 0.0
        return self.task.architectures(self.observed(policy, epsilon), spare)
