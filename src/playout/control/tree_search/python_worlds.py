"""The worlds of a search in plain Python. `world.py` says what their methods do."""

import copy
import pickle
import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from playout.core.arrays import Bools
from playout.core.episodes import LARGEST_REWARD, reward_of
from playout.core.errors import SimulatorError
from playout.core.spaces import with_time
from playout.policies.acting import Wave
from playout.policies.base import Policy
from playout.policies.network import NetworkPolicy
from playout.simulators.forms import Forms
from playout.simulators.layout import OPAQUE, flat_numbers
from playout.simulators.random_stream import POLICY_STREAM, RandomStream, episode_seed
from playout.simulators.simulator import Simulator
from playout.sources.faults import bad_reward
from playout.sources.gym.masks import OfferedMask, mask_method
from playout.user_code.seeding import seed_global_generators


class World(ABC):
    _rewards: Sequence[float]
    _is_done: bool
    _seen: Any
    _mask: Bools | None
    _form: Sequence[Any] = ("any",)

    def __init__(self, base: Policy, values: NetworkPolicy | None) -> None:
        self._base, self._values, self._draws = base, values, RandomStream()

    def prepare(self, origins: Sequence[Any], seed: int, time: int) -> None:
        self._origins, self._seed, self._first_time = origins, seed, time

    def begin(self, number: int) -> bool:
        seed = episode_seed(self._seed, number)
        self._draws.reseed(seed ^ POLICY_STREAM)
        self._wave = Wave(seed, range(1), [0], generator=lambda episode: self._draws.rng)
        self._wave.time = self._first_time
        self._restore(self._origins[number % len(self._origins)], seed)
        return True

    def move(self, action: int) -> bool:
        self._wave.time += 1
        self._step(int(action))
        return True

    @abstractmethod
    def _restore(self, origin: Any, seed: int) -> None: ...

    @abstractmethod
    def _step(self, action: int) -> None: ...

    def players(self) -> int:
        return 1

    def turn(self) -> int:
        return 0

    def has_values(self) -> bool:
        return self._values is not None

    def reward(self, seat: int) -> float:
        return self._rewards[seat]

    def is_done(self) -> bool:
        return self._is_done

    def look(self, depth: int, legal: Bools) -> int:
        legal[:] = True if self._mask is None else self._mask
        return hash(pickle.dumps((depth, self.turn(), self._as_key())))

    def _as_key(self) -> Any:
        return flat_numbers(self._seen)

    def choose(self) -> int:
        base, wave = self._base, self._wave
        wave.masks = None if self._mask is None else [self._mask]
        seen = self._seen
        if base.state_space.clock:
            seen = with_time(seen, wave.time, self._form)
        return base.action_space.code(base.act([seen], wave)[0])

    def value(self) -> float:
        assert self._values
        numbers = *self._base.state_space.numbers(self._seen), self._wave.time
        return float(self._values.scores(np.array(numbers))[0])


class SimulatorWorld(World):
    """Its origins are states, or rows of packed ones as for compiled code."""

    def __init__(self, simulator: Simulator, forms: Forms, *policies: Any) -> None:
        super().__init__(*policies)
        self._simulator, self._forms, self._stream = simulator, forms, RandomStream()
        self._form = forms.space.form

    def _restore(self, origin: Any, seed: int) -> None:
        is_packed = isinstance(self._origins, np.ndarray)
        self._state = self._forms.state.unpack(origin[1:]) if is_packed else origin
        self._stream.reseed(seed)

    def _step(self, action: int) -> None:
        simulator = self._simulator
        outcome = simulator.advance(self._state, action, self._stream.rng)
        self._state, reward, self._is_done, measures = outcome
        seats = range(simulator.players)
        self._rewards = [measures[reward_of(n)] for n in seats] if simulator.turn else [reward]
        if not self._is_done and self._wave.time != simulator.horizon:
            self._seen = simulator.observation(self._state)
            self._mask = simulator.mask(self._seen)

    def players(self) -> int:
        return self._simulator.players

    def turn(self) -> int:
        return self._simulator.seat(self._state)

    def _as_key(self) -> Any:
        return repr(self._seen) if self._forms.observation == OPAQUE else super()._as_key()


class EnvironmentWorld(World):
    """Its one origin is the environment, of which each simulation plays a copy."""

    def __init__(self, masked: bool, *policies: Any) -> None:
        super().__init__(*policies)
        self._masked = masked

    def _restore(self, origin: Any, seed: int) -> None:
        self._env = redrawn(origin, seed)

    def _step(self, action: int) -> None:
        env, space = self._env, self._base.action_space
        try:
            self._seen, reward, ended, cut, info = env.step(space.rebuild(space.members[action]))
        except Exception as error:
            raise SimulatorError.of("step", error) from error
        if not abs(reward) <= LARGEST_REWARD:
            raise bad_reward(f"action {action}", reward)
        self._rewards, self._is_done, self._mask = [float(reward)], ended or cut, None
        if self._masked and not self._is_done:
            self._mask = OfferedMask.find(mask_method(env), info, self._seen).read(space)


def redrawn(env: Any, seed: int) -> Any:
    """Copy an environment, and seed anew every generator in it and the global ones."""
    copies: dict[int, Any] = {}
    made, rng = copy.deepcopy(env, copies), np.random.default_rng(seed)
    for one in copies.values():
        if isinstance(one, random.Random | np.random.RandomState):
            one.seed(int(rng.integers(2**32)))
        elif isinstance(one, np.random.Generator):
            one.bit_generator.state = type(one.bit_generator)(rng.integers(2**63)).state
    seed_global_generators(*rng.integers(2**32, size=2).tolist())
    return made
