"""Monte Carlo control (Sutton and Barto, sections 5.3, 5.4 and 5.7).

All three methods are rounds: play with a fixed policy, tally the returns, turn greedy. They
differ in how they explore, and in what weight a return gets. A round of one episode is the book.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from playout.control.action_values import ActionValues, deterministic
from playout.control.episode_cap import TRIES_TO_END, EpisodeCap
from playout.control.experience import Experience, ExperienceSum
from playout.control.final_policy import final_policy
from playout.control.history import History
from playout.control.learner import Budget, Learner, Outcome, fresh_episodes, policy_table
from playout.control.loops import find_loops
from playout.control.off_policy import Soft, tail_returns
from playout.core.arrays import Ints
from playout.core.catalog import Catalog
from playout.core.episodes import Counts, Episodes, Limit
from playout.core.storing import Schema
from playout.evaluation.curve import point
from playout.evaluation.prediction import Plan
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
from playout.sources.starts import PoolSampler, Starts
from playout.stats.returns import Visits
from playout.stats.tallies import VISITS, Averaging, Tally

_ROUNDS_PER_GROWTH = 50
"""By default a round has one episode for this many played so far."""
_REVIEW_GROWTH = 1.1
_EPISODES_PER_TRIAL = 10
"""Episodes of learning for each one spent on a trial."""
_ROUNDS_PER_FRESH_START = 10
"""A simulator's exploring starts give way to its own start in one round of this many."""


class TextbookLearner(Learner):
    """Learns action values, and gets past policies that never end.

    Returns from a policy that loops are so bad that a plain average never recovers from them. So
    each time the episodes have grown by a tenth there is a review. If episodes were abandoned, or
    a trial of the greedy policy is cut short, all earlier returns lose half their weight. With a
    round of fixed size there are no trials, so that the averages are the book's.
    """

    kept = Schema.of(
        "textbook learner",
        2,
        *("table", "history", "halvings", "last_ending"),
        reviewed="_reviewed",
        face_loop="_play_greedily",
        recent="_recent",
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
        self.table = ActionValues(source.action_space.size, self._averaging.keep, stream(seed, 0))
        self.history = History(EpisodeCap(limit, textbook=options.round == 1))
        self.halvings = 0
        self.last_ending: Ints | None = None
        """The latest greedy policy whose trial episodes all ended."""
        self._reviewed, self._recent = Counts(), Tally(1)
        """The counts at the last review, and the episodes' returns since, exploration and all."""
        self._play_greedily = False
        self._starts: Starts | None = None
        self._final: Ints | None = None
        self._departures = 0
        """States in which the final policy's action is not the greedy one."""

    @property
    def budget(self) -> Budget:
        return Budget(self._total, self.history.counts.episodes)

    @property
    def finished(self) -> bool:
        """Whether the budget is spent, or enough episodes have shown that none ever ends."""
        last = min(TRIES_TO_END, self._episodes) if self.history.cap.none_ended else self._episodes
        return self.history.counts.episodes >= last

    def snapshot(self) -> Snapshot:
        best = self.table.tied(self.policy.legal).argmax(axis=1)
        return Snapshot(self.history.counts, self.history.curve, best)

    def prepare(self) -> None:
        self._episodes = self._total - self.inherited.counts.episodes
        self.history.pool = self.history.pool or first_pool(self._source, self._limit.horizon)
        if self.history.counts.episodes:  # It has been restored from a checkpoint.
            self._improve(np.arange(len(self._source.labels)))

    def step(self) -> None:
        history = self.history
        size = self._options.round or 1 + history.counts.episodes // _ROUNDS_PER_GROWTH
        end = min(history.counts.episodes + size, self._episodes)
        while history.cap.none_ended:
            if self.finished:
                return
            self._play(history.counts.episodes + 1)
        self._play(end)
        if _REVIEW_GROWTH * (self._reviewed.episodes + 50) < end or end == self._episodes:
            self._review()

    def conclude(self, bar: ProgressBar) -> None:
        history, source = self.history, self._source
        if self._has_behavior:
            self.policy.audit(self.table.returns.cells(len(source.labels))[..., VISITS].sum(axis=1))
        if history.cap.none_ended:
            return
        limit, seed = history.cap.trial_limit(), stream(self._seed, 1)
        size = fresh_episodes(history.counts), source.engine.evaluation_steps
        plan = Plan(self._options.discount, limit, Averaging(), seed, *size)
        bar.stage("Checking for loops", plan.episodes)
        greedy = self.table.choose(self.policy.legal)
        final = final_policy(self._runner, history, plan, self.table, greedy, self.last_ending)
        self._final, self._departures = final, int(np.count_nonzero(final != greedy))

    def outcome(self) -> Outcome:
        history, counts = self.history, self.history.counts
        actions = self.table.choose(self.policy.legal) if self._final is None else self._final
        if history.cap.none_ended or not counts.episodes:
            actions = actions[:0]
        cells = self.table.returns.cells(len(actions))
        visits = cells[..., VISITS].sum(axis=1).astype(np.int64)
        notes: list[Note] = []
        diagnostics: dict[str, Any] = {
            "abandoned_episodes": history.cap.abandoned,
            "trial_episodes": history.trial_episodes,
            "halvings": self.halvings,
            "non_greedy_states": self._departures,
        }
        if history.cap.abandoned:
            notes.append(learning.AbandonedEpisodes(history.cap.abandoned))
        if self._options.method == OFF_POLICY and len(actions):
            diagnostics["usable_share"] = int(visits.sum()) / counts.steps
            notes.append(learning.UsableSteps(diagnostics["usable_share"]))
        if self.halvings:
            notes.append(learning.ReturnsHalved(self.halvings))
        if self._departures:
            notes.append(learning.LoopsBroken(self._departures))
        if not len(actions):
            notes = [Endless(self._limit.steps, "Every episode that was tried")]
        policy = policy_table(self._source, actions, visits)
        return Outcome(
            policy, counts, history.curve, notes, diagnostics, {}, cells, history.truncated
        )

    def _play(self, end: int) -> None:
        """Play up to that episode, and turn greedy."""
        history, pool = self.history, self.history.pool
        greedily, self._play_greedily = self._play_greedily, False
        if end <= history.counts.episodes:
            return
        how = Play(
            self._seed,
            history.cap.limit(),
            0.0 if greedily else self._epsilon(),
            self._exploring_starts(),
            self._averaging.every_visit,
            full_states=self._options.method == EXPLORING_STARTS and self._finds_states,
        )
        job = Job(self.policy, how, self._digest(how))
        episodes = range(history.counts.episodes, end)
        played = self._runner.fold(job, episodes, ExperienceSum(self._averaging.keep))
        found = played.total()
        history.add_round(found, played.counts, how.limit, retimed=False)
        if history.pool is not pool:
            self._starts = None
        if not history.cap.none_ended:
            self.table.absorb(found)
            self._recent.merge(np.zeros(1, np.int64), found.whole)
            self._improve(found.rows)

    def _epsilon(self) -> float:
        """Give ε, which falls geometrically from the first episode to the last."""
        first, final = self._options.epsilon or 0.0, self._options.final_epsilon
        if final is None:
            return first
        progress = self.history.counts.episodes / max(1, self._episodes - 1)
        return float(first * (final / first) ** progress)

    def _exploring_starts(self) -> Starts | None:
        if self._options.method != EXPLORING_STARTS:
            return None
        if self._starts is None:
            assert isinstance(self._source, Restartable)
            pool = self.history.pool
            chances = 1.0 * self.policy.legal * self._source.startable(pool)[:, None]
            self._starts = Starts(chances, pool=pool, horizon=self._limit.horizon)
        afresh = self._finds_states and self.history.rounds % _ROUNDS_PER_FRESH_START == 0
        return self._starts if self._starts.chances.size and not afresh else None

    def _digest(self, how: Play) -> Callable[[Episodes], Experience]:
        # The digest may go to another process, so it must not refer to the learner.
        policy, discount, averaging = self.policy, self._options.discount, self._averaging
        table = self.table if self._options.method == OFF_POLICY else None
        drop_abandoned = how.limit.kind == "safety" and bool(how.epsilon or self._has_behavior)
        timing, sampler = Averaging(step_size=averaging.step_size), None
        if how.full_states:
            renews = how.starts is None and (self._source.hides or bool(self._limit.horizon))
            pool, states = self.history.pool, len(self._source.labels)
            sampler = PoolSampler.of(pool, states, self._limit, discount, renews=renews)

        def digest(batch: Episodes) -> Experience:
            visits = Visits.of(batch, discount, *policy.shape)
            if table is None:
                # What an abandoned episode had collected stands in for its return until it fades.
                returns = averaging.by_pair(visits)
            else:
                returns = tail_returns(batch, visits, table, policy, how.epsilon, drop_abandoned)
            return Experience.of(batch, visits, returns, timing, sampler)

        return digest

    def _improve(self, rows: Ints) -> None:
        if not self._has_behavior:
            self.policy.assign(rows, self.table.greedy(self.policy.legal, rows))

    def _review(self) -> None:
        """Add a point to the curve, and halve the weight of all returns if the policy loops."""
        before, counts = self._reviewed, self.history.counts
        looping = self._limit.kind == "safety" and counts.capped > before.capped
        recent = self._recent.cells(1)[0, 0]
        self._reviewed, self._recent = counts, Tally(1)
        if recent[VISITS]:
            self.history.curve.append(point(counts, recent, known=not looping))
        if counts.episodes == self._episodes:
            return
        if self._options.round is None:
            episodes = (counts.episodes - before.episodes) // _EPISODES_PER_TRIAL
            steps = (counts.steps - before.steps) // _EPISODES_PER_TRIAL
            looping |= not self._trial_ends(episodes, steps)
        if looping:
            self.halvings += 1
            # Off-policy, a greedy action that loops is never corrected: an episode leaves the loop
            # by exploring, which discards all before. So the next round plays the loop out, and
            # untried actions, which may loop, are no longer taken to be worth 0.
            self._play_greedily = self._greedy_off_policy
            self.table.forget(0.5)
            self.table.untried = -np.inf if self._options.method == OFF_POLICY else 0.0
            self._improve(np.arange(len(self._source.labels)))

    def _trial_ends(self, episodes: int, steps: int) -> bool:
        """Play the greedy policy, waiting at least `steps` steps for an episode to end."""
        history, actions = self.history, self.table.choose(self.policy.legal)
        # Off-policy, splitting ties finds the loops that block learning elsewhere.
        policy = self.policy if self._greedy_off_policy else deterministic(self._source, actions)
        how = Play(stream(self._seed, 3), history.cap.trial_limit(steps))
        numbers = range(history.trial_episodes, history.trial_episodes + episodes)
        found = find_loops(self._runner, history, policy, how, numbers)
        if found.counts.cut:
            return False
        history.cap.allow(found.longest)
        self.last_ending = actions
        return True
