"""Stepping some of a vector environment's copies, whatever its autoreset mode."""

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from playout.core.errors import InputError, SimulatorError
from playout.sources.faults import bad_reward, unusable
from playout.sources.gym.adjusting import observed_space
from playout.sources.gym.masks import KEY, METHOD, OfferedMask
from playout.sources.gym.wrappers import Env
from playout.sources.stepping import Outcomes

Vector = VectorEnv[Any, Any, Any]

_NUMBERS = int, float, np.number, np.ndarray


class VectorDriver:
    """All copies must step together. One that is not asked for repeats its last action."""

    def __init__(
        self, env: Vector, options: Mapping[str, Any] | None, keys: Sequence[str] | None
    ) -> None:
        self.env, self._options, self._keys = env, dict(options or {}), keys
        space = env.single_observation_space
        self.observation_space = observed_space(space, keys) if keys else space
        mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        core = env.unwrapped
        unshared = isinstance(core, AsyncVectorEnv) and not core.shared_memory
        if unshared and self._mode == AutoresetMode.NEXT_STEP:
            raise InputError(
                "With shared_memory=False, an AsyncVectorEnv can spend the first step after "
                "`reset` on another reset. Give it another autoreset_mode, or shared memory."
            )
        actions = copy.deepcopy(env.single_action_space)
        actions.seed(0)
        self._idle = actions.sample()
        self._in_array = isinstance(create_empty_array(actions), np.ndarray)
        self.actions: Any = []
        """Each copy's last action."""
        self._infos: list[dict[str, Any]] = []
        """What came with the latest observations: a step's, and then any reset's."""
        self._observations: Any = None
        self._has_mask_method = copies_have(core, METHOD)

    def reset(self, seed: Any) -> None:
        idle = [self._idle] * self.env.num_envs
        self.actions = self._batched(idle) if self._in_array else idle
        self._infos = [self._reset(seed, {})]

    def observations(self, positions: list[int]) -> Sequence[Any]:
        if isinstance(self._observations, np.ndarray):
            numbered = isinstance(self.observation_space, gym.spaces.Discrete)
            rows = self._observations[positions]
            return cast(Sequence[Any], rows.tolist() if numbered else rows)
        each = list(iterate(self.env.observation_space, self._observations))
        if self._keys:
            return [{key: each[place][key] for key in self._keys} for place in positions]
        return [each[place] for place in positions]

    def step(self, positions: list[int], actions: Sequence[Any]) -> Outcomes:
        if self._in_array:
            self.actions[positions] = actions
        else:
            for position, action in zip(positions, actions, strict=True):
                self.actions[position] = action
        batch = self.actions.copy() if self._in_array else self._batched(self.actions)
        try:
            with _keeping_fractions(self.env.unwrapped):
                observations, rewards, terminated, truncated, info = self.env.step(batch)
        except Exception as error:
            raise SimulatorError.of("step", error) from error
        if np.shape(rewards) != (self.env.num_envs,):
            raise bad_reward("the environment", rewards[0] if np.ndim(rewards) else rewards)
        rewards = np.asarray(rewards, float)[positions]
        if (faulty := unusable(rewards)).any():
            raise bad_reward("the environment", float(rewards[faulty.argmax()]))
        self._infos, self._observations = [info], observations
        over = np.logical_or(terminated, truncated)
        if self._mode == AutoresetMode.DISABLED and over.any():
            self._infos.append(self._reset(None, {"reset_mask": over}))
        ended, cut = (np.asarray(one)[positions].tolist() for one in (terminated, truncated))
        infos = (_own_info(info_of(info, at), over[at]) for at in positions)  # Seldom read.
        return rewards.tolist(), ended, cut, infos

    def offered_masks(self) -> list[OfferedMask]:
        """Give the mask of the state that each copy is in now."""
        core: Any = self.env.unwrapped
        if self._has_mask_method:
            try:
                return [OfferedMask(mask, True) for mask in core.call(METHOD)]
            except Exception as error:
                raise SimulatorError.of(METHOD, error) from error
        shown = self._observations.get(KEY) if isinstance(self._observations, Mapping) else None
        offered = []
        for position in range(self.env.num_envs):
            info = {key: x for one in self._infos for key, x in info_of(one, position).items()}
            observation = None if shown is None else {KEY: shown[position]}
            offered.append(OfferedMask.find(None, info, observation))
        return offered

    def _reset(self, seed: Any, more: dict[str, Any]) -> dict[str, Any]:
        options = copy.deepcopy(self._options) | more
        try:
            self._observations, info = self.env.reset(seed=seed, options=options or None)
        except Exception as error:
            raise SimulatorError.of("reset", error) from error
        return info

    def _batched(self, actions: list[Any]) -> Any:
        space = self.env.single_action_space
        empty: Any = create_empty_array(space, len(actions))
        return concatenate(space, actions, empty)


def _own_info(info: dict[str, Any], ended: bool) -> dict[str, Any]:
    """Give the `info` of a copy's own `step`, and not that of the reset which followed it."""
    return dict(info.get("final_info", info) if ended else info)


def copies_have(core: Any, name: str) -> bool:
    """To ask for an attribute that is missing would end a vector environment's processes."""
    return hasattr(core, "call") and all(core.call("has_wrapper_attr", name))


@contextlib.contextmanager
def _keeping_fractions(core: Any) -> Iterator[None]:
    """Gymnasium gathers each key of `info` in the first copy's type, so 0 makes 2.5 into 2."""
    gather = core._add_info

    def add_info(infos: dict[str, Any], own: dict[str, Any], position: int) -> Any:
        for key in own.keys() & infos.keys():
            if isinstance(infos[key], np.ndarray) and isinstance(own[key], _NUMBERS):
                infos[key] = infos[key].astype(np.result_type(infos[key], np.asarray(own[key])))
        return gather(infos, own, position)

    core._add_info = add_info
    try:
        yield
    finally:
        del core._add_info


def info_of(info: Mapping[str, Any] | list[dict[str, Any]], position: int) -> dict[str, Any]:
    """Give one copy's share of a vector `info`. `_key` marks those that have `key`."""
    if isinstance(info, list):  # As `DictInfoToList` gives it.
        return info[position]
    own: dict[str, Any] = {}
    for key, values in info.items():
        is_marks = key.startswith("_") and key[1:] in info
        if not is_marks and (f"_{key}" not in info or info[f"_{key}"][position]):
            if isinstance(values, Mapping):
                own[key] = info_of(values, position)
            elif np.ndim(values):
                own[key] = values[position]
    return own


class FirstCopy(gym.Env[Any, Any]):
    """Shows a vector environment as a single one, to find its spaces and the range for bins."""

    def __init__(self, driver: VectorDriver) -> None:
        self._driver, self.observation_space = driver, driver.observation_space
        self.action_space = driver.env.single_action_space

    @property
    def unwrapped(self) -> Env:
        core = self._driver.env.unwrapped
        return core.envs[0].unwrapped if isinstance(core, SyncVectorEnv) else self

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._driver.reset(seed)
        return self._driver.observations([0])[0], {}

    def step(self, action: Any) -> Any:
        (reward,), (terminated,), (truncated,), _ = self._driver.step([0], [action])
        return self._driver.observations([0])[0], reward, terminated, truncated, {}
