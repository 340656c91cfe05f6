"""What the learners that play candidates keep alike."""

import math
from dataclasses import replace

from playout.control.candidates.objective import Objective
from playout.control.learner import Budget, Learner
from playout.evaluation.curve import Point
from playout.results.values import Estimate
from playout.stats.paired import margin
from playout.stats.racing import BLOCKS, Race

KEPT = ("spending", "curve", "stopped", "scorings", "misled")


class CandidateLearner(Learner):
    def __init__(self, objective: Objective) -> None:
        self._objective, self.spending = objective, objective.spending
        self.curve: list[Point] = []
        self.stopped: str | None = None
        self.scorings = 0
        self.misled = False
        """Whether its runs have proved too short for a long-run average."""

    @property
    def objective(self) -> Objective:
        # A checkpoint replaces both of these.
        return replace(self._objective, spending=self.spending, inherited=self.inherited.counts)

    @property
    def budget(self) -> Budget:
        return self.objective.budget

    @property
    def finished(self) -> bool:
        return self.stopped is not None

    def add_point(self, race: Race, candidate: int) -> None:
        counts = self.spending.counts
        figures = {"mean": race.mean(candidate), "stderr": race.error(candidate)}
        self.curve.append({"episodes": counts.episodes, "steps": counts.steps, **figures})

    def differs_from(self, value: Estimate, allowed: float) -> bool:
        """Say whether a fresh value is clearly not that of the curve's last point."""
        last = self.curve[-1]
        noise = float(margin(math.hypot(last["stderr"], value.stderr or 0), BLOCKS))
        return value.mean is None or abs(value.mean - last["mean"]) > noise + allowed
