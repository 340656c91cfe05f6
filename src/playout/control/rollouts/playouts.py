"""Playing a base policy out on a simulator, compiled if both can be."""

import threading
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.core.errors import InputError, within
from playout.core.spaces import with_time
from playout.policies.acting import Wave
from playout.policies.base import Policy
from playout.simulators.acting import Program, compiled_policy
from playout.simulators.compiling import Uncompilable, compiled
from playout.simulators.forms import Forms
from playout.simulators.random_stream import POLICY_STREAM, RandomStream, episode_seed
from playout.simulators.simulator import Simulator
from playout.sources.simulator.kernel import FINISHED, FULL, STRETCH, Run, Spec
from playout.sources.starts import Origins


class Span(NamedTuple):
    """The number of a playout's first step, the most that it may take, and its discount."""

    time: int
    steps: int
    discount: float


class Playouts:
    """A playout's number and the seed fix its draws, whatever its first action."""

    def __init__(self, simulator: Simulator, forms: Forms, base: Policy) -> None:
        self.simulator, self.base, self.layout = simulator, base, forms.state
        self._form = forms.space.form
        self._kept = threading.local()  # Making a run's buffers takes longer than many playouts.
        self.obstacle = ""
        """Why they run as plain Python, if they do."""
        try:
            self.layout = compiled(simulator, forms).forms.state
            program = Program.acting(simulator, forms)
            self.program = program._replace(policy=compiled_policy(base, program.code.forms))
            if not self.program.policy:
                self.obstacle = "The base is no plain function"
        except Uncompilable as obstacle:
            self.obstacle = str(obstacle)

    def returns(self, origins: Any, actions: Ints, seed: int, count: int, span: Span) -> Floats:
        """Give a row of `count` returns for each first action.

        Each playout begins in one of the `origins`, which are packed states, drawn by its number.
        """
        if not self.obstacle:
            rows, streams = np.divmod(np.arange(len(actions) * count), count)
            states, zeros = _drawn(origins, seed, count).take(streams, 0), np.zeros(len(rows), int)
            starts = Origins(zeros, actions[rows].astype(int), zeros + span.time, states, streams)
            spec = Spec(np.uint64(seed), 0, len(rows), span.steps, 0, 0, starts, span.discount)
            run = getattr(self._kept, "run", None)
            if run is None or len(run.out.returns) < len(rows):
                run = self._kept.run = Run(self.program, self.base, spec, STRETCH)
            run.restart(spec)
            while (why := run.resume()) == FULL:
                run.rewind()
            if why == FINISHED:  # Otherwise plain Python names the fault, or does without one.
                return run.out.returns[: len(rows)].reshape(len(actions), count).copy()
        return self.in_python(origins, actions, seed, count, span)

    def in_python(self, origins: Ints, actions: Ints, seed: int, count: int, span: Span) -> Floats:
        starts = list(enumerate(_drawn(origins, seed, count)))
        try:
            return np.array(
                [
                    [self._play(state, action, episode_seed(seed, n), span) for n, state in starts]
                    for action in actions.tolist()
                ]
            )
        except InputError as error:
            raise within(error, "In a playout") from error.__cause__

    @cached_property
    def _streams(self) -> tuple[RandomStream, RandomStream]:
        return RandomStream(), RandomStream()

    def _play(self, origin: Ints, action: int, seed: int, span: Span) -> float:
        simulator, (own, policys) = self.simulator, self._streams
        own.reseed(seed)
        policys.reseed(seed ^ POLICY_STREAM)
        state, total, weight = self.layout.unpack(origin), 0.0, 1.0
        wave = Wave(seed, range(1), [0], generator=lambda episode: policys.rng)
        for step in range(span.steps):
            if step:
                seen, wave.time = simulator.observation(state), span.time + step
                wave.masks = None if (mask := simulator.mask(seen)) is None else [mask]
                shown = (
                    with_time(seen, wave.time, self._form) if self.base.state_space.clock else seen
                )
                (action,) = self.base.act([shown], wave)
            state, reward, done, _ = simulator.advance(state, action, own.rng)
            total, weight = total + weight * reward, weight * span.discount
            if done:
                break
        return total


def _drawn(origins: Ints, seed: int, count: int) -> Ints:
    if len(origins) == 1:  # Making a generator takes longer than many playouts.
        return origins.repeat(count, axis=0)
    return origins[np.random.default_rng(seed).integers(len(origins), size=count)]
