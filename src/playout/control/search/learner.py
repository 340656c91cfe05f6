"""Policy search: restarts of CMA-ES race each other, and the best goes on alone.

Each time the run has grown by half, a trial on fresh episodes sets the restarts against the best
network so far, drops the worse ones, and measures what the later half of the run has gained.
"""

import numpy as np

from playout.control.candidates.evolution import FEWEST_EPISODES
from playout.control.candidates.learner import KEPT, LONGER
from playout.control.learner import BUDGET, SETTLED, TRIAL_GROWTH
from playout.control.search.champions import CHAMPIONS, TRIAL_SHARE, NetworkLearner
from playout.control.search.restarts import (
    FEWEST_PAIRS,
    FIRST_CUT,
    RESTART_EPISODES,
    Restart,
    Restarting,
)
from playout.core.storing import Schema
from playout.options.verbs import SEARCH
from playout.results.answer import Answer

_CUT_BY = 2.5
"""From the first cut on, each trial divides the restarts by this."""
_FIRST_RUN, _LAST_RUN = 250, 2000
"""For a long-run average, runs double between these lengths as the restarts drop out."""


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
            self.episodes = self._restarting.advance(self.restarts, self.episodes)
        elif self._trial():
            self._finish(SETTLED)

    @property
    def _restarting(self) -> Restarting:
        return Restarting(self.objective, self._task, self.observed)

    def _begin(self) -> None:
        if self.objective.options.average:
            self.spending.length = _FIRST_RUN
        start = self._measure_simple()
        known = self._simple[-1] if start is None else start
        self.restarts = self._restarting.first(known, is_given=start is not None)
        self.champions = self.restarts[0].entrants[:1]

    def _is_spent(self) -> bool:
        """Leave room for another generation and two trials."""
        objective, restarts = self.objective, len(self.restarts)
        generation = 2 * FEWEST_PAIRS * FEWEST_EPISODES * restarts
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
        may_settle = len(restarts) == 1 and len(self.champions) > 1 and progress > 2 * FIRST_CUT
        self._crown(entrants, race, best)

        self.next_trial = TRIAL_GROWTH * objective.progress
        if progress >= FIRST_CUT:
            each = gains[: len(own)].reshape(len(restarts), -1).max(axis=1)
            kept = np.argsort(-each, kind="stable")[: max(1, round(len(restarts) / _CUT_BY))]
            self.restarts = [restarts[place] for place in kept]
        if objective.options.average:
            if progress >= FIRST_CUT and objective.length < _LAST_RUN:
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
