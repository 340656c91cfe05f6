"""Playing the table learner's episodes, within its budget."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from playout.control.learner import Budget, deterministic
from playout.control.limits import FAINT, MOST_STEPS, patience
from playout.control.table.branches import BranchingJob, Compared, ComparedSum, Groups
from playout.control.table.model import START, count_batch, recoded
from playout.core.arrays import Bools, Floats, Ints, with_room
from playout.core.episodes import LONG_EPISODE, Counts, Episodes, Limit, steps_to_fade
from playout.core.storing import stored
from playout.evaluation.comparison import Comparison, PairedJob
from playout.evaluation.replications import never_ending
from playout.options.readers import MOST_EPISODES
from playout.options.verbs import LearnOptions
from playout.policies.coded import CodedPolicy
from playout.run.jobs import Job, stream
from playout.run.runner import Runner
from playout.sources.base import Play, Restartable, Source
from playout.sources.starts import Pool, PoolSampler, Starts, replenished
from playout.stats.transitions import TransitionCounts, Transitions

STEPS_PER_RUN = 1000
"""With --average: what each of --episodes allows."""
_FEWEST_ROUNDS = 40
"""No round takes more than one in this many of --episodes."""
_LEAST_STEPS = 8192
"""Of a round on a fast engine, where it must also outweigh a pass over the model."""
_MOST_TRANSITIONS = 5_000_000
_RARE = 1e-4
"""Visits in an episode. Where the state hides something, a rarer one need not be settled."""
_RESTART_STEPS = 16
"""A restart is for counting the pairs near it, and so is short unless episodes are the budget."""


@stored(
    "played",
    1,
    *("counts", "jobs", "ended", "needed", "trial_episodes", "abandoned", "truncated"),
    *("transitions", "pool", "visits", "starts"),
)
@dataclass
class Progress:
    """All that the episodes so far have cost and shown, but for the check's returns."""

    counts: Counts = field(default_factory=Counts)
    jobs: int = 0
    ended: Counts = field(default_factory=Counts)
    """From the usual start: the episodes that came to an end, and their steps."""
    needed: float = 0.0
    """The steps that a policy's episodes have been seen to take, on average, before they end."""
    trial_episodes: int = 0
    abandoned: int = 0
    truncated: int = 0
    transitions: TransitionCounts = field(default_factory=TransitionCounts)
    pool: Pool | None = None
    visits: Floats = field(default_factory=lambda: np.zeros(0))
    starts: float = 0.0
    """The visits to each state from the usual start, and the episodes that made them."""

    def visitation(self, states: int) -> Floats:
        return with_room(self.visits, states)[:states] / (self.starts or 1)


class _Counted(NamedTuple):
    transitions: Transitions
    actions: int
    pool: Pool | None
    compared: Compared | None

    def recoded(self, codes: Ints) -> "_Counted":
        pool = self.pool and self.pool.recoded(codes)
        compared = self.compared and self.compared.recoded(codes)
        transitions = recoded(self.transitions, codes, self.actions)
        return _Counted(transitions, self.actions, pool, compared)


@stored("seen", 1, "counts", "transitions", "pool", "compared")
class _CountedSum:
    def __init__(self, actions: int) -> None:
        self.counts, self.transitions = Counts(), TransitionCounts()
        self.compared = ComparedSum(actions)
        self.pool: Pool | None = None

    def absorb(self, counts: Counts, part: _Counted) -> None:
        self.counts += counts
        self.transitions.add(part.transitions)
        self.pool = replenished(self.pool, part.pool, retimed=False)
        if part.compared:
            self.compared.absorb(counts, part.compared)


_Sum = TypeVar("_Sum", _CountedSum, ComparedSum, Comparison)


@dataclass(frozen=True)
class Rounds:
    """Only its `played` changes. All its randomness is from `seed`."""

    runner: Runner
    options: LearnOptions
    task_limit: Limit
    seed: int
    earlier: Counts
    """What was spent of the budget before `played` began."""
    played: Progress
    allowed: int
    """Under --time, the budget in steps."""
    restartable: Restartable | None
    is_tabular: bool
    """What the source can do. To ask a protocol anew would take as long as a small round."""

    @property
    def source(self) -> Source:
        return self.runner.source

    @property
    def can_restart(self) -> bool:
        """Not in the long run, where restarts at the edge of a queue would grow it without end."""
        return self.restartable is not None and not self.options.average

    @property
    def budget(self) -> Budget:
        counts, episodes = self.played.counts, self.options.episodes
        steps = self.source.engine.learning_steps
        if self.options.average:
            steps = STEPS_PER_RUN * episodes if episodes else min(steps, MOST_STEPS)
        elif episodes:
            return Budget(episodes, counts.episodes)
        return Budget(self.allowed or steps, counts.work, "steps at most")

    @property
    def progress(self) -> float:
        total, spent, _ = self.budget.after(self.earlier)
        return spent / total

    @property
    def least_steps(self) -> int:
        if not self.source.engine.threaded:
            return self.source.engine.least_chunk_steps
        pairs = len(self.source.labels) * self.source.action_space.size
        return max(_LEAST_STEPS, 3 * (pairs + len(self.played.transitions)))

    def within(self, steps: float, share: float) -> int:
        """Shorten a round that is too large a part of the budget, or would pass a share of it."""
        most = max(share - self.progress, 0)
        if self.budget.unit == "episodes":
            most = min(most, 1 / _FEWEST_ROUNDS)
        work = self.played.counts.work + self.earlier.work
        return math.ceil(min(steps, most * work / self.progress))

    @property
    def must_end(self) -> bool:
        """Whether an episode has a return only if it ends."""
        return self.task_limit.kind == "safety" and not self.options.average

    @property
    def none_ended(self) -> bool:
        return self.must_end and not self.played.ended.episodes

    @property
    def limit(self) -> Limit:
        """The task's, but a policy that is being learned may loop, and cannot be waited for."""
        played, discount, steps = self.played, self.options.discount, self.task_limit.steps
        if self.options.average:
            steps = min(steps, patience(math.sqrt(played.counts.work)))
        elif self.none_ended:
            steps = min(steps, max(played.counts.work // 2, LONG_EPISODE))
        elif self.task_limit.kind == "safety":
            usual = played.ended.steps / played.ended.episodes
            steps = min(steps, patience(max(usual, played.needed)))
        if discount < 1:  # Late states must be seen, however little they count.
            steps = min(steps, max(steps_to_fade(discount, FAINT), LONG_EPISODE))
        return Limit("horizon", steps)

    def matters(self, states: int) -> Bools:
        """Mark the states that must be settled."""
        if self.source.hides:
            return self.played.visitation(states) > _RARE
        if self.restartable:
            return self.restartable.startable(self.played.pool)[:states]
        return np.ones(states, bool)

    def count(self, policy: Floats, steps: int, *, typical: bool = False) -> None:
        """Play from the usual start. Episodes that are `typical` show where the policy goes."""
        played, limit = self.played, self.limit
        found = self._counted(policy, steps, limit, None)
        whole, capped = found.counts, found.counts.capped
        played.ended += Counts(whole.episodes - capped, whole.steps - capped * limit.steps)
        if typical:
            rows, states = found.transitions.rows, len(self.source.labels)
            left, counts = rows.pairs // self.source.action_space.size, rows.counts
            visits = np.bincount(left[left != START], counts[left != START], states)
            played.visits = with_room(played.visits, states)[:states] + visits
            played.starts += found.counts.episodes
        # A restart has the time that was left at a visit, so those must be the latest policy's.
        played.pool = replenished(played.pool, found.pool, retimed=typical)

    def count_from(self, wanted: Floats, policy: Floats, steps: int) -> None:
        """Restart at pairs in the wanted shares. Without this, large tables settle nothing."""
        limit = self.limit
        if self.budget.unit != "episodes":
            limit = replace(limit, steps=min(limit.steps, _RESTART_STEPS))
        starts = Starts(wanted, pool=self.played.pool, horizon=self.task_limit.horizon)
        found = self._counted(policy, steps, limit, starts)
        self.played.pool = replenished(self.played.pool, found.pool, retimed=False)

    def depart(self, policy: Ints, walker: Floats, chances: Floats, steps: int) -> ComparedSum:
        """Walk until a pair comes up by its chance at a visit, and then follow the policy."""
        coded = CodedPolicy.of(walker, self.source.labels)
        starts = Starts(chances, horizon=self.task_limit.horizon, walker=coded)
        choices = deterministic(self.source, policy).probabilities
        return self._counted(choices, steps, self.return_limit, starts).compared

    def branch(
        self, policy: Ints, groups: Groups, walker: Floats | None, steps: int
    ) -> ComparedSum:
        """Play each group's actions from the same full states, and then follow the policy."""
        source, horizon = self.source, self.task_limit.horizon
        actions = source.action_space.size
        pool = self.played.pool if horizon or not self.is_tabular else None
        starts = Starts(np.ones((len(policy), actions)), pool=pool, horizon=horizon)
        limit = self.return_limit if walker is None else self.limit
        job = BranchingJob(
            deterministic(source, policy),
            Play(self._next_seed(), limit, starts=starts),
            groups=groups,
            discount=self.options.discount,
            walker=None if walker is None else CodedPolicy.of(walker, source.labels),
        )
        return self._fold(job, ComparedSum(actions), steps, 1 + int(groups.sizes.max()))

    def trial(self, policies: list[Ints], steps: int | None, is_patient: bool) -> Comparison:
        """Give the policies the same random numbers, from the usual start.

        A patient trial waits all its steps for an episode to end, and stops at one that does not.
        """
        coded = [deterministic(self.source, one) for one in policies]
        total, spent, unit = self.budget.after(self.earlier)
        if steps is None and unit == "episodes" and (total - spent) % len(coded):
            self.count(coded[0].probabilities, 1)  # One episode would be left over.
        limit = self.limit
        if is_patient and self.must_end:
            wait = max(limit.steps, steps or self.played.counts.work // _FEWEST_ROUNDS)
            limit = Limit("safety", min(wait, self.task_limit.steps))
        how = Play(self._next_seed(), limit, paired=len(coded) > 1)
        job = PairedJob.of(coded, how, self.options.discount)
        found = self._fold(job, Comparison(job), steps, len(coded))
        self.played.trial_episodes += sum(counts.episodes for counts in found.each)
        return found

    @property
    def return_limit(self) -> Limit:
        discount, limit = self.options.discount, self.limit
        if discount == 1:
            return limit
        return replace(limit, steps=min(limit.steps, steps_to_fade(discount, FAINT)))

    def _counted(
        self, policy: Floats, steps: int, limit: Limit, starts: Starts | None
    ) -> _CountedSum:
        source, played, task = self.source, self.played, self.task_limit
        states, discount = len(source.labels), self.options.discount
        sampler, renews = None, starts is None and bool(task.horizon)
        # A table has listed its states, and when each can first be reached.
        if self.can_restart and (renews or not self.is_tabular):
            sampler = PoolSampler.of(played.pool, states, task, discount, renews=renews)
        how = Play(self._next_seed(), limit, starts=starts, full_states=sampler is not None)
        coded = CodedPolicy.of(policy, source.labels)
        count = partial(_count, coded, how, task.horizon, sampler, discount, self.options.average)
        job = Job(coded, how, count, kind="exploring start" if starts else "usual start")
        found = self._fold(job, _CountedSum(source.action_space.size), steps)
        if len(played.transitions) < _MOST_TRANSITIONS:
            played.transitions.add(found.transitions.rows)
        return found

    def _fold(self, job: Job[Any], into: _Sum, steps: int | None, each: int = 1) -> _Sum:
        """Play about so many steps, or else the rest of the budget.

        One of the job's episodes stands for `each` at most.
        """
        played, (total, spent, unit) = self.played, self.budget.after(self.earlier)
        episodes = MOST_EPISODES
        if unit != "episodes":
            steps = min(total if steps is None else steps, total - spent)
        elif steps is None:
            episodes = (total - spent) // each
        else:
            episodes = min((total - spent) // each, 1 + total // _FEWEST_ROUNDS // each)
        if episodes > 0 and (steps is None or steps > 0):
            into = self.runner.fold(job, range(episodes), into, steps)
        counts = sum(into.each, Counts()) if isinstance(into, Comparison) else into.counts
        played.counts += counts
        if job.how.limit.steps == self.task_limit.horizon:
            played.truncated += counts.cut
        elif self.task_limit.kind == "safety" and job.how.limit.steps >= LONG_EPISODE:
            played.abandoned += counts.capped
        return into

    def _next_seed(self) -> int:
        self.played.jobs += 1
        return stream(self.seed, 1, self.played.jobs)


def _count(
    policy: CodedPolicy,
    how: Play,
    horizon: int | None,
    sampler: PoolSampler | None,
    discount: float,
    is_long_run: bool,
    batch: Episodes,
) -> _Counted:
    if is_long_run:
        never_ending(batch)
    walks = how.starts and how.starts.walker
    compared = Compared.unpaired(batch, discount, policy.shape) if walks else None
    actions = policy.shape[1]
    transitions = count_batch(batch, actions, horizon, usual_start=how.starts is None)
    return _Counted(transitions.rows, actions, sampler(batch) if sampler else None, compared)
