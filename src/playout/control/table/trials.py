"""Playing the learner's policy against the best so far, from the task's own start.

A plan is right only if the state tells all that matters. Elsewhere, learning can get worse.
"""

from dataclasses import dataclass, field

import numpy as np

from playout.control.table.assessment import Assessment
from playout.control.table.rounds import Rounds
from playout.core.arrays import Floats, Ints, one_hot
from playout.core.storing import stored
from playout.evaluation.curve import Point, point
from playout.stats.intervals import FEWEST_RETURNS, ReturnRange, standard_errors
from playout.stats.tallies import MEAN

_RIVALS = 16
"""A challenge tries so many policies at once."""


@stored(
    "trials",
    1,
    *("best", "leads", "curve", "held_at", "challenged_at"),
    *("doubt", "deviation", "time_outs"),
)
@dataclass
class Trials:
    best: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    leads: bool = False
    """Whether that has clearly beaten the policy, and has been ahead in every trial since."""
    curve: list[Point] = field(default_factory=list)
    held_at: int = 0
    challenged_at: int = 0
    """The steps that had been played by the last trial, and by the last challenge."""
    doubt: float = 0.0
    """A lead that the last challenge made likely, and could not confirm."""
    deviation: float = 0.0
    """Of the policy's returns."""
    time_outs: float = 0.0
    """How often, per step, the policy runs out of time."""

    def hold(self, rounds: Rounds, policy: Ints, steps: int | None, width: float) -> ReturnRange:
        """Play so many steps, or else the rest of the budget. Give the policy's returns' range.

        A short trial may miss a rare reward, and so allows for the `width` of the run's rewards.
        """
        best, limit, task = extended(self.best, policy), rounds.limit, rounds.task_limit
        policies = [policy] if (best == policy).all() else [policy, best]
        found = rounds.trial(policies, steps, is_patient=True)
        self.held_at, own, cell = rounds.played.counts.work, found.each[0], found.cells[0, 0]
        if not own.episodes:
            return ReturnRange()
        has_value = not (rounds.must_end and own.capped)
        if has_value and rounds.must_end:
            rounds.played.needed = max(rounds.played.needed, own.steps / own.episodes)
            if found.counts.capped:  # It was the earlier policy that did not end.
                self.best, self.leads = policy, False
                return found.spans[0]
        reached = point(rounds.played.counts, cell, has_value)
        for figure in ("mean", "stderr") if rounds.options.average else ():
            reached[figure] = reached[figure] and reached[figure] / limit.steps
        self.curve.append(reached)
        self.time_outs = (own.cut if limit.steps == task.horizon else own.stopped) / own.steps
        if has_value:
            self.deviation = _deviation(cell, found.spans[0]) or self.deviation
        if not has_value:
            self.best, self.leads = best, len(policies) > 1
        elif len(policies) > 1 and found.cells[1, 0, MEAN] > 0:
            self.best, self.leads = best, self.leads or found.beats(1, 0, width)
        else:
            self.best, self.leads = policy, False
        return found.spans[0]

    def challenge(self, rounds: Rounds, found: Assessment, steps: int) -> None:
        """Try policies that differ from the best in one state, and take up any that clearly wins.

        Where the state hides something, another action at every visit can gain although it would
        lose at any single one. No plan or check can see that.
        """
        self.challenged_at, self.doubt, legal = rounds.played.counts.work, 0.0, found.model.legal
        best = extended(self.best, found.policy) if self.leads else found.policy
        visits = rounds.played.visitation(len(best))[:, None]
        # Common states come first, and then their close calls.
        odds = visits * legal * (1 + found.sampling_policy)
        while rounds.progress < 1:
            others = (odds * (1 - one_hot(best, legal.shape[1]))).ravel()
            pairs = np.argsort(-others, kind="stable")[: min(_RIVALS, np.count_nonzero(others))]
            states, actions = np.divmod(pairs, legal.shape[1])
            changed = np.where(np.arange(len(best)) == states[:, None], actions[:, None], best)
            leads = rounds.trial([best, *changed], steps, is_patient=False).cells[1:, 0, MEAN]
            if not (leads > 0).any():
                return
            rival = changed[leads.argmax()]
            # Only fresh episodes can vouch for the best of many.
            trial = rounds.trial([best, rival], steps, is_patient=True)
            if rounds.must_end and trial.counts.capped:
                return
            if not trial.beats(1, 0, found.model.reward_width):
                lead = trial.cells[1, 0]
                self.doubt = float(np.fmax(lead[MEAN] - standard_errors(lead)[0], 0))
                return
            self.best = best = rival
            self.leads = True


def extended(actions: Ints, longer: Ints) -> Ints:
    """Fill in the actions of the states that were found after a policy was made."""
    return np.append(actions, longer[len(actions) :])


def _deviation(cell: Floats, span: ReturnRange) -> float:
    """Give the returns' standard deviation. If they are all equal, their size stands in."""
    error, count = standard_errors(cell)
    if count < FEWEST_RETURNS:
        return 0.0
    if span.is_point:
        return float(abs(cell[MEAN]))
    return float(error * np.sqrt(count))
