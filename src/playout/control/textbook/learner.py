"""Monte Carlo control (Sutton and Barto, sections 5.3, 5.4 and 5.7).

All three methods are rounds: play with a fixed policy, tally the returns, turn greedy. They
differ in how they explore, and in what weight a return gets. A round of one episode is the book.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from playout.control.learner import (
    Budget,
    Learner,
    Outcome,
    deterministic,
    fresh_episodes,
    policy_table,
)
from playout.control.limits import TRIES_TO_END, patience
from playout.control.textbook.action_values import ActionValues
from playout.control.textbook.experience import Experience, Round
from playout.control.textbook.loops import find_loops, repair_gains, without_loops
from playout.control.textbook.off_policy import Soft, tail_returns
from playout.core.arrays import Ints
from playout.core.catalog import Catalog
from playout.core.episodes import Counts, Episodes, Limit
from playout.core.storing import Schema
from playout.evaluation.curve import CURVE_GROWTH, Point, point
from playout.evaluation.scoring import truncated
from playout.notes import learning
from playout.notes.base import Note
from playout.notes.evaluation import Endless
from playout.options.verbs import EXPLORING_STARTS, OFF_POLICY, LearnOptions
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.run.jobs import Job, stream
from playout.run.progress import ProgressBar
from playout.run.runner import Runner
from playout.run.snapshot import Snapshot
from playout.sources.base import Play, Restartable, first_pool
from playout.sources.starts import Pool, PoolSampler, Starts, replenished
from playout.stats.returns import Visits
from playout.stats.tallies import VISITS, Averaging, Tally

_ROUNDS_PER_GROWTH = 50
"""By default a round has one episode for this many played so far."""
_SIDE_SHARE = 10
"""One part in this many goes to trials, and to a simulator's own start among exploring starts."""


class TextbookLearner(Learner):
    """Learns action values, and gets past policies that never end.

    Returns from a policy that loops are so bad that a plain average never recovers from them. So
    each time the episodes have grown by a tenth there is a review. If episodes were abandoned, or
    a trial of the greedy policy is cut short, all earlier returns lose half their weight. With a
    round of fixed size there are no trials, so that the averages are the book's.
    """

    kept = Schema.of(
        "textbook learner",
        3,
        *("table", "counts", "rounds", "curve", "pool", "log_lengths", "needed", "trial_episodes"),
        *("halvings", "reviewed", "recent", "plays_greedily"),
    )

    def __init__(
        self,
        runner: Runner,
        options: LearnOptions,
        limit: Limit,
        seed: int,
        behavior: Policy | None,
    ) -> None:
        self._runner, self._options, self._limit, self._seed = runner, options, limit, seed
        self._source = source = runner.source
        self._total = self._episodes = options.episodes or source.engine.learning_episodes
        self._averaging = Averaging(options.visits == "every", options.step_size)
        if behavior is not None and not options.epsilon:
            behavior = Soft(behavior.state_space, behavior.action_space, behavior)
        self._has_behavior = behavior is not None
        self._greedy_off_policy = options.method == OFF_POLICY and behavior is None
        self._finds_states = isinstance(source.labels, Catalog)
        self.policy = CodedPolicy(source.labels, source.action_space.size, behavior)
        self.table = ActionValues(source.action_space.size, self._averaging.keep)
        self.counts, self.curve = Counts(), list[Point]()
        self.rounds = self.trial_episodes = self.halvings = 0
        self.pool: Pool | None = None
        """The states that have been reached, for exploring starts."""
        self.log_lengths, self.needed = 0.0, 0
        """Of the episodes that ended; and the steps that a greedy policy has been seen to need."""
        self.reviewed, self.recent = Counts(), Tally(1)
        """The counts at the last review, and the episodes' returns since, exploration and all."""
        self.plays_greedily = False
        self._starts: Starts | None = None
        self._final: Ints | None = None
        self._departures = 0
        """States in which the final policy's action is not the greedy one."""

    @property
    def budget(self) -> Budget:
        return Budget(self._total, self.counts.episodes)

    def allow(self, total: int) -> None:
        self._total = self._episodes = max(total, self.counts.episodes + 1)

    @property
    def finished(self) -> bool:
        """Whether the budget is spent, or enough episodes have shown that none ever ends."""
        last = min(TRIES_TO_END, self._episodes) if self._none_ended else self._episodes
        return self.counts.episodes >= last

    def snapshot(self) -> Snapshot:
        return Snapshot(self.counts, self.curve, self.table.choose(self.policy.legal))

    def prepare(self) -> None:
        self._episodes = self._total - self.inherited.counts.episodes
        self.pool = self.pool or first_pool(self._source, self._limit.horizon)
        if self.counts.episodes:  # It has been restored from a checkpoint.
            self._improve(np.arange(len(self._source.labels)))

    def step(self) -> None:
        size = self._options.round or 1 + self.counts.episodes // _ROUNDS_PER_GROWTH
        end = min(self.counts.episodes + size, self._episodes)
        while self._none_ended:
            if self.finished:
                return
            self._play(self.counts.episodes + 1)
        self._play(end)
        is_due = end > CURVE_GROWTH * (self.reviewed.episodes + _ROUNDS_PER_GROWTH)
        if is_due or end == self._episodes:
            self._review()

    def conclude(self, bar: ProgressBar) -> None:
        """Take the greedy policy, unless it loops and does better with its loops broken."""
        runner, source, counts = self._runner, self._source, self.counts
        if self._has_behavior:
            self.policy.audit(self.table.returns.cells(len(source.labels))[..., VISITS].sum(axis=1))
        self._final = greedy = self.table.choose(self.policy.legal)
        if counts.cut == counts.episodes:  # Episodes here seem not to end at all.
            return
        how, episodes = Play(stream(self._seed, 1), self._trial_limit()), fresh_episodes(counts)
        bar.stage("Checking for loops", episodes)
        steps = max(counts.work // 2, source.engine.safety_cap)
        spent, repaired = without_loops(runner, how, self.table, greedy, episodes, steps)
        departures = int(np.count_nonzero(repaired != greedy))
        gains = self._limit.kind == "safety"  # There a policy that loops has no value.
        if departures and not gains:
            pair, discount = (greedy, repaired), self._options.discount
            more, gains = repair_gains(runner, how, discount, pair, episodes)
            spent += more
        self.trial_episodes += spent.episodes
        if gains:
            self._final, self._departures = repaired, departures

    def outcome(self) -> Outcome:
        counts = self.counts
        actions = self.table.choose(self.policy.legal) if self._final is None else self._final
        if self._none_ended or not counts.episodes:
            actions = actions[:0]
        cells = self.table.returns.cells(len(actions))
        visits = cells[..., VISITS].sum(axis=1).astype(np.int64)
        notes: list[Note] = []
        diagnostics: dict[str, Any] = {
            "abandoned_episodes": self._abandoned,
            "trial_episodes": self.trial_episodes,
            "halvings": self.halvings,
            "non_greedy_states": self._departures,
        }
        if self._abandoned:
            notes.append(learning.AbandonedEpisodes(self._abandoned))
        if self._options.method == OFF_POLICY and len(actions):
            diagnostics["usable_share"] = int(visits.sum()) / counts.steps
            notes.append(learning.UsableSteps(diagnostics["usable_share"]))
        if self.halvings:
            notes.append(learning.ReturnsHalved(self.halvings))
        if self._departures:
            notes.append(learning.LoopsBroken(self._departures))
        if not len(actions):
            notes = [Endless(self._limit.steps, "Every episode that was tried")]
        policy, cut = policy_table(self._source, actions, visits), truncated(counts, self._limit)
        return Outcome(policy, counts, self.curve, notes, diagnostics, {}, cells, cut)

    @property
    def _abandoned(self) -> int:
        return self.counts.capped if self._limit.kind == "safety" else 0

    @property
    def _none_ended(self) -> bool:
        """Whether episodes must end to have a return, and none has."""
        return self._limit.kind == "safety" and self._abandoned == self.counts.episodes

    def _limit_of(self, steps: int) -> Limit:
        """Wait at least so many steps for an end. The safety cap is too long to wait for each."""
        if self._limit.kind != "safety" or self._none_ended:
            return self._limit
        # A few long escapes from a loop do not move a geometric mean.
        typical = math.exp(self.log_lengths / (self.counts.episodes - self._abandoned))
        steps = max(steps, patience(typical), 2 * self.needed)
        return replace(self._limit, steps=min(steps, self._limit.steps))

    def _trial_limit(self, steps: int = 0) -> Limit:
        return replace(self._limit_of(steps), run_on=0)

    def _play(self, end: int) -> None:
        """Play up to that episode, and turn greedy."""
        greedily, self.plays_greedily = self.plays_greedily, False
        if end <= self.counts.episodes:
            return
        # The book cuts no episode, so its own schedule gives way only once waiting has failed.
        waiting = self._limit.steps >> 2 * self._abandoned if self._options.round == 1 else 0
        how = Play(
            self._seed,
            self._limit_of(waiting),
            0.0 if greedily else self._epsilon(),
            self._exploring_starts(),
            self._averaging.every_visit,
            full_states=self._options.method == EXPLORING_STARTS and self._finds_states,
        )
        job = Job(self.policy, how, self._summariser(how))
        episodes = range(self.counts.episodes, end)
        played = self._runner.fold(job, episodes, Round(self._averaging.keep))
        self.counts, self.rounds = self.counts + played.counts, self.rounds + 1
        for part in played.parts:
            if (pool := replenished(self.pool, part.pool, retimed=False)) is not self.pool:
                self.pool, self._starts = pool, None
            if not self._none_ended:
                self.log_lengths += part.log_lengths
                self.table.absorb(part)
                self.recent.add(part.whole)
                self._improve(part.rows)

    def _epsilon(self) -> float:
        """Give ε, which falls geometrically from the first episode to the last."""
        first, final = self._options.epsilon or 0.0, self._options.final_epsilon
        if final is None:
            return first
        progress = self.counts.episodes / max(1, self._episodes - 1)
        return float(first * (final / first) ** progress)

    def _exploring_starts(self) -> Starts | None:
        if self._options.method != EXPLORING_STARTS:
            return None
        if self._starts is None:
            assert isinstance(self._source, Restartable)
            pool = self.pool
            probabilities = 1.0 * self.policy.legal * self._source.startable(pool)[:, None]
            self._starts = Starts(probabilities, pool=pool, horizon=self._limit.horizon)
        afresh = self._finds_states and self.rounds % _SIDE_SHARE == 0
        return self._starts if self._starts.probabilities.size and not afresh else None

    def _summariser(self, how: Play) -> Callable[[Episodes], Experience]:
        # This function may go to another process, so it must not refer to the learner.
        policy, discount, averaging = self.policy, self._options.discount, self._averaging
        table = self.table if self._options.method == OFF_POLICY else None
        drop_abandoned = how.limit.kind == "safety" and bool(how.epsilon or self._has_behavior)
        sampler = None
        if how.full_states:
            renews = how.starts is None and (self._source.hides or bool(self._limit.horizon))
            states = len(self._source.labels)
            sampler = PoolSampler.of(self.pool, states, self._limit, discount, renews=renews)

        def summarise(batch: Episodes) -> Experience:
            visits = Visits.of(batch, discount, *policy.shape)
            if table is None:
                # What an abandoned episode had collected stands in for its return until it fades.
                returns = averaging.by_pair(visits)
            else:
                returns = tail_returns(batch, visits, table, policy, how.epsilon, drop_abandoned)
            pool = sampler(batch) if sampler else None
            return Experience.of(batch, visits, returns, averaging.step_size, pool)

        return summarise

    def _improve(self, rows: Ints) -> None:
        if not self._has_behavior:
            self.policy.assign(rows, self.table.greedy(self.policy.legal, rows))

    def _review(self) -> None:
        """Add a point to the curve, and halve the weight of all returns if the policy loops."""
        before, counts = self.reviewed, self.counts
        looping = self._limit.kind == "safety" and counts.capped > before.capped
        recent = self.recent.cell
        self.reviewed, self.recent = counts, Tally(1)
        if recent[VISITS]:
            self.curve.append(point(counts, recent, known=not looping))
        if counts.episodes == self._episodes:
            return
        if self._options.round is None:
            episodes = (counts.episodes - before.episodes) // _SIDE_SHARE
            looping |= not self._trial_ends(episodes, (counts.steps - before.steps) // _SIDE_SHARE)
        if looping:
            self.halvings += 1
            # Off-policy, a greedy action that loops is never corrected: an episode leaves the loop
            # by exploring, which discards all before. So the next round plays the loop out, and
            # untried actions, which may loop, are no longer taken to be worth 0.
            self.plays_greedily = self._greedy_off_policy
            self.table.forget(0.5)
            self.table.untried = -np.inf if self._options.method == OFF_POLICY else 0.0
            self._improve(np.arange(len(self._source.labels)))

    def _trial_ends(self, episodes: int, steps: int) -> bool:
        """Play the greedy policy, waiting at least `steps` steps for an episode to end."""
        policy = self.policy  # Off-policy, splitting ties finds the loops that block learning.
        if not self._greedy_off_policy:
            policy = deterministic(self._source, self.table.choose(policy.legal))
        how = Play(stream(self._seed, 3), self._trial_limit(steps))
        numbers = range(self.trial_episodes, self.trial_episodes + episodes)
        played, found = find_loops(self._runner, policy, how, numbers)
        self.trial_episodes += played.episodes
        if not played.cut:
            self.needed = max(self.needed, found.longest)
        return not played.cut
