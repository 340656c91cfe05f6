"""Generations of CMA-ES, with as many episodes for each candidate as the noise calls for."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from playout.control.candidates.objective import Objective
from playout.core.arrays import Floats
from playout.core.one_thread import one_thread
from playout.policies.base import Policy
from playout.stats.cma import Cma
from playout.stats.constrained_race import nearness
from playout.stats.racing import BlockReturns

FEWEST_EPISODES = 2.0

_RELIABLE = 0.5
"""Of the variance between candidates' means, this share is to be real, and the rest noise."""
_GROWTH = 1.15


class Generation(NamedTuple):
    samples: Floats
    means: Floats
    """Each sample's mean return."""


def evolve(
    objective: Objective,
    searches: Sequence[Cma],
    policy: Callable[[int, Floats], Policy],
    pairs: int,
    episodes: float,
) -> tuple[float, list[Generation]]:
    """Play a generation of each search. `policy` makes a sample of the search at some place.

    Give the episodes that the next generation should have, and what each search found.
    """
    rng = objective.rng
    with one_thread():
        asked = [search.ask(rng, pairs) for search in searches]
    policies = [policy(place, one) for place, (samples, _) in enumerate(asked) for one in samples]
    scores = objective.play(policies, round(episodes), "generation")
    found, slacks = scores.returns, scores.measures[: len(scores.measures) // 2]
    reliabilities, generations = [], []
    with one_thread():
        for place, (search, (samples, draws)) in enumerate(zip(searches, asked, strict=True)):
            rows = slice(2 * pairs * place, 2 * pairs * (place + 1))
            own = BlockReturns(found.sums[rows], found.sizes, found.lows[rows], found.highs[rows])
            merits = own.means
            if slacks:  # Those that break a requirement come last, by how far (Deb, 2000).
                near = nearness(np.array([one.means[rows] for one in slacks]))
                merits = np.lexsort((merits, np.minimum(near, 0))).argsort().astype(float)
            search.tell(samples, draws, merits)
            reliabilities.append(own.reliability())
            generations.append(Generation(samples, own.means))
    change = _GROWTH if np.median(reliabilities) < _RELIABLE else 1 / _GROWTH
    return max(FEWEST_EPISODES, episodes * change), generations
