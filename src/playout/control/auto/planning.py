"""Action values from the counted moves, which are far less noisy than averages of returns.

They are right only if the state tells all that matters. So they steer the search only while they
do as well in trials, and no state is called settled on their word.
"""

import numpy as np

from playout.control.action_values import SAVED, ActionValues
from playout.control.auto import constants as const
from playout.control.auto.training import Training
from playout.control.experience import Experience
from playout.core.arrays import Ints, with_room
from playout.core.storing import stored
from playout.stats.tallies import MEAN, SQUARES, VISITS, WEIGHT, WEIGHT2


@stored("planned values", 1, **SAVED, values="_values", planned="_planned", hurried="_hurried")
class PlannedValues(ActionValues):
    """A cell holds the tally of one step's reward plus the next state's discounted value."""

    def __init__(self, actions: int, seed: int) -> None:
        super().__init__(actions, 1.0, seed)
        self._values, self._planned, self._hurried = np.zeros(0), 0, False

    def update(self, part: Experience, keep: float) -> None:
        """Keep only how soon episodes ended, which breaks ties."""
        self._lengths.fade(keep)
        if part.lengths is not None:
            self._lengths.merge(part.rows, part.lengths)

    def is_stale(self, training: Training) -> bool:
        """A plan costs a few passes over the moves, so it waits for enough new steps."""
        due = min(const.REPLAN_SHARE * training.work, 8 * len(training.history.moves))
        return training.work - self._planned >= due

    def plan(self, training: Training) -> None:
        moves, legal, horizon = training.history.moves, training.legal, training.task_limit.horizon
        states, actions = legal.shape
        self._values, self._planned = with_room(self._values, states), training.work
        self._hurried |= training.hides_time
        discount, values = min(training.options.discount, const.MILDEST), self._values[:states]
        if horizon and self._hurried:
            discount *= 1 - const.HURRY / horizon
        counts, rewards, _ = moves.targets(np.zeros(states), actions)
        rewards = np.ascontiguousarray(np.where(legal & (counts > 0), rewards, -np.inf))
        moves.iterate(rewards, counts, discount, values, training.sweeps)
        cells = self.returns.cells(states)
        counts, cells[..., MEAN], cells[..., SQUARES] = moves.targets(discount * values, actions)
        cells[..., VISITS] = cells[..., WEIGHT] = cells[..., WEIGHT2] = counts

    def promise(self, training: Training) -> float | None:
        """Give the plan's value from the task's start, unless it has misjudged the time."""
        if self._hurried or not self._planned:
            return None
        return float(training.history.moves.starts(len(self._values)) @ self._values)

    def in_time(self, training: Training, policy: Ints) -> Ints:
        """Where time runs out, solve the counted moves under the horizon, if they are few."""
        moves, legal, horizon = training.history.moves, training.legal, training.task_limit.horizon
        if not (horizon and training.hides_time and horizon * len(moves) <= const.MOST_INDUCED):
            return policy
        from playout.exact.finite_horizon import best_stationary

        table, discount = moves.table(*legal.shape), training.options.discount
        if not table.start.any():
            return policy
        best = best_stationary(table, discount, horizon).probabilities
        usable = (best * legal * (self.returns.cells(len(legal))[..., VISITS] > 0)).any(axis=1)
        return np.where(usable, best.argmax(axis=1), policy)
