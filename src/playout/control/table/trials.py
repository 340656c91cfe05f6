"""Playing the learner's policy against the best so far, from the task's own start.

A plan is right only if the state tells all that matters. Elsewhere, learning can get worse.
"""

from dataclasses import dataclass, field

import numpy as np

from playout.control.table.rounds import Rounds
from playout.core.arrays import Floats, Ints
from playout.core.storing import stored
from playout.evaluation.curve import Point, point
from playout.stats.intervals import FEWEST_RETURNS, ReturnRange, standard_errors
from playout.stats.tallies import MEAN

_USUAL_RANGE = 8
"""Standard deviations that the returns span, where none of them is rare and extreme."""


@stored("trials", 1, "best", "leads", "curve", "episodes", "held_at", "deviation", "time_outs")
@dataclass
class Trials:
    best: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    leads: bool = False
    """Whether that was clearly ahead of the policy in the last trial."""
    curve: list[Point] = field(default_factory=list)
    episodes: int = 0
    held_at: int = 0
    """The steps that had been played by the last trial."""
    deviation: float = 0.0
    """Of the policy's returns, as far as rare ones do not swell it."""
    time_outs: float = 0.0
    """How often, per step, the policy runs out of time."""

    def hold(self, rounds: Rounds, policy: Ints, steps: int | None, width: float) -> ReturnRange:
        """Play so many steps, or else the rest of the budget. Give the policy's returns' range.

        A short trial may miss a rare reward, and so allows for the `width` of the run's rewards.
        """
        best, limit, task = extended(self.best, policy), rounds.limit, rounds.task_limit
        found = rounds.trial([policy] if np.array_equal(best, policy) else [policy, best], steps)
        self.held_at, own, cell = rounds.played.counts.work, found.each[0], found.cells[0, 0]
        self.episodes += sum(counts.episodes for counts in found.each)
        if not own.episodes:
            return ReturnRange()
        has_value = rounds.options.average or task.kind != "safety" or not own.capped
        reached = point(rounds.played.counts, cell, has_value)
        for figure in ("mean", "stderr") if rounds.options.average else ():
            reached[figure] = reached[figure] and reached[figure] / limit.steps
        self.curve.append(reached)
        self.time_outs = (own.cut if limit.steps == task.horizon else own.stopped) / own.steps
        if has_value:
            self.deviation = _deviation(cell, found.spans[0]) or self.deviation
        if len(found.each) > 1 and not has_value and not found.each[1].capped:
            self.best, self.leads = best, True
        elif len(found.each) > 1 and found.cells[1, 0, MEAN] > 0:
            self.best, self.leads = best, found.beats(1, 0, width)
        else:
            self.best, self.leads = policy, False
        return found.spans[0]


def extended(actions: Ints, longer: Ints) -> Ints:
    """Fill in the actions of the states that were found after a policy was made."""
    return np.append(actions, longer[len(actions) :])


def _deviation(cell: Floats, span: ReturnRange) -> float:
    """Where rare returns make up the variance, that over the range is their effect on the mean.

    If all the returns are equal, their size stands in.
    """
    error, count = standard_errors(cell)
    if count < FEWEST_RETURNS:
        return 0.0
    if span.is_point:
        return float(abs(cell[MEAN]))
    spread = float(error * np.sqrt(count))
    return spread * min(1.0, _USUAL_RANGE * spread / (span.high - span.low))
