"""How far learners play where the task sets no limit, since a policy may never end an episode."""

from playout.core.episodes import LONG_EPISODE

LONGEST_WAIT = 10_000
"""For episodes that are played only a few at a time: a baseline's, or a playout."""
MOST_STEPS = 100_000_000
"""The default budget at most, where every step is dear: in search, and in the long run."""
TRIES_TO_END = 8
"""A learner gives up when this many episodes have reached the safety cap, and none has ended."""
FAINT = 3e-4
"""Rewards that the discount shrinks below this share are left out."""
_TIMES_TYPICAL = 20


def patience(typical: float) -> int:
    """Give the steps after which to abandon an episode, where others take about so many."""
    return int(max(LONG_EPISODE, _TIMES_TYPICAL * typical))
