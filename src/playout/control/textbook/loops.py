"""Playing a policy to see whether it goes round in circles, and breaking those.

An action that leads nowhere can be worth about as much as one that leads on, and noise then
decides between them. Exploration hid the loop, and the greedy policy would stay in it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from playout.control.learner import deterministic
from playout.control.textbook.action_values import ActionValues
from playout.core.arrays import Ints
from playout.core.catalog import legal_actions
from playout.core.episodes import ENDED, Counts, Episodes
from playout.evaluation.comparison import Comparison, PairedJob
from playout.policies.coded import CodedPolicy
from playout.run.jobs import Job
from playout.run.runner import Runner
from playout.sources.base import Play
from playout.stats.tallies import MEAN

_MOST_REPAIRS = 1000


class Loops(NamedTuple):
    states: list[Ints]
    """For each episode that was cut, those that it came back to in its second half."""
    longest: int
    """The steps of the longest episode."""

    def recoded(self, codes: Ints) -> "Loops":
        return self._replace(states=[codes[loop] for loop in self.states])


def find_loops(
    runner: Runner, policy: CodedPolicy, how: Play, episodes: range
) -> tuple[Counts, Loops]:
    """Play until some episodes are cut."""
    job = Job(policy, how, _loops_in, lambda counts, _: counts.cut > 0, kind=None)
    played, found = Counts(), Loops([], 0)
    for counts, part in runner.run(job, episodes):
        played, found = played + counts, Loops(part.states, max(found.longest, part.longest))
    return played, found


def without_loops(
    runner: Runner, how: Play, table: ActionValues, greedy: Ints, episodes: int, steps: int
) -> tuple[Counts, Ints]:
    """Break each loop where the next best action costs least, until a trial finds none.

    A trial has so many `episodes`, and all together about so many `steps`.
    """
    source, spent = runner.source, Counts()
    actions, (values, weights) = greedy.copy(), table.estimates(len(greedy))
    tried = weights > 0
    values = np.where(tried, values, values[tried].min(initial=0))
    losses = values.max(axis=1, keepdims=True) - values
    # An action that was part of a loop goes to the back of the queue. It is not ruled out,
    # because the fault may have been a neighbour's.
    setback = 2 * losses.max() or 1.0
    losses[~tried] += setback / 4
    losses[~legal_actions(source.labels, source.action_space.size)[: len(actions)]] = np.inf
    for _ in range(_MOST_REPAIRS):
        counts, found = find_loops(runner, deterministic(source, actions), how, range(episodes))
        spent, changed = spent + counts, set[int]()
        for loop in found.states:
            states = np.sort(loop[loop < len(actions)])
            others = losses[states]
            others[np.arange(len(states)), actions[states]] = np.inf
            if changed.isdisjoint(states) and np.isfinite(others).any():
                row, action = divmod(int(others.argmin()), others.shape[1])
                losses[states[row], actions[states[row]]] += setback
                actions[states[row]] = action
                changed.add(states[row])
        if not changed or spent.work > steps:
            break
    return spent, actions


def repair_gains(
    runner: Runner, how: Play, discount: float, policies: tuple[Ints, Ints], episodes: int
) -> tuple[Counts, bool]:
    """Say whether the second policy is cut less often than the first, and is the better for it.

    Under a horizon or a discount, a loop may be just what pays.
    """
    coded = [deterministic(runner.source, actions) for actions in policies]
    job = PairedJob.of(coded, replace(how, paired=True), discount)
    steps = runner.source.engine.evaluation_steps
    found = runner.fold(job, range(episodes), Comparison(job), steps)
    before, after = found.each
    is_no_worse = found.cells[1, 0, MEAN] == 0 or found.beats(1, 0)
    return before + after, after.cut < before.cut and is_no_worse


def _loops_in(batch: Episodes) -> Loops:
    loops = []
    for episode in np.flatnonzero(batch.endings != ENDED):
        first, end = batch.bounds[episode : episode + 2]
        states, visits = np.unique(batch.states[(first + end) // 2 : end], return_counts=True)
        loops.append(states[visits > 1])
    return Loops(loops, int(np.diff(batch.bounds).max()))
