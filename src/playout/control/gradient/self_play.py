"""Policy gradient on a game. Each seat's turns in a game are an episode of their own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from playout.control.candidates.objective import Objective
from playout.control.gradient.learner import Columns, GradientLearner
from playout.control.gradient.updates import Settings
from playout.control.learner import Outcome
from playout.control.search.task import Task
from playout.core.episodes import SEAT, Episodes, reward_of
from playout.policies.base import Policy
from playout.policies.lineup import Lineup
from playout.policies.network import Network, NetworkPolicy
from playout.simulators.simulator import Simulator
from playout.sources.base import Source

_MORE_ENTROPY, _LEAST_ENTROPY, _RECENCY = 4.5, 0.03, 3
"""Where something is hidden, the networks go round in circles. So randomness is paid for, as by
Sokota et al. (arXiv:2206.05825), and the result is their mean (Shamir and Zhang, 2013)."""


class SelfPlayLearner(GradientLearner):
    """It plays every seat; or with a `rival`, one seat after another against that.

    Against a moving opponent no trial can name a best network, so the result is the latest.
    """

    def __init__(
        self, objective: Objective, task: Task, game: Simulator, rival: Policy | None = None
    ) -> None:
        super().__init__(objective, task, rival, None)
        self._game, self._rival = game, rival
        self._is_random = game.observe is not None and rival is None

    def _for_round(self, playing: NetworkPolicy) -> tuple[Policy, Callable[[Episodes], Columns]]:
        if self._rival is None:
            return playing, partial(by_seat, range(self._game.players))
        seat = self.rounds % self._game.players
        return Lineup.of(playing, seat, self._rival, self._game.turn), partial(by_seat, [seat])

    def _scheduled(self) -> Settings:
        settings = super()._scheduled()
        if not self._is_random:
            return settings
        return settings._replace(entropy=_MORE_ENTROPY * settings.entropy + _LEAST_ENTROPY)

    def _trial(self) -> None:
        """Take the latest network into the mean, in which later ones count for more."""
        latest, mean = self._network(), self.champions[-1].weights
        share = _RECENCY / (_RECENCY + self.rounds) if self._is_random else 1
        self.champions = [replace(latest, weights=mean + share * (latest.weights - mean))]
        self.next_trial = self.rounds

    def _finish(self, stopped: str) -> None:
        self.stopped = stopped

    def outcome(self) -> Outcome | None:
        if not self.champions:
            return None
        return Outcome(self.policy, self.spending.counts, stopped=self.stopped)

    @property
    def policy(self) -> Policy:
        return self._playing(self.champions[-1])

    def outcome_of(self, best: Network, source: Source) -> Outcome:
        return Outcome(self._playing(best))

    def _playing(self, network: Network) -> Policy:
        noise = float(self._is_random and network.architecture.scores)
        return replace(self._task.playing(network), noise=noise, name="learned")


def by_seat(seats: Sequence[int], batch: Episodes) -> Columns:
    """Give these seats' turns, each with all that its seat was paid up to its next."""
    whole, parts = Columns.of(batch), []
    games = np.repeat(np.arange(len(batch)), whole.lengths)
    for seat in seats:
        rows = np.flatnonzero(batch.measures[SEAT] == seat)
        paid = np.append(0, batch.measures[reward_of(seat)].cumsum())
        until = np.minimum(np.append(rows, len(games))[1:], batch.bounds[games[rows] + 1])
        played, lengths = np.unique(games[rows], return_counts=True)
        steps = whole.observations[rows], whole.actions[rows], whole.masks[rows]
        parts.append((*steps, paid[until] - paid[rows], lengths, whole.endings[played]))
    return Columns(*map(np.concatenate, zip(*parts, strict=True)))
