"""Whether episodes must run on past the horizon to give state values.

Where a state may be met at any step, its value is that of a whole horizon from the visit, and so
cut episodes run on. Where the state tells the time, the time left is part of it and they stop.
"""

from playout.core.episodes import Limit
from playout.core.spaces import UNCODED_STATES
from playout.policies.coded import CodedPolicy
from playout.run.jobs import stream
from playout.sources.base import Play, Source, Tabular
from playout.sources.probe import PROBE_STEPS, probe

_FEWEST_EPISODES = 3


def reporting_limit(source: Source, policy: CodedPolicy, limit: Limit, seed: int) -> Limit:
    """Give the limit under which to find the state values of a policy."""
    within = limit.within_horizon()
    if within == limit or source.state_space.clock or source.state_space == UNCODED_STATES:
        return within
    if isinstance(source, Tabular):
        return within if source.table.tells_time(limit.steps) else limit
    # Random play comes second, since one fixed route meets each state once.
    policies = [policy, CodedPolicy(source.labels, source.action_space.size)] * _FEWEST_EPISODES
    how = Play(stream(seed, 9), within)
    found = probe(source, policies, how, PROBE_STEPS, lambda so_far: not so_far.tells_time)
    return within if found.tells_time else limit
