"""Playing a policy, and giving its episodes as the rows of a log."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from playout.core.arrays import with_room
from playout.core.catalog import Labelled
from playout.core.episodes import Episodes, Limit
from playout.core.errors import InputError
from playout.core.label_rows import labels_at
from playout.core.labels import label_array, spell
from playout.core.spaces import Space
from playout.evaluation.prediction import Plan
from playout.files.frames import label_frame
from playout.files.locks import locked
from playout.logs.log import steps_frame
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
            may_be_voided = final and source.engine.name == "compiled"
            for counts, batch in list(played) if may_be_voided else played:
                if limit.exceeded(counts):
                    raise InputError(
                        f"An episode had not ended after {limit.steps:,} steps. Set a time limit "
                        "with --horizon."
                    )
                if policy.acts:
                    known = _has_probabilities(batch, first, known)
                    choices = _raw_choices(batch, opened.spaces[0])
                    yield steps_frame(choices, batch, batch.probabilities if known else None, first)
                else:
                    choices = _coded_choices(batch, source)
                    yield steps_frame(choices, batch, policy.of_steps(batch, epsilon), first)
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


def _coded_choices(batch: Episodes, source: Labelled) -> "pl.DataFrame":
    """Give the states and actions of a policy that was drawn from as a table."""
    space, states = source.state_space, batch.observations  # Raw observations, if states are bins.
    if states is None:
        codes, rows = np.unique(batch.states, return_inverse=True)
        states = label_array(labels_at(source.labels, codes), len(space.columns))[rows]
    return label_frame(space, states, source.action_space, batch.actions, {})


def _raw_choices(batch: Episodes, states: Space) -> "pl.DataFrame":
    """Give the observations and actions of a policy that acted."""
    import polars as pl

    assert batch.observations is not None
    assert batch.raw_actions is not None
    names, parts = states.columns, batch.raw_actions.T
    if batch.observations.shape[1] != len(names):  # A space does not list a picture's parts.
        names = tuple(f"state_{place}" for place in range(batch.observations.shape[1]))
    taken = parts[0] if len(parts) == 1 else list(map(spell, zip(*parts.tolist(), strict=True)))
    return pl.DataFrame({**dict(zip(names, batch.observations.T, strict=True)), "action": taken})


def _itself(batch: Episodes) -> Episodes:
    return batch
