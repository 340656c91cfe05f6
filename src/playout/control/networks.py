"""Learning a network, by search, by gradient, or by whichever of the two does better in a trial."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from playout.control.arena import Arena
from playout.control.candidates.objective import Objective, cost
from playout.control.gradient.learner import GradientLearner
from playout.control.learner import SETTLED, Learner, train
from playout.control.scoring import Learned, cut_short, train_and_score
from playout.control.search.champions import NetworkLearner
from playout.control.search.learner import RESTART_EPISODES, SearchLearner
from playout.control.search.task import Task
from playout.core.errors import SimulatorError
from playout.core.labels import Label
from playout.notes.search import Chosen
from playout.options.verbs import AUTO, GRADIENT, SEARCH
from playout.policies.base import Policy
from playout.run.jobs import stream
from playout.run.snapshot import Snapshot
from playout.sources.base import Engine
from playout.sources.probe import PROBE_STEPS

_TRIAL = 0.12
"""Of --time or --episodes, for each method."""


class _Share(NamedTuple):
    """With no budget given, gradient's trial has a share of the steps that search took."""

    of_search: float
    least_steps: int


_COMPILED, _STEPPED = _Share(1 / 100, 200_000), _Share(1 / 5, 20_000)


@dataclass
class NetworkLearning:
    arena: Arena
    seed: int
    engine: Engine
    task: Task
    constant: Label | None
    """The best single action, if that is known."""
    baselines: Callable[[], Mapping[str, Policy]]
    _begun: list[NetworkLearner] = field(default_factory=list)

    def by(self, method: str, start: Policy | None) -> Learned:
        episodes, timer = self.arena.options.episodes, self.arena.runner.timer
        is_small = episodes and _TRIAL * episodes < RESTART_EPISODES
        if method != AUTO or is_small or (timer and timer.affordable(_TRIAL) < PROBE_STEPS):
            learner = self._learner(SEARCH if method == AUTO else method, start, episodes)
            return self._named(self._scored(learner), learner)
        try:
            learner = self._winner(start)
        except BaseException as error:
            search = self._begun[0]
            return self._named(cut_short(search, self.arena, self.seed, error), search)
        found = self._named(self._scored(learner), learner)
        if len(self._begun) == 1:
            return found
        return found._replace(answer=found.answer.adding([Chosen(learner.method)]))

    def _winner(self, start: Policy | None) -> NetworkLearner:
        """Give the search if it has nothing more to do; or else a learner that goes on."""
        arena, options = self.arena, self.arena.options
        each = options.episodes and int(_TRIAL * options.episodes)
        search = self._learner(SEARCH, start, each)
        train(search, arena.runner, arena.bar, "Trying search", _TRIAL)
        if search.is_perfect:
            return search
        share = _COMPILED if self.engine.threaded else _STEPPED
        steps = max(int(share.of_search * cost(search.spending.counts)), share.least_steps)
        gradient = self._learner(GRADIENT, start, each, steps)
        winner = search
        with contextlib.suppress(SimulatorError):  # It may fail where no better policy goes.
            train(gradient, arena.runner, arena.bar, "Trying gradient", _TRIAL / (1 - _TRIAL))
            winner = gradient if search.is_clearly_beaten_by(gradient) else search
        if winner is search and not options.time and (search.stopped == SETTLED or not each):
            return search
        spent = sum(one.spending.counts.episodes for one in self._begun)
        best = self.task.playing(winner.champions[-1])
        learner = self._learner(winner.method, best, options.episodes and options.episodes - spent)
        learner.champions = [best.network]  # An interrupt then finds a policy at once.
        return learner

    def _learner(
        self, method: str, start: Policy | None, episodes: int | None, steps: int | None = None
    ) -> NetworkLearner:
        arena = replace(self.arena, options=replace(self.arena.options, episodes=episodes))
        seed = stream(self.seed, 9, len(self._begun)) if self._begun else self.seed
        objective = Objective(arena, seed, self.engine, steps or self.task.most_steps)
        kind = SearchLearner if method == SEARCH else GradientLearner
        self._begun.append(kind(objective, self.task, start, self.constant))
        return self._begun[-1]

    def _scored(self, learner: Learner) -> Learned:
        return train_and_score(learner, self.arena, self.seed, self.baselines)

    def _named(self, found: Learned, learner: NetworkLearner) -> Learned:
        """Name the method, and count the other learners' play. The curve is that method's."""
        whole, answer = Snapshot(), found.answer
        for one in self._begun:
            own = one.inherited.followed_by(one.snapshot())
            curve = own.curve if one.method == learner.method else []
            whole = whole.followed_by(Snapshot(own.counts, curve))
        answer = answer.counting(whole.counts.episodes, whole.counts.steps, answer.truncated)
        answer = replace(answer, curve=whole.curve).adding([], {"network": learner.method})
        return found._replace(answer=answer, outcome=replace(found.outcome, counts=whole.counts))
