"""Playing a compiled policy inside the compiled loop."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from playout.core.arrays import Ints
from playout.core.episodes import OUTSIDE_BOX, STOPPED
from playout.core.errors import CompiledMismatch, at_step, is_interrupt, naming
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.policies.population import Population
from playout.simulators.acting import CompiledPolicy
from playout.simulators.compiling import Compiled
from playout.simulators.random_stream import RandomStream
from playout.simulators.replaying import STATE, Acting, Replayer, Trace
from playout.simulators.simulator import Simulator
from playout.sources.base import Play
from playout.sources.simulator import acting_kernel
from playout.sources.simulator import kernel as loop
from playout.sources.simulator.coding import Coder, known_codes
from playout.sources.simulator.kernel import BatchSpec, Buffers
from playout.sources.simulator.samples import (
    TRACE_ROWS,
    Sample,
    SampledEpisodes,
    Selection,
    given_measures,
)

_NO_ORIGINS = np.zeros((0, 3), np.int64)
_ALL_EPISODES = 1 << 62


@dataclass(frozen=True)
class InsideSampler:
    """Plays one family of policies. Unless it `grows` it adds no label, and suits a thread."""

    simulator: Simulator
    code: Compiled
    program: Ints
    compiled: CompiledPolicy
    keyed: bool
    room: int
    coder: Coder | None
    """None if states get no values."""
    known: loop.Table | None
    """For a thread, which may add no state: those that have codes."""

    def play(
        self, policy: CodedPolicy, how: Play, first: int, count: int
    ) -> Iterator[SampledEpisodes]:
        while count:
            selection = Selection(first, min(count, self.room), _NO_ORIGINS)
            batch = self._batch(policy, how, self._spec(how, selection, self.room))
            yield batch
            first, count = first + len(batch), count - len(batch)

    def replay(
        self,
        policy: CodedPolicy,
        how: Play,
        selection: Selection,
        calls: int,
        reward_size: float,
        stream: RandomStream,
    ) -> int:
        """Play episodes again, this time with a trace, and hold that against plain Python."""
        origin = policy.origin
        assert origin is not None
        if isinstance(origin, Population):
            member, first = divmod(selection.first, origin.each)
            episodes = min(selection.episodes, origin.each - first)
            origin, selection = (
                origin.members[member],
                selection._replace(first=first, episodes=episodes),
            )
        spec, slot = self._spec(how, selection, selection.since + TRACE_ROWS), self._slot(origin)
        buffers = Buffers.blank(spec, self.code.memory, traced=TRACE_ROWS)
        _, raised = self._run(origin, slot, spec, buffers)
        rows = buffers.trace[: buffers.place[loop.TRACED]]
        rows = np.vstack((rows, slot[: rows.shape[1]])) if raised else rows
        acting = Acting(self.keyed, origin, self.compiled.precision)
        replayer = Replayer(self.simulator, self.code, stream, acting)
        with naming(origin.name if origin is not policy.origin else ""):
            return replayer.check(Trace(rows, how.seed, False, raised), calls, reward_size)

    def _slot(self, policy: Policy) -> Ints:
        return np.zeros(STATE + self.code.memory.words + policy.vector.shape[-1], np.int64)

    def _spec(self, how: Play, selection: Selection, room: int) -> BatchSpec:
        first, episodes, origins, since = selection
        # Only the values of states need episodes to run on past the limit.
        window, run_on = how.limit.steps, 0 if self.coder is None else how.limit.run_on
        seed = np.uint64(how.seed)
        return BatchSpec(seed, first, episodes, window, run_on, room, origins, 0, 0, 1.0, since)

    def _run(
        self, policy: Policy, slot: Ints, spec: BatchSpec, buffers: Buffers
    ) -> tuple[int, Exception | None]:
        each = policy.each if isinstance(policy, Population) else _ALL_EPISODES
        try:
            vectors = np.atleast_2d(policy.vector)
            return acting_kernel.play(self.program, slot, vectors, each, spec, buffers), None
        except Exception as error:
            if is_interrupt(error):
                raise KeyboardInterrupt from None
            return loop.FAULT, error

    def _batch(self, policy: CodedPolicy, how: Play, spec: BatchSpec) -> SampledEpisodes:
        origin = policy.origin
        assert origin is not None
        buffers = Buffers.blank(spec, self.code.memory, details=int(self.coder is not None))
        place, slot, stopped = buffers.place, self._slot(origin), None
        while (why := self._run(origin, slot, spec, buffers)[0]) != loop.DONE:
            if why == loop.FULL:
                buffers = buffers.enlarged()
                continue
            episode, time, row = place[[loop.EPISODE, loop.TIME, loop.ROW]].tolist()
            failing = Selection.of(spec, episode, time)
            if row - buffers.bounds[episode] < spec.window:
                size = float(buffers.extremes[: loop.RETURN].max())
                self.replay(policy, how, failing, TRACE_ROWS, size, RandomStream())
                mismatch = CompiledMismatch("the simulator or the policy fails only when compiled.")
                raise at_step(mismatch, max(time - 1, 0), spec.first + episode)
            # Past the limit, nothing has promised to work.
            buffers.endings[episode], buffers.bounds[episode + 1] = STOPPED, row
            place[loop.EPISODE], place[loop.TIME] = episode + 1, -1
            stopped = stopped or failing
        rows, episodes = place[loop.ROW], place[loop.EPISODE]
        measures = given_measures(self.code.memory.names, buffers.measures[:rows])
        if self.code.memory.action and buffers.actions[:rows].any():
            measures[OUTSIDE_BOX] = buffers.actions[:rows].astype(float)
            buffers.actions[:rows] = 0
        if self.coder is None:
            states = actions = np.zeros(rows, np.int32)
        else:
            states, actions = self._codes(buffers.details.ravel()[:rows]), buffers.actions[:rows]
        return SampledEpisodes(
            states,
            actions,
            buffers.rewards[:rows],
            buffers.bounds[: episodes + 1],
            buffers.endings[:episodes],
            spec.window,
            measures=measures,
            sample=Sample.of(how.limit, spec, buffers, stopped),
        )

    def _codes(self, keys: Ints) -> Ints:
        assert self.coder is not None
        return self.coder.codes(keys) if self.known is None else known_codes(self.known, keys)
