"""The `compiled` engine for policies that act at each step.

A function that Numba can compile runs inside the compiled loop. Any other policy is played by the
Python loop, on a wave of episodes that compiled code steps.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from playout.core.arrays import keep_pages
from playout.core.episodes import Episodes
from playout.core.labels import Label
from playout.core.spaces import Space
from playout.policies.acting import Wave
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.policies.population import Population
from playout.simulators.acting import CompiledPolicy, Program, compiled_policy
from playout.simulators.compiling import Compiled, Uncompilable
from playout.simulators.random_stream import RandomStream
from playout.sources.base import Play
from playout.sources.simulator.coding import Coder
from playout.sources.simulator.compiled import CompiledSampler, CompiledSource
from playout.sources.simulator.copies import CompiledCopies
from playout.sources.simulator.samples import Selection
from playout.sources.simulator.waves import SimulatorWaves
from playout.sources.stepping import STEPPED, Outcomes

MOST_WAVE_STEPS = 1 << 20
"""A wave's steps are all kept until it ends, so one that takes more is played again, narrower."""


class _TooWide(Exception):
    pass


class CompiledWaves(SimulatorWaves):
    """For a run in which some policy stays in Python."""

    ENGINE = replace(STEPPED, name="compiled", least_chunk_steps=4096)
    """For a function that is called once for each observation."""
    BATCHED = replace(
        ENGINE,
        chunk_steps=1 << 17,
        evaluation_episodes=100_000,
        evaluation_steps=4_000_000,
        wave_episodes=4096,
    )
    steps_together = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._program, self._stream = Program.acting(self.simulator, self._forms), RandomStream()
        self._samplers: dict[Any, CompiledSampler | None] = {}
        keep_pages()

    def adopt(self, labels: Sequence[Label]) -> None:
        super().adopt(labels)
        self._samplers.clear()

    def play(self, policy: CodedPolicy, how: Play, first: int, count: int) -> Iterator[Episodes]:
        needs_python = how.probabilities or how.clipped or how.epsilon
        if not needs_python and (sampler := self._sampler(policy)):
            return sampler.play(policy, how, first, count)
        batched = policy.origin is not None and policy.origin.batched
        self._copies = CompiledCopies(self._program, self._stream, how.limit.steps, first, batched)
        return self._in_waves(policy, how, first, count)

    def _in_waves(
        self, policy: CodedPolicy, how: Play, first: int, count: int
    ) -> Iterator[Episodes]:
        self._widest = super()._width(policy, how)
        if how.limit.horizon:
            longest = how.limit.steps + how.limit.run_on
            self._widest = min(self._widest, MOST_WAVE_STEPS // longest)
        while count:
            try:
                for batch in super().play(policy, how, first, count):
                    first, count = first + len(batch), count - len(batch)
                    yield batch
            except _TooWide:
                self._widest = min(self._widest, count) // 8

    def _width(self, policy: CodedPolicy, how: Play) -> int:
        return max(1, self._widest)

    def replay(self, policy: CodedPolicy, how: Play, selection: Selection, calls: int) -> int:
        sampler = self._sampler(policy)
        assert sampler
        return sampler.replay(policy, how, selection, calls)

    def _sampler(self, policy: CodedPolicy) -> CompiledSampler | None:
        """Give what plays a policy in the compiled loop, if it can be played there."""
        if (origin := policy.origin) is None:
            return None
        family = origin.family or origin
        if family not in self._samplers:
            member = origin.members[0] if isinstance(origin, Population) else origin
            self._samplers[family] = self._compile(member)
        return self._samplers[family]

    def _compile(self, policy: Policy) -> CompiledSampler | None:
        program, states, coded = self._program, self.spaces[0], self._coded
        with contextlib.suppress(Uncompilable):
            if found := compiled_inside(policy, program.code, states, coded):
                program = program._replace(policy=found, keyed=program.keyed or coded)
                coder = Coder(self.labels, program, states) if coded else None
                return CompiledSampler(program, coder, 2 * self.engine.chunk_steps)
        return None

    def _reset(self, wave: Wave, reseed: bool) -> None:
        self._wave_steps = 0
        self._give_generators(wave)
        self._copies.reset(wave)

    def _look(self, wave: Wave) -> Any:
        return self._copies.look(wave)

    def _state(self, wave: Wave, row: int) -> tuple[Any, int]:
        return self.simulator.located(self._copies.state(row), wave.time)

    def _masks(self, wave: Wave) -> Any:
        return self._copies.masks()

    def _step(self, wave: Wave, actions: Sequence[Any]) -> Outcomes:
        self._wave_steps += len(wave.running)
        if self._wave_steps > MOST_WAVE_STEPS and len(wave.episodes) > 1:
            raise _TooWide
        return self._copies.step(wave, actions)


class CompiledPolicies(CompiledWaves):
    """For a run whose policies are all compiled, so that threads can play it."""

    ENGINE = replace(
        CompiledSource.engine,
        least_chunk_steps=1 << 15,
        chunk_steps=1 << 19,
        plays_populations=True,
    )

    def for_threads(self, policy: CodedPolicy, how: Play) -> CompiledSampler:
        sampler = self._sampler(policy)
        assert sampler
        return sampler.for_threads(policy, how)


def compiled_inside(
    policy: Policy, code: Compiled, states: Space, coded: bool
) -> CompiledPolicy | None:
    """Compile a policy, unless its states' values need more than keys."""
    if coded and (states.clock or states.edges or not code.forms.ranges):
        return None
    return compiled_policy(policy, code.forms)
