"""Policy search: restarts of CMA-ES race each other, and the best goes on alone.

Each time the run has grown by half, a trial on fresh episodes sets the restarts against the best
network so far, drops the worse ones, and measures what the later half of the run has gained.
"""

from typing import Any

import numpy as np

from playout.control.candidates.evolution import FEWEST_EPISODES
from playout.control.candidates.learner import KEPT, LARGE_LOSS, LONGER, TOLERANCE, CandidateLearner
from playout.control.candidates.objective import Objective
from playout.control.learner import BUDGET, SETTLED, TRIAL_GROWTH, Outcome
from playout.control.search.restarts import (
    FEWEST_PAIRS,
    FIRST_CUT,
    RESTART_EPISODES,
    Restart,
    Restarting,
)
from playout.control.search.task import Network, Task
from playout.core.labels import Label
from playout.core.storing import Schema
from playout.notes import search as notes
from playout.notes.base import Note
from playout.policies.base import Policy
from playout.results.answer import Answer
from playout.run.snapshot import Snapshot
from playout.sources.base import Source
from playout.stats.racing import Race

_TRIAL_SHARE = 1 / 30
"""A trial takes this share of what has been played."""
_CUT_BY = 2.5
"""From the first cut on, each trial divides the restarts by this."""
_UNKNOWN_GAIN = 50
"""In tolerances: the verdict is weak if the later half of the run may have gained so much."""
_FIRST_RUN, _LAST_RUN = 250, 2000
"""For a long-run average, runs double between these lengths as the restarts drop out."""


class SearchLearner(CandidateLearner):
    kept = Schema.of(
        "search learner",
        3,
        *KEPT,
        *("restarts", "champions", "next_trial", "random_value", "constant_value"),
        *("gain", "extent"),
    )

    def __init__(
        self, objective: Objective, task: Task, start: Policy | None, constant: Label | None
    ) -> None:
        """`constant` is the best single action, if that is known."""
        super().__init__(objective)
        self._task, self._start = task, start
        self._constant = None if constant is None else task.constant(constant)
        self.restarts: list[Restart] = []
        self.champions: list[Network] = []
        """The best network after each of the last two trials."""
        self.next_trial = _TRIAL_SHARE / 2
        self.random_value = self.constant_value = 0.0
        self.gain: list[float] = []
        """Since the earlier of the champions: its mean, standard error and margin."""
        self.extent: list[list[float]] = []
        """Of an observation of two numbers: the least and the greatest that the policy meets."""

    def snapshot(self) -> Snapshot:
        best = self.champions[-1] if self.champions else None
        return Snapshot(self.spending.counts, self.curve, best)

    def outcome_of(self, best: Network, source: Source) -> Outcome:
        return Outcome(self._task.playing(best))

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
        return Restarting(self.objective, self._task)

    def _begin(self) -> None:
        objective, task, kept = self.objective, self._task, self.inherited.best
        if objective.options.average:
            self.spending.length = _FIRST_RUN
        simple = [task.random(), *([task.playing(self._constant)] if self._constant else [])]
        values = objective.play(simple, objective.few(16), "baseline").returns.means.tolist()
        self.random_value, self.constant_value = values[0], values[-1]
        start = task.playing(kept) if kept else self._start
        known = simple[-1] if start is None else start
        self.restarts = self._restarting.first(known, is_given=start is not None)
        self.champions = self.restarts[0].entrants[:1]

    def _is_spent(self) -> bool:
        """Leave room for another generation and two trials."""
        objective, restarts = self.objective, len(self.restarts)
        generation = 2 * FEWEST_PAIRS * FEWEST_EPISODES * restarts
        needed = generation + 2 * (3 * restarts + 2) * 2 + objective.few(32)
        return objective.episodes_left < max(needed, objective.episodes_for(2 * _TRIAL_SHARE))

    def _race(self, networks: list[Network]) -> tuple[Race, bool]:
        """Play a trial's fresh episodes, and say whether the length cut any of the best's."""
        objective, count = self.objective, len(networks)
        share = _TRIAL_SHARE * min(objective.progress, 1)
        episodes = max(objective.few(max(8 * count, 32)), objective.episodes_for(share)) // count
        scores = objective.play(list(map(self._task.playing, networks)), max(2, episodes), "trial")
        race = Race.of(scores.returns, (1 - objective.options.confidence) / 2)
        return race, bool(scores.capped[scores.returns.means.argmax()])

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
        self.gain = [gains[best], since.errors[best], since.margins[best]]
        may_settle = len(restarts) == 1 and len(self.champions) > 1 and progress > 2 * FIRST_CUT
        self.champions = [self.champions[-1], entrants[best]]
        self.add_point(race, best)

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
        return bool(may_settle and unmoved and race.mean(best) > self.random_value)

    def _lengthen(self, times: int) -> bool:
        if lengthened := self.objective.lengthen(times, RESTART_EPISODES):
            self.episodes /= times
        return lengthened

    def _finish(self, stopped: str) -> None:
        """Measure the champion afresh, since the trial that chose it flatters it."""
        self.add_point(self._race(self.champions[-1:])[0], 0)
        if len(self._task.states.columns) == 2:
            seen = self._restarting.observed(self._task.playing(self.champions[-1]))
            states = np.nan_to_num(seen.states)
            self.extent = [states.min(axis=0).tolist(), states.max(axis=0).tolist()]
        self.stopped = stopped

    def reconsider(self, scored: Answer) -> bool:
        """Go on with longer runs, if those so far were too short to show the long run."""
        if self.objective.options.average:
            self.misled = self.differs_from(scored.value, self._tolerance)
        if not (self.misled and self._lengthen(LONGER)):
            return False
        self.stopped, self.scorings, self.champions = None, self.scorings + 1, self.champions[-1:]
        return True

    def outcome(self) -> Outcome | None:
        if not self.champions:
            return None
        policy, counts = self._task.playing(self.champions[-1]), self.spending.counts
        if not self.stopped:
            return Outcome(policy, counts, self.curve)
        diagnostics: dict[str, Any] = {"extent": self.extent, "late_gain": float(self.gain[0])}
        account = counts, self.curve, self._notes(), diagnostics
        return Outcome(policy, *account, stopped=self.stopped, tolerance=self._tolerance)

    def _notes(self) -> list[Note]:
        (gain, error, margin), tolerance = self.gain, self._tolerance
        said: list[Note] = [notes.Levelled(self.stopped == SETTLED)]
        if self.stopped == BUDGET and gain - error > LARGE_LOSS * tolerance:
            said = [notes.StillImproving(gain)]
        elif self.stopped == BUDGET and gain + margin > _UNKNOWN_GAIN * tolerance:
            said = [notes.MayBeImproving()]
        if self.misled:
            said.append(notes.ShortRunsMisled(self.objective.length))
        return said

    @property
    def _tolerance(self) -> float:
        """The default follows the value, or the lead over random play if that is less."""
        value: float = self.curve[-1]["mean"]
        near_zero = TOLERANCE * abs(value - max(self.random_value, self.constant_value))
        size = min(max(abs(value), near_zero), abs(value - self.random_value))
        return self.objective.options.tolerance or TOLERANCE * size
