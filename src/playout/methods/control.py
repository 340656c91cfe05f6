"""Monte Carlo control (Sutton and Barto, sections 5.3, 5.4 and 5.7).

All three methods are rounds: play with a fixed policy, tally the returns, turn greedy. They
differ in how they explore, and in what weight a return gets. A round of one episode is the book.
"""

from dataclasses import dataclass, replace

import numpy as np

from playout.core.actor import Actor, Rule, uniform
from playout.core.arrays import Ints, logarithms
from playout.core.episodes import CUT, Counts, Episodes, Limit
from playout.methods.action_values import ActionValues, Experience
from playout.methods.off_policy import importance_weights
from playout.methods.patience import Patience
from playout.run.runner import Job, Runner, stream
from playout.sources.base import Play
from playout.stats.returns import RUN_ON, Visits
from playout.stats.tallies import Averaging, weighted

EXPLORING_STARTS, EPSILON_GREEDY, OFF_POLICY = METHODS = (
    "exploring-starts",
    "epsilon-greedy",
    "off-policy",
)

_ROUNDS_PER_GROWTH = 50
"""By default a round has one episode for this many played so far."""
_TRIES_TO_END = 8
_REVIEW_GROWTH = 1.1
_EPISODES_PER_TRIAL = 10
"""Episodes of learning for each one spent on a trial."""


@dataclass(frozen=True)
class Lesson:
    """How to learn."""

    method: str
    episodes: int
    discount: float
    limit: Limit
    averaging: Averaging
    seed: int
    epsilon: float = 0.0
    final_epsilon: float | None = None
    round: int | None = None
    behavior: Rule | None = None
    """Off-policy only: who plays, in place of the ε-greedy policy."""

    def epsilon_at(self, episode: int) -> float:
        """Give ε, which falls geometrically from the first episode to the last."""
        if self.final_epsilon is None:
            return self.epsilon
        progress = episode / max(1, self.episodes - 1)
        return float(self.epsilon * (self.final_epsilon / self.epsilon) ** progress)


class Learner:
    """Learns action values, and gets past policies that never end.

    Returns from a policy that loops are so bad that a plain average never recovers from them. So
    each time the episodes have grown by a tenth there is a review. If episodes were abandoned, or
    a trial of the greedy policy is cut short, all earlier returns lose half their weight. With a
    round of fixed size there are no trials, so that the averages are the book's.
    """

    def __init__(self, runner: Runner, lesson: Lesson) -> None:
        self._runner, self.lesson = runner, lesson
        self._labels, self._actions = runner.source.labels, runner.source.action_space.size
        self.actor = Actor(lesson.behavior or uniform(self._actions), self._labels, self._actions)
        self.table = ActionValues(self._actions, lesson.averaging.keep, stream(lesson.seed, 0))
        self.table.cover(len(self._labels))
        self.patience = Patience(lesson.limit, textbook=lesson.round == 1)
        self.counts = self._reviewed = Counts()
        self.trial_episodes = 0
        self.halvings = 0
        self._steers_off_policy = lesson.method == OFF_POLICY and lesson.behavior is None
        self._face_loop = False
        self.last_ending: Ints | None = None
        """The latest greedy policy whose trial episodes all ended."""

    @property
    def stranded(self) -> bool:
        """Whether episodes must end to have a return, and none has."""
        return self.lesson.limit.kind == "safety" and not self.patience.ended

    def learn(self) -> None:
        """Spend the budget, or stop early if no episode ever ends."""
        lesson = self.lesson
        while self.counts.episodes < lesson.episodes:
            size = lesson.round or 1 + self.counts.episodes // _ROUNDS_PER_GROWTH
            end = min(self.counts.episodes + size, lesson.episodes)
            while self.stranded:
                if self.counts.episodes == min(_TRIES_TO_END, lesson.episodes):
                    return
                self._play(self.counts.episodes + 1)
            self._play(end)
            self._improve()
            if _REVIEW_GROWTH * (self._reviewed.episodes + 50) < end < lesson.episodes:
                self._review()

    def _play(self, end: int) -> None:
        lesson = self.lesson
        how = Play(
            lesson.seed,
            self.patience.limit(),
            0.0 if self._face_loop else lesson.epsilon_at(self.counts.episodes),
            exploring_starts=lesson.method == EXPLORING_STARTS,
            every_visit=lesson.averaging.every_visit,
        )
        self._face_loop = False
        job = Job(self.actor, how, lambda batch: (self._digest(batch, how), _ended_lengths(batch)))
        for counts, (experience, ended) in self._runner.run(job, range(self.counts.episodes, end)):
            self.counts += counts
            if how.limit.kind == "safety":
                self.patience.note(ended, counts.capped)
            if not self.stranded:
                self.table.absorb(experience)

    def _improve(self) -> None:
        rows, greedy = self.table.improve()
        if self.lesson.behavior is None:
            self.actor.assign(rows, greedy)

    def _review(self) -> None:
        before, self._reviewed = self._reviewed, self.counts
        looping = self.lesson.limit.kind == "safety" and self.counts.capped > before.capped
        if self.lesson.round is None:
            episodes = (self.counts.episodes - before.episodes) // _EPISODES_PER_TRIAL
            looping |= not self._trial_ends(episodes, self.counts.steps - before.steps)
        if looping:
            self.halvings += 1
            # Off-policy, a greedy action that loops is never corrected: an episode leaves the loop
            # by exploring, which discards all before. So the next round plays the loop out, and
            # untried actions, which may loop, are no longer taken to be worth 0.
            self._face_loop = self._steers_off_policy
            self.table.forget(0.5, shun_untried=self.lesson.method == OFF_POLICY)
            self._improve()

    def _trial_ends(self, episodes: int, steps: int) -> bool:
        """Play the greedy policy, waiting at least `steps` steps for an episode to end."""
        actions = self.table.choose(len(self._labels))
        limit = self.patience.trial_limit(steps // _EPISODES_PER_TRIAL)
        how = Play(stream(self.lesson.seed, 3), limit)
        if self._steers_off_policy:
            actor = self.actor  # Splitting ties finds the loops that block learning elsewhere.
        else:
            actor = Actor.playing(actions, self._labels, self._actions)
        job = Job(actor, how, _ended_lengths)
        longest, first = 0, self.trial_episodes
        for counts, ended in self._runner.probe(job, range(first, first + episodes)):
            self.trial_episodes += counts.episodes
            if counts.cut:
                return False
            longest = max(longest, int(ended.max()))
        self.patience.allow(longest)
        self.last_ending = actions
        return True

    def _digest(self, batch: Episodes, how: Play) -> Experience:
        averaging = self.lesson.averaging
        visits = Visits.of(batch, self.lesson.discount, len(self._labels), self._actions)
        steps_left = batch.bounds[1:][visits.owners] - np.arange(len(batch.states), dtype=float)
        lengths = Averaging(step_size=averaging.step_size).by_pair(visits, steps_left)
        if self.lesson.method != OFF_POLICY:
            # What an abandoned episode had collected stands in for its return until it fades.
            return Experience(visits.rows, averaging.by_pair(visits), lengths)

        if how.limit.kind == "safety" and (how.epsilon or self.lesson.behavior):
            # The last few steps of an abandoned episode are no return.
            abandoned = batch.endings[visits.owners] == CUT
            visits = replace(visits, owners=np.where(abandoned, RUN_ON, visits.owners))
        self.table.cover(len(self._labels))
        log_chances = np.log(self.actor.chances(batch, how.epsilon))
        log_weights = importance_weights(
            (visits.states, visits.actions, visits.returns, log_chances, visits.owners),
            batch.bounds,
            batch.window,
            self.table.values[visits.rows],
            logarithms(self.table.weights[visits.rows]),
        )
        # Here a weight w comes up with a chance of at most 1/w, so none overflows.
        returns = weighted(visits, np.exp(log_weights), self._actions)
        return Experience(visits.rows, returns, lengths)


def _ended_lengths(batch: Episodes) -> Ints:
    lengths: Ints = batch.bounds[1:] - batch.bounds[:-1]
    return np.compress(batch.endings != CUT, lengths)
