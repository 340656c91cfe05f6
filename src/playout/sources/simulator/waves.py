"""Playing a `Simulator` for policies that act at each step, and the same in plain Python."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from playout.core.arrays import Bools
from playout.core.episodes import Episodes
from playout.core.errors import InputError, TooLarge
from playout.core.one_thread import one_thread
from playout.core.spaces import Space
from playout.policies.acting import Wave
from playout.policies.coded import CodedPolicy
from playout.simulators.forms import Forms
from playout.simulators.random_stream import POLICY_STREAM, RandomStream, episode_seed
from playout.simulators.simulator import Simulator, outgrown, with_replay
from playout.sources.base import Engine, Play, Source
from playout.sources.lockstep import LockstepSource, Seen, Stepped
from playout.sources.stepping import SteppedSource

MOST_WAVE_STEPS = 1 << 20
"""A wave's steps are all kept until it ends, so one that takes more is played again, narrower."""


class _TooWide(Exception):
    pass


class SimulatorWaves(LockstepSource):
    """Each episode's randomness is its own, so each policy can have the width that suits it."""

    def __init__(
        self,
        simulator: Simulator,
        forms: Forms,
        spaces: tuple[Space, Space],
        coded: bool,
        engine: Engine,
    ) -> None:
        super().__init__(spaces, coded, engine, engine.wave_episodes)
        self.simulator, self._forms = simulator, forms
        self._policy_streams: list[RandomStream] = []

    def recipe(self) -> Callable[[], Source]:
        made_from = self.simulator, self._forms, self.spaces, self._coded, self.engine
        return partial(type(self), *made_from)

    def play(self, policy: CodedPolicy, how: Play, first: int, count: int) -> Iterator[Episodes]:
        origin, width = policy.origin, self.engine.wave_episodes
        if origin is not None and origin.reads_observations and not origin.batched:
            width = 1  # A function may remember its episode.
        elif how.limit.horizon:
            width = max(1, min(width, MOST_WAVE_STEPS // (how.limit.steps + how.limit.run_on)))
        self._window = how.limit.steps
        while count:
            self.width = width
            try:
                batches = super().play(policy, how, first, count)
                while count:
                    with one_thread():
                        batch = next(batches)
                    first, count = first + len(batch), count - len(batch)
                    yield batch
            except _TooWide:
                width = max(1, min(width, count) // 8)

    def _codes(self, observations: Sequence[Any]) -> list[int]:
        try:
            return super()._codes(observations)
        except InputError as error:
            if isinstance(error, TooLarge) or self.simulator.ranges or self.spaces[0].edges:
                raise
            raise outgrown(observations[0] if len(observations) == 1 else observations) from None

    def _begin(self, wave: Wave) -> None:
        self._time, self._wave_steps = 0, 0
        wave.generator = partial(self._policy_rng, wave.seed, wave.episodes.start)

    def _count_step(self, wave: Wave) -> None:
        self._time += 1
        self._wave_steps += len(wave.running)
        if self._wave_steps > MOST_WAVE_STEPS and len(wave.episodes) > 1:
            raise _TooWide

    def _policy_rng(self, seed: int, first: int, episode: int) -> np.random.Generator:
        stream = stream_at(self._policy_streams, episode - first)
        stream.reseed(episode_seed(seed, episode) ^ POLICY_STREAM)
        return stream.rng


class InterpretedWaves(SimulatorWaves):
    ENGINE = replace(SteppedSource.engine, name="interpreted")
    WIDTH = 64

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._streams: list[RandomStream] = []

    def _reset(self, wave: Wave, reseed: bool) -> Seen:
        self._begin(wave)
        self._states: list[Any] = []
        self._actions: list[list[Any]] = [[] for _ in wave.episodes]
        shown = []
        for position, episode in enumerate(wave.episodes):
            stream = stream_at(self._streams, position)
            stream.reseed(episode_seed(wave.seed, episode))
            try:
                self._states.append(self.simulator.begin(stream.rng))
                shown.append(self._look(self._states[-1]))
            except InputError as error:
                raise self._placed(error, wave, position) from error.__cause__
        return self._seen(shown)

    def _step(self, wave: Wave, actions: Sequence[Any]) -> Stepped:
        self._count_step(wave)
        outcomes, shown, states = [], list[Any](), self._states
        for position, action in zip(wave.running, actions, strict=True):
            self._actions[position].append(action)
            try:
                outcome = self.simulator.advance(
                    states[position], action, self._streams[position].rng
                )
            except InputError as error:
                raise self._placed(error, wave, position) from error.__cause__
            outcomes.append(outcome)
            states[position] = outcome[0]
            try:
                shown.append((None, None) if outcome[2] else self._look(outcome[0]))
            except InputError as error:
                if self._time < self._window:
                    raise self._placed(error, wave, position) from error.__cause__
                shown.append(None)  # Past the limit, nothing has promised to work.
        _, rewards, done, measures = zip(*outcomes, strict=True)
        stopped = [one is None for one in shown]
        seen = self._seen([one or (None, None) for one in shown])
        return Stepped(seen, rewards, done, stopped, measures if any(measures) else ())

    def _look(self, state: Any) -> tuple[Any, Bools | None]:
        observation, expected = self.simulator.observation(state), self._forms.observation
        size = len(observation) if isinstance(observation, tuple) else 0
        if size != len(expected.parts) or getattr(observation, "shape", ()) != expected.shape:
            raise InputError(
                f"the simulator showed {observation!r:.80}, which differs in length from what it "
                "showed before. Give `observe=` a function that always makes as many numbers."
            )
        return observation, self.simulator.mask(observation)

    def _seen(self, shown: Sequence[Any]) -> Seen:
        observations, masks = zip(*shown, strict=True)
        return Seen(observations, masks if self.simulator.legal else None)

    def _placed(self, error: InputError, wave: Wave, position: int) -> InputError:
        seed = episode_seed(wave.seed, wave.episodes[position])
        return with_replay(error, seed, self._actions[position], None)


def stream_at(streams: list[RandomStream], position: int) -> RandomStream:
    """Streams are kept from wave to wave, since making one takes longer than many steps."""
    while len(streams) <= position:
        streams.append(RandomStream())
    return streams[position]
