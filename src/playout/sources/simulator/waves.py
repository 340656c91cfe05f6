"""What the Python loop needs to play a `Simulator` in waves, compiled or not."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from playout.core.errors import InputError
from playout.core.one_thread import one_thread
from playout.core.spaces import Space
from playout.policies.acting import Wave
from playout.policies.coded import CodedPolicy
from playout.simulators.forms import Forms
from playout.simulators.random_stream import POLICY_STREAM, RandomStream, episode_seed
from playout.simulators.simulator import Simulator, outgrown
from playout.sources.actors import Actor
from playout.sources.base import Engine, Play, Source
from playout.sources.stepping import SteppedSource


class SimulatorWaves(SteppedSource):
    """Each episode's randomness is its own, so each policy can have the width that suits it."""

    def __init__(
        self,
        simulator: Simulator,
        forms: Forms,
        spaces: tuple[Space, Space],
        coded: bool,
        engine: Engine,
        tabular: bool = False,
    ) -> None:
        masked = simulator.legal is not None
        super().__init__(spaces, engine, coded=coded, masked=masked, tabular=tabular)
        self.simulator, self._forms, self.own_form = simulator, forms, forms.space.form
        self._policy_streams: list[RandomStream] = []

    def recipe(self) -> Callable[[], Source]:
        made_from = self.simulator, self._forms, self.spaces, self._coded, self.engine
        return partial(type(self), *made_from)

    def _width(self, policy: CodedPolicy, how: Play) -> int:
        origin = policy.origin
        may_remember = origin is not None and origin.reads_observations and not origin.batched
        return 1 if may_remember else self.engine.wave_episodes

    @contextlib.contextmanager
    def _seeded(self, actor: Actor, seed: int, episode: int) -> Iterator[None]:
        with one_thread(), super()._seeded(actor, seed, episode):
            yield

    def _outside(self, observation: Any, error: ValueError) -> InputError:
        if self.simulator.ranges or self.spaces[0].edges:
            return super()._outside(observation, error)
        return outgrown(observation)

    def _give_generators(self, wave: Wave) -> None:
        """Let the policy draw as it would in the compiled loop."""
        wave.generator = partial(self._policy_rng, wave.seed, wave.episodes.start)

    def _policy_rng(self, seed: int, first: int, episode: int) -> np.random.Generator:
        # Streams are kept from wave to wave, since making one takes longer than many steps.
        while len(self._policy_streams) <= episode - first:
            self._policy_streams.append(RandomStream())
        stream = self._policy_streams[episode - first]
        stream.reseed(episode_seed(seed, episode) ^ POLICY_STREAM)
        return stream.rng
