"""Putting the generators that an acting policy has of its own under the run's seed.

Otherwise every request to a worker, which brings its copy of them, would repeat the same draws.
"""

import contextlib
import weakref
from collections.abc import Iterator

from playout.policies.base import Policy
from playout.user_code.networks import torch_generator_state, torch_seeded
from playout.user_code.seeding import Entropy, OwnGenerators

_found: "weakref.WeakKeyDictionary[Policy, OwnGenerators]" = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def draws_seeded(policy: Policy, entropy: Entropy, seed: int, episode: int) -> Iterator[None]:
    """Enter `entropy`, with the policy's generators seeded for the episodes from this one on."""
    own = _generators(policy)
    entropy.restart((seed, episode, "policy"))
    with entropy.in_use(), own.kept(), torch_seeded(entropy.draw() % 2**63):
        own.reseed(entropy)
        yield


def draw_positions(policy: Policy) -> bytes:
    """Give what changes whenever the policy draws from anything but `Wave.rng`."""
    return _generators(policy).positions() + torch_generator_state()


def _generators(policy: Policy) -> OwnGenerators:
    if policy not in _found:
        code = policy.content if policy.reads_observations else ()
        _found[policy] = OwnGenerators(code, seeded_too=True)
    return _found[policy]
