"""What the learners that play candidates keep alike."""

import math
from dataclasses import replace

from playout.control.candidates.evolution import FEWEST_EPISODES
from playout.control.candidates.objective import Objective, cost
from playout.control.learner import Budget, Learner
from playout.evaluation.curve import Point
from playout.results.values import Estimate
from playout.stats.paired import margin
from playout.stats.racing import BLOCKS, Race

KEPT = ("spending", "curve", "episodes", "stopped", "scorings", "misled")
TOLERANCE = 0.002
"""The default, as a share of the best candidate's value."""
LARGE_LOSS = 5
"""In tolerances: how much better another candidate may be before the verdict is weak."""
LONGER = 4
"""Episodes that prove too short are made this many times as long."""


class CandidateLearner(Learner):
    def __init__(self, objective: Objective) -> None:
        self.objective, self.spending = objective, objective.spending
        self.curve: list[Point] = []
        self.episodes = FEWEST_EPISODES
        """For each sample of the next generation of CMA-ES."""
        self.stopped: str | None = None
        self.scorings = 0
        self.misled = False
        """Whether its runs have proved too short for a long-run average."""

    @property
    def budget(self) -> Budget:
        counts, episodes = self.spending.counts, self.objective.options.episodes
        if episodes:
            return Budget(episodes, counts.episodes)
        return Budget(self.objective.steps, cost(counts), "steps at most")

    def allow(self, total: int) -> None:
        self.spending.allowed = total

    @property
    def finished(self) -> bool:
        return self.stopped is not None

    def prepare(self) -> None:
        inherited = self.inherited.counts
        self.objective = replace(self.objective, spending=self.spending, inherited=inherited)

    def add_point(self, race: Race, candidate: int) -> None:
        counts, mean = self.spending.counts, float(race.means[candidate])
        (error,) = race.errors(slice(candidate, candidate + 1)).tolist()
        figures = {"mean": mean, "stderr": error if math.isfinite(error) else 0.0}
        self.curve.append({"episodes": counts.episodes, "steps": counts.steps, **figures})

    def differs_from(self, value: Estimate, tolerance: float) -> bool:
        """Say whether a fresh value is clearly far from that of the curve's last point."""
        last = self.curve[-1]
        noise = float(margin(math.hypot(last["stderr"], value.stderr or 0), BLOCKS))
        return value.mean is None or abs(value.mean - last["mean"]) > noise + LARGE_LOSS * tolerance
