"""Holding a step that compiled code took against the same step in plain Python.

Each step begins from the state and the random bits that compiled code had. So a last digit that
is rounded otherwise cannot grow, however chaotic the simulator is.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from playout.core.errors import CompiledMismatch, InputError, describe
from playout.core.spaces import with_time
from playout.policies.acting import Wave
from playout.policies.base import Policy
from playout.simulators.acting import Program
from playout.simulators.draws import BadParameter
from playout.simulators.forms import FAILED, NO_ACTION
from playout.simulators.layout import Layout, as_state, flat_numbers
from playout.simulators.random_stream import RandomStream


class _Differs(Exception):
    """The message says how."""


@dataclass
class Replayer:
    """It takes slots as records."""

    program: Program
    stream: RandomStream
    policy: Policy | None = None
    """The policy in plain Python, if the program has it compiled."""
    reward_size: float = 0.0
    """How large rewards get. One that cancels to nearly 0 may be off in proportion to that."""

    def check(self, before: Any, after: Any, left: int, raised: Exception | None = None) -> None:
        """Replay the step between two slots, or the start if `before` is None.

        Raises Python's error, or a mismatch. The limit allows `left` more steps after this one, and
        past it both may fail. `raised` is what compiled code raised, if this is where it did.
        """
        state, asking = None if before is None else self.state(before), True
        try:
            with np.errstate(all="ignore"):
                if before is not None and self.policy:
                    self._check_choice(self.policy, before, after)
                asking = False
                if before is None:
                    self.stream.reseed(int(after["seed"]))
                    outcome: Any = self.program.simulator.begin(self.stream.rng), 0.0, False, None
                else:
                    self.stream.words[:] = before["rng"]
                    action = self.action(after)
                    outcome = self.program.simulator.advance(state, action, self.stream.rng)
                left -= 1  # At the limit, nobody need look at the state.
                self._check_outcome(outcome, after, _size(state), raised)
            return
        except _Differs as difference:
            what = str(difference)
        except InputError:
            if left >= 0:
                raise
            if after["key"] < self.program.least_key:
                return
            what = "fails only in Python"
        if asking:
            raise CompiledMismatch(f"the policy, shown {self._seen(before)}, {what}.")
        call = "start(rng)" if before is None else f"step({state}, {self.action(after)}, rng)"
        raise CompiledMismatch(f"the simulator's {call} {what}.")

    def action(self, slot: Any) -> Any:
        """Give it as a policy's `act` would."""
        simulator, space = self.program.simulator, self.program.simulator.action_space
        if simulator.counted:
            return space.rebuild(space.members[slot["action"]])
        return simulator.as_action(slot["box"])

    def state(self, slot: Any) -> Any:
        return self.program.simulator.state_in(slot, self.program.code.forms)

    def _seen(self, slot: Any) -> Any:
        return self.program.code.forms.observation.nest(slot["seen"].item())

    def _check_outcome(self, outcome: Any, slot: Any, size: float, raised: Any) -> None:
        code, (state, reward, done, measures) = self.program.code, outcome
        if slot["key"] == FAILED:
            if not done:
                self._look(state)
            what = "stops when compiled" + (f" ({describe(raised)})" if raised else "")
            if code.jitted and isinstance(raised, IndexError | BadParameter):
                raise InputError(
                    f"the simulator {what}, which its own `njit` code ignores. Mend that."
                )
            raise _Differs(f"{what}, but not in Python")
        scale = max(size, self.reward_size)
        _agree("the reward", reward, float(slot["reward"]), code.precision, scale)
        _agree("done =", done, bool(slot["done"]))
        if measures is not None and (measures or code.forms.measures):
            given = code.forms.measures_in(slot["measures"].tolist())
            for name in sorted({*measures, *given}):
                values = measures.get(name, math.nan), given.get(name, math.nan)
                _agree(f"the measure {name} =", *values, code.precision, size)
        if done:
            return
        found = self.state(slot)
        _agree("the state", state, found, code.precision, scale)
        self._check_draws(slot["rng"])
        seen, mask = self._look(found)
        if slot["key"] < self.program.least_key:
            raise _Differs(f"leads to a state that shows {seen} in Python, but not when compiled")
        _agree("the observation", seen, self._seen(slot), code.precision, _size(found))
        if mask is not None:
            _agree("the legal actions", mask, slot["mask"])

    def _look(self, state: Any) -> tuple[Any, Any]:
        """Give a state's observation, and its mask where compiled code finds that."""
        simulator = self.program.simulator
        if self.program.keyed and not simulator.ranges:
            simulator.label(state)  # It raises if a table has no room for the state.
        seen = simulator.observation(state)
        return seen, simulator.mask(seen) if self.program.legal else None

    def _check_choice(self, policy: Policy, before: Any, after: Any) -> None:
        """Ask the policy itself, with the observation and random bits that compiled code had."""
        assert self.program.policy
        seen, masks = as_state(self._seen(before)), [before["mask"]] if self.program.legal else None
        self.stream.words[:] = before["policy_rng"]
        wave = Wave(int(before["seed"]), range(1), [0], masks, generator=lambda _: self.stream.rng)
        wave.state = lambda *_: (self.state(before), int(before["time"]))
        form = self.program.code.forms.observation.form
        shown = with_time(seen, int(before["time"]), form) if policy.state_space.clock else seen
        (mine,) = policy.act([shown], wave)
        theirs = math.nan if after["action"] == NO_ACTION else self.action(after)
        precision = max(self.program.policy.precision, 1e-6)  # A Box is often of float32.
        _agree("the action", mine, theirs, precision, max(_size(seen), 1.0))
        self._check_draws(after["policy_rng"])

    def _check_draws(self, words: Any) -> None:
        """The last word is left out, since it may hold half a draw that is already spent."""
        if words[:-1].tobytes() != self.stream.words[:-1].tobytes():
            raise _Differs("draws other random numbers when compiled")


def _size(value: Any) -> float:
    """Rounding errors are as large as the numbers that went in, even if those then cancel."""
    floats = (abs(part) for part in flat_numbers(value) if isinstance(part, float))
    return max(filter(math.isfinite, floats), default=0.0)


def _agree(what: str, mine: Any, theirs: Any, precision: float = 0.0, size: float = 0.0) -> None:
    def close(a: Any, b: Any) -> bool:
        if isinstance(a, int) and (isinstance(b, int) or abs(a) > 2**53):
            return bool(a == b)
        both_nan = a != a and b != b
        return both_nan or math.isclose(a, b, rel_tol=precision, abs_tol=size * precision / 100)

    if type(mine) is type(theirs) and flat_numbers(mine) == flat_numbers(theirs):
        return
    try:
        layout = Layout.of(theirs)
        are_close = all(map(close, layout.numbers(mine), layout.numbers(theirs)))
    except ValueError:
        are_close = False
    if not are_close:
        raise _Differs(f"gives {what} {mine} in Python, but {theirs} when compiled")
