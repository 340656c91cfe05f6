"""The `compiled` engine: a user's simulator, played by compiled code."""

import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from playout.core.arrays import Floats, keep_pages, with_room
from playout.core.catalog import MOST_PAIRS, Catalog, masks_of
from playout.core.episodes import STOPPED, Episodes
from playout.core.errors import CompiledMismatch, InputError, TooLarge, at_step, is_interrupt
from playout.core.label_rows import WholeLabels
from playout.core.labels import Label
from playout.core.spaces import Space
from playout.policies.coded import CodedPolicy
from playout.simulators.compiling import Compiled, compiled, label_of
from playout.simulators.forms import Forms
from playout.simulators.random_stream import RandomStream
from playout.simulators.replaying import Replayer, Trace
from playout.simulators.simulator import Simulator
from playout.sources.base import Play, UncodedState
from playout.sources.simulator import kernel as loop
from playout.sources.simulator.coding import Coder
from playout.sources.simulator.kernel import BatchSpec, Buffers, Lookups
from playout.sources.simulator.samples import (
    TRACE_ROWS,
    Sample,
    SampledEpisodes,
    Selection,
    given_measures,
)
from playout.sources.simulator.source import SimulatorSource
from playout.sources.table.source import TableSource

_FEW, _ASK_ALL_AT, _QUICK_ANSWER = 1000, 100, 1e-5
"""Once over that many states are found, and one in this many of all, a policy that answers within
so many seconds is asked about all the rest."""


class CompiledSource(SimulatorSource):
    engine = replace(
        TableSource.engine,
        name="compiled",
        evaluation_steps=50_000_000,
        learning_steps=200_000_000,
    )

    def __init__(self, simulator: Simulator, forms: Forms, state_space: Space) -> None:
        super().__init__(simulator, forms, state_space)
        code = compiled(simulator, forms)
        if not isinstance(code, Compiled):
            raise InputError(f"{code}.")
        self.code, self.functions = code, loop.addresses(code.begin, code.advance)
        self.clock = state_space.high[-1] + 1 if state_space.clock else 0
        self._ranges = (*forms.ranges, range(self.clock)) if self.clock else forms.ranges
        if self.hides:  # Most steps then go on walks to the states that are compared.
            self.engine = replace(self.engine, learning_steps=500_000_000)
        self._stream = RandomStream()
        keep_pages()
        self.adopt(Catalog(self.action_space.size, masked=simulator.legal is not None))

    def adopt(self, labels: Sequence[Label]) -> None:
        assert isinstance(labels, Catalog)
        self.labels = labels
        self.coder = Coder(labels, self._ranges)
        self._sums: weakref.WeakKeyDictionary[CodedPolicy, _Sums] = weakref.WeakKeyDictionary()

    def for_threads(self, policy: CodedPolicy, how: Play) -> "_Sampler":
        return _Sampler(self, self.lookups(policy, how), grows=False)

    def play(self, policy: CodedPolicy, how: Play, first: int, count: int) -> Iterator[Episodes]:
        return _Sampler(self, self.lookups(policy, how), grows=True).play(policy, how, first, count)

    def replay(
        self, policy: CodedPolicy, how: Play, selection: Selection, calls: int, reward_size: float
    ) -> int:
        sampler = _Sampler(self, self.lookups(policy, how), grows=False)
        return sampler.replay(how, selection, calls, reward_size, self._stream)

    def add(self, key: int) -> None:
        label = label_of(key, self._ranges)
        masked = self.simulator.legal is not None
        self.labels.add(
            label, self.simulator.mask(self._own_space.rebuild(label)) if masked else None
        )

    def lookups(self, policy: CodedPolicy, how: Play) -> Lookups:
        """Bring the lookups up to date. Rows are only ever added, so threads may keep old ones."""
        table, sums = self.coder.view(), self._sums.get(policy)
        if sums is None or sums.made_for != _Sums.key(policy, how):
            sums = self._sums[policy] = _Sums(policy, how, self.action_space.size)
        fits = self.state_space.size * self.action_space.size <= MOST_PAIRS
        if (
            fits
            and sums.may_ask_ahead
            and table.known > max(_FEW, self.state_space.size / _ASK_ALL_AT)
        ):
            sums.may_ask_ahead = False
            sums.elsewhere = self._everywhere(policy, how.epsilon)
        elsewhere = sums.elsewhere[: 0 if how.starts and how.starts.walk else None]
        return Lookups(table, *sums.up_to(policy, table.known), elsewhere)

    def _everywhere(self, policy: CodedPolicy, epsilon: float) -> Floats:
        """Ask about every state that the shape allows, if that is quicker than stopping for each.

        Either way the episodes are the same, so the clock may decide.
        """
        size, actions, origin = self.state_space.size, self.action_space.size, policy.origin
        rows, step = np.zeros((size, actions)), max(size // _FEW, 1)
        for keys in np.arange(0, size, step), np.arange(size):
            began, states = perf_counter(), WholeLabels(self.coder.rows(keys))
            rows[keys] = CodedPolicy(states, actions, origin).exploring(slice(None), epsilon)
            if len(keys) < size and perf_counter() - began > _QUICK_ANSWER * len(keys):
                return rows[:0]
        return _cumulative(rows)


class _Sums:
    """A policy's cumulative chances, which are extended as states are found."""

    def __init__(self, policy: CodedPolicy, how: Play, actions: int) -> None:
        self.made_for = self.key(policy, how)
        self._rows, self._epsilon = 0, how.epsilon
        self._plain = self._exploring = self._triggers = np.zeros((0, actions))
        row, self.elsewhere = policy.elsewhere, self._plain
        if row is not None:
            self.elsewhere = _cumulative((1 - how.epsilon) * row[None] + how.epsilon / actions)
        self.may_ask_ahead = row is None and masks_of(policy.labels) is None
        if how.starts and how.starts.walk:
            self._triggers = how.starts.chances.cumsum(axis=1)

    @staticmethod
    def key(policy: CodedPolicy, how: Play) -> object:
        return policy.version, how.epsilon, how.starts if how.starts and how.starts.walk else None

    def up_to(self, policy: CodedPolicy, rows: int) -> tuple[Floats, Floats, Floats]:
        self._exploring = self._extended(self._exploring, policy, rows, self._epsilon)
        walks = len(self._triggers) > 0
        self._plain = self._extended(self._plain, policy, rows, 0) if walks else self._exploring
        self._rows = rows
        return self._plain, self._exploring, self._triggers

    def _extended(self, sums: Floats, policy: CodedPolicy, rows: int, epsilon: float) -> Floats:
        sums = with_room(sums, rows)
        sums[self._rows : rows] = _cumulative(policy.exploring(slice(self._rows, rows), epsilon))
        return sums


def _cumulative(chances: Floats) -> Floats:
    sums = chances.cumsum(axis=1)
    return np.asarray(sums / np.maximum(sums[:, -1:], 1e-300))


@dataclass
class _Sampler:
    """Runs the kernel. Unless it `grows`, it leaves the source as it is, and so suits a thread."""

    source: CompiledSource
    lookups: Lookups
    grows: bool

    def play(self, policy: CodedPolicy, how: Play, first: int, count: int) -> Iterator[Episodes]:
        parts, room = self.source.code.memory.state.words, 2 * self.source.engine.chunk_steps
        origins = np.zeros((0, 4 + parts), np.int64)
        if how.starts and how.starts.restarts:
            codes, actions, times, states, streams = how.starts.draw(how.seed, first, count)
            keys = self.lookups.table.keys[codes]
            origins = np.column_stack((keys, actions, times, first + streams, states))
        stream = RandomStream()
        while count:
            spec = self._spec(how, Selection(first, min(count, room), origins), room)
            batch = self._batch(policy, how, spec, stream)
            yield batch
            played = len(batch) + batch.missed
            first, count, origins = first + played, count - played, origins[played:]

    def replay(
        self, how: Play, selection: Selection, calls: int, reward_size: float, stream: RandomStream
    ) -> int:
        """Play episodes again, this time with a trace, and hold that against plain Python."""
        source = self.source
        spec = self._spec(how, selection, selection.since + TRACE_ROWS)
        buffers = Buffers.blank(spec, source.code.memory, traced=TRACE_ROWS)
        _, raised = self._run_kernel(spec, buffers, stream)
        trace = Trace(
            buffers.trace[: buffers.place[loop.TRACED]],
            how.seed,
            len(selection.origins) > 0,
            raised,
        )
        return Replayer(source.simulator, source.code, stream).check(trace, calls, reward_size)

    def _run_kernel(
        self, spec: BatchSpec, buffers: Buffers, stream: RandomStream
    ) -> tuple[int, Exception | None]:
        """Say why the kernel stopped, and give what the user's code raised, if it did."""
        functions = self.source.functions
        try:
            return loop.play(functions, stream.rng, stream.words, self.lookups, spec, buffers), None
        except Exception as error:
            if is_interrupt(error):
                raise KeyboardInterrupt from None
            return loop.FAULT, error

    def _spec(self, how: Play, selection: Selection, room: int) -> BatchSpec:
        return BatchSpec(
            seed=np.uint64(how.seed),
            first=selection.first,
            episodes=selection.episodes,
            window=how.limit.steps,
            run_on=how.limit.run_on,
            room=room,
            origins=selection.origins,
            horizon=(how.starts and how.starts.horizon) or 0,
            clock=self.source.clock,
            least_left=how.starts.least_left if how.starts else 1.0,
            since=selection.since,
        )

    def _batch(
        self, policy: CodedPolicy, how: Play, spec: BatchSpec, stream: RandomStream
    ) -> Episodes:
        code = self.source.code
        buffers = Buffers.blank(
            spec, code.memory, details=code.memory.state.words if how.full_states else 0
        )
        place, stopped, coded = buffers.place, None, 0
        while True:
            why, raised = self._run_kernel(spec, buffers, stream)
            if why == loop.NEW_STATE:
                if not self.grows:
                    raise UncodedState
                try:
                    coded = self._code(buffers, coded)
                    self.source.add(int(place[loop.KEY]))
                    self.lookups = self.source.lookups(policy, how)
                except TooLarge:
                    raise
                except Exception as error:  # The simulator's `legal` or the policy raised it.
                    if is_interrupt(error):
                        raise KeyboardInterrupt from None
                    why, raised = loop.FAULT, error
            if why == loop.DONE:
                break
            if why == loop.FULL:
                buffers = buffers.enlarged()
            elif why != loop.NEW_STATE:
                failing = Selection.of(spec, *place[[loop.EPISODE, loop.TIME]].tolist())
                if not _stopped_in_run_on(buffers, spec):
                    reward_size = float(buffers.extremes[: loop.RETURN].max())
                    self.replay(how, failing, TRACE_ROWS, reward_size, stream)
                    raise self._fault(policy, spec, buffers, why, raised)
                stopped = stopped or failing
        rows, kept, known = place[loop.ROW], place[loop.KEPT], len(self.source.labels)
        self._code(buffers, coded)
        if self.grows and len(self.source.labels) > known:
            self.lookups = self.source.lookups(policy, how)
        return SampledEpisodes(
            buffers.states[:rows],
            buffers.actions[:rows],
            buffers.rewards[:rows],
            buffers.bounds[: kept + 1],
            buffers.endings[:kept],
            spec.window,
            full_states=buffers.details[:rows] if how.full_states else None,
            walked=int(place[loop.WALKED]),
            missed=int(place[loop.EPISODE] - kept),
            began=buffers.began[:kept] if how.starts else None,
            measures=given_measures(code.memory.names, buffers.measures[:rows]),
            sample=Sample.of(how.limit, spec, buffers, stopped),
        )

    def _code(self, buffers: Buffers, first: int) -> int:
        """Give codes to the new states from row `first` on, and say how far that has got."""
        end = int(buffers.place[loop.ROW])
        if len(self.lookups.elsewhere) and buffers.states[first:end].min(initial=0) < 0:
            if not self.grows:
                raise UncodedState
            new = first + np.flatnonzero(buffers.states[first:end] < 0)
            buffers.states[new] = self.source.coder.codes(buffers.keys[new])
        return end

    def _fault(
        self,
        policy: CodedPolicy,
        spec: BatchSpec,
        buffers: Buffers,
        why: int,
        raised: Exception | None,
    ) -> InputError:
        """Name what went wrong, where a replay found no fault in the simulator."""
        episode, time, key = buffers.place[[loop.EPISODE, loop.TIME, loop.KEY]].tolist()
        number = spec.first + episode
        if why == loop.NO_ACTION:
            return at_step(
                policy.fault(int(np.argmax(self.lookups.table.keys == key))), time, number
            )
        if isinstance(raised, InputError):
            return at_step(raised, time, number)
        return at_step(
            CompiledMismatch("the simulator fails only when compiled."), max(time - 1, 0), number
        )


def _stopped_in_run_on(buffers: Buffers, spec: BatchSpec) -> bool:
    """End the current episode where it is, if it failed only past its limit."""
    place = buffers.place
    kept, row, lead = place[[loop.KEPT, loop.ROW, loop.LEAD]]
    if place[loop.TIME] <= 0 or lead < 0 or row - buffers.bounds[kept] < spec.window:
        return False
    before = spec.origins[place[loop.EPISODE], 2] if len(spec.origins) else 0
    buffers.endings[kept], buffers.bounds[kept + 1], buffers.began[kept] = (
        STOPPED,
        row,
        before + lead,
    )
    place[[loop.EPISODE, loop.KEPT, loop.WALKED]] += 1, 1, lead
    place[loop.TIME] = -1
    return True
