"""Putting the randomness that `reset(seed=...)` does not reach under the run's seed.

That is the global generators, the spaces' generators, and any generator that is made without a
seed, as by `numpy.random.default_rng()` or Gymnasium's `generate_random_map()`.
"""

import contextlib
import hashlib
import os
import pickle
import random
import secrets
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from playout.core.borrowing import Borrowed, Restore
from playout.user_code.walk import GENERATORS, things_in

_NUMPY: Any = np.random.bit_generator
_FRESH_BITS, _SEED = _NUMPY.randbits, random.Random.seed
_DASKS_DRAWS = "random", "sample", "choice", "uniform"
"""Dask's threads call these at any time, which would disturb a simulator that draws from them."""
_ORIGINALS: dict[tuple[Any, str], Any] = {
    (_NUMPY, "randbits"): _FRESH_BITS,
    (random.Random, "seed"): _SEED,
    **{(random, name): getattr(random, name) for name in _DASKS_DRAWS},
}
_LEAST_FRESH = 2**96
"""Fresh entropy has 128 bits, and a seed that somebody chose has far fewer."""

_here = threading.local()
_unseeded: "weakref.WeakSet[random.Random]" = weakref.WeakSet()


def _set(values: dict[tuple[Any, str], Any]) -> None:
    for (owner, name), value in values.items():
        setattr(owner, name, value)


def _save_global_generators() -> Restore:
    python, numpy = random.getstate(), np.random.get_state(legacy=False)  # noqa: NPY002

    def restore() -> None:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002

    return restore


def _after_fork() -> None:
    """Children would otherwise all be given the same entropy."""
    _here.entropy = None
    _set(_ORIGINALS)


GLOBAL_GENERATORS = Borrowed(_save_global_generators)
_PATCHES = Borrowed(lambda: partial(_set, {place: getattr(*place) for place in _ORIGINALS}))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Entropy:
    """While it is `in_use`, it takes the place of the system's entropy in this thread."""

    def __init__(self, key: object = 0) -> None:
        self.restart(key)

    def restart(self, key: object) -> None:
        self._key, self.draws = key, 0

    def draw(self) -> int:
        self.draws += 1
        return int.from_bytes(hashlib.sha256(f"{self._key},{self.draws}".encode()).digest()[:16])

    @contextlib.contextmanager
    def in_use(self, *, playing: bool = True) -> Iterator[None]:
        outer, _here.entropy = _entropy(), self
        try:
            with _PATCHES.kept():
                _set({(_NUMPY, "randbits"): _fresh_bits, (random.Random, "seed"): _seed})
                if playing and "distributed" in sys.modules:
                    _set({(random, name): _by_thread(name) for name in _DASKS_DRAWS})
                yield
        finally:
            _here.entropy = outer


def _entropy() -> Entropy | None:
    return getattr(_here, "entropy", None)


def _fresh_bits(count: int) -> int:
    entropy = _entropy()
    return int(entropy.draw() if entropy else _FRESH_BITS(count))


def _seed(self: random.Random, a: Any = None, version: int = 2) -> None:
    if a is None and (entropy := _entropy()):
        a = entropy.draw()
        _unseeded.add(self)
    _SEED(self, a, version)


def _by_thread(name: str) -> Callable[..., Any]:
    own, spare = _ORIGINALS[random, name], getattr(random.SystemRandom(), name)

    def draw(*given: Any, **named: Any) -> Any:
        is_bystander = not _entropy() and _PATCHES.is_shared
        return (spare if is_bystander else own)(*given, **named)

    return draw


def seed_global_generators(python: int, numpy: int) -> None:
    """Runs in other threads share them, and would draw the same numbers twice if they were set."""
    if GLOBAL_GENERATORS.is_shared:
        python, numpy = secrets.randbits(64), secrets.randbits(32)
    random.seed(python)
    np.random.seed(numpy)  # noqa: NPY002


@contextlib.contextmanager
def seeded(seed: int, purpose: str, user: Any = None) -> Iterator["OwnGenerators"]:
    """Make all that `user` draws within follow from the seed, on no stream that episodes use."""
    own, entropy = OwnGenerators(user), Entropy((seed, purpose, "own"))
    with GLOBAL_GENERATORS.kept(), own.kept(), entropy.in_use(playing=False):
        own.reseed(entropy)
        entropy.restart((seed, purpose))
        seed_global_generators(entropy.draw(), entropy.draw() % 2**32)
        yield own


class OwnGenerators:
    """Those of the user's spaces, and any that were made without a seed, or all of them."""

    def __init__(self, user: Any, *, seeded_too: bool = False) -> None:
        things = {id(thing): thing for thing in things_in(user)}

        def of_kind(*kinds: type) -> list[Any]:
            return [thing for thing in things.values() if issubclass(type(thing), kinds)]

        self._spaces = of_kind(gym.Space)
        self.envs = of_kind(gym.Env, gym.vector.VectorEnv)
        """All that the user refers to, wrappers too."""
        for space in self._spaces:
            things.pop(id(getattr(space, "_np_random", None)), None)
        wanted = _has_state if seeded_too else _is_unseeded
        self._generators = list(filter(wanted, of_kind(*GENERATORS)))

    def positions(self) -> bytes:
        """Give what changes with any draw from these, from the global ones or from a new one."""
        of_spaces = filter(None, (getattr(space, "_np_random", None) for space in self._spaces))
        states = list(map(_state, (*self._generators, *of_spaces)))
        made = entropy.draws if (entropy := _entropy()) else 0
        return pickle.dumps((states, made, hash(random.getstate()), _state(np.random)))

    def begin(self, entropy: Entropy, seed: int, episode: int) -> int:
        """Seed all that an episode may draw from, and give the seed for its `reset`."""
        entropy.restart((episode, seed))
        # Many environments draw from the global generators, and not from their own.
        seed_global_generators(entropy.draw(), entropy.draw() % 2**32)
        self.reseed(entropy)
        return entropy.draw() % 2**32

    def reseed(self, entropy: Entropy) -> None:
        """Call this with `entropy` in use."""
        for space in self._spaces:
            # Seeding is slow and few spaces are sampled. This one will seed itself if it is.
            space._np_random = None
        for generator in self._generators:
            if isinstance(generator, random.Random):
                generator.seed(entropy.draw())
            else:  # Not by `seed`, which would erase the sign that it was made without one.
                twin = type(generator)(type(generator._bit_generator)(entropy.draw()))
                _set_state(generator, _state(twin))

    @contextlib.contextmanager
    def kept(self, *, envs_too: bool = False) -> Iterator[None]:
        """Leave them all as they were found, and if asked each environment's `np_random`."""
        # Seeding a space or an environment gives it another generator, and leaves the old one.
        held = [(one, "_np_random") for one in self._spaces]
        for env in self.envs if envs_too else ():
            held += [(env.unwrapped, "_np_random"), (env.unwrapped, "_np_random_seed")]
        values = [getattr(holder, name, None) for holder, name in held]
        states = list(map(_state, self._generators))
        try:
            yield
        finally:
            for (holder, name), value in zip(held, values, strict=True):
                setattr(holder, name, value)
            for generator, state in zip(self._generators, states, strict=True):
                _set_state(generator, state)


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, random.Random):
        return generator.getstate()
    return generator.get_state(legacy=False)


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state)


def _has_state(part: Any) -> bool:
    return not isinstance(part, random.SystemRandom)


def _is_unseeded(part: Any) -> bool:
    if isinstance(part, np.random.Generator | np.random.RandomState):
        entropy = getattr(part._bit_generator.seed_seq, "entropy", None)  # type: ignore[union-attr]
        return isinstance(entropy, int) and entropy >= _LEAST_FRESH
    return part in _unseeded if isinstance(part, random.Random) else False
