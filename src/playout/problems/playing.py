"""Getting a simulator ready for the policies that will play it, and workers ready for both."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from playout.core.errors import InputError, SimulatorError, is_interrupt
from playout.core.labels import plain_name
from playout.core.spaces import CLOCK
from playout.options.shared import PlayOptions
from playout.problems.attempts import Attempt
from playout.problems.log_policies import is_log
from playout.problems.policies import brings_clock, opponent_for, with_policy_bins
from playout.run.checkpoint import Checkpointer
from playout.run.executors import Executor
from playout.run.progress import ProgressBar
from playout.run.runner import Runner
from playout.run.timer import OutOfTime
from playout.sources.base import OpenedSource
from playout.sources.opening import open_source


def opened_to_play(
    options: PlayOptions, attempt: Attempt
) -> contextlib.AbstractContextManager[OpenedSource]:
    options.refuse_two_budgets()
    engine = "interpreted" if attempt.difference else options.engine
    changed = replace(with_policy_bins(options), seed=attempt.seed, engine=engine)
    return opened_for(options.all_policies, changed)


@contextlib.contextmanager
def opened_for(
    policies: Sequence[Any], options: PlayOptions, *, needs_table: bool = False
) -> Iterator[OpenedSource]:
    """Open a source, with a clock if any of these policies needs one."""
    if is_log(options.source):
        raise InputError(
            "This needs an environment, not a log. `evaluate`, `learn` and `compare` take logs."
        )
    if not options.clock and brings_clock(*policies):
        with open_source(options, needs_table=needs_table) as plain:  # It may have its own clock.
            parts = map(plain_name, plain.spaces[0].columns)
            options = replace(options, clock=CLOCK not in parts)
    with open_source(options, needs_table=needs_table) as opened:
        yield opened if options.opponent is None else _with_opponent(opened, options)


def _with_opponent(opened: OpenedSource, options: PlayOptions) -> OpenedSource:
    from playout.simulators.seated import Seated  # These load the compiler.
    from playout.sources.simulator.opening import open_simulator

    if opened.game is None:
        raise InputError(f"--opponent needs a playout.Game, and {opened.name} has one player.")
    seated = Seated(opened.game, opponent_for(options, opened), opened.horizon)
    filled = open_simulator(seated, opened.name, options, False)
    return replace(
        filled, notes=tuple(dict.fromkeys(opened.notes + filled.notes)), seed=opened.seed
    )


def refuse_time(opened: OpenedSource) -> None:
    """Raise if a source that was opened for --average, with no horizon, still counts its steps."""
    if opened.spaces[0].clock:
        raise InputError(
            "--average needs a policy that ignores the time, and this one has a clock."
        )
    if opened.horizon is not None:
        raise InputError(
            f"--average needs a task that never ends, but {opened.name} cuts its own episodes "
            f"after {opened.horizon:,} steps. Leave it out, or take that limit out of `step`."
        )


@contextlib.contextmanager
def running(
    executor: Executor, attempt: Attempt, progress: bool, checkpointer: Checkpointer | None = None
) -> Iterator[tuple[Runner, ProgressBar]]:
    """Give a runner and its progress bar, and close the executor afterwards."""
    try:
        timing = attempt.timer.running() if attempt.timer else contextlib.nullcontext()
        with contextlib.closing(executor), ProgressBar(progress) as bar, timing:
            yield Runner(executor, bar.advance, checkpointer, attempt.timer), bar
    except OutOfTime:
        assert attempt.timer
        raise attempt.timer.too_short() from None
    except Exception as error:
        if is_interrupt(error):
            raise KeyboardInterrupt from None
        if isinstance(error, SimulatorError):
            again = (
                f"To play up to it again, repeat the run with --seed {attempt.seed} --workers 1."
            )
            error.advice = error.advice or again
        raise
