"""Knowing again the episodes that a policy was learned from, so that they never score it."""

import math
from collections.abc import Sequence

import numpy as np

from playout.core.arrays import Bools, Ints
from playout.core.errors import InputError
from playout.core.labels import plain_name
from playout.logs.log import Log
from playout.logs.splitting import Hashes, episode_hashes, random_ranks
from playout.policies.base import Provenance

_SAMPLE, _FEWEST_MATCHES = 100, 10
_MOSTLY_DISTINCT, _MOST_SHARED = 0.8, 0.3
"""Where episodes are mostly distinct, a fresh log shares few of them by chance."""


def held_out(ranks: Ints, share: float) -> Bools:
    count = int(ranks.max()) + 1
    return ranks < min(math.ceil(share * count - 1e-9), count - 1)


def provenance_of(
    log: Log, seed: int, holdout: float | None, how: tuple[str, int, float]
) -> Provenance:
    """`how` has the method, the depth and the discount."""
    training = ~held_out(random_ranks(log, seed), holdout or 0)
    hashes, distinct = episode_hashes(log), _distinct(log, None, training)
    sample = distinct[: _SAMPLE if len(distinct) > _MOSTLY_DISTINCT * training.sum() else 0]
    digests = _digest(hashes), _digest(hashes[training])
    return Provenance(seed, holdout, *how, *digests, [f"{one:016x}" for one in sample])


def not_learned_from(
    log: Log, origin: Provenance, columns: Sequence[str], name: str
) -> Bools | None:
    """Mark the episodes that may score a policy, which asks about these columns.

    Give None if this is the log that it was cross-fitted on, so that this can be done again.
    """
    own = list(
        map(
            plain_name,
            log.state_space.columns[: len(log.labels.categories) - log.state_space.clock],
        )
    )
    places = np.flatnonzero(np.isin(own, list(map(plain_name, columns))))
    used = places if len(places) else None
    hashes, every = episode_hashes(log, used), np.ones(len(log), bool)
    if _digest(hashes) == origin.whole:
        if origin.holdout is None and len(columns) == len(log.state_space.columns):
            return None
        held = held_out(random_ranks(log, origin.seed), origin.holdout or 0)
        if held.any() and _digest(hashes[~held]) == origin.training:
            return held
    elif not origin.sample or not _overlaps(_distinct(log, used, every), origin.sample):
        return every
    raise InputError(
        f"The policy {name} was learned from episodes of {log.name}, and would look too good on "
        "them. Its result's `value` and `baselines` are honest. To score it anew, give a log of "
        "other episodes; or the very log that it came from, with the same options, if some "
        "episodes were held out."
    )


def _distinct(log: Log, columns: Ints | None, chosen: Bools) -> Hashes:
    return np.unique(episode_hashes(log, columns, actions=False)[chosen])


def _overlaps(distinct: Hashes, sample: Sequence[str]) -> bool:
    """The log may hold much of what was learned from, or be in large part made of it."""
    known = np.array([int(one, 16) for one in sample], np.uint64)
    alike = distinct[distinct <= known.max()]
    matches = np.count_nonzero(np.isin(alike, known))
    return bool(matches >= max(_FEWEST_MATCHES, _MOST_SHARED * min(len(alike), 2 * len(known))))


def _digest(hashes: Hashes) -> str:
    return f"{hashes.sum():016x}"
