"""Knowing again the episodes that a policy was learned from, so that they never score it."""

import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from playout.core.arrays import Bools, Ints
from playout.core.errors import InputError
from playout.core.labels import plain_name
from playout.logs.log import Log
from playout.logs.splitting import Hashes, episode_hashes, random_ranks
from playout.logs.thresholds import FEWEST_CASES, MOSTLY
from playout.policies.base import Provenance

_SAMPLE, _FIRST_ACTIONS = 100, 10_000
_MOST_SHARED: dict[Literal["rewards", "actions"], float] = {"rewards": 0.4, "actions": 0.7}
"""A new trial on the same people may well repeat half of their actions."""


def held_out(ranks: Ints, share: float) -> Bools:
    count = int(ranks.max()) + 1
    return ranks < min(math.ceil(share * count - 1e-9), count - 1)


def provenance_of(
    log: Log, seed: int, ranks: Ints, holdout: float | None, how: tuple[str, int, float]
) -> Provenance:
    """`ranks` are those of the seed. `how` has the method, the depth and the discount."""
    training = ~held_out(ranks, holdout or 0)
    hashes, samples = episode_hashes(log), dict[str, list[str]]()
    for part in _MOST_SHARED:
        distinct = np.unique(episode_hashes(log, None, part)[training])
        if len(distinct) > MOSTLY * training.sum():  # Then a fresh log shares few by chance.
            samples[part] = [f"{one:016x}" for one in distinct[:_SAMPLE]]
    # A design, such as equal arms in turn, is repeated by a new trial. It compresses to little.
    actions = log.episodes.actions[:_FIRST_ACTIONS].astype(np.uint8).tobytes()
    choices = _choices(log, None) if len(zlib.compress(actions)) > 40 + len(actions) / 50 else ""
    digests = _digest(hashes), _digest(hashes[training]), choices
    return Provenance(seed, holdout, *how, *digests, samples)


def not_learned_from(
    log: Log, origin: Provenance, columns: Sequence[str], name: str
) -> Bools | None:
    """Mark the episodes that may score a policy, which asks about these columns.

    Give None if this is the log that it was cross-fitted on, so that this can be done again.
    """
    states = log.state_space
    own = list(map(plain_name, states.columns[: len(log.labels.categories) - states.clock]))
    places = np.flatnonzero(np.isin(own, list(map(plain_name, columns))))
    used = places if len(places) else None
    hashes = episode_hashes(log, used)
    if _digest(hashes) == origin.whole:
        if origin.holdout is None and len(columns) == len(log.state_space.columns):
            return None
        held = held_out(random_ranks(log, origin.seed), origin.holdout or 0)
        if held.any() and _digest(hashes[~held]) == origin.training:
            return held
    elif _choices(log, used) != origin.choices and not _overlaps(log, used, origin.samples):
        return np.ones(len(log), bool)
    raise InputError(
        f"The policy {name} was learned from episodes of {log.name}, and would look too good on "
        "them. Its result's `value` and `baselines` are honest. To score it anew, give a log of "
        "other episodes; or the very log that it came from, with the same options, if some "
        "episodes were held out."
    )


def _overlaps(log: Log, columns: Ints | None, samples: Mapping[str, Sequence[str]]) -> bool:
    """The log may hold much of what was learned from, or be in large part made of it."""
    for part, most in _MOST_SHARED.items():
        if known := [int(one, 16) for one in samples.get(part, ())]:
            distinct = np.unique(episode_hashes(log, columns, part))
            alike = distinct[distinct <= np.uint64(max(known))].tolist()
            matches = len(set(alike).intersection(known))
            if matches >= max(FEWEST_CASES, most * min(len(alike), len(known))):
                return True
    return False


def _choices(log: Log, columns: Ints | None) -> str:
    places = np.arange(1, 2 * len(log), 2, dtype=np.uint64)
    return _digest(episode_hashes(log, columns, "actions") * places)


def _digest(hashes: Hashes) -> str:
    return f"{hashes.sum():016x}"
