"""A Gymnasium vector environment as a source.

Only the episodes that a `reset` of all its copies begins are counted. What a copy plays after it
has reset itself is left out, since short episodes would be too many among those.
"""

import contextlib
import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from playout.core.errors import InputError
from playout.core.reward_bounds import RewardBounds
from playout.core.spaces import Space, numbers_in
from playout.envs.alterations import TRIAL_STEPS, reward_bounds
from playout.options.shared import PlayOptions
from playout.policies.acting import Wave
from playout.policies.base import Policy
from playout.sources.base import OpenedSource, Source
from playout.sources.gym import wrappers
from playout.sources.gym.adjusting import check_reset_keys
from playout.sources.gym.masks import MaskReader
from playout.sources.gym.spaces import spaces_of
from playout.sources.gym.vec_env import FromVecEnv
from playout.sources.gym.vector_driver import FirstCopy, Vector, VectorDriver, copies_have
from playout.sources.making import Made
from playout.sources.stepping import STEPPED, Outcomes, SteppedSource
from playout.user_code.digests import fingerprint
from playout.user_code.seeding import OwnGenerators

_TRIAL_PLAYS = 20
"""Copies that share one toss of a coin agree in all of these twice in a million."""


class VectorSource(SteppedSource):
    gives_measures, steps_together = False, True

    def __init__(
        self,
        driver: VectorDriver | None,
        again: Callable[[], VectorDriver],
        spaces: tuple[Space, Space],
        **mode: bool,
    ) -> None:
        self._driver = driver = driver or again()
        has_processes = _has_processes(driver.env)
        engine = replace(STEPPED, wave_episodes=driver.env.num_envs, own_processes=has_processes)
        super().__init__(spaces, engine, **mode)
        self._recipe = partial(VectorSource, None, again, spaces, **mode)
        self._generators = OwnGenerators(None if has_processes else driver.env)
        self._read_mask = MaskReader(spaces[1], required=self._masked)

    def recipe(self) -> Callable[[], Source]:
        return self._recipe

    def _reset(self, wave: Wave, reseed: bool) -> None:
        start = wave.episodes.start
        seed = self._generators.begin(self._entropy, wave.seed, start) if reseed else None
        self._driver.reset(seed)

    def _look(self, wave: Wave) -> Sequence[Any]:
        return self._driver.observations(wave.running)

    def _masks(self, wave: Wave) -> Any:
        """Also give the copies that wait a legal action to go on with."""
        offered = self._driver.offered_masks()
        for position in set(range(len(offered))).difference(wave.running):
            with contextlib.suppress(InputError):  # It has just ended, and ignores its action.
                self._driver.actions[position] = offered[position].first_legal(self.spaces[1])
        return [self._read_mask(offered[position], wave.wants_masks) for position in wave.running]

    def _step(self, wave: Wave, actions: Sequence[Any]) -> Outcomes:
        return self._driver.step(wave.running, actions)


def open_vector(found: Made, options: PlayOptions, needs_table: bool) -> OpenedSource:
    env, name, masked = found.thing, found.name, options.action_mask
    only = (
        f"{name} is a vector environment, on which no table can be learned or solved, and no "
        "start or engine be chosen. Give a single environment."
    )
    if needs_table or options.start is not None or options.engine not in ("auto", "gymnasium"):
        raise InputError(only)
    check_reset_keys(next(iter(getattr(env.unwrapped, "envs", ())), env), name, options.reset)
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
        return VectorSource(driver, again, spaces, coded=coded, masked=masked)

    if _has_processes(env):
        _refuse_shared_draws(driver, actions)
    statistics = env.statistics if isinstance(env, FromVecEnv) else None
    own_horizon = None if horizon == limit else horizon
    digest = fingerprint(_makeup(env), states.edges, statistics)
    return OpenedSource(
        name,
        None,
        spaces,
        lockstep,
        horizon,
        own_horizon,
        digest,
        no_tables=only,
        masked=masked,
        statistics=statistics,
        rewards=_reward_bounds(env),
    )


def _has_processes(env: Vector) -> bool:
    core = env.unwrapped
    return isinstance(core, AsyncVectorEnv) or (isinstance(core, FromVecEnv) and core.has_processes)


def _reward_bounds(env: Vector) -> RewardBounds | None:
    """Give those of a known task, if every copy is that and nothing changes its rewards."""
    is_plain = type(env) is SyncVectorEnv or (isinstance(env, FromVecEnv) and env.pays_alike)
    copies = getattr(env, "envs", ()) if is_plain else ()
    bounds = {reward_bounds(wrappers.paying_core(one)) for one in copies}
    return bounds.pop() if len(bounds) == 1 else None


def _time_limit(env: Vector) -> int | None:
    """Give the number of steps after which every copy cuts its episode, if it can be told."""
    core: Any = env.unwrapped
    if copies_have(core, "_max_episode_steps"):
        limits = set(core.get_attr("_max_episode_steps"))
        return int(limits.pop()) if len(limits) == 1 else None
    limit = getattr(core, "max_episode_steps", None)
    return limit if isinstance(limit, int) and limit > 0 else None


def _makeup(env: Vector) -> list[Any]:
    core, kinds = env.unwrapped, [type(env)]
    while env is not core:
        env = env.env  # type: ignore[attr-defined]
        kinds.append(type(env))
    copies = core.envs if isinstance(core, SyncVectorEnv | FromVecEnv) else []
    spec = core.spec and (core.spec.id, core.spec.kwargs)
    return [kinds, core.num_envs, spec, *map(wrappers.makeup, copies)]


def _refuse_shared_draws(driver: VectorDriver, space: Space) -> None:
    """Forked copies that draw from a generator of their parent's would all make the same draws.

    Then their play varies although the seed is the same, and yet they agree with each other.
    """
    copies, plays = list(range(driver.env.num_envs)), set()
    for _play in range(_TRIAL_PLAYS):
        actions = copy.deepcopy(driver.env.single_action_space)
        actions.seed(0)
        driver.reset([0] * len(copies))
        play: list[Any] = []
        for _step in range(TRIAL_STEPS):
            offered = driver.offered_masks()[0]
            action = actions.sample() if offered.mask is None else offered.first_legal(space)
            play.append(list(map(numbers_in, driver.observations(copies))))
            rewards, terminated, truncated, _ = driver.step(copies, [action] * len(copies))
            play.append(rewards)
            if any(terminated) or any(truncated):
                break
        if any(len(set(map(repr, row))) > 1 for row in play):
            return
        plays.add(repr(play))
    if len(plays) > 1 and len(copies) > 1:
        raise InputError(
            "The vector environment's copies share randomness that ignores the seed. Draw from "
            "self.np_random, or give a single environment."
        )


def _driver(
    make: Callable[[], Vector], options: Mapping[str, Any] | None, keys: Sequence[str] | None
) -> VectorDriver:
    return VectorDriver(make(), options, keys)
