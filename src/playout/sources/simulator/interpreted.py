"""The `interpreted` engine: a user's simulator, stepped by the same loop as a real environment."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from playout.core.arrays import Ints
from playout.core.episodes import Episodes
from playout.core.errors import InputError, TooLarge
from playout.core.spaces import Space
from playout.policies.acting import Wave
from playout.policies.coded import CodedPolicy
from playout.simulators.forms import Forms
from playout.simulators.random_stream import RandomStream, episode_seed
from playout.simulators.simulator import Simulator, with_replay
from playout.sources.base import Play
from playout.sources.simulator.source import SimulatorSource
from playout.sources.simulator.waves import SimulatorWaves
from playout.sources.stepping import COPIES, STEPPED, Outcome


class InterpretedWaves(SimulatorWaves):
    """For policies that act."""

    ENGINE, WIDTH = replace(STEPPED, name="interpreted"), COPIES

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._copies: list[_Copy] = []
        self._shown: list[Any] = []

    def play(self, policy: CodedPolicy, how: Play, first: int, count: int) -> Iterator[Episodes]:
        is_batched = policy.origin is not None and policy.origin.batched
        self._needs_numbers = self._coded or how.observations or is_batched
        return super().play(policy, how, first, count)

    def _reset(self, wave: Wave, reseed: bool) -> None:
        self._give_generators(wave)
        for position, episode in enumerate(wave.episodes):
            self._copy_at(position).begin(episode_seed(wave.seed, episode), None)

    def _restore(self, wave: Wave, full_state: Ints, episode: int) -> None:
        state = self._forms.state.unpack_loosely(full_state)
        self._copy_at(0).begin(episode_seed(wave.seed, episode), state)

    def _full_states(self, wave: Wave) -> list[list[int]]:
        return [self._forms.state.pack_loosely(self._copies[at].state) for at in wave.running]

    def _look(self, wave: Wave) -> Sequence[Any]:
        self._shown = shown = []
        try:
            for position in wave.running:
                shown.append(self._observation(self._copies[position].state))
        except InputError as error:
            raise self._copies[position].placed(error) from error.__cause__
        return shown

    def _masks(self, wave: Wave) -> Any:
        return list(map(self.simulator.mask, self._shown)) if self.simulator.legal else None

    def _state(self, wave: Wave, row: int) -> tuple[Any, int]:
        return self.simulator.located(self._copies[wave.running[row]].state, wave.time)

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
        observation, layout = self.simulator.observation(state), self._forms.observation
        try:
            if layout.leaves and self._needs_numbers:
                layout.numbers(observation)
        except ValueError as error:
            raise TooLarge(  # A run that can do without the values of states starts again.
                f"the simulator showed {observation!r:.80}, which cannot be used, since {error}. "
                "Give `observe=` a function that always makes as many numbers."
            ) from None
        return observation

    def _copy_at(self, position: int) -> "_Copy":
        if position == len(self._copies):
            self._copies.append(_Copy(self.simulator))
        return self._copies[position]


class InterpretedSource(SimulatorSource, InterpretedWaves):
    """For policies that are drawn from as tables."""

    def __init__(self, simulator: Simulator, forms: Forms, state_space: Space) -> None:
        spaces = state_space, simulator.action_space
        InterpretedWaves.__init__(self, simulator, forms, spaces, True, self.ENGINE, True)
        SimulatorSource.__init__(self, simulator, forms, state_space)
        self._masked = False  # `legal` depends on the state alone, so it is asked once in each.

    def _look(self, wave: Wave) -> Sequence[Any]:
        try:
            return (self.simulator.label(self._copies[0].state),)
        except InputError as error:
            raise self._copies[0].placed(error) from error.__cause__

    def _masks(self, wave: Wave) -> Any:
        return [self.simulator.mask(self.simulator.observation(self._copies[0].state))]


class OpaqueSource(InterpretedSource):
    """Its states cannot be kept as numbers, so it is not `Restartable`."""

    startable = None  # type: ignore[assignment]

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.hides = False  # That speaks only of restarts.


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

    def placed(self, error: InputError) -> InputError:
        return with_replay(error, self._seed, self.actions, self._origin)
