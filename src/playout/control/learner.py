"""What every learner does, and the loop that drives one."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from playout.core.arrays import Bools, Floats, Ints, one_hot
from playout.core.catalog import Labelled, legal_actions
from playout.core.episodes import Counts
from playout.evaluation.curve import Point
from playout.notes.base import Note
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.policies.table import PolicyTable
from playout.results.answer import Answer
from playout.run.checkpoint import Resumable
from playout.run.progress import ProgressBar
from playout.run.runner import Runner
from playout.run.timer import Stage, Timer
from playout.sources.base import Source, Tabular

SETTLED, BUDGET = "settled", "budget"
"""Why a learner stopped."""
TRIAL_GROWTH = 1.5
"""A learner holds a trial each time that its run has grown by this factor."""
TRAINING = 0.93
"""Of --time. The rest is for the scoring and the baselines."""
LEAST_BUDGET = 100
"""The fewest episodes on which a search, or a scoring, is worth making."""
_FEWEST_FRESH_EPISODES, _MOST_FRESH_EPISODES = 1_000, 1_000_000


@dataclass(frozen=True)
class Outcome:
    """A learner's policy, and its account of the run."""

    policy: Policy
    counts: Counts = field(default_factory=Counts)
    curve: list[Point] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    diagnostics: dict[str, Any] = field(default_factory=dict)
    """For the user. Nothing steers by them."""
    parameters: dict[str, Any] = field(default_factory=dict)
    action_values: Floats | None = None
    """The tallies of a learner that averages returns by state and action."""
    truncated: int = 0
    promise: float | None = None
    """The least that the policy must earn, if what the learner took for granted is true."""
    least_scoring: Counts | None = None
    """What the scoring should play at least, to show afresh what the learner has."""
    stopped: str | None = None
    tolerance: float = 0.0
    """By how much the policy may fall short of another, and still count as being as good."""


class Budget(NamedTuple):
    total: int
    """Of the whole run, of which `Learner.inherited` may have spent a part."""
    spent: int
    """By the learner itself."""
    unit: str = "episodes"

    def after(self, earlier: Counts) -> "Budget":
        more = earlier.episodes if self.unit == "episodes" else earlier.work
        return self._replace(spent=self.spent + more)


class Learner(Resumable, Protocol):
    """Improves a policy step by step. Its `kept` names the state that a checkpoint holds.

    Where that state cannot be restored, the learner begins afresh with an `inherited` snapshot. It
    must then take those counts off its budget, and may start from that policy.
    """

    scorings: int = 0
    """The times that a scoring has made it go on. Each new scoring needs a seed of its own."""

    @property
    def budget(self) -> Budget: ...

    def allow(self, total: int) -> None:
        """Under --time, take this for the budget. It may change from one step to the next."""

    def prepare(self) -> None:
        """Build what a checkpoint does not hold. The state has been restored by now."""
        return

    def step(self) -> None:
        """Play and learn up to the next point from which a run can be resumed."""

    def conclude(self, bar: ProgressBar) -> None:
        """Do whatever is left to do after the last step."""
        return

    def outcome(self) -> Outcome | None:
        """Give the policy so far, if there is one. It plays nothing, so it serves an interrupt."""

    def outcome_of(self, best: Any, source: Source) -> Outcome:
        """Give the policy that a snapshot holds, which by default is a table."""
        legal = legal_actions(source.labels, source.action_space.size)[: len(best)]
        actions = np.where(legal[np.arange(len(best)), best], best, legal.argmax(axis=1))
        return Outcome(policy_table(source, actions, np.ones(len(best), np.int64)))

    def reconsider(self, scored: Answer) -> bool:
        """Take in the policy's scoring, and say whether it shows that training must go on."""
        return False


def train(
    learner: Learner,
    runner: Runner,
    bar: ProgressBar,
    stage: str = "Learning",
    share: float = TRAINING,
) -> None:
    """Step a learner until it has finished, from the runner's checkpoint if there is one.

    Under --time it gets a share of what is left.
    """
    runner.save_or_restore(learner)
    budget = learner.budget.after(learner.inherited.counts)
    bar.stage(stage, *budget)
    if budget.spent >= budget.total and not learner.budget.spent:
        return  # It has inherited a budget that is all spent.
    learner.prepare()
    allowances = _allowances(learner, runner.timer, share) if runner.timer else None
    while not learner.finished:
        if allowances and (total := next(allowances)) not in (0, learner.budget.total):
            learner.allow(total)
            bar.stage(stage, *learner.budget)
        learner.step()
        runner.save_or_restore(learner)
    learner.conclude(bar)


def _allowances(learner: Learner, timer: Timer, share: float) -> Iterator[int]:
    """Give the budget before each step, or 0 to leave it."""
    total, spent, unit = learner.budget
    stage = Stage(timer, share, spent, is_scored=True)
    for _ in range(2):  # A first step is too short to show the learner's own pace.
        if spent:  # It goes on, and must not end before its pace is known.
            yield 2 * spent if spent > TRAINING * total else 0
        else:
            yield 0 if unit == "episodes" else timer.affordable(share)
    while True:
        yield stage.revise(learner.budget.spent)


def fresh_episodes(learning: Counts) -> int:
    """Give the episodes to try a learned table on: a tenth of those of learning, within limits."""
    return min(max(learning.episodes // 10, _FEWEST_FRESH_EPISODES), _MOST_FRESH_EPISODES)


def deterministic(source: Labelled, actions: Ints) -> CodedPolicy:
    return CodedPolicy.playing(actions, source.labels, source.action_space.size)


def policy_table(
    source: Source, actions: Ints, visits: Ints, settled: Bools | None = None
) -> PolicyTable:
    """Give the policy that takes these actions in a source's first states."""
    return PolicyTable(
        source.state_space,
        source.action_space,
        source.labels[: len(actions)],
        one_hot(actions, source.action_space.size),
        visits,
        # A table has listed all its states. Any other source may yet show new ones.
        None if isinstance(source, Tabular) else "random",
        settled,
    )
