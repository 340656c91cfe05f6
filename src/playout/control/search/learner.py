"""Policy search: restarts of CMA-ES race each other, and the best goes on alone.

Each time the run has grown by half, a trial on fresh episodes sets the restarts against the best
network so far, drops the worse ones, and measures what the later half of the run has gained.
"""

from typing import Any

import numpy as np

from playout.control.candidates.evolution import FEWEST_EPISODES
from playout.control.candidates.learner import KEPT, CandidateLearner
from playout.control.candidates.objective import Objective
from playout.control.learner import BUDGET, SETTLED, Outcome
from playout.control.search.restarts import FEWEST_PAIRS, FIRST_CUT, Restart, Restarting
from playout.control.search.task import Network, Task
from playout.core.labels import Label
from playout.core.storing import Schema
from playout.notes import search as notes
from playout.notes.base import Note
from playout.policies.base import Policy
from playout.results.answer import Answer
from playout.run.snapshot import Snapshot
from playout.sources.base import Source

_FIRST_TRIAL, _LAST_TRIAL, _TRIAL_GROWTH = 0.01, 0.93, 1.5
_TRIAL_SHARE = 0.1
"""Of what has been played since the trial before."""
_CUT_BY = 2.5
"""From the first cut on, each trial divides the restarts by this."""
_TOLERANCE, _NEAR_ZERO = 0.002, 1e-4
"""The default, as a share of the value, or of its lead over random play if that is less."""
_LARGE_GAIN, _UNKNOWN_GAIN = 5, 50
"""In tolerances: a late gain that makes the verdict weak, and a margin on it that does."""
_OFTEN_CUT = 0.02
_FIRST_RUN, _USUAL_RUN = 250, 2000
"""For a long-run average, runs double from the first of these lengths as the restarts drop out."""
_EPISODES_TO_GO_ON = 640
"""Episodes are made longer only if the budget then has room for this many."""


class SearchLearner(CandidateLearner):
    kept = Schema.of(
        "search learner",
        2,
        *KEPT,
        *("restarts", "champions", "episodes", "next_trial", "random_value", "constant_value"),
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
        self.episodes, self.next_trial = FEWEST_EPISODES, _FIRST_TRIAL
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
        objective = self.objective
        restarting = Restarting(objective, self._task)
        if not self.restarts:
            if objective.options.average:
                self.spending.length = _FIRST_RUN
            self.random_value = self.constant_value = self._value(self._task.random())
            if self._constant:
                self.constant_value = self._value(self._task.playing(self._constant))
            kept = self.inherited.best
            start = self._task.playing(kept) if kept else self._start
            self.restarts, champion = restarting.first(start, self._constant)
            self.champions = [champion]
        elif self._is_spent(objective):
            self._finish(restarting, SETTLED if self._trial(restarting) else BUDGET)
        elif objective.progress < self.next_trial or not self.restarts[0].generations:
            self.episodes = restarting.advance(self.restarts, self.episodes)
        elif self._trial(restarting):
            self._finish(restarting, SETTLED)

    def _value(self, policy: Policy) -> float:
        objective = self.objective
        return float(objective.play([policy], objective.few(16), "baseline").returns.means[0])

    def _is_spent(self, objective: Objective) -> bool:
        """Leave room for another generation and two trials."""
        generation = 2 * FEWEST_PAIRS * FEWEST_EPISODES * len(self.restarts)
        needed = generation + 2 * (3 * len(self.restarts) + 2) * 2 + objective.few(32)
        progress = objective.progress
        return progress >= _LAST_TRIAL or objective.episodes_for(1 - progress) < needed

    def _trial(self, restarting: Restarting) -> bool:
        """Choose the champion, deal with the restarts, and say whether the search has settled."""
        objective, restarts = restarting.objective, self.restarts
        own = [network for restart in restarts for network in restart.entrants]
        entrants, progress = [*own, self.champions[-1], self.champions[0]], objective.progress
        share = _TRIAL_SHARE * progress * (1 - 1 / _TRIAL_GROWTH)
        episodes = max(objective.few(8 * len(entrants)), objective.episodes_for(share))
        episodes = max(2, episodes // len(entrants))
        race, scores = objective.trial(list(map(self._task.playing, entrants)), episodes)
        means, since = scores.returns.means, race.standings(len(entrants) - 1)
        best = int(means[:-1].argmax())
        if len(restarts) == 1 and means[best] - means[0] < race.standings(0).errors[best]:
            best = 0  # The average of the means is the likeliest to be best.
        self.gain = [-since.gaps[best], since.errors[best], since.margins[best]]
        may_settle = len(restarts) == 1 and len(self.champions) > 1 and progress > 2 * FIRST_CUT
        self.champions = [self.champions[-1], entrants[best]]
        self.add_point(race, best)

        beats_random = means[best] > self.random_value
        order = np.argsort(-means[: len(own)].reshape(len(restarts), -1).max(axis=1), kind="stable")
        self.restarts = [restarts[place] for place in order]
        self.next_trial = _TRIAL_GROWTH * objective.progress
        if progress >= FIRST_CUT:
            del self.restarts[max(1, round(len(restarts) / _CUT_BY)) :]
        else:
            self.next_trial = min(self.next_trial, max(FIRST_CUT, 1.01 * objective.progress))
            if beats_random and len(restarts) > 1:
                self.restarts = restarting.renewed(self.restarts, entrants[best])

        if objective.options.average:
            if progress >= FIRST_CUT and objective.length < _USUAL_RUN:
                self._lengthen(objective, 2)
        elif scores.capped[best] > _OFTEN_CUT * episodes and self._lengthen(objective, 2):
            return False
        unmoved = (2 * since.errors - since.gaps).max() <= self._tolerance
        return bool(may_settle and unmoved and beats_random)

    def _lengthen(self, objective: Objective, times: int) -> bool:
        """Let episodes run longer, if the task and the budget allow."""
        left = min(
            objective.episodes_for(1 - objective.progress), objective.steps // objective.length
        )
        if not objective.can_lengthen or left < times * _EPISODES_TO_GO_ON:
            return False
        self.spending.length, self.episodes = times * objective.length, self.episodes / times
        return True

    def _finish(self, restarting: Restarting, stopped: str) -> None:
        """Measure the champion afresh, since the trial that chose it flatters it."""
        objective, network = restarting.objective, self._task.playing(self.champions[-1])
        episodes = max(objective.few(32), objective.episodes_for(0.01 * min(objective.progress, 1)))
        self.add_point(objective.trial([network], episodes)[0], 0)
        if len(self._task.states.columns) == 2:
            states = np.nan_to_num(restarting.observed(network).states)
            self.extent = [states.min(axis=0).tolist(), states.max(axis=0).tolist()]
        self.stopped = stopped

    def reconsider(self, scored: Answer) -> bool:
        """Go on with longer runs, if those so far were too short to show the long run."""
        objective = self.objective
        if objective.options.average:
            self.misled = self.differs_from(scored.value, _LARGE_GAIN * self._tolerance)
        if not (self.misled and self._lengthen(objective, 4)):
            return False
        self.stopped, self.scorings, self.champions = None, self.scorings + 1, self.champions[-1:]
        return True

    def outcome(self) -> Outcome | None:
        if not self.champions:
            return None
        diagnostics: dict[str, Any] = {"stopped": self.stopped, "extent": self.extent}
        if self.stopped:
            diagnostics |= {"tolerance": self._tolerance, "late_gain": float(self.gain[0])}
        said, policy = self._notes() if self.stopped else [], self._task.playing(self.champions[-1])
        return Outcome(policy, self.spending.counts, self.curve, said, diagnostics)

    def _notes(self) -> list[Note]:
        objective, (gain, error, margin), tolerance = self.objective, self.gain, self._tolerance
        said: list[Note] = [notes.Levelled(self.stopped == SETTLED)]
        if self.stopped == BUDGET and gain - error > _LARGE_GAIN * tolerance:
            said = [notes.StillImproving(gain)]
        elif self.stopped == BUDGET and gain + margin > _UNKNOWN_GAIN * tolerance:
            said = [notes.MayBeImproving()]
        if self.misled:
            said.append(notes.ShortRunsMisled(objective.length))
        return said

    @property
    def _tolerance(self) -> float:
        value: float = self.curve[-1]["mean"]
        least = _NEAR_ZERO * abs(value - max(self.random_value, self.constant_value))
        size = min(max(abs(value), least), abs(value - self.random_value))
        return self._objective.options.tolerance or _TOLERANCE * size
