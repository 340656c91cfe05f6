"""The states in which simulations begin. Nothing that is hidden from a policy may reach them."""

import contextlib
import functools
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import Ints
from playout.core.episodes import LONG_EPISODE
from playout.core.errors import InputError, SimulatorError
from playout.core.labels import Label
from playout.policies.base import Policy
from playout.policies.fixed import FixedPolicy
from playout.simulators.acting import Program, compiled_policy
from playout.simulators.compiling import Uncompilable, compiled
from playout.simulators.forms import TURN, Forms
from playout.simulators.layout import OPAQUE, as_state
from playout.simulators.random_stream import RandomStream
from playout.simulators.simulator import Simulator
from playout.sources.simulator.kernel import FAULT, Run, Spec
from playout.user_code.digests import fingerprint

_MOST_STEPS, _MOST_WORDS, _MOST_REMEMBERED = 200_000, 4_000_000, 10_000
_FEWEST_STATES, _MOST_UNKNOWN = 20, 0.05
"""An observation needs that many sampled states, and at most this share of steps may lack them."""


class Known(NamedTuple):
    """What a planner is told."""

    observation: Any
    numbers: Label
    state: Any
    """Only `resample` may see it. It is None in a user's own call."""


class Origins:
    def __init__(
        self, simulator: Simulator, forms: Forms, base: Policy, horizon: int | None
    ) -> None:
        self._simulator, self.forms, self._base, self._horizon = simulator, forms, base, horizon
        self._stream, self._first_forms = RandomStream(), forms
        self._certain: dict[Any, Any] = {}
        with contextlib.suppress(Uncompilable):  # Packed states have the compiled code's types.
            self.forms = compiled(simulator, forms).forms
        self._shows_all = simulator.observe is None or (
            not simulator.resample and _shows_all(simulator, forms, horizon)
        )
        if not (self._shows_all or simulator.resample):
            _ = self._sampled

    def draw(self, known: Known, count: int, rng: np.random.Generator) -> Any:
        """Give up to so many states, in a list or packed in rows; or None if none is known."""
        layout = self.forms.state
        if self._shows_all:
            return [known.observation if layout == OPAQUE else layout.build(iter(known.numbers))]
        if self._simulator.resample and known.state is not None:
            return self._resampled(known.state, count, int(rng.integers(2**63)))
        like = self._sampled.get(known.numbers)
        return None if like is None else like[rng.integers(len(like), size=count)]

    def _resampled(self, state: Any, count: int, seed: int) -> list[Any]:
        simulator, stream, states = self._simulator, self._stream, list[Any]()
        assert simulator.resample
        stream.reseed(seed)
        first, view = stream.words.tobytes(), self._view(state)
        while len(states) < count and not (states and stream.words.tobytes() == first):
            try:
                other = as_state(simulator.resample(as_state(state), stream.rng))
            except Exception as error:
                raise SimulatorError.of(f"resample({state}, rng)", error) from error
            if other is None or self._view(other) != view:
                raise InputError(
                    f"the simulator's resample({state}, rng) gave {other!r:.120}. It must give a "
                    "state in which the same player acts and sees the same."
                )
            states.append(other)
        if stream.words.tobytes() == first:
            self._check_certain(view, states[0])
        return states

    def _check_certain(self, view: Any, state: Any) -> None:
        """Where `resample` draws nothing, what is seen must tell the state."""
        layout = self.forms.state
        key = fingerprint(state) if layout == OPAQUE else layout.numbers(state)
        if len(self._certain) == _MOST_REMEMBERED:
            self._certain.clear()
        if self._certain.setdefault(view, key) != key:
            raise InputError(
                f"the simulator's resample drew nothing at {state!r:.120}, though another state "
                "looks the same, so a planner would see what is hidden. Draw that part anew."
            )

    def _view(self, state: Any) -> Any:
        seen, layout = self._simulator.shown(state), self.forms.observation
        key = fingerprint(seen) if layout == OPAQUE else layout.numbers(seen)
        return self._simulator.seat(state), key

    @functools.cached_property
    def _sampled(self) -> dict[Label, Ints]:
        """The states behind each observation, in other episodes of the base and of random play."""
        refusal = (
            "A planner cannot be used, because `observe` may hide part of the state, and {}. Give "
            "`resample`, which draws that part anew, or gives the state back if nothing is hidden."
        )
        base, samples = self._base, []
        try:
            program = Program.acting(self._simulator, self._first_forms)
        except Uncompilable:
            raise InputError(refusal.format("only compiled code can sample that part")) from None
        forms = program.code.forms
        kept = range(TURN, forms.words("seen").stop)
        steps = min(_MOST_STEPS, _MOST_WORDS // len(kept))
        for seed, policy in enumerate((base, FixedPolicy(base.state_space, base.action_space))):
            try:
                acting = compiled_policy(policy, forms)
            except Uncompilable:
                acting = None
            if acting:
                spec = Spec(np.uint64(seed), 0, steps, self._horizon or LONG_EPISODE)
                run = Run(program._replace(policy=acting), policy, spec, steps, kept=kept)
                if run.resume() == FAULT:
                    raise InputError(refusal.format("the base policy failed in sampling that part"))
                samples.append(run.out.kept)
        rows = np.concatenate(samples)
        states, seen = rows[:, : 1 + len(forms.restart)], rows[:, -len(forms.words("seen")) :]
        as_rows = np.ascontiguousarray(seen).view(f"V{8 * seen.shape[1]}").ravel()
        _, firsts, places, counts = np.unique(as_rows, True, True, True)
        if counts[counts < _FEWEST_STATES].sum() > _MOST_UNKNOWN * len(states):
            raise InputError(refusal.format("observations repeat too seldom to sample that part"))
        groups = np.split(states[np.argsort(places, kind="stable")], counts.cumsum()[:-1])
        return {
            forms.observation.numbers(forms.observation.unpack(seen[first].copy())): group
            for first, group in zip(firsts, groups, strict=True)
            if len(group) >= _FEWEST_STATES
        }


def _shows_all(simulator: Simulator, forms: Forms, horizon: int | None) -> bool:
    """Say whether `observe` gives the state's own numbers, though perhaps rounded."""
    if OPAQUE in (forms.state, forms.observation):
        return False
    pairs = (
        (forms.state.numbers(state), forms.observation.numbers(seen))
        for state, seen, _ in simulator.trial(horizon)
    )
    return all(len(a) == len(b) and np.allclose(a, b, rtol=1e-6, atol=0) for a, b in pairs)
