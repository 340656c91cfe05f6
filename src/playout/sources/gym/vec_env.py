"""A Stable-Baselines3 `VecEnv` as one of Gymnasium's vector environments."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from playout.policies.stable_baselines import Statistics
from playout.user_code.networks import is_stable_baselines


class FromVecEnv(VectorEnv[Any, Any, Any]):
    """A `VecNormalize` in it goes on scaling observations, but not rewards, and learns nothing."""

    def __init__(self, venv: Any) -> None:
        self._venv, self.num_envs = venv, venv.num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = venv.observation_space
        self.single_action_space = venv.action_space
        self.observation_space = batch_space(venv.observation_space, self.num_envs)
        self.action_space = batch_space(venv.action_space, self.num_envs)
        layers = [venv]
        while is_stable_baselines(layers[-1], "VecEnvWrapper"):
            layers.append(layers[-1].venv)
        self._core = layers[-1]
        self._normalizers = [one for one in layers if is_stable_baselines(one, "VecNormalize")]
        self.statistics = Statistics.of(next(iter(self._normalizers), None))
        self.pays_alike = all(
            type(one).__module__.startswith("stable_baselines3.") for one in layers
        )
        """The library's own wrappers change no reward, once they are frozen."""
        self.has_processes = is_stable_baselines(self._core, "SubprocVecEnv")
        self.envs = self._core.envs if is_stable_baselines(self._core, "DummyVecEnv") else []
        self.spec = self.envs[0].unwrapped.spec if self.envs else None

    def __getstate__(self) -> Any:
        if self._normalizers:
            raise TypeError("a pickled VecNormalize loses its environments")
        return vars(self)

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        if isinstance(seed, list):
            self._core._seeds = list(seed)
        elif seed is not None:
            self._venv.seed(seed)
        self._venv.set_options(options)
        with self._frozen():
            return self._venv.reset(), list(self._core.reset_infos)

    def step(self, actions: Any) -> Any:
        with self._frozen():
            observations, rewards, done, infos = self._venv.step(actions)
        cut = done & np.array([info.get("TimeLimit.truncated", False) for info in infos])
        infos = [
            self._core.reset_infos[position] | {"final_info": info} if done[position] else info
            for position, info in enumerate(infos)
        ]
        return observations, rewards, done & ~cut, cut, infos

    def call(self, name: str, *arguments: Any) -> list[Any]:
        if name == "has_wrapper_attr":  # A native one has no wrappers to ask.
            return [self._venv.has_attr(*arguments)]
        return list(self._venv.env_method(name, *arguments))

    def get_attr(self, name: str) -> list[Any]:
        return list(self._venv.get_attr(name))

    def close_extras(self, **keywords: Any) -> None:
        self._venv.close()

    @contextlib.contextmanager
    def _frozen(self) -> Iterator[None]:
        settings = [(one, one.training, one.norm_reward, one.returns) for one in self._normalizers]
        try:
            for one in self._normalizers:
                one.training, one.norm_reward, one.returns = False, False, one.returns.copy()
            yield
        finally:
            for one, *own in settings:
                one.training, one.norm_reward, one.returns = own
