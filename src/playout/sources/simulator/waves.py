"""What the Python loop needs to play a `Simulator` in waves, compiled or not."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from playout.core.arrays import Ints
from playout.core.episodes import Episodes
from playout.core.errors import InputError
from playout.core.one_thread import one_thread
from playout.core.spaces import Space
from playout.policies.acting import Wave
from playout.policies.coded import CodedPolicy
from playout.simulators.forms import Forms
from playout.simulators.random_stream import POLICY_STREAM, RandomStream, episode_seed
from playout.simulators.simulator import Simulator, outgrown, with_replay
from playout.sources.base import Engine, Play, Source
from playout.sources.stepping import COPIES, STEPPED, Outcome, SteppedSource

MOST_WAVE_STEPS = 1 << 20
"""A wave's steps are all kept until it ends, so one that takes more is played again, narrower."""


class _TooWide(Exception):
    pass


class SimulatorWaves(SteppedSource):
    """Each episode's randomness is its own, so each policy can have the width that suits it."""

    steps_together = True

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
                    played = len(batch) + batch.missed
                    first, count = first + played, count - played
                    yield batch
            except _TooWide:
                width = max(1, min(width, count) // 8)

    def _outside(self, observation: Any, error: ValueError) -> InputError:
        if self.simulator.ranges or self.spaces[0].edges:
            return super()._outside(observation, error)
        return outgrown(observation)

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
    """The `interpreted` engine, for policies that act."""

    ENGINE, WIDTH = replace(STEPPED, name="interpreted"), COPIES
    steps_together = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._copies: list[_Copy] = []

    def _reset(self, wave: Wave, reseed: bool) -> None:
        self._begin(wave)
        for position, episode in enumerate(wave.episodes):
            self._copy_at(position).begin(episode_seed(wave.seed, episode), None)

    def _restore(self, wave: Wave, full_state: Ints, episode: int) -> None:
        state = self._forms.state.unpack_loosely(full_state)
        self._copy_at(0).begin(episode_seed(wave.seed, episode), state)

    def _full_states(self, wave: Wave) -> list[list[int]]:
        return [self._forms.state.pack_loosely(self._copies[at].state) for at in wave.running]

    def _look(self, wave: Wave) -> Sequence[Any]:
        self._shown = [self._copies[at].shown(self._observation) for at in wave.running]
        return self._shown

    def _masks(self, wave: Wave) -> Any:
        return list(map(self.simulator.mask, self._shown)) if self.simulator.legal else None

    def _step_copy(self, position: int, action: Any) -> Outcome:
        copy = self._copies[position]
        copy.actions.append(action)
        try:
            copy.state, reward, done, measures = self.simulator.advance(
                copy.state, action, copy.stream.rng
            )
        except InputError as error:
            raise copy.placed(error) from error.__cause__
        return reward, done, False, measures

    def _observation(self, state: Any) -> Any:
        observation, expected = self.simulator.observation(state), self._forms.observation
        size = len(observation) if isinstance(observation, tuple) else 0
        if size != len(expected.parts) or getattr(observation, "shape", ()) != expected.shape:
            raise InputError(
                f"the simulator showed {observation!r:.80}, which differs in length from what it "
                "showed before. Give `observe=` a function that always makes as many numbers."
            )
        return observation

    def _copy_at(self, position: int) -> "_Copy":
        if position == len(self._copies):
            self._copies.append(_Copy(self.simulator))
        return self._copies[position]


class _Copy:
    """One episode in plain Python, with what is needed to replay it if it fails."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self.stream = simulator, RandomStream()

    def begin(self, seed: int, origin: Any) -> None:
        """Begin in the state `origin`, or as usual if that is None."""
        self._seed, self._origin, self.actions = seed, origin, list[Any]()
        self.stream.reseed(seed)
        try:
            self.state = self._simulator.begin(self.stream.rng) if origin is None else origin
        except InputError as error:
            raise self.placed(error) from error.__cause__

    def shown(self, show: Callable[[Any], Any]) -> Any:
        try:
            return show(self.state)
        except InputError as error:
            raise self.placed(error) from error.__cause__

    def placed(self, error: InputError) -> InputError:
        return with_replay(error, self._seed, self.actions, self._origin)


def stream_at(streams: list[RandomStream], position: int) -> RandomStream:
    """Streams are kept from wave to wave, since making one takes longer than many steps."""
    while len(streams) <= position:
        streams.append(RandomStream())
    return streams[position]
