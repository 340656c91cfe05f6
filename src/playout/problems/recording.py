"""Playing a policy, and giving its episodes as the rows of a log."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from playout.core.arrays import with_room
from playout.core.episodes import Episodes, Limit
from playout.core.errors import InputError
from playout.core.labels import spell
from playout.core.spaces import Space
from playout.evaluation.prediction import Plan
from playout.files.locks import locked
from playout.logs.frames import steps_frame, with_outcomes
from playout.options.verbs import RecordOptions
from playout.policies.coded import CodedPolicy
from playout.problems.attempts import Attempt
from playout.problems.inputs import check_inputs
from playout.problems.playing import opened_to_play, running
from playout.problems.policies import GivenPolicies
from playout.run.choosing import make_executor
from playout.run.jobs import stream
from playout.run.timer import Stage
from playout.sources.choosing import source_for
from playout.stats.tallies import Averaging

if TYPE_CHECKING:
    import polars as pl


def write_recording(options: RecordOptions, attempt: Attempt, path: Path) -> None:
    """Stream the episodes to a file, in constant memory."""
    from playout.logs.writing import write_log

    check_inputs(options, [path])
    with locked(path.parent, path.name):
        write_log(path, recorded_frames(options, attempt), options.overwrite)


def recorded_frames(
    options: RecordOptions, attempt: Attempt, *, final: bool = False
) -> Iterator["pl.DataFrame"]:
    """Give the episodes as they are played; if `final`, only once no replay can void them."""
    with opened_to_play(options, attempt) as opened:
        opened.refuse_open_seats()
        if options.policy is None:
            raise InputError("Say who plays with --policy, such as --policy random.")
        (given,) = GivenPolicies.for_source(options, opened).targets
        source, epsilon = source_for(opened, [given], needs_values=False), options.epsilon
        policy = CodedPolicy.asking(given, source, acts=source is not opened.source)
        limit = replace(Limit.of(opened.own_horizon, 1.0, source.engine.safety_cap), run_on=0)
        plan = Plan(1.0, limit, Averaging(), stream(attempt.seed, 0), options.episodes or 0)
        raw = policy.acts or bool(source.state_space.edges)
        job = plan.job(policy, _itself, epsilon=epsilon, observations=raw, probabilities=raw)
        first, visits, known = 0, np.zeros(0), True
        executor = make_executor(source, options.workers)
        with running(executor, attempt, options.progress) as (runner, bar):
            bar.stage("Recording", plan.episodes)
            parts = Stage(attempt.timer).parts() if attempt.timer else [range(plan.episodes)]
            played = (batch for part in parts for batch in runner.run(job, part))
            for counts, batch in (
                list(played) if final and source.engine.name == "compiled" else played
            ):
                if limit.exceeded(counts):
                    raise InputError(
                        f"An episode had not ended after {limit.steps:,} steps. Set a time limit "
                        "with --horizon."
                    )
                if policy.acts:
                    known = _has_probabilities(batch, first, known)
                    yield _transcribed(batch, opened.spaces, known, first)
                else:
                    yield steps_frame(source, batch, policy.of_steps(batch, epsilon), first)
                first += len(batch)
                visits = with_room(visits, len(source.labels))
                np.add.at(visits, batch.states, 1)
        policy.audit(visits[: len(source.labels)])


def _has_probabilities(batch: Episodes, first: int, so_far: bool) -> bool:
    """The first batch settles whether the log has that column."""
    assert batch.probabilities is not None
    known = not np.isnan(batch.probabilities).any()
    if first and so_far and not known:
        raise InputError(
            "The policy draws its own action at some steps, so its probabilities cannot be logged. "
            "Make it return them, or draw from a second argument, `rng`."
        )
    return so_far and known


def _transcribed(
    batch: Episodes, spaces: tuple[Space, Space], with_probabilities: bool, first: int
) -> "pl.DataFrame":
    """Lay out the steps of a policy that acted, with the raw observations and actions."""
    import polars as pl

    assert batch.observations is not None
    assert batch.raw_actions is not None
    columns = _columns(batch.observations, spaces[0])
    parts = list(_columns(batch.raw_actions, spaces[1]).values())
    if len(parts) == 1:
        columns["action"] = parts[0]
    else:
        columns["action"] = list(map(spell, zip(*(part.tolist() for part in parts), strict=True)))
    probabilities = batch.probabilities if with_probabilities else None
    return with_outcomes(pl.DataFrame(columns), batch, probabilities, first)


def _columns(numbers: NDArray[Any], space: Space) -> dict[str, Any]:
    if numbers.shape[1] != len(space.columns):  # A space does not list a picture's parts.
        return {f"state_{place}": part for place, part in enumerate(numbers.T)}
    return dict(zip(space.columns, numbers.T, strict=True))


def _itself(batch: Episodes) -> Episodes:
    return batch
