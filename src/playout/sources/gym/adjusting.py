"""`--reset` and `--observe`, as wrappers."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, cast

import gymnasium as gym
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

from playout.core.errors import InputError
from playout.envs import known
from playout.options.shared import PlayOptions
from playout.sources.gym.masks import KEY, mask_method
from playout.sources.gym.wrappers import Env, layers
from playout.sources.making import Made

_RESET_KEYS: dict[Any, tuple[str, ...]] = {
    **{cast(Any, kind).reset: () for kind in known.TABLES},
    **{cast(Any, kind).reset: task.reset_options for kind, task in known.SIMULATORS.items()},
    CartPoleVectorEnv.reset: ("low", "high"),
}
_LIBRARY_WRAPPERS = "gymnasium.core", "gymnasium.wrappers.", "stable_baselines3.common.monitor"
"""These read no options, and pass them on."""


class ResetOptions(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, given: Mapping[str, Any]) -> None:
        super().__init__(env)
        self.given = dict(given)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.env.reset(seed=seed, options=copy.deepcopy(self.given))  # It may edit them.


class ObservedKeys(gym.ObservationWrapper[Any, Any, Any]):
    def __init__(self, env: Env, keys: Sequence[str]) -> None:
        super().__init__(env)
        self.keys, self.observation_space = keys, observed_space(env.observation_space, keys)
        self._mask = None
        if KEY in env.observation_space.spaces and not mask_method(env):  # type: ignore[attr-defined]
            self.action_masks = self._latest_mask  # It still holds if the policy does not see it.

    def _latest_mask(self) -> Any:
        return self._mask

    def observation(self, observation: Any) -> Any:
        self._mask = observation.get(KEY)
        return {key: observation[key] for key in self.keys}


def observed_space(space: gym.Space[Any], keys: Sequence[str]) -> gym.spaces.Dict:
    if not isinstance(space, gym.spaces.Dict):
        raise InputError(
            f"--observe picks keys of a Dict observation, and this is a {type(space).__name__}. "
            "Leave it out."
        )
    for key in keys:
        if key not in space.spaces:
            known = ", ".join(map(str, space.spaces))
            raise InputError(f"--observe names {key}, and the observation's keys are {known}.")
    return gym.spaces.Dict({key: space[key] for key in keys})


def adjusted(found: Made, options: PlayOptions) -> Made:
    """Wrap an environment, here and in any worker, as the options ask."""
    if not options.reset and not options.observe:
        return found
    check_reset_keys(found.thing, found.name, options.reset)
    how = options.reset, options.observe
    return Made(_wrapped(found.thing, *how), found.name, partial(_again, found.again, *how))


def check_reset_keys(env: Any, name: str, given: Mapping[str, Any] | None) -> None:
    """An environment ignores the options that it does not know, so refuse them where we can."""
    keys = _RESET_KEYS.get(type(env.unwrapped).reset)
    passed_on = all(one.reset.__module__.startswith(_LIBRARY_WRAPPERS) for one in layers(env))
    unknown = [key for key in given or () if keys is not None and key not in keys]
    if passed_on and unknown:
        mend = f"It takes {' and '.join(keys)}." if keys else "It takes none, so leave it out."
        raise InputError(f"--reset gives {unknown[0]}, which the reset of {name} ignores. {mend}")


def refuse_adjustments(options: PlayOptions, name: str) -> None:
    if options.reset or options.observe:
        raise InputError(
            f"--reset and --observe are for Gymnasium environments, and {name} is none. Change "
            "how it starts, or what it shows, in its own code."
        )


def _wrapped(env: Env, reset: Mapping[str, Any] | None, keys: Sequence[str] | None) -> Env:
    env = ResetOptions(env, reset) if reset else env
    return ObservedKeys(env, keys) if keys else env


def _again(make: Callable[[], Env], *how: Any) -> Env:
    return _wrapped(make(), *how)
