"""What the learners of networks do alike: trials on fresh episodes, and the best network so far."""

from typing import Any, ClassVar

import numpy as np

from playout.control.candidates.learner import LARGE_LOSS, TOLERANCE, CandidateLearner
from playout.control.candidates.objective import Objective
from playout.control.learner import BUDGET, SETTLED, Outcome
from playout.control.search.observations import Observed, observe
from playout.control.search.task import Task
from playout.core.labels import Label
from playout.notes import search as notes
from playout.notes.base import Note
from playout.policies.base import Policy
from playout.policies.network import Network
from playout.run.jobs import stream
from playout.run.snapshot import Snapshot
from playout.sources.base import Source
from playout.sources.probe import PROBE_STEPS
from playout.stats.racing import Race

CHAMPIONS = ("champions", "next_trial", "random_value", "constant_value", "gain", "extent")
TRIAL_SHARE = 1 / 30
"""A trial takes this share of what has been played."""
_UNKNOWN_GAIN = 50
"""In tolerances: the verdict is weak if the later half of the run may have gained so much."""


class NetworkLearner(CandidateLearner):
    method: ClassVar[str]

    def __init__(
        self, objective: Objective, task: Task, start: Policy | None, constant: Label | None
    ) -> None:
        """`constant` is the best single action, if that is known."""
        super().__init__(objective)
        self._task, self._start = task, start
        self._constant = None if constant is None else task.constant(constant)
        self.champions: list[Network] = []
        """The best network after each of the last two trials."""
        self.next_trial = TRIAL_SHARE / 2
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

    def _observed(self, policy: Policy, epsilon: float = 0.0) -> Observed:
        runner, steps = self.objective.arena.runner, PROBE_STEPS
        seed = stream(self.objective.seed, 3)
        if runner.timer and not runner.source.engine.threaded:
            steps = min(max(runner.timer.affordable(TRIAL_SHARE), PROBE_STEPS // 100), steps)
        return observe(runner.source, policy, seed, steps, self.objective.length, epsilon)

    def _measure_simple(self) -> Policy | None:
        """Measure random play and the constant action, and give any policy to start from."""
        objective, task, kept = self.objective, self._task, self.inherited.best
        values = objective.play(self._simple, objective.few(16), "baseline").returns.means.tolist()
        self.random_value, self.constant_value = values[0], values[-1]
        return task.playing(kept) if kept else self._start

    @property
    def _simple(self) -> list[Policy]:
        task = self._task
        return [task.random(), *([task.playing(self._constant)] if self._constant else [])]

    def _race(self, networks: list[Network]) -> tuple[Race, bool]:
        """Play a trial's fresh episodes, and say whether the length cut any of the best's."""
        objective, count = self.objective, len(networks)
        share = TRIAL_SHARE * min(objective.progress, 1)
        episodes = max(objective.few(max(8 * count, 32)), objective.episodes_for(share)) // count
        scores = objective.play(list(map(self._task.playing, networks)), max(2, episodes), "trial")
        race = Race.of(scores.returns, (1 - objective.options.confidence) / 2)
        return race, bool(scores.capped[scores.returns.means.argmax()])

    def _crown(self, entrants: list[Network], race: Race, best: int) -> None:
        """The last entrant is the earlier of the champions."""
        since = race.standings(len(entrants) - 1)
        self.gain = [-since.gaps[best], since.errors[best], since.margins[best]]
        self.champions = [self.champions[-1], entrants[best]]
        self.add_point(race, best)

    @property
    def is_perfect(self) -> bool:
        """Whether the champion earns the most that the task is known to allow."""
        known = self.objective.arena.runner.return_range
        return known is not None and self.curve[-1]["mean"] + self._tolerance >= known[1]

    def is_clearly_beaten_by(self, other: "NetworkLearner") -> bool:
        """Play the two champions on the same fresh episodes, and keep no account of that."""
        objective, pair = self.objective.aside(), (other.champions[-1], self.champions[-1])
        episodes = max(objective.few(16), other.objective.episodes_for(TRIAL_SHARE))
        scores = objective.play(list(map(self._task.playing, pair)), episodes, "choice")
        behind = Race.of(scores.returns, (1 - objective.options.confidence) / 2).standings(0)
        return bool(behind.gaps[1] - behind.errors[1] > LARGE_LOSS * self._tolerance)

    def _finish(self, stopped: str) -> None:
        """Measure the champion afresh, since the trial that chose it flatters it."""
        self.add_point(self._race(self.champions[-1:])[0], 0)
        if len(self._task.states.columns) == 2:
            states = np.nan_to_num(self._observed(self._task.playing(self.champions[-1])).states)
            self.extent = [states.min(axis=0).tolist(), states.max(axis=0).tolist()]
        self.stopped = stopped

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
        may_gain = self.stopped == BUDGET and not self.is_perfect
        if may_gain and gain - error > LARGE_LOSS * tolerance:
            said = [notes.StillImproving(gain)]
        elif may_gain and gain + margin > _UNKNOWN_GAIN * tolerance:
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
