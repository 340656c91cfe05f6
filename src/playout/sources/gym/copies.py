"""The `gymnasium` engine for a policy that acts: the real environment, or several copies of it."""

import contextlib
import copy
import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from playout.core.arrays import Bools
from playout.core.errors import InputError, SimulatorError, describe, warn
from playout.core.spaces import Space, numbers_in
from playout.policies.acting import Wave
from playout.sources.base import Source
from playout.sources.faults import bad_reward
from playout.sources.gym import wrappers
from playout.sources.gym.masks import OfferedMask, mask_method
from playout.sources.gym.source import checked_reset, reseeded
from playout.sources.gym.wrappers import Env
from playout.sources.lockstep import LockstepSource, Seen, Stepped
from playout.sources.stepping import SteppedSource
from playout.user_code.digests import differing, snapshot
from playout.user_code.seeding import OwnGenerators, seeded

COPIES = 64
"""A batched policy's call costs about as much as this many of its observations."""

_TRIAL_STEPS = 20


class EnvCopies(LockstepSource):
    def __init__(
        self,
        env: Env,
        again: Callable[[], Env],
        spaces: tuple[Space, Space],
        masked: bool,
        coded: bool,
        width: int,
    ) -> None:
        """`again` gives the environment anew with its time limits lifted, or else the same one."""
        super().__init__(spaces, coded, SteppedSource.engine, width)
        self.environment, self._original, self._again, self._masked = (
            wrappers.peeled(env),
            env,
            again,
            masked,
        )
        self._envs, self.generators = [self.environment], [OwnGenerators(self.environment)]
        self._methods = [mask_method(self.environment)]

    def recipe(self) -> Callable[[], Source]:
        return partial(_in_worker, self._again, self.spaces, self._masked, self._coded, self.width)

    def known_model(self) -> None:
        return None

    def close(self) -> None:
        for env in self._envs[1:]:
            with contextlib.suppress(Exception):  # A failure to tidy up must not lose the result.
                env.close()

    def _reset(self, wave: Wave, reseed: bool) -> Seen:
        while len(self._envs) < len(wave.episodes):
            self._envs.append(wrappers.peeled(_another(self._original, self._again)))
            self.generators.append(OwnGenerators(self._envs[-1]))
            self._methods.append(mask_method(self._envs[-1]))
        observations, masks, stream = [], list[Any](), random.Random(0)
        for position, episode in enumerate(wave.episodes):
            own = self.generators[position]
            seed = reseeded(own, self._entropy, stream, wave.seed, episode) if reseed else None
            observation, info = checked_reset(self._envs[position], seed)
            observations.append(observation)
            if self._masked or wave.wants_masks:
                masks.append(self._mask(wave, position, info, observation))
        return Seen(observations, masks or None)

    def _step(self, wave: Wave, actions: Sequence[Any]) -> Stepped:
        try:
            steps = zip(wave.running, actions, strict=True)
            results = [self._envs[position].step(action) for position, action in steps]
        except InputError:
            raise
        except Exception as error:
            raise SimulatorError.of("step", error) from error
        try:
            observations, given, terminated, truncated, infos = zip(*results, strict=True)
        except (TypeError, ValueError):
            raise InputError(
                "the environment's step must return (observation, reward, terminated, truncated, "
                "info)."
            ) from None
        try:
            rewards = list(map(float, given))
        except (TypeError, ValueError):
            odd = (one for one in given if not isinstance(one, int | float | np.number))
            raise bad_reward("the environment", next(odd, given[0])) from None
        masks: Any = None
        if self._masked or wave.wants_masks:  # An episode that has ended needs no mask.
            masks = [
                None if ended or cut else self._mask(wave, position, info, seen)
                for position, (seen, _, ended, cut, info) in zip(wave.running, results, strict=True)
            ]
        return Stepped(Seen(observations, masks), rewards, terminated, truncated, infos=infos)

    def _mask(self, wave: Wave, position: int, info: Any, observation: Any) -> Bools | None:
        offered = OfferedMask.find(self._methods[position], info, observation)
        return offered.for_policy(self.spaces[1], self._masked, wave.wants_masks)


def usable_copies(env: Env, again: Callable[[], Env], masked: Space | None) -> int:
    """Give the number of copies to play side by side: one, unless a copy is seen to play alike.

    `masked` is the action space, if only some of its actions may be tried.
    """
    try:
        with contextlib.closing(_another(env, again)) as other:
            names = differing(snapshot(env), snapshot(other))
            alike = _traces([env], masked) * 2 == _traces([env, other], masked)
            # What play has made equal was only left over from an earlier episode.
            if names and (names := names & differing(snapshot(env), snapshot(other))):
                cause = f"a copy differs in {', '.join(sorted(names)[:3])}"
            elif not alike:
                cause = "two copies do not play as one does alone"
            else:
                return COPIES
    except Exception as error:
        cause = f"copying it failed with {describe(error)}"
    warn(
        f"The policy gets one observation at a time, which is slower, because {cause}. Give a "
        "function that makes the environment, or a vector environment."
    )
    return 1


def _another(env: Env, again: Callable[[], Env]) -> Env:
    other = again()
    return copy.deepcopy(env) if other.unwrapped is env.unwrapped else other


def _traces(envs: Sequence[Env], masked: Space | None) -> list[list[Any]]:
    """Play the same episode in each, turn by turn, with the global generators seeded alike."""
    space, traces = copy.deepcopy(envs[0].action_space), [list[Any]() for _ in envs]
    space.seed(0)
    offered = OfferedMask(None, False)
    for time in range(_TRIAL_STEPS):
        action = space.sample()
        if masked and offered.mask is not None:
            action = offered.first_legal(masked)
        for env, trace in zip(envs, traces, strict=True):
            with seeded(time, "copies", env):
                observation, *rest, info = env.step(action) if time else env.reset(seed=0)
            trace.append(repr((numbers_in(observation), rest)))
        if any(rest[1:]):
            break
        if masked:
            offered = OfferedMask.find(mask_method(env), info, observation)
    return traces


def _in_worker(
    again: Callable[[], Env], spaces: tuple[Space, Space], masked: bool, coded: bool, width: int
) -> EnvCopies:
    return EnvCopies(again(), again, spaces, masked, coded, width)
