"""A Gymnasium vector environment as a source.

Only the episodes that a `reset` of all its copies begins are counted. What a copy plays after it
has reset itself is left out, since short episodes would be too many among those.
"""

import contextlib
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from playout.core.episodes import Limit
from playout.core.errors import InputError
from playout.core.spaces import Space
from playout.options.shared import PlayOptions
from playout.policies.acting import Wave
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.sources.base import OpenedSource, Play, Source
from playout.sources.gym import wrappers
from playout.sources.gym.copies import info_mask
from playout.sources.gym.source import reseeded
from playout.sources.gym.spaces import spaces_of
from playout.sources.gym.vector_driver import FirstCopy, Vector, VectorDriver
from playout.sources.lockstep import LockstepSource, Seen, Stepped
from playout.sources.making import Made
from playout.sources.stepping import SteppedSource
from playout.user_code.digests import fingerprint
from playout.user_code.seeding import OwnGenerators

_TRIAL_STEPS = 100
_TRIAL_PLAYS = 20
"""Copies that share one toss of a coin agree in all of these twice in a million."""


class VectorSource(LockstepSource):
    def __init__(
        self,
        driver: VectorDriver,
        again: Callable[[], VectorDriver],
        spaces: tuple[Space, Space],
        masked: bool,
        coded: bool,
    ) -> None:
        has_processes = isinstance(driver.env.unwrapped, AsyncVectorEnv)
        engine = replace(SteppedSource.engine, own_processes=has_processes)
        super().__init__(spaces, coded, engine, driver.env.num_envs)
        self._driver, self._again, self._masked = driver, again, masked
        self.generators = OwnGenerators(None if has_processes else driver.env)

    def recipe(self) -> Callable[[], Source]:
        return partial(_in_worker, self._again, self.spaces, self._masked, self._coded)

    def _reset(self, wave: Wave, reseed: bool) -> Seen:
        seed = None
        if reseed:
            stream, episode = random.Random(0), wave.episodes.start
            seed = reseeded(self.generators, self._entropy, stream, wave.seed, episode)
        observations = self._driver.reset(wave.running, seed)
        return Seen(observations, self._masks(wave.running, [False] * len(wave.running)))

    def _step(self, wave: Wave, actions: Sequence[Any]) -> Stepped:
        driver, running = self._driver, wave.running
        if self._masked:
            self._keep_idle_copies_legal(running)
        step = driver.step(running, actions)
        over = np.logical_or(step.terminated, step.truncated).tolist() if self._masked else []
        seen = Seen(step.observations, self._masks(running, over))
        infos = (driver.own_info(step, row, position) for row, position in enumerate(running))
        return Stepped(seen, step.rewards, step.terminated, step.truncated, infos=infos)

    def _masks(self, running: list[int], over: list[bool]) -> Any:
        if not self._masked:
            return None
        return [
            None if end else info_mask(self._driver.latest_info(position), self.spaces[1])
            for position, end in zip(running, over, strict=True)
        ]

    def _keep_idle_copies_legal(self, running: list[int]) -> None:
        driver, actions = self._driver, self.spaces[1]
        for position in set(range(self.width)).difference(running):
            with contextlib.suppress(InputError):  # It has just ended, and ignores its action.
                legal = info_mask(driver.latest_info(position), actions)
                driver.actions[position] = actions.rebuild(actions.members[legal.argmax()])


def open_vector(found: Made, options: PlayOptions, needs_table: bool) -> OpenedSource:
    env, name, masked = found.thing, found.name, options.action_mask
    only = (
        f"{name} is a vector environment, on which no table can be learned or solved, and no "
        "start or engine be chosen. Give a single environment."
    )
    if needs_table or options.start is not None or options.engine not in ("auto", "gymnasium"):
        raise InputError(only)
    driver = VectorDriver(env, options.reset, options.observe)
    again = partial(_driver, found.again, options.reset, options.observe)
    states, actions = spaces_of(FirstCopy(driver), options.bins)
    limit = _time_limit(env)
    horizon = limit if options.horizon == "default" else options.horizon
    if limit is not None and (horizon is None or horizon > limit):
        raise InputError(
            f"The vector environment cuts episodes after {limit:,} steps itself, so they can "
            "last no longer. Make it with another max_episode_steps."
        )
    spaces = states.with_clock(horizon) if options.clock else states, actions

    def lockstep(coded: bool, batched: bool, policies: Sequence[Policy]) -> Source:
        return VectorSource(driver, again, spaces, masked, coded)

    if isinstance(env.unwrapped, AsyncVectorEnv):
        _check_seeding(lockstep(False, True, []), actions)
    own_horizon = None if horizon == limit else horizon
    digest = fingerprint(_makeup(env), states.edges)
    return OpenedSource(
        name, None, spaces, lockstep, horizon, own_horizon, digest, no_tables=only, masked=masked
    )


def _time_limit(env: Vector) -> int | None:
    """Give the number of steps after which every copy cuts its episode, if it can be told."""
    core, name = env.unwrapped, "_max_episode_steps"
    if isinstance(core, SyncVectorEnv | AsyncVectorEnv):
        # To ask for an attribute that is missing would end an AsyncVectorEnv's processes.
        limits = set(core.get_attr(name)) if all(core.call("has_wrapper_attr", name)) else set()
        return int(limits.pop()) if len(limits) == 1 else None
    limit = getattr(core, "max_episode_steps", None)
    return limit if isinstance(limit, int) and limit > 0 else None


def _makeup(env: Vector) -> list[Any]:
    core, kinds = env.unwrapped, [type(env)]
    while env is not core:
        env = env.env  # type: ignore[attr-defined]
        kinds.append(type(env))
    copies = core.envs if isinstance(core, SyncVectorEnv) else []
    spec = core.spec and (core.spec.id, core.spec.kwargs)
    return [kinds, core.num_envs, spec, *map(wrappers.makeup, copies)]


def _check_seeding(source: Source, actions: Space) -> None:
    """Forked copies that draw from a global generator would all make the same draws."""
    if not np.isfinite([actions.low, actions.high]).all():
        return
    policy = CodedPolicy(source.labels, source.action_space.size)
    how = Play(0, Limit("horizon", _TRIAL_STEPS), details=True)
    plays = {
        tuple(
            (np.asarray(batch.details).tobytes(), batch.rewards.tobytes())
            for batch in source.play(policy, how, 0, source.engine.wave_episodes)
        )
        for _ in range(_TRIAL_PLAYS)
    }
    if len(plays) > 1:
        raise InputError(
            "The AsyncVectorEnv's copies have randomness that ignores the seed, and they may share "
            "it. Draw from self.np_random, or give a single environment."
        )


def _driver(
    make: Callable[[], Vector], options: Mapping[str, Any] | None, keys: Sequence[str] | None
) -> VectorDriver:
    return VectorDriver(make(), options, keys)


def _in_worker(
    again: Callable[[], VectorDriver], spaces: tuple[Space, Space], masked: bool, coded: bool
) -> VectorSource:
    return VectorSource(again(), again, spaces, masked, coded)
