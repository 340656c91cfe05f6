"""Learning about the greedy policy from the episodes of another (Sutton and Barto, 5.7)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from playout.control.off_policy import importance_weights
from playout.control.textbook.action_values import ActionValues
from playout.core.arrays import Floats, Ints, logarithms
from playout.core.episodes import CUT, Episodes
from playout.core.errors import InputError
from playout.core.labels import Label, spell
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.stats.returns import RUN_ON, Visits
from playout.stats.tallies import weighted


def tail_returns(
    batch: Episodes,
    visits: Visits,
    table: ActionValues,
    behavior: CodedPolicy,
    epsilon: float,
    drop_abandoned: bool,
) -> Floats:
    """Tally the returns of each episode's greedy tail, by their importance weights."""
    log_behavior, legal = np.log(behavior.of_steps(batch, epsilon)), behavior.legal
    if drop_abandoned:  # The last few steps of an abandoned episode are no return.
        abandoned = batch.endings[visits.owners] == CUT
        visits = replace(visits, owners=np.where(abandoned, RUN_ON, visits.owners))
    values, weights = table.estimates(len(legal), visits.rows)
    values = np.where(legal[visits.rows], values, np.nan)
    steps = (visits.states, visits.actions, visits.returns, log_behavior, visits.owners)
    log_weights = importance_weights(steps, batch.bounds, batch.window, values, logarithms(weights))
    # Here a weight w comes up with a chance of at most 1/w, so none overflows.
    return weighted(visits, np.exp(log_weights), visits.width)


@dataclass(frozen=True, eq=False)
class Soft(Policy):
    """A behavior policy, which has no answer in a state where it leaves out some action."""

    inner: Policy

    def answer(self, states: Sequence[Label]) -> Floats:
        rows = self.inner.answer(states)
        return np.where(rows.all(axis=1, keepdims=True), rows, 0.0)

    def fault(self, state: Label) -> InputError:
        if not self.inner.answer([state]).any():
            return self.inner.fault(state)
        return InputError(
            f"the behavior policy never takes some action in state {spell(state)}, so its "
            "value cannot be learned. Give every action a chance, or add --epsilon 0.1."
        )

    def audit(self, states: Sequence[Label], answers: Floats, visits: Floats | Ints) -> None:
        self.inner.audit(states, answers, visits)
