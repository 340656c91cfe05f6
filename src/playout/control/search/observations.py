"""What a policy sees and does in a few episodes."""

from typing import NamedTuple

import numpy as np

from playout.core.arrays import Floats
from playout.core.episodes import Episodes, Limit
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.sources.base import Play, Source, Tabular


class Observed(NamedTuple):
    """A row for each step."""

    states: Floats
    actions: Floats


def standardisation(states: Floats) -> tuple[Floats, Floats]:
    """Give each column's centre, and its scale, which is 0 where it never changed."""
    states = np.where(np.abs(states) < 1e30, states, 0)
    least = np.where((states % 1).any(axis=0), 0, 0.5)  # A whole number moves by 1 or more.
    varies = np.ptp(states, axis=0) > 0
    return states.mean(axis=0), np.maximum(states.std(axis=0), least) * varies


def observe(
    source: Source, policy: Policy, seed: int, steps: int, longest: int, epsilon: float = 0.0
) -> Observed:
    """Play so many steps in this process, in ten or more episodes of at most `longest`."""
    acts = not isinstance(source, Tabular)
    coded = CodedPolicy.asking(policy, source, acts=acts)
    limit = Limit("horizon", min(longest, steps // 10))
    how = Play(seed, limit, epsilon, observations=acts, probabilities=acts and epsilon > 0)
    batches: list[Episodes] = []
    played = episodes = 0
    while played < steps:
        count = max(1, min(episodes, (steps - played) * episodes // max(played, 1)))
        batches += source.play(coded, how, episodes, count)
        played, episodes = sum(len(batch.rewards) for batch in batches), episodes + count
    states, actions = zip(*(_numbers(source, batch) for batch in batches), strict=True)
    return Observed(np.concatenate(states, dtype=float), np.concatenate(actions, dtype=float))


def _numbers(source: Source, batch: Episodes) -> tuple[Floats, Floats]:
    if batch.observations is not None and batch.raw_actions is not None:
        return batch.observations, batch.raw_actions
    states = [source.labels[code] for code in batch.states.tolist()]
    return np.array(states), np.array(source.action_space.members)[batch.actions]
