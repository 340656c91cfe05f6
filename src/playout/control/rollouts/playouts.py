"""Playing a base policy out on a simulator, compiled if both can be."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.core.errors import InputError, is_interrupt, within
from playout.core.spaces import with_time
from playout.policies.acting import Wave
from playout.policies.base import Policy
from playout.simulators.acting import compiled_legal, compiled_policy
from playout.simulators.compiling import OUTSIDE, Uncompilable, compiled
from playout.simulators.forms import Forms
from playout.simulators.random_stream import POLICY_STREAM, RandomStream, episode_seed
from playout.simulators.replaying import STATE
from playout.simulators.simulator import Simulator
from playout.sources.simulator import acting_kernel as kernel


class Span(NamedTuple):
    """The number of a playout's first step, the most that it may take, and its discount."""

    time: int
    steps: int
    discount: float


class Playouts:
    """A playout's number and the seed fix its draws, whatever its first action."""

    def __init__(self, simulator: Simulator, forms: Forms, base: Policy) -> None:
        self.simulator, self.base, self.layout = simulator, base, forms.state
        self.obstacle = ""
        """Why they run as plain Python, if they do."""
        code = compiled(simulator, forms)
        if isinstance(code, Uncompilable):
            self.obstacle = str(code)
            return
        self.code, self.layout = code, code.memory.state
        look = simulator.legal and compiled_legal(simulator, code.memory)
        act = compiled_policy(base, code.memory) or Uncompilable("The base is no plain function")
        if isinstance(look, Uncompilable) or isinstance(act, Uncompilable):
            self.obstacle = str(look if isinstance(look, Uncompilable) else act)
            return
        self._functions = look, act  # The program holds only their addresses.
        self.program = kernel.program(code, look, act.act, 0 if simulator.ranges else OUTSIDE)

    def slot(self) -> Ints:
        empty = np.zeros(STATE + self.code.memory.words)
        return np.concatenate((empty, self.base.vector)).view(np.int64)

    def returns(self, origins: Any, actions: Ints, seed: int, count: int, span: Span) -> Floats:
        """Give a row of `count` returns for each first action.

        Each playout begins in one of the `origins`, which are packed states, chosen by its number.
        """
        if not self.obstacle:
            found = np.empty((len(actions), count))
            try:
                if kernel.play_out(
                    self.program, self.slot(), origins, actions, np.uint64(seed), *span, found
                ):
                    return found
            except Exception as error:  # Plain Python then names the fault, or does without one.
                if is_interrupt(error):
                    raise KeyboardInterrupt from None
        return self.in_python(origins, actions, seed, count, span)

    def in_python(self, origins: Ints, actions: Ints, seed: int, count: int, span: Span) -> Floats:
        try:
            return np.array(
                [
                    [self._play(origins, action, episode_seed(seed, n), span) for n in range(count)]
                    for action in actions.tolist()
                ]
            )
        except InputError as error:
            raise within(error, "In a playout") from error.__cause__

    @cached_property
    def _streams(self) -> tuple[RandomStream, RandomStream]:
        return RandomStream(), RandomStream()

    def _play(self, origins: Ints, action: int, seed: int, span: Span) -> float:
        simulator, (own, policys) = self.simulator, self._streams
        own.reseed(seed)
        policys.reseed(seed ^ POLICY_STREAM)
        state, total, weight = self.layout.unpack(origins[seed % len(origins)]), 0.0, 1.0
        wave = Wave(seed, range(1), [0], generator=lambda episode: policys.rng)
        for step in range(span.steps):
            if step:
                seen, wave.time = simulator.observation(state), span.time + step
                wave.masks = None if (mask := simulator.mask(seen)) is None else [mask]
                shown = with_time(seen, wave.time) if self.base.state_space.clock else seen
                (action,) = self.base.act([shown], wave)
            state, reward, done, _ = simulator.advance(state, action, own.rng)
            total, weight = total + weight * reward, weight * span.discount
            if done:
                break
        return total
