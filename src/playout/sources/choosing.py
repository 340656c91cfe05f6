"""Choosing how a run plays: whether states get a table, and whether its policies act."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from playout.core.catalog import MOST_PAIRS
from playout.core.episodes import Limit
from playout.options.verbs import LearnOptions
from playout.policies.acting import is_listed
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.policies.fixed import FixedPolicy
from playout.sources.base import OpenedSource, Play, Restartable, Source, Tabular
from playout.sources.probe import PROBE_STEPS, Probe, probe
from playout.sources.stepping import SteppedSource

_LONG_PROBE_STEPS, _PROBE_HORIZON = 30_000, 300
_FEW_STATES, _SPARE_ROOM = 400, 8
"""With no `shape`, values need at most so many states, with room to grow by such a factor."""
_STEPS_PER_PAIR = 500
"""Learning a table takes about this many steps for each state and action."""


class Plan(NamedTuple):
    by_state: bool
    """Whether states get values; or in `learn`, whether it fills a table and does not search."""
    why: str
    """A clause that gives the reason."""


def can_search_instead(options: LearnOptions, opened: OpenedSource) -> bool:
    return not (options.asks_for_table or isinstance(opened.source, Tabular))


def plan_for(
    opened: OpenedSource,
    policies: Sequence[Policy],
    *,
    learns: bool = False,
    average: bool = False,
    is_late: Callable[[], bool] = bool,
) -> Plan:
    """Decide by the spaces if they settle it, and otherwise by a probe."""
    states, actions = opened.spaces
    if opened.no_values:
        return Plan(False, opened.no_values)
    if not states.discrete:
        return Plan(False, "the states are continuous")
    if learns and opened.source is None and not _fits(opened, learns):
        return Plan(False, "no table can hold the states and actions")
    if isinstance(opened.source, Tabular) or _fits(opened, learns):
        return Plan(True, "the states are few enough")
    if states.edges or any(policy.states for policy in policies):  # It counts guesses by state.
        return Plan(True, "the bins or a policy list the states")
    source, random = opened.lockstep(True, False, []), FixedPolicy(states, actions)
    # Random play stands in for a policy that would take long over the probe.
    playing = [one if one.slowness <= 1 else random for one in policies] or [random]
    # Where a table was asked for, by `learn` or by a `shape`, states get longer to repeat.
    is_unasked = opened.shapeless and not learns
    is_patient = (learns or isinstance(opened.source, Restartable)) and not is_unasked
    longest = PROBE_STEPS if is_unasked else _PROBE_HORIZON

    def is_enough(so_far: Probe) -> bool:
        if is_late():
            return True
        if is_unasked:
            return so_far.states > _FEW_STATES
        return so_far.steps >= PROBE_STEPS and _repeats(so_far)

    coded = [CodedPolicy.asking(one, source, acts=True) for one in playing]
    how = Play(0, Limit("horizon", min(opened.horizon or longest, longest)))
    found = probe(source, coded, how, _LONG_PROBE_STEPS if is_patient else PROBE_STEPS, is_enough)
    return plan_from(found, opened, learns=learns, average=average)


def plan_from(found: Probe, opened: OpenedSource, *, learns: bool, average: bool = False) -> Plan:
    """Decide for a space that is too large for a table, by how much of it a probe used."""
    (states, actions), source = opened.spaces, opened.source
    seen = f"a probe of {found.steps:,} steps met {found.states:,} states"
    if opened.shapeless and (found.failed or not learns):
        is_small = _SPARE_ROOM * found.largest <= states.high[0] and not found.failed
        return Plan(is_small and found.states <= _FEW_STATES, f"there is no `shape`, and {seen}")
    if found.failed or _repeats(found):
        return Plan(True, seen)
    if learns and not average and source:
        steps = found.states_in_all * actions.size * _STEPS_PER_PAIR
        why = f"{seen}, of about {found.states_in_all:,.0f} in all"
        return Plan(steps <= source.engine.learning_steps, why)
    return Plan(False, f"{seen}, which seldom repeat")


def _fits(opened: OpenedSource, learns: bool) -> bool:
    states, actions = opened.spaces
    if learns:  # A learner keeps several tallies for each pair.
        return is_listed(actions) and states.size * (actions.size - 1) <= MOST_PAIRS // 4
    return states.size * (actions.size if is_listed(actions) else 1) <= MOST_PAIRS


def _repeats(found: Probe) -> bool:
    """Say whether the states were each visited by two episodes, on average."""
    return found.visits.total() >= 2 * found.states


def source_for(
    opened: OpenedSource,
    policies: Sequence[Policy],
    plan: Plan | None = None,
    *,
    needs_values: bool = True,
) -> Source:
    """Give the source that plays all these policies, each exactly as it was given."""
    by_state = (plan or plan_for(opened, policies)).by_state
    if by_state and opened.source is not None and all(policy.tabular for policy in policies):
        return opened.source
    return acting_source(opened, policies, by_state and needs_values)


def acting_source(opened: OpenedSource, policies: Sequence[Policy], coded: bool) -> Source:
    """Give the source on which these policies act at each step."""
    # A function may remember its episode, so it shares no wave with a batched policy's.
    batched = any(one.batched for one in policies)
    batched &= all(one.batched or not one.reads_observations for one in policies)
    source = opened.lockstep(coded, batched, policies)
    slowness = max(one.slowness for one in (*policies, opened.opponent) if one is not None)
    if isinstance(source, SteppedSource):
        source.engine = source.engine.slowed(slowness)
    return source
