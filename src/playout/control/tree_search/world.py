"""What a search does to a task. Compiled, a world is a `Slot`; in Python, it has these methods."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import uint64
from numba.extending import overload

from playout.core.arrays import GOLDEN, Bools, Floats, Ints
from playout.core.hashing import mix
from playout.policies.network_kernel import FIRST_INPUT, INPUTS
from playout.simulators.forms import ACTION, DONE, KEY, REWARD, TIME, TURN, UNSOUND
from playout.simulators.linking import copy_words, linked_constant, linked_function
from playout.sources.simulator import kernel

INLINED: Any = {"forceinline": True, "_nrt": False, "error_model": "numpy"}

_value, _resample = map(linked_function, ("value", "resample"))
_resamples = linked_constant("resamples")
_players, _has_values, _seen_at, _seen, _mask_at, _mask = map(
    linked_constant, ("players", "has_values", "seen_at", "seen", "mask_at", "mask")
)


class Slot(NamedTuple):
    words: Ints
    home: Ints
    origins: Ints
    """Rows of the slot's words from `TURN` on."""
    seed: np.uint64
    time: int
    vector: Floats
    """The base policy's."""
    value_vector: Floats


def _either(compiled: Callable[..., Any]) -> Callable[..., Any]:
    def call(world: Any, *arguments: Any) -> Any:
        return getattr(world, compiled.__name__)(*arguments)

    overload(call, jit_options=INLINED)(functools.wraps(compiled)(lambda *types: compiled))
    return call


@_either
def players(world: Slot) -> int:
    return _players()


@_either
def has_values(world: Slot) -> int:
    return _has_values()


@_either
def begin(world: Slot, number: int) -> Any:
    """This and `move` say whether it went well. In Python, a fault raises."""
    row = number % len(world.origins)
    for part in range(world.origins.shape[1]):
        world.home[TURN + part] = world.origins[row, part]
    copy_words(world.words, world.home, kernel.local())
    kernel.seed_slot(world.words, world.seed, number)
    world.words[TIME] = world.time
    return not _resamples() or _resample(world.words, world.vector, world.home) != UNSOUND


@_either
def move(world: Slot, action: int) -> bool:
    slot, vector, home = world.words, world.vector, world.home
    slot[TIME], slot[ACTION] = slot[TIME] + 1, action
    kernel.arrive(slot, vector, home, kernel.advance(slot, vector, home))
    return bool(slot[KEY] >= kernel.least_key())


@_either
def reward(world: Slot, seat: int) -> Any:
    return kernel.real(world.words[kernel.measures_at() + seat if _players() > 1 else REWARD])


@_either
def is_done(world: Slot) -> Any:
    return world.words[DONE]


@_either
def turn(world: Slot) -> Any:
    return world.words[TURN]


@_either
def look(world: Slot, depth: int, legal: Bools) -> Any:
    """Mark the legal actions, and give a hash of the depth, the seat and what that sees."""
    slot = world.words
    for action in range(_mask()):
        legal[action] = (slot[_mask_at() + action // 8] >> (action % 8 * 8)) & 1
    key = mix(uint64(depth * _players() + slot[TURN]) * GOLDEN)
    for word in range(_seen()):
        key = (key ^ key >> uint64(32) ^ uint64(slot[_seen_at() + word])) * GOLDEN
    return np.int64(mix(key))


@_either
def choose(world: Slot) -> Any:
    """Give the base policy's action."""
    world.words[TIME] += 1  # To a policy, the slot's time already counts its step.
    action = kernel.act(world.words, world.vector, world.home)
    world.words[TIME] -= 1
    return action


@_either
def value(world: Slot) -> Any:
    """Give the network's value for the seat that acts."""
    world.words[TIME] += 1
    _value(world.words, world.value_vector, world.home)
    world.words[TIME] -= 1
    return world.value_vector[FIRST_INPUT + int(world.value_vector[INPUTS])]
