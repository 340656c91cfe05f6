"""The `compiled` engine: a user's simulator, played by compiled code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from playout.core.arrays import keep_pages
from playout.core.catalog import Catalog
from playout.core.episodes import OUTSIDE_BOX, Episodes
from playout.core.errors import CompiledMismatch, InputError, TooLarge, at_step
from playout.core.labels import Label
from playout.core.spaces import Space
from playout.policies.coded import CodedPolicy
from playout.simulators.acting import Program
from playout.simulators.compiling import compiled
from playout.simulators.forms import ACTION, KEY, NO_ACTION, TIME, UNSOUND, Forms
from playout.simulators.simulator import Simulator
from playout.sources.base import Play, UncodedState
from playout.sources.simulator import kernel
from playout.sources.simulator.coding import Coder
from playout.sources.simulator.kernel import Lookups, Run, Spec
from playout.sources.simulator.samples import Sample, SampledEpisodes, Selection, replay
from playout.sources.simulator.source import SimulatorSource
from playout.sources.starts import Origins
from playout.sources.table.source import TableSource

_FIRST_WORDS = 1 << 22
"""The room for wide observations grows from this, as it is needed."""


class CompiledSource(SimulatorSource):
    """It draws from policies as tables."""

    engine = replace(
        TableSource.engine,
        name="compiled",
        evaluation_steps=50_000_000,
        learning_steps=200_000_000,
    )

    def __init__(self, simulator: Simulator, forms: Forms, state_space: Space) -> None:
        super().__init__(simulator, forms, state_space)
        self._program = Program(simulator, compiled(simulator, forms), keyed=True)
        if self.hides:  # Most steps then go on reaching the states that are compared.
            self.engine = replace(self.engine, learning_steps=500_000_000)
        keep_pages()
        self.adopt(Catalog(self.action_space.size, masked=simulator.legal is not None))

    def adopt(self, labels: Sequence[Label]) -> None:
        assert isinstance(labels, Catalog)
        self.labels, coder = labels, Coder(labels, self._program, self.state_space)
        self._sampler = CompiledSampler(self._program, coder, 2 * self.engine.chunk_steps)

    def for_threads(self, policy: CodedPolicy, how: Play) -> "CompiledSampler":
        return self._sampler.for_threads(policy, how)

    def play(self, policy: CodedPolicy, how: Play, first: int, count: int) -> Iterator[Episodes]:
        return self._sampler.play(policy, how, first, count)

    def replay(self, policy: CodedPolicy, how: Play, selection: Selection, calls: int) -> int:
        return self._sampler.replay(policy, how, selection, calls)


@dataclass(frozen=True)
class CompiledSampler:
    """Plays a program in the compiled loop, a batch at a time."""

    program: Program
    coder: Coder | None
    """None if states get no values."""
    room: int
    """A batch begins no episode after this many steps."""
    fixed: Lookups | None = None
    """For a thread, which may add no state: what was known when it was given its chunk."""

    def for_threads(self, policy: CodedPolicy, how: Play) -> "CompiledSampler":
        return replace(self, fixed=self._lookups(policy, how))

    def play(self, policy: CodedPolicy, how: Play, first: int, count: int) -> Iterator[Episodes]:
        run_on = how.limit.run_on if self.coder else 0  # Only the values of states need it.
        spec = Spec(np.uint64(how.seed), first, count, how.limit.steps, run_on)
        if how.starts and how.starts.restarts:
            drawn = how.starts.draw(how.seed, first, count)
            drawn = drawn._replace(streams=first + drawn.streams)
            origins = Origins(*(np.ascontiguousarray(column, np.int64) for column in drawn))
            spec = spec._replace(origins=origins, horizon=how.starts.horizon or 0)
        forms = self.program.code.forms
        kept = forms.restart if how.full_states else range(0)
        if keeps_choices := how.observations and self.program.policy is not None:
            kept = range(forms.words("seen").start, forms.slot.itemsize // 8)
        keeping: Any = {"room": self.room, "kept": kept, "keeps_choices": keeps_choices}
        while spec.episodes:
            part = spec.part(0, self.room)
            rows = min(self.room * 9 // 8, part.episodes * (part.window + run_on))
            rows = min(rows, _FIRST_WORDS // len(kept)) if keeps_choices else rows
            run = Run(self.program, policy.origin, part, rows, **keeping)
            self._finish(run, policy, how)
            batch = self._batch(run, how)
            if keeps_choices:
                batch = self._with_choices(batch, run, policy)
            yield batch
            spec = spec.part(len(batch), spec.episodes)

    def replay(self, policy: CodedPolicy, how: Play, selection: Selection, calls: int) -> int:
        origin = policy.origin if self.program.policy else None
        return replay(self.program, origin, self._lookups(policy, how), selection, calls)

    def _lookups(self, policy: CodedPolicy, how: Play) -> Lookups:
        return self.fixed or (self.coder.lookups(policy, how.epsilon) if self.coder else Lookups())

    def _finish(self, run: Run, policy: CodedPolicy, how: Play) -> None:
        """Keep the loop going, and give codes to new states in the order in which they came."""
        lookups, coded = self._lookups(policy, how), 0
        while (why := run.resume(lookups)) != kernel.FINISHED:
            if why == kernel.FULL:
                run.enlarge()
            elif why == kernel.FAULT:
                raise self._fault(run, policy, how)
            else:
                coded = self._code(run, coded)
                if self.fixed or not self.coder:
                    raise UncodedState
                try:
                    self.coder.add(int(run.out.keys[coded]))
                    lookups = self._lookups(policy, how)
                except TooLarge:
                    raise
                except InputError as error:  # From `legal` or the policy. The loop will decide.
                    run.out.slot[KEY], run.raised = UNSOUND, error
        self._code(run, coded)

    def _code(self, run: Run, first: int) -> int:
        """Give codes to the new states from row `first` on, and say how far that has got."""
        states, keys = run.out.states[first : run.rows], run.out.keys[first : run.rows]
        if self.coder and states.min(initial=0) < 0:
            if self.fixed:
                raise UncodedState
            new = np.flatnonzero(states < 0)
            states[new] = self.coder.codes(keys[new])
        return run.rows

    def _fault(self, run: Run, policy: CodedPolicy, how: Play) -> InputError:
        """Say what went wrong, unless a replay of the episode raises that itself."""
        out, episode, row = run.out, run.episodes, run.rows
        calls = int(out.slot[TIME] - run.spec.origins.times[episode : episode + 1].sum())
        size = float(np.abs(out.rewards[:row]).max(initial=0))
        self.replay(policy, how, Selection(run.spec.part(episode, 1), calls - 1, size), calls + 1)
        error: InputError = CompiledMismatch("the simulator fails only when compiled.")
        if out.slot[ACTION] == NO_ACTION and not self.program.policy:
            error = policy.fault(int(out.states[row]))
        elif isinstance(run.raised, InputError):
            error = run.raised
        return at_step(error, row - out.bounds[episode], run.spec.first + episode)

    def _batch(self, run: Run, how: Play) -> SampledEpisodes:
        out, episodes, rows = run.out, run.episodes, run.rows
        forms, actions, measures = self.program.code.forms, out.actions[:rows], {}
        for name, column in zip(forms.measures, out.measures[:rows].T, strict=True):
            if not (absent := np.isnan(column)).all():
                measures[name] = np.where(absent, 0.0, column)
        if forms.box is not None and actions.any():
            measures[OUTSIDE_BOX] = actions.astype(float)
            actions[:] = 0
        return SampledEpisodes(
            out.states[:rows],
            actions,
            out.rewards[:rows],
            out.bounds[: episodes + 1],
            out.endings[:episodes],
            run.spec.window,
            full_states=out.kept[:rows] if how.full_states else None,
            began=run.spec.origins.times[:episodes] if len(run.spec.origins.times) else None,
            measures=measures,
            sample=Sample.of(run),
        )

    def _with_choices(
        self, batch: SampledEpisodes, run: Run, policy: CodedPolicy
    ) -> SampledEpisodes:
        """Add what the policy saw and did, from the words that were kept."""
        forms, count = self.program.code.forms, len(batch.rewards)
        kept = run.out.kept[:count].view(forms.choice).ravel()
        seen = [kept["seen"][name].reshape(count, -1) for name in kept["seen"].dtype.names or ()]
        if policy.origin is not None and policy.origin.state_space.clock:
            seen.append(batch.times[:, None])
        if forms.box is None:
            taken: Any = np.array(forms.actions.members)[batch.actions]
        else:
            taken = kept["box"].copy()
        masks = kept["mask"].copy() if forms.mask_size else None
        codes = batch.actions if self.coder else np.zeros_like(batch.actions)
        rows = np.hstack(seen, dtype=float)
        return replace(batch, actions=codes, observations=rows, raw_actions=taken, masks=masks)
