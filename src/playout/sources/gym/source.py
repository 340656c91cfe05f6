"""The `gymnasium` engine: episodes played on the real environment, or on several copies of it."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from playout.core.episodes import LARGEST_REWARD
from playout.core.errors import InputError, SimulatorError
from playout.core.labels import spell
from playout.core.spaces import Space, numbers_in
from playout.core.table import Table
from playout.policies.acting import Wave
from playout.sources.base import OnlyAction, Source
from playout.sources.faults import bad_reward
from playout.sources.gym import known_models
from playout.sources.gym.copies import another
from playout.sources.gym.determinism import is_deterministic
from playout.sources.gym.masks import MaskReader, OfferedMask, mask_method
from playout.sources.gym.wrappers import Env, peeled
from playout.sources.stepping import Outcome, SteppedSource
from playout.user_code.seeding import OwnGenerators


class GymSource(SteppedSource):
    gives_measures = False

    def __init__(
        self,
        env: Env | None,
        again: Callable[[], Env],
        spaces: tuple[Space, Space],
        width: int,
        **mode: bool,
    ) -> None:
        """`again` gives the environment anew with its time limits lifted, or else the same one.

        A worker has no `env`, and makes it with that. `mode` is as for a `SteppedSource`.
        """
        super().__init__(spaces, replace(self.engine, wave_episodes=width), **mode)
        self._original, self._again = again() if env is None else env, again
        self._recipe = partial(GymSource, None, again, spaces, width, **mode)
        self._copies = [_Copy(self._original)]
        self.environment = self._copies[0].env
        self._observations: list[Any] = []
        self._read_mask = MaskReader(spaces[1], required=self._masked)

    def recipe(self) -> Callable[[], Source]:
        return self._recipe

    def close(self) -> None:
        for copy in self._copies[1:]:
            with contextlib.suppress(Exception):  # A failure to tidy up must not lose the result.
                copy.env.close()

    def known_model(self) -> Table | None:
        env, states = self.environment, self.state_space
        is_adjusted = self._masked or states.edges or states.clock
        if is_adjusted or not known_models.is_built_in(env) or known_models.objection(env):
            return None
        return known_models.read_table(env, states, self.action_space, None)

    def is_deterministic(self, only_action: OnlyAction, steps: int) -> bool:
        return is_deterministic(self.environment, *self.spaces, only_action, steps)

    def _reset(self, wave: Wave, reseed: bool) -> None:
        while len(self._copies) < len(wave.running):
            self._copies.append(_Copy(another(self._original, self._again)))
        self._observations = []
        for position in wave.running:
            copy, seed = self._copies[position], None
            if reseed:
                seed = copy.generators.begin(self._entropy, wave.seed, wave.episodes[position])
            try:
                result = copy.env.reset(seed=seed)
            except InputError:
                raise
            except Exception as error:
                raise SimulatorError.of("reset", error) from error
            if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
                raise InputError("the environment's reset must return (observation, info).")
            self._observations.append(result[0])
            copy.info = result[1]

    def _look(self, wave: Wave) -> Sequence[Any]:
        if len(wave.running) == len(self._observations):
            return self._observations
        return list(map(self._observations.__getitem__, wave.running))

    def _masks(self, wave: Wave) -> Any:
        masks = []
        for position in wave.running:
            copy = self._copies[position]
            offered = OfferedMask.find(copy.mask_method, copy.info, self._observations[position])
            masks.append(self._read_mask(offered, wave.wants_masks))
        return masks

    def _state(self, wave: Wave, row: int) -> tuple[Any, int]:
        return self._copies[wave.running[row]].env, wave.time

    def _step_copy(self, position: int, action: Any) -> Outcome:
        copy = self._copies[position]
        try:
            result = copy.env.step(action)
        except InputError:
            raise
        except Exception as error:
            raise SimulatorError.of(f"step, for {self._place(position, action)},", error) from error
        try:
            observation, reward, terminated, truncated, copy.info = result
        except (TypeError, ValueError):
            raise InputError(
                "the environment's step must return (observation, reward, terminated, truncated, "
                "info)."
            ) from None
        try:
            if abs(number := float(reward)) <= LARGEST_REWARD:
                self._observations[position] = observation
                return number, terminated, truncated, copy.info
        except (TypeError, ValueError, OverflowError):
            pass
        raise bad_reward(self._place(position, action), reward)

    def _place(self, position: int, action: Any) -> str:
        labels = numbers_in(action), numbers_in(self._observations[position])
        return "action {:.80} in state {:.80}".format(*map(spell, labels))


class _Copy:
    def __init__(self, env: Env) -> None:
        self.env = peeled(env)
        self.generators, self.mask_method = OwnGenerators(self.env), mask_method(self.env)
        self.info: Any = None
