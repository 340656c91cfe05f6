"""Whether it matters that a policy's actions left their Box, as it does not if `step` clips."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from playout.core.episodes import OUTSIDE_BOX, Limit
from playout.evaluation.collectors.measures import OUTSIDE
from playout.notes.sources import ActionOutsideBox
from playout.policies.coded import CodedPolicy
from playout.results.answer import Answer
from playout.sources.base import Play, Source
from playout.sources.probe import PROBE_STEPS

_SPARE = 5
"""Fresh episodes are searched for such actions, up to this many times as many as were scored."""


def with_clipping_notes(
    answer: Answer, source: Source, policies: Sequence[CodedPolicy], limit: Limit
) -> Answer:
    """Note each of the scored policies that left the Box, unless clipping changes no step."""
    most = _SPARE * answer.diagnostics.get("scoring", vars(answer))["episodes"]
    if limit.kind == "safety":  # A task that never ends.
        limit = Limit("horizon", PROBE_STEPS)
    how = Play(0, replace(limit, run_on=0), paired=True)
    for policy, left in zip(policies, answer.diagnostics.get(OUTSIDE, ()), strict=False):
        if left and not _clipping_changes_nothing(source, policy, how, most):
            assert policy.origin
            note = ActionOutsideBox(policy.name, str(policy.origin.action_space))
            answer = replace(answer, notes=[note, *answer.notes])
    return answer


def _clipping_changes_nothing(source: Source, policy: CodedPolicy, how: Play, most: int) -> bool:
    steps = 0
    for episode in _leaving_episodes(source, policy, how, most):
        (given,), (clipped,) = (
            source.play(policy, replace(how, observations=True, clipped=clips), episode, 1)
            for clips in (False, True)
        )
        assert given.observations is not None
        assert clipped.observations is not None
        same_states = np.array_equal(given.observations, clipped.observations, equal_nan=True)
        if not (same_states and np.array_equal(given.rewards, clipped.rewards)):
            return False
        steps += len(given.rewards) * (OUTSIDE_BOX in given.measures)
        if steps >= PROBE_STEPS:
            break
    return steps > 0


def _leaving_episodes(source: Source, policy: CodedPolicy, how: Play, most: int) -> Iterator[int]:
    """Give the numbers of episodes with such an action, playing few more than it takes."""
    first, found = 0, False
    while first < (most // _SPARE if found else most):
        for batch in source.play(policy, how, first, first + 1):
            if OUTSIDE_BOX in batch.measures:
                found = True
                leaves = np.add.reduceat(batch.measures[OUTSIDE_BOX], batch.bounds[:-1])
                yield from (first + np.flatnonzero(leaves)).tolist()
            first += len(batch)
