"""Where a learner's policies are played."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from playout.core.episodes import Limit
from playout.evaluation.average import long_run_average
from playout.evaluation.precision import Sampling
from playout.options.shared import PredictionOptions
from playout.options.verbs import LearnOptions, TuneOptions
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.results.answer import Answer
from playout.run.progress import ProgressBar
from playout.run.runner import Runner
from playout.run.timer import FEWEST_EPISODES


@dataclass(frozen=True)
class Arena:
    """A running source, with the task that the options set on it."""

    runner: Runner
    bar: ProgressBar
    options: LearnOptions | TuneOptions
    limit: Limit
    acts: bool
    """Whether policies act at each step. Otherwise they are drawn from as tables."""
    acting: "Callable[[Arena, Sequence[Policy]], AbstractContextManager[Arena]]"
    """Opens a second arena beside one, in which some policies act on raw observations."""

    def suiting(self, policies: Sequence[Policy]) -> "AbstractContextManager[Arena]":
        """Give an arena in which all these policies can play, which is usually this one."""
        if self.acts or all(policy.tabular for policy in policies):
            return nullcontext(self)
        return self.acting(self, policies)

    def coded(self, policy: Policy) -> CodedPolicy:
        return CodedPolicy.asking(policy, self.runner.source, acts=self.acts)

    def sample(
        self,
        estimate: Callable[[Sampling], Answer],
        seed: int,
        episodes: int | None,
        most_steps: int | None,
        **changed: Any,
    ) -> Answer:
        """Evaluate or compare on new episodes, or with --average on new runs.

        With no `episodes` the sample is as large as that of `evaluate`. `changed` are options.
        """
        own, engine = self.options, self.runner.source.engine
        options = PredictionOptions(
            own.source,
            discount=own.discount,
            average=own.average,
            episodes=episodes,
            horizon=own.horizon,
            confidence=own.confidence,
            return_range=own.return_range,
            metrics=own.measures,
        )
        options, runner, bar = replace(options, **changed), self.runner, self.bar
        if (timer := runner.timer) and options.average:
            most_steps = min(most_steps or engine.evaluation_steps, timer.affordable(1 / 8) or 1)
        elif timer:
            most = max(timer.affordable(1 / 3, in_episodes=True), FEWEST_EPISODES)
            most_steps = most_steps or (None if episodes else engine.evaluation_steps)
            options = replace(options, episodes=min(episodes or engine.evaluation_episodes, most))
        if options.average:
            return long_run_average(runner, bar, options, seed, estimate, most_steps)
        name = f"fresh episodes, seed {seed}"
        return estimate(
            Sampling(runner, bar, options, self.limit, seed, name=name, most_steps=most_steps)
        )
