"""Monte Carlo control (Sutton and Barto, sections 5.3, 5.4 and 5.7).

All three methods are rounds: play with a fixed policy, tally the returns, turn greedy. They
differ in how they explore, and in what weight a return gets. A round of one episode is the book.
"""

from dataclasses import dataclass, replace

import numpy as np

from playout.core.actor import Actor, Rule, uniform
from playout.core.episodes import CUT, Counts, Episodes, Limit
from playout.methods.action_values import ActionValues, Experience
from playout.methods.off_policy import importance_weights
from playout.run.runner import Job, Runner, stream
from playout.sources.base import Play
from playout.stats.returns import RUN_ON, Visits
from playout.stats.tallies import Averaging, weighted_by_pair

EXPLORING_STARTS, EPSILON_GREEDY, OFF_POLICY = METHODS = (
    "exploring-starts",
    "epsilon-greedy",
    "off-policy",
)

_ROUNDS_PER_GROWTH = 50
"""By default a round has one episode for this many played so far."""
_TRIES_TO_END = 8
_LEAST_PATIENCE = 1000


@dataclass(frozen=True)
class Lesson:
    """How to learn."""

    method: str
    episodes: int
    discount: float
    limit: Limit
    averaging: Averaging
    seed: int
    epsilon: float = 0.0
    final_epsilon: float | None = None
    round: int | None = None
    behavior: Rule | None = None
    """Off-policy only: who plays, in place of the ε-greedy policy."""

    def epsilon_at(self, episode: int) -> float:
        """Give ε, which falls geometrically from the first episode to the last."""
        if self.final_epsilon is None:
            return self.epsilon
        progress = episode / max(1, self.episodes - 1)
        return float(self.epsilon * (self.final_epsilon / self.epsilon) ** progress)


class Learner:
    def __init__(self, runner: Runner, lesson: Lesson) -> None:
        self._runner, self.lesson = runner, lesson
        self._labels, self._actions = runner.source.labels, runner.source.action_space.size
        self.actor = Actor(lesson.behavior or uniform(self._actions), self._labels, self._actions)
        self.table = ActionValues(self._actions, lesson.averaging.keep, stream(lesson.seed, 0))
        self.table.cover(len(self._labels))
        self.counts = Counts()
        self._abandoned_steps = 0

    @property
    def abandoned(self) -> int:
        """Episodes that were given up as endless."""
        return self.counts.capped if self.lesson.limit.kind == "safety" else 0

    @property
    def finished(self) -> int:
        return self.counts.episodes - self.abandoned

    def learn(self) -> None:
        """Spend the budget, or stop early if no episode ever ends."""
        lesson = self.lesson
        while self.counts.episodes < lesson.episodes:
            size = lesson.round or 1 + self.counts.episodes // _ROUNDS_PER_GROWTH
            end = min(self.counts.episodes + size, lesson.episodes)
            while lesson.limit.kind == "safety" and not self.finished:
                if self.counts.episodes == min(_TRIES_TO_END, lesson.episodes):
                    return
                self._play(self.counts.episodes + 1)
            self._play(end)
            rows, greedy = self.table.improve()
            if lesson.behavior is None:
                self.actor.assign(rows, greedy)

    def _play(self, end: int) -> None:
        lesson, episodes = self.lesson, range(self.counts.episodes, end)
        how = Play(
            lesson.seed,
            self._limit(len(episodes)),
            lesson.epsilon_at(episodes.start),
            exploring_starts=lesson.method == EXPLORING_STARTS,
            every_visit=lesson.averaging.every_visit,
        )
        job = Job(self.actor, how, lambda batch: self._digest(batch, how))
        for counts, experience in self._runner.run(job, episodes):
            self.counts += counts
            if how.limit.kind == "safety":
                self._abandoned_steps += counts.capped * how.limit.steps
            if self.finished:
                self.table.absorb(experience)

    def _limit(self, episodes: int) -> Limit:
        """Give up sooner on endless episodes the more of them there are, or could be."""
        limit = self.lesson.limit
        if limit.kind != "safety" or not self.finished:
            return limit
        useful = self.counts.steps - self._abandoned_steps
        affordable = (4 * limit.steps + useful) // (self.abandoned + max(1, episodes))
        patience = max(affordable, _LEAST_PATIENCE, 10 * useful // self.finished)
        return replace(limit, steps=min(limit.steps, patience))

    def _digest(self, batch: Episodes, how: Play) -> Experience:
        averaging = self.lesson.averaging
        visits = Visits.of(batch, self.lesson.discount, len(self._labels), self._actions)
        steps_left = batch.bounds[1:][visits.owners] - np.arange(len(batch.states), dtype=float)
        lengths = Averaging(step_size=averaging.step_size).by_pair(visits, steps_left)
        abandoned = None
        if how.limit.kind == "safety" and (batch.endings == CUT).any():
            endless = batch.endings[visits.owners] == CUT
            given_up = replace(visits, owners=np.where(endless, visits.owners, RUN_ON))
            visits = replace(visits, owners=np.where(endless, RUN_ON, visits.owners))
            abandoned = averaging.by_pair(given_up)
        if self.lesson.method != OFF_POLICY:
            return Experience(visits.rows, averaging.by_pair(visits), lengths, abandoned)

        self.table.cover(len(self._labels))
        chances = self.actor.probabilities[batch.states, batch.actions]
        chances = (1 - how.epsilon) * chances + how.epsilon / self._actions
        weights = importance_weights(
            (visits.states, visits.actions, visits.returns, chances, visits.owners),
            batch.bounds,
            batch.window,
            self.table.values[visits.rows],
            self.table.weights[visits.rows],
            self.table.preferences[visits.rows],
        )
        return Experience(visits.rows, weighted_by_pair(visits, weights), lengths, None)
