"""`--precision`: how many episodes it takes for an interval to be narrow enough.

To stop as soon as an interval looks narrow would favour runs that have missed a rare return. So
it is first looked at after no less than a default run, and then only a few times, at sizes planned
with room to spare; and the run does not stop while one return makes up much of the spread.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from playout.core.arrays import Floats
from playout.core.episodes import Counts, Limit
from playout.core.errors import InputError
from playout.evaluation.estimates import Intervals
from playout.evaluation.prediction import Found, Plan
from playout.notes.base import verdict
from playout.notes.evaluation import PrecisionMissed
from playout.options.readers import MOST_EPISODES
from playout.options.shared import PredictionOptions
from playout.results.answer import Answer
from playout.results.values import Estimate
from playout.run.jobs import stream
from playout.run.progress import ProgressBar
from playout.run.runner import Runner
from playout.run.timer import Stage
from playout.sources.base import Engine
from playout.stats.intervals import ReturnRange
from playout.stats.tails import Tails
from playout.stats.tallies import MEAN, SQUARES, Averaging

_CHEAP_STEPS = 500_000
"""Compiled code plays these in a moment, so it always does."""
_SPARE, _MOST_GROWTH = 1.2, 8
"""A run is planned that many times as long as seems needed, and grows at most this much at once."""
_PLAYING = 0.98
"""Of --time. The rest is for the estimates."""
PEAK = 0.1
"""The most of the sum of squares that one return may account for."""


class Seen(NamedTuple):
    """What the episodes so far show."""

    estimates: Sequence[Estimate]
    """Those that have to be narrow enough."""
    steady: bool
    """Whether no one return makes up much of their spread."""
    tails: Tails


@dataclass(frozen=True)
class Sampling:
    """How long a prediction runs: to a precision, for a number of episodes, or by default."""

    runner: Runner
    bar: ProgressBar
    options: PredictionOptions
    limit: Limit
    seed: int
    name: str = field(default="evaluation", kw_only=True)
    """What a checkpoint files the episodes under."""
    most_steps: int | None = field(default=None, kw_only=True)
    """If given, fewer than the options' episodes are played where they would take longer."""

    @property
    def intervals(self) -> Intervals:
        return Intervals(self.options.confidence, self.options.return_range)

    def plan(self, averaging: Averaging, look: Callable[[Found], Seen]) -> Plan:
        """`look` is asked, for a precision, what the episodes so far show."""
        engine, asked = self.runner.source.engine, self.options.episodes
        plan = Plan(
            self.options.discount,
            self.limit,
            averaging,
            stream(self.seed, 0),
            asked or engine.evaluation_episodes,
            self.most_steps or (None if asked else engine.evaluation_steps),
            growth=0.5,
            name=self.name,
            metrics=self.options.info_keys,
        )
        if precision := self.options.precision:

            def more(found: Found) -> int:
                further = episodes_wanted(precision, asked, engine, found.counts, look(found))
                self.bar.stage("Evaluating", further, found.counts.episodes)
                return further

            plan = replace(plan, episodes=min(plan.episodes, engine.evaluation_episodes), more=more)
        if self.options.time and (timer := self.runner.timer):
            plan = self._timed(plan, Stage(timer, _PLAYING))
        self.bar.stage("Evaluating", plan.episodes)
        return plan

    def _timed(self, plan: Plan, stage: Stage) -> Plan:
        """Play on until the time is up, or until any precision is reached."""

        def more(found: Found) -> int:
            further = stage.further(found.counts.episodes)
            further = min(further, plan.more(found)) if plan.more else further
            self.bar.stage("Evaluating", stage.total, found.counts.episodes)
            return further

        return replace(plan, episodes=1, most_steps=None, more=more)

    def judged(self, answer: Answer, estimates: Sequence[Estimate]) -> Answer:
        """Say so if the precision was not reached."""
        precision, widest = self.options.precision, _widest(estimates)
        if not precision or widest <= precision or verdict(answer.notes) == "unanswerable":
            return answer
        is_capped = bool(self.options.episodes or self.options.time)
        return replace(answer, notes=[PrecisionMissed(precision, widest, is_capped), *answer.notes])


def episodes_wanted(
    precision: float, asked: int | None, engine: Engine, counts: Counts, seen: Seen
) -> int:
    """Give the number of episodes to go on to, which is those so far if they are enough."""
    estimates, steady, tails = seen
    done, widest = counts.episodes, _widest(estimates)
    most = asked or MOST_EPISODES
    if not widest:
        return done
    least = _least(engine, counts)
    if least > _SPARE * done:
        return min(least, most)
    waiting = asked or counts.work < engine.evaluation_steps
    if tails.may_lack_variance and not steady and not waiting:
        return done  # The interval may narrow far more slowly than the root of the episodes.
    if widest == math.inf or (widest <= precision and not steady):
        growth = 4.0 if waiting else 1.0
    elif widest <= precision:
        growth = 1.0
    else:
        growth = _SPARE * min(widest / precision, 1e100) ** 2
        spread = max(estimate.stderr or 0 for estimate in estimates) / precision
        if not asked and steady and min(spread, 1e100) ** 2 * done > MOST_EPISODES:
            raise InputError(
                f"--precision {precision:g} would take more than the limit of "
                f"{MOST_EPISODES:,} episodes. Raise it."
            )
        growth = growth if growth <= _MOST_GROWTH else _MOST_GROWTH / 2
    return min(math.ceil(done * growth), most)


def _least(engine: Engine, counts: Counts) -> int:
    """Give the episodes of a default run, or more if they are cheap."""
    per_step = counts.episodes / counts.work
    default = min(engine.evaluation_episodes, engine.evaluation_steps * per_step)
    return int(max(default, _CHEAP_STEPS * per_step if engine.threaded else 0))


def is_steady(cell: Floats, observed: ReturnRange) -> bool:
    if observed.given or observed.is_point:
        return True
    furthest = max(observed.high - cell[MEAN], cell[MEAN] - observed.low)
    return bool(furthest**2 <= PEAK * cell[SQUARES])


def _widest(estimates: Sequence[Estimate]) -> float:
    halves = (
        math.inf if e.low is None or e.high is None else (e.high - e.low) / 2 for e in estimates
    )
    return max(halves)
