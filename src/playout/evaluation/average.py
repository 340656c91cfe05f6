"""`--average`: making replications longer until they have settled into the long run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from playout.core.episodes import LONGEST_EPISODE, Limit
from playout.core.errors import InputError
from playout.evaluation.collectors.settling import Settling
from playout.evaluation.comparison import Comparison
from playout.evaluation.precision import Sampling, Seen
from playout.evaluation.prediction import Found, Plan
from playout.evaluation.replications import BLOCKS, WARM_UP_BLOCKS
from playout.notes.average import LongestRuns, LongRun, Unsettled
from playout.notes.base import Severity
from playout.options.measures import parts_of
from playout.options.shared import PredictionOptions
from playout.results.answer import Answer
from playout.results.values import Estimate
from playout.run.jobs import stream
from playout.run.progress import ProgressBar
from playout.run.runner import Runner
from playout.run.timer import FEWEST_EPISODES
from playout.sources.base import Engine, Source
from playout.stats.tallies import Averaging

_REPLICATIONS = 128
"""Few and long, since a start's pull falls with the length, and a slow change shows sooner."""
_SHORTEST, USUAL_RUN = 16 * BLOCKS, 1 << 18
"""The bounds on the first length, which is otherwise what the engine's budget allows."""
_MOST_GROWTH = 16
_LONGEST, _MOST_AT_ONCE = 1 << 21, 1 << 22
"""Steps that are held in memory: of one replication, and of all that are played side by side."""


def long_run_average(
    runner: Runner,
    bar: ProgressBar,
    options: PredictionOptions,
    seed: int,
    estimate: Callable[[Sampling], Answer],
    steps: int | None = None,
) -> Answer:
    """Have `estimate` evaluate or compare on fresh replications, each time twice as long.

    The first take about so many `steps` in all, by default those of an evaluation.
    """
    engine, tried = runner.source.engine, []
    if options.time and (timer := runner.timer):
        short, began = replace(options, time=None, precision=None, episodes=2), timer.now
        for length in (BLOCKS, _SHORTEST, _SHORTEST * _MOST_GROWTH):  # These show the pace.
            estimate(_Replicating(runner.aside(), bar, short, Limit("horizon", length), 0, True))
            if timer.decide(timer.now - began > timer.seconds / 100):
                break
        steps = min(timer.affordable(1 / _MOST_GROWTH), engine.evaluation_steps)
        if 2 * _MOST_GROWTH * steps < FEWEST_EPISODES * _SHORTEST:
            raise timer.too_short()
    if runner.timer and steps and steps < _REPLICATIONS * _SHORTEST:
        options = replace(options, episodes=max(steps // _SHORTEST, FEWEST_EPISODES))
    lengths = _lengths(engine, options, steps or engine.evaluation_steps)
    for length in lengths:
        limit, last = Limit("horizon", length), length == lengths[-1]
        left = runner.timer.left if runner.timer else 0
        answer = estimate(_Replicating(runner, bar, options, limit, stream(seed, 10, length), last))
        tried.append(length)
        troubles = [note for note in answer.notes if isinstance(note, Unsettled)]
        # Runs that are twice as long take twice the time.
        if not troubles or (runner.timer and runner.timer.decide(2 * left > 3 * runner.timer.left)):
            break
    warm_up = length // BLOCKS * WARM_UP_BLOCKS
    if troubles:
        answer = _withheld(answer, troubles, runner.source).adding([LongestRuns(length)])
    record = {"length": length, "warm_up": warm_up, "lengths_tried": tried}
    return answer.adding([LongRun(answer.episodes, length, warm_up)], {"average": record})


def _lengths(engine: Engine, options: PredictionOptions, steps: int) -> list[int]:
    def affordable(replications: int) -> int:
        return min(max(steps // replications, _SHORTEST), USUAL_RUN)

    if isinstance(options.horizon, int):
        longest = min(options.horizon, LONGEST_EPISODE)
        if longest < BLOCKS:
            raise InputError(
                "With --average, --horizon is the length of the longest run, and must be at least "
                f"{BLOCKS}. Leave it out to have the length found."
            )
    else:
        room = _MOST_AT_ONCE // min(engine.wave_episodes, _REPLICATIONS)
        longest = min(_MOST_GROWTH * affordable(_REPLICATIONS), _LONGEST, room)
    asked = None if options.precision else options.episodes
    blocks = [min(affordable(asked or _REPLICATIONS), longest) // BLOCKS]
    while blocks[-1] < longest // BLOCKS:
        doubled = 2 * blocks[-1]
        blocks.append(doubled if 3 * blocks[-1] <= longest // BLOCKS else longest // BLOCKS)
    return [block * BLOCKS for block in blocks]


@dataclass(frozen=True)
class _Replicating(Sampling):
    """Plays replications of one length, and no more of them once they prove too short."""

    last: bool

    def plan(self, averaging: Averaging, look: Callable[[Found], Seen]) -> Plan:
        plan, asked = super().plan(averaging, look), self.options.episodes

        def more(found: Any) -> int:
            each = found.predictions if isinstance(found, Comparison) else [found]
            troubles = Settling.troubles({str(n): one[Settling] for n, one in enumerate(each)})
            if any(note.series.measure is None or not self.last for note in troubles):
                return 0
            return plan.more(found) if plan.more else asked or 0

        first, steps = min(asked or _REPLICATIONS, _REPLICATIONS), self.limit.steps
        self.bar.stage(f"Runs of {steps:,} steps", first if plan.more else asked or first)
        name = f"replications of {steps} steps, seed {plan.seed}"
        return replace(plan, episodes=first, most_steps=None, more=more, name=name, replicated=True)


def _withheld(answer: Answer, troubles: Sequence[Unsettled], source: Source) -> Answer:
    """Take the interval from whatever has not settled, and the mean too if it plainly drifts."""

    def left(found: Estimate, measure: str | None, place: int, is_gap: bool = False) -> Estimate:
        causes = [
            note.severity
            for note in troubles
            if note.series.measure in (measure, *(parts_of(measure) if measure else ()))
            and (is_gap or (note.series.place == place and not note.series.is_gap))
        ]
        if not causes:
            return found
        return Estimate() if Severity.UNANSWERABLE in causes else Estimate(found.mean)

    def each(found: Sequence[Estimate], measure: str | None, is_gap: bool) -> list[Estimate]:
        return [left(one, measure, place, is_gap) for place, one in enumerate(found)]

    kept = answer
    if any(note.series.measure is None for note in troubles):  # No ranking or curve holds then.
        kept = Answer.empty(source, *troubles).counting(answer.episodes, answer.steps, 0)
    return replace(
        kept,
        value=left(answer.value, None, 0),
        values=each(answer.values, None, False),
        differences=each(answer.differences, None, True),
        metrics={name: left(found, name, 0) for name, found in answer.metrics.items()},
        metric_values={name: each(own, name, False) for name, own in answer.metric_values.items()},
        metric_differences={
            name: each(own, name, True) for name, own in answer.metric_differences.items()
        },
    )
