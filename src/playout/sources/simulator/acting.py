"""The `compiled` engine for policies that act at each step.

A function that Numba can compile runs inside the loop. Any other policy stays in Python, and is
given the observations of a wave of episodes that compiled code steps.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from playout.core.arrays import Ints, keep_pages
from playout.core.episodes import Episodes
from playout.core.errors import CompiledMismatch, InputError, at_step, is_interrupt
from playout.core.labels import Label
from playout.core.spaces import Space
from playout.policies.acting import Wave
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.policies.population import Population
from playout.simulators.acting import CompiledPolicy, compiled_legal, compiled_policy
from playout.simulators.compiling import OUTSIDE, Compiled, Uncompilable, compiled
from playout.simulators.forms import Forms
from playout.simulators.layout import ARRAY, TUPLE, Layout
from playout.simulators.random_stream import RandomStream
from playout.simulators.replaying import EPISODE, STATE, TIME, Acting, Replayer, Trace
from playout.simulators.simulator import Simulator
from playout.sources.base import Engine, Play, Sampler
from playout.sources.simulator import acting_kernel as kernel
from playout.sources.simulator.coding import Coder
from playout.sources.simulator.compiled import CompiledSource
from playout.sources.simulator.inside import InsideSampler
from playout.sources.simulator.samples import SampledEpisodes, Selection
from playout.sources.simulator.waves import SimulatorWaves
from playout.sources.stepping import STEPPED, Outcomes

_FIRST_CALLS, _LATER_CALLS = 48, 4
"""How many steps of each batch are replayed: at the start of a run, and after that."""


class _Fault(Exception):
    """Compiled code stopped in a wave. It carries the trace."""


class CompiledWaves(SimulatorWaves):
    """It replays a sample of each batch before it gives the batch."""

    ENGINE = replace(STEPPED, name="compiled", least_chunk_steps=4096)
    """For a function that stays in Python."""
    BATCHED = replace(
        ENGINE,
        chunk_steps=1 << 17,
        evaluation_episodes=100_000,
        evaluation_steps=4_000_000,
        wave_episodes=4096,
    )

    def __init__(
        self,
        simulator: Simulator,
        forms: Forms,
        spaces: tuple[Space, Space],
        coded: bool,
        engine: Engine,
    ) -> None:
        super().__init__(simulator, forms, spaces, coded, engine)
        self.code: Compiled = _usable(compiled(simulator, forms))
        self._legal = simulator.legal and _usable(compiled_legal(simulator, self.code.memory))
        self._keyed = bool(simulator.ranges)
        self._program = kernel.program(self.code, self._legal, None, 0 if self._keyed else OUTSIDE)
        self._inside: dict[Any, InsideSampler | None] = {}
        self._stream = RandomStream()
        keep_pages()

    def adopt(self, labels: Sequence[Label]) -> None:
        super().adopt(labels)
        self._inside.clear()

    def play(self, policy: CodedPolicy, how: Play, first: int, count: int) -> Iterator[Episodes]:
        inside = self._sampler(policy, how, grows=True)
        if inside is None:
            yield from self._in_waves(policy, how, first, count)
            return
        for batch in inside.play(policy, how, first, count):
            self._check(inside, policy, how, batch, _LATER_CALLS if first else _FIRST_CALLS)
            yield batch

    def _check(
        self,
        inside: InsideSampler,
        policy: CodedPolicy,
        how: Play,
        batch: SampledEpisodes,
        calls: int,
    ) -> None:
        extremes = batch.sample.extremes
        size = max(size for size, _ in extremes[:2])
        for selection in (batch.sample.spread, *(selection for _, selection in extremes)):
            inside.replay(policy, how, selection, calls, size, self._stream)

    def _sampler(self, policy: CodedPolicy, how: Play, grows: bool) -> InsideSampler | None:
        """Give what plays a policy inside the compiled loop, if it can be played there."""
        origin = policy.origin
        if origin is None or how.observations or how.epsilon:
            return None
        key = origin.family or origin
        if key not in self._inside:
            self._inside[key] = self._compiled(
                origin.members[0] if isinstance(origin, Population) else origin
            )
        found = self._inside[key]
        if found and found.coder and not grows:
            return replace(found, known=found.coder.view())
        return found

    def _compiled(self, policy: Policy) -> InsideSampler | None:
        found = compiled_inside(policy, self.code, self.spaces[0], self._coded)
        if not isinstance(found, CompiledPolicy):
            return None
        keyed = self._keyed or self._coded
        program = kernel.program(self.code, self._legal, found.act, 0 if keyed else OUTSIDE)
        coder = Coder(self.labels, self.code.forms.ranges) if self._coded else None
        room = 2 * self.engine.chunk_steps
        return InsideSampler(self.simulator, self.code, program, found, keyed, room, coder, None)

    def _in_waves(
        self, policy: CodedPolicy, how: Play, first: int, count: int
    ) -> Iterator[Episodes]:
        memory, width = self.code.memory, min(count, self.engine.wave_episodes)
        calls = _LATER_CALLS if first else _FIRST_CALLS
        wave = self._buffers = kernel.WaveBuffers.blank(width, STATE + memory.words, calls)
        self._as_array = policy.origin is not None and policy.origin.batched
        self._views: list[Any] = [
            layout and layout.kind == ARRAY and _view(wave.slots, layout, at)
            for layout, at in (
                (memory.observation, memory.observation_at),
                (memory.action, memory.action_at),
                (memory.mask, memory.mask_at),
            )
        ]
        replayer = Replayer(self.simulator, self.code, self._stream, Acting(self._keyed))
        try:
            for batch in super().play(policy, how, first, count):
                size = float(wave.scores[: kernel.FIRST].max())
                for rows in wave.kept[wave.scores > -np.inf]:
                    replayer.check(Trace(rows, how.seed, False, None), len(rows), size)
                wave.scores[kernel.FIRST :] = -np.inf
                yield batch
        except _Fault as fault:
            (trace,) = fault.args
        else:
            return
        replayer.check(trace, len(trace.rows), 0.0)
        episode, time = trace.rows[-1, [EPISODE, TIME]].tolist()
        mismatch = CompiledMismatch("the simulator fails only when compiled.")
        raise at_step(mismatch, max(time - 1, 0), episode)

    def _reset(self, wave: Wave, reseed: bool) -> None:
        self._begin(wave)
        first, count = wave.episodes.start, len(wave.episodes)
        self._running = np.arange(count)
        self._run(wave, kernel.begin_wave, np.uint64(wave.seed), first, count, self._window)

    def _step(self, wave: Wave, actions: Sequence[Any]) -> Outcomes:
        self._count_step(wave)
        count, buffers, memory = len(wave.running), self._buffers, self.code.memory
        if memory.action:
            self._views[1][self._running] = actions
        numbers = self._running if memory.action else np.array(actions, np.int64)
        self._run(wave, kernel.step_wave, self._running, numbers)
        rewards, done, stopped = (column[:count].tolist() for column in buffers[2:5])
        return rewards, done, stopped, self._measures()

    def _run(self, wave: Wave, function: Any, *arguments: Any) -> None:
        buffers, raised = self._buffers, None
        try:
            if function(self._program, buffers, *arguments):
                return
        except Exception as error:
            if is_interrupt(error):
                raise KeyboardInterrupt from None
            raised = error
        if self._time > self._window:
            raise InputError("the simulator failed past the limit, which only stops the episode.")
        failed = buffers.slots[buffers.latest[EPISODE] - wave.episodes.start]
        rows = np.array([buffers.latest, failed] if self._time else [failed])
        raise _Fault(Trace(rows, wave.seed, False, raised))

    def _look(self, wave: Wave) -> Sequence[Any]:
        if len(wave.running) != len(self._running):
            self._running = np.array(wave.running)
        memory, running = self.code.memory, self._running
        layout, at = memory.observation, STATE + memory.observation_at
        if layout.kind == ARRAY:
            observations = self._views[0][running]
        elif layout.is_flat and self._as_array:
            observations = _stacked(self._buffers.slots[running, at : at + layout.words], layout)
        else:
            observations = [
                layout.unpack(self._buffers.slots[row, at:]) for row in running.tolist()
            ]
        return observations  # type: ignore[no-any-return]

    def _masks(self, wave: Wave) -> Any:
        return self._views[2][self._running] if self.code.memory.mask else None

    def _measures(self) -> list[dict[str, float]]:
        memory = self.code.memory
        if not memory.names:
            return []
        words = self._buffers.slots[
            self._running, STATE + memory.measures_at : STATE + memory.action_at
        ]
        return [
            {name: x for name, x in zip(memory.names, row, strict=True) if x == x}
            for row in words.view(np.float64).tolist()
        ]


class CompiledPolicies(CompiledWaves):
    """For a run whose policies are all compiled. Threads can play it, and the run replays it."""

    ENGINE = replace(
        CompiledSource.engine,
        least_chunk_steps=1 << 15,
        chunk_steps=1 << 19,
        plays_populations=True,
    )

    def for_threads(self, policy: CodedPolicy, how: Play) -> Sampler:
        sampler = self._sampler(policy, how, grows=False)
        assert sampler
        return sampler

    def replay(
        self, policy: CodedPolicy, how: Play, selection: Selection, calls: int, reward_size: float
    ) -> int:
        sampler = self._sampler(policy, how, grows=False)
        assert sampler
        return sampler.replay(policy, how, selection, calls, reward_size, self._stream)

    def _check(
        self,
        inside: InsideSampler,
        policy: CodedPolicy,
        how: Play,
        batch: SampledEpisodes,
        calls: int,
    ) -> None:
        """The run's executor chooses what to replay."""


def compiled_inside(
    policy: Policy, code: Compiled, states: Space, coded: bool
) -> CompiledPolicy | Uncompilable | None:
    """Compile a policy, unless its states' values need more than keys."""
    if coded and (states.clock or states.edges or not code.forms.ranges):
        return None
    return compiled_policy(policy, code.memory)


def _usable(code: Any) -> Any:
    if isinstance(code, Uncompilable):
        raise InputError(f"{code}.")
    return code


def _view(slots: Ints, layout: Layout, at: int) -> Any:
    """See an array in each slot."""
    cells = slots[:, STATE + at : STATE + at + layout.words].view(layout.dtype)
    return cells[:, : len(layout.kinds)].reshape(len(slots), *layout.shape)


def _stacked(words: Ints, layout: Layout) -> Any:
    """Give what NumPy would make of a list of these numbers, or of these tuples of numbers."""
    if "f" in layout.kinds:
        numbers = np.where([kind == "f" for kind in layout.kinds], words.view(np.float64), words)
    else:
        numbers = words if "i" in layout.kinds else words.astype(bool)
    return numbers if layout.kind == TUPLE else numbers[:, 0]
