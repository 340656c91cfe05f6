"""Playing candidate policies for their returns, within a budget."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from playout.control.arena import Arena
from playout.control.limits import FAINT, MOST_STEPS
from playout.core.episodes import LONG_EPISODE, Counts, Limit, steps_to_fade
from playout.core.storing import stored
from playout.evaluation.rounds import RUN_PARTS, Scores, play_round
from playout.options.verbs import LearnOptions, TuneOptions
from playout.policies.base import Policy
from playout.run.jobs import stream
from playout.sources.base import Engine, Play

_STEPS_PER_START = 4
"""To begin an episode costs about as much as this many steps."""


def cost(counts: Counts) -> int:
    return counts.work + _STEPS_PER_START * counts.episodes


@stored("spending", 3, "length", "counts", "latest", "rounds", "allowed")
@dataclass
class Spending:
    length: int = LONG_EPISODE
    """Where the task sets no limit, a candidate's episodes are cut after this many steps."""
    counts: Counts = field(default_factory=Counts)
    latest: Counts = field(default_factory=Counts)
    """Of the last round."""
    rounds: int = 0
    allowed: int = 0
    """Under --time, the budget in steps."""

    def add(self, played: Counts) -> None:
        self.counts, self.latest, self.rounds = self.counts + played, played, self.rounds + 1


@dataclass(frozen=True)
class Objective:
    """Only its `spending` changes. All its randomness is from `seed`."""

    arena: Arena
    seed: int
    engine: Engine
    most_steps: int = MOST_STEPS
    """The default budget is the engine's, up to this."""
    spending: Spending = field(default_factory=Spending)
    inherited: Counts = field(default_factory=Counts)
    """What had been spent of the budget before the learner began."""

    @property
    def options(self) -> LearnOptions | TuneOptions:
        return self.arena.options

    @property
    def steps(self) -> int:
        """The default budget. Under --episodes it still bounds how long episodes are made."""
        return self.spending.allowed or min(self.engine.learning_steps, self.most_steps)

    @property
    def progress(self) -> float:
        return self._share(self.spending.counts)

    @property
    def rng(self) -> np.random.Generator:
        """A new generator for whatever is to be drawn before the next round."""
        return np.random.default_rng([self.seed, self.spending.rounds])

    def episodes_for(self, share: float) -> int:
        """Give the episodes that a share of the budget allows, if they are like the latest."""
        latest = self.spending.latest
        return max(0, int(share * latest.episodes / self._share(latest)))

    @property
    def episodes_left(self) -> int:
        return self.episodes_for(1 - self.progress)

    def few(self, episodes: int) -> int:
        """Give so many episodes, or fewer where the budget is very small."""
        is_timed = self.spending.allowed and self.spending.rounds
        most = self.episodes_for(1) if is_timed else self.options.episodes or 50 * episodes
        return max(2, min(episodes, most // 50))

    @property
    def length(self) -> int:
        """The steps after which a candidate's episode is cut."""
        return self._allowed(self.spending.length)

    @property
    def can_lengthen(self) -> bool:
        return self._allowed(2 * self.spending.length) > self.length

    def lengthen(self, times: int, episodes: int) -> bool:
        """Make episodes so many times as long, if the task allows and the budget then has room."""
        latest, price = self.spending.latest, 1 if self.options.episodes else times
        steps = times * episodes * latest.work / latest.episodes
        if not self.can_lengthen or self.episodes_left < price * episodes or steps > self.steps:
            return False
        self.spending.length = times * self.length
        return True

    def play(
        self, policies: Sequence[Policy], episodes: int, kind: str, seed: int | None = None
    ) -> Scores:
        """Give all the same episodes, which are new ones unless a `seed` is given."""
        spending, options = self.spending, self.options
        seed = stream(self.seed, 1, spending.rounds) if seed is None else seed
        wanted = options.requirements
        keys = options.info_keys if wanted else ()
        how = Play(seed, Limit("horizon", self.length), paired=True, metrics=keys)
        discount = None if options.average else options.discount
        name = f"{kind} {spending.rounds}"
        runner, acts = self.arena.runner, self.arena.acts
        scores = play_round(runner, acts, policies, how, discount, episodes, kind, name, wanted)
        spending.add(scores.counts)
        return scores

    def aside(self) -> "Objective":
        """Give one whose play is no part of this one's account."""
        arena = replace(self.arena, runner=self.arena.runner.aside())
        return replace(self, arena=arena, spending=replace(self.spending))

    def _allowed(self, steps: int) -> int:
        """Give the length of an episode that is wanted to have so many steps."""
        options, limit = self.options, self.arena.limit
        if options.average:
            most = options.horizon if isinstance(options.horizon, int) else self.engine.safety_cap
            return max(1, min(steps, most) // RUN_PARTS) * RUN_PARTS
        steps = min(steps, limit.steps) if limit.kind == "safety" else limit.steps
        return min(steps, steps_to_fade(options.discount, FAINT)) if options.discount < 1 else steps

    def _share(self, counts: Counts) -> float:
        """Give the share of the learner's own budget that it takes to play so much."""
        left = 1 - self._share_of_all(self.inherited)
        return self._share_of_all(counts) / max(left, self._share_of_all(Counts(1, 1)))

    def _share_of_all(self, counts: Counts) -> float:
        if self.options.episodes:
            return counts.episodes / self.options.episodes
        share = cost(counts) / self.steps
        is_slow_tuning = isinstance(self.options, TuneOptions) and not self.engine.threaded
        if is_slow_tuning and not self.options.time:
            # A model's steps are its decisions, which say little of its time.
            return max(share, counts.episodes / self.engine.learning_episodes)
        return share
