"""What an environment's wrappers do to its process and to its time limit."""

import contextlib
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics, TimeLimit

from playout.envs.alterations import PLAYING_METHODS

Env = gym.Env[Any, Any]


class _Lifted(TimeLimit[Any, Any]):
    """Counts steps and cuts nothing. It keeps its limit, which other wrappers may read."""

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._elapsed_steps += 1  # type: ignore[operator, assignment]
        return result


_TRANSPARENT = (TimeLimit, _Lifted, OrderEnforcing, PassiveEnvChecker)
_STEP_FOR_STEP = {
    kind.step
    for kind in (
        *_TRANSPARENT,
        gym.Wrapper,
        gym.RewardWrapper,
        gym.ObservationWrapper,
        gym.ActionWrapper,
    )
}
_PAYING_ALIKE = _STEP_FOR_STEP - {gym.RewardWrapper.step} | {RecordEpisodeStatistics.step}


def layers(env: Env) -> Iterator[gym.Wrapper[Any, Any, Any, Any]]:
    """List the wrappers, from the outside in."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def is_patched(env: Env) -> bool:
    """Say whether a method that shapes episodes has been replaced on this one object."""
    # Not by `vars(env)`, which makes CPython's attribute access on the object slower for good.
    return any(
        getattr(getattr(env, name), "__func__", None) is not getattr(type(env), name)
        for name in PLAYING_METHODS
        if hasattr(type(env), name)
    )


def peeled(env: Env) -> Env:
    """Take off the outer wrappers that change nothing but the time limit."""
    while isinstance(env, gym.Wrapper) and type(env) in _TRANSPARENT and not is_patched(env):
        env = env.env
    return env


def paying_core(env: Env) -> Env:
    """Take off the outer wrappers that pass on every step with its reward."""
    while isinstance(env, gym.Wrapper) and not is_patched(env):
        step = type(env).step
        if step not in _PAYING_ALIKE and step.__module__ != "stable_baselines3.common.monitor":
            break
        env = env.env
    return env


def starts_alike(layer: Env) -> bool:
    """Say whether this is a wrapper whose first state is that of what it wraps."""
    return (
        isinstance(layer, gym.Wrapper)
        and (type(layer) in _TRANSPARENT or type(layer).reset is gym.Wrapper.reset)
        and layer.observation_space == layer.env.observation_space
    )


def time_limits(env: Env) -> tuple[list[TimeLimit[Any, Any]], list[TimeLimit[Any, Any]]]:
    """Sort the time limits into those that Playout can apply itself, and the rest.

    A wrapper with a `step` of its own may repeat actions, or react to a cut. A limit inside it
    cannot be lifted without changing the task.
    """
    liftable: list[TimeLimit[Any, Any]] = []
    embedded: list[TimeLimit[Any, Any]] = []
    plain = True
    for layer in layers(env):
        if type(layer) is TimeLimit:
            (liftable if plain else embedded).append(layer)
        plain = plain and type(layer).step in _STEP_FOR_STEP and not is_patched(layer)
    return liftable, embedded


def tightest(limits: Sequence[TimeLimit[Any, Any]]) -> int | None:
    return min((limit._max_episode_steps for limit in limits), default=None)


def makeup(env: Env) -> list[Any]:
    """List each layer's class and settings: all that tells two environments apart, unplayed."""
    spec = env.unwrapped.spec
    found: list[Any] = [spec and (spec.id, spec.kwargs)]
    for layer in (*layers(env), env.unwrapped):
        names = [name for name in inspect.signature(type(layer)).parameters if name != "env"]
        settings = (getattr(layer, name, None) for name in names)
        plain = [
            one for one in settings if isinstance(one, int | float | str | tuple) or callable(one)
        ]
        found.append((type(layer), plain))
    return found


def lift(limits: Sequence[TimeLimit[Any, Any]]) -> None:
    for limit in limits:
        limit.__class__ = _Lifted


@contextlib.contextmanager
def lifted(limits: Sequence[TimeLimit[Any, Any]]) -> Iterator[None]:
    """Switch time limits off, and leave them as they were found."""
    try:
        lift(limits)
        yield
    finally:
        for limit in limits:
            limit.__class__ = TimeLimit


@contextlib.contextmanager
def statistics_frozen(envs: Sequence[Any]) -> Iterator[None]:
    """Keep a run from moving the statistics that a `NormalizeObservation` has already learned."""
    kinds = gym.wrappers.NormalizeObservation, gym.wrappers.vector.NormalizeObservation
    found = (env for env in envs if issubclass(type(env), kinds))
    learning = [one for one in found if one.update_running_mean and one.obs_rms.count >= 1]
    try:
        for one in learning:
            one.update_running_mean = False
        yield
    finally:
        for one in learning:
            one.update_running_mean = True
