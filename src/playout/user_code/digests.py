"""Digests of users' code and values, to tell whether they have changed or been copied rightly."""

import hashlib
from collections import defaultdict
from typing import Any

import gymnasium as gym
import numpy as np

from playout.user_code.bytecode import is_own_code
from playout.user_code.walk import LONG, NOTHING, walk

NamedDigests = frozenset[tuple[str, bytes]]
"""Names, each with a digest of its value."""

_SMALL_BYTES, _BYTES_PER_OBJECT = 50_000_000, 500


def fingerprint(*things: Any) -> str:
    """Digest code and data, with all that the code refers to, alike in every process."""
    digest = hashlib.sha256()
    for visit in walk(*things, stop=_changes_in_play):
        digest.update(visit.name.encode() + visit.content)
    return digest.hexdigest()[:20]


def weights_in(*things: Any) -> list[Any]:
    """List the numbers behind a policy, which may come from a file while its code is the same."""
    found = (visit.thing for visit in walk(*things, stop=_changes_in_play))
    return list(filter(_holds_numbers, found))


def snapshot(*things: Any) -> NamedDigests:
    """Digest name by name, environments' attributes too, so that a difference can be named."""
    digests = defaultdict[str, Any](hashlib.sha256)
    for visit in walk(*things):
        if visit.content != NOTHING or visit.name in digests:
            digests[visit.name].update(visit.content)
    return frozenset((name, digest.digest()) for name, digest in digests.items())


def differing(one: NamedDigests, other: NamedDigests) -> set[str]:
    return {name for name, _ in one ^ other}


def is_small(thing: Any) -> bool:
    """Say whether a snapshot would take only a moment."""
    size = 0
    for visit in walk(thing):
        size += _BYTES_PER_OBJECT + len(visit.content)
        if size > _SMALL_BYTES:
            return False
    return True


def _changes_in_play(thing: Any) -> bool:
    return issubclass(type(thing), gym.Env) and not is_own_code(type(thing))


def _holds_numbers(thing: Any) -> bool:
    if type(thing) in (list, tuple, dict):  # The walk may take a long one whole.
        return len(thing) > LONG or (bool(thing) and all(type(one) is float for one in thing))
    return issubclass(type(thing), np.ndarray | bytes)
