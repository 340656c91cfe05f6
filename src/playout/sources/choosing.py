"""Choosing whether policies are drawn from as tables, or act at each step."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace

from playout.core.catalog import MOST_PAIRS
from playout.core.episodes import Limit
from playout.core.errors import InputError
from playout.policies.acting import is_listed
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.policies.fixed import FixedPolicy
from playout.sources.base import OpenedSource, Play, Restartable, Source, Tabular
from playout.sources.stepping import SteppedSource

_PILOT_STEPS, _PILOT_EPISODE_STEPS = 3000, 300
_MOST_NEW = 0.5
"""If more than this share of the pilot's steps meet a new state, states get no values."""
_FEW_STATES, _SPARE_ROOM = 400, 8


def source_for(opened: OpenedSource, policies: Sequence[Policy], by_state: bool = True) -> Source:
    """Give the source that plays all these policies, each exactly as it was given.

    Unless `by_state`, one on which they act codes no states.
    """
    tabular = opened.source is not None and all(policy.tabular for policy in policies)
    # Random play stands in for a policy that would take long over the pilot.
    piloted = [one if one.slowness <= 1 else FixedPolicy(*opened.spaces) for one in policies]
    coded = opened.spaces[0].discrete and not _seldom_repeats(opened, piloted)
    if tabular and coded:
        return opened.for_tables()
    return acting_source(opened, policies, coded and by_state)


def acting_source(opened: OpenedSource, policies: Sequence[Policy], coded: bool) -> Source:
    """Give the source on which these policies act at each step."""
    # A function may remember its episode, so it shares no wave with a batched policy's.
    batched = any(one.batched for one in policies)
    batched &= all(one.batched or not one.reads_observations for one in policies)
    source = opened.lockstep(coded, batched, policies)
    slowness = max(policy.slowness for policy in policies)
    if slowness > 1 and isinstance(source, SteppedSource):
        engine = source.engine
        source.engine = replace(
            engine,
            least_chunk_steps=math.ceil(engine.least_chunk_steps / slowness),
            evaluation_steps=math.ceil(engine.evaluation_steps / slowness),
        )
    return source


def _seldom_repeats(opened: OpenedSource, policies: Sequence[Policy]) -> bool:
    """Play a little in a space that is too large for a table, to see how much of it is used."""
    states, actions = opened.spaces
    fits = states.size * (actions.size if is_listed(actions) else 1) <= MOST_PAIRS
    # A table's guesses are counted by state, and bins were asked for.
    if (
        fits
        or states.edges
        or isinstance(opened.source, Tabular)
        or any(p.states for p in policies)
    ):
        return False
    if opened.shapeless:
        return not all(_has_few_states(opened, policy) for policy in policies)
    source, steps = opened.lockstep(True, False, []), 0
    policy = CodedPolicy.asking(policies[0], source, acts=True)
    how = Play(
        0, Limit("horizon", min(opened.horizon or _PILOT_EPISODE_STEPS, _PILOT_EPISODE_STEPS))
    )
    # A simulator's `shape` asks for a table, so its states get longer to repeat.
    most = _PILOT_STEPS * (10 if isinstance(opened.source, Restartable) else 1)
    with contextlib.suppress(InputError):  # The run will name the fault.
        for episode in range(most):
            steps += sum(len(batch.states) for batch in source.play(policy, how, episode, 1))
            seldom = len(source.labels) > _MOST_NEW * steps
            if steps >= (most if seldom else _PILOT_STEPS):
                return seldom
    return False


def _has_few_states(opened: OpenedSource, policy: Policy) -> bool:
    """With no bounds from the user, only states that repeat much and stay small get a table."""
    source, steps = opened.lockstep(True, False, []), 0
    acting = CodedPolicy.asking(policy, source, acts=True)
    how = Play(0, Limit("horizon", min(opened.horizon or _PILOT_STEPS, _PILOT_STEPS)))
    try:
        for episode in range(_PILOT_STEPS):
            steps += sum(len(batch.states) for batch in source.play(acting, how, episode, 1))
            if steps >= _PILOT_STEPS or len(source.labels) > _FEW_STATES:
                break
    except InputError:  # The run will name the fault, if there is one without a table.
        return False
    largest = max(abs(part) for label in source.labels for part in label)
    return len(source.labels) <= _FEW_STATES and _SPARE_ROOM * largest <= opened.spaces[0].high[0]
