"""Holding a step that compiled code took against the same step in plain Python.

Each step begins from the state and the random bits that compiled code had. So a last digit that
is rounded otherwise cannot grow, however chaotic the simulator is.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from playout.core.arrays import Ints
from playout.core.errors import CompiledMismatch, InputError, describe
from playout.core.spaces import numbers_in, with_time
from playout.policies.acting import Wave
from playout.policies.base import Policy
from playout.simulators.acting import Program
from playout.simulators.draws import BadParameter
from playout.simulators.layout import PLAIN, Layout, as_state
from playout.simulators.memory import (
    ACTION,
    DONE,
    FAILED,
    KEY,
    NO_ACTION,
    POLICY_RNG,
    REWARD,
    RNG,
    RNG_WORDS,
    SEED,
    STATE,
    TIME,
)
from playout.simulators.random_stream import RandomStream


@dataclass
class Replayer:
    program: Program
    stream: RandomStream
    policy: Policy | None = None
    """The policy in plain Python, if the program has it compiled."""
    reward_size: float = 0.0
    """How large rewards get. One that cancels to nearly 0 may be off in proportion to that."""

    def check(
        self, before: Ints | None, after: Ints, left: int, raised: Exception | None = None
    ) -> None:
        """Replay the step between two slots, or the start. Raises Python's error, or a mismatch.

        The limit allows `left` more steps after this one. Past it, both may fail. `raised` is what
        compiled code raised, if this is where it did.
        """
        try:
            with np.errstate(all="ignore"):
                if before is not None and self.policy:
                    self._check_choice(self.policy, before, after)
                state, reward, done, measures = self._call(before, after)
                left -= 1  # At the limit, nobody need look at the state.
                if after[KEY] == FAILED:
                    if not done:
                        self._look(state)
                    raise self._stopped(before, after, raised)
                self._check_outcome(before, after, (state, reward, done, measures))
        except InputError as error:
            if left >= 0 or isinstance(error, CompiledMismatch):
                raise
            if after[KEY] >= self.program.least_key:
                raise self._differs(before, after, "fails only in Python") from error

    def action(self, slot: Ints) -> Any:
        memory = self.program.code.memory
        return (
            memory.action.unpack(slot[memory.action_at :]) if memory.action else int(slot[ACTION])
        )

    def state(self, slot: Ints) -> Any:
        return self.program.code.memory.state.unpack(slot[STATE:])

    def _call(self, before: Ints | None, after: Ints) -> Any:
        simulator, stream = self.program.simulator, self.stream
        if before is None:
            stream.reseed(seed_of(after))
            return simulator.begin(stream.rng), 0.0, False, {}
        stream.words[:] = before[RNG:POLICY_RNG].view(np.uint64)
        return simulator.advance(self.state(before), self.action(after), stream.rng)

    def _check_outcome(self, before: Ints | None, after: Ints, outcome: Any) -> None:
        code, (state, reward, done, measures) = self.program.code, outcome
        paid = after.view(np.float64)[REWARD].item()
        found = None if after[DONE] else self.state(after)
        size = 0.0 if before is None else _size(self.state(before))
        scale = max(size, self.reward_size)
        if not (
            done == after[DONE]
            and _close(reward, paid, code.precision, scale)
            and (done or _close(state, found, code.precision, scale))
        ):
            mine, theirs = _spelled(reward, None if done else state), _spelled(paid, found)
            raise self._differs(
                before, after, f"gives {mine} in Python, but {theirs} when compiled"
            )
        if before is not None and (measures or code.memory.names):
            (given,) = code.memory.measures_in(after[None])
            if given.keys() != measures.keys() or not all(
                _close(measures[name], given[name], code.precision, size) for name in given
            ):
                what = f"gives the measures {measures} in Python, but {given} when compiled"
                raise self._differs(before, after, what)
        if done:
            return
        if not self._drew_alike(after, RNG):
            raise self._differs(before, after, "draws other random numbers when compiled")
        seen, mask, key = self._look(found)
        if not (
            after[KEY] >= self.program.least_key
            and key in (None, after[KEY])
            and (mask is None or np.array_equal(mask, self._mask(after)))
            and _close(seen, self._seen(after), code.precision, _size(found))
        ):
            what = f"leads to a state that shows {seen} in Python, but not when compiled"
            raise self._differs(before, after, f"{what}, or with other legal actions")

    def _look(self, state: Any) -> tuple[Any, Any, int | None]:
        """Give a state's observation, and its mask and key where compiled code finds those."""
        program, simulator = self.program, self.program.simulator
        seen, key = simulator.observation(state), None
        if program.keyed:
            key = 0
            for part, allowed in zip(
                simulator.label(state), program.code.forms.ranges, strict=True
            ):
                key = key * len(allowed) + part - allowed.start
        return seen, simulator.mask(seen) if program.legal else None, key

    def _check_choice(self, policy: Policy, before: Ints, after: Ints) -> None:
        """Ask the policy itself, with the observation and random bits that compiled code had."""
        assert self.program.policy
        seen, mask, time = self._seen(before), self._mask(before), int(before[TIME])
        self.stream.words[:] = before[POLICY_RNG:STATE].view(np.uint64)
        wave = Wave(seed_of(before), range(1), [0], None if mask is None else [mask])
        wave.generator = lambda episode: self.stream.rng
        shown = with_time(seen, time) if policy.state_space.clock else as_state(seen)
        (mine,) = policy.act([shown], wave)
        theirs = None if after[ACTION] == NO_ACTION else self.action(after)
        precision = max(self.program.policy.precision, 1e-6)  # A Box is often of float32.
        if theirs is None or not _close(mine, theirs, precision, max(_size(seen), 1.0)):
            what = f"gives the action {mine} in Python, but {theirs} when compiled"
        elif not self._drew_alike(after, POLICY_RNG):
            what = "draws other random numbers when compiled"
        else:
            return
        raise CompiledMismatch(f"the policy, shown {seen}, {what}.")

    def _drew_alike(self, slot: Ints, at: int) -> bool:
        """The last word is left out, since it may hold half a draw that is already spent."""
        return slot[at : at + RNG_WORDS - 1].tobytes() == self.stream.words[:-1].tobytes()

    def _seen(self, slot: Ints) -> Any:
        memory = self.program.code.memory
        return memory.observation.unpack(slot[memory.observation_at :])

    def _mask(self, slot: Ints) -> Any:
        memory = self.program.code.memory
        return memory.mask.unpack(slot[memory.mask_at :]) if memory.mask else None

    def _stopped(self, before: Ints | None, after: Ints, raised: Exception | None) -> InputError:
        what = "stops when compiled" + (f" ({describe(raised)})" if raised else "")
        if self.program.code.jitted and isinstance(raised, IndexError | BadParameter):
            return InputError(
                f"the simulator {what}, which its own `njit` code ignores. Mend that."
            )
        return self._differs(before, after, f"{what}, but not in Python")

    def _differs(self, before: Ints | None, after: Ints, what: str) -> CompiledMismatch:
        if before is None:
            return CompiledMismatch(f"the simulator's start(rng) {what}.")
        call = f"step({self.state(before)}, {self.action(after)}, rng)"
        return CompiledMismatch(f"the simulator's {call} {what}.")


def seed_of(slot: Ints) -> int:
    return int(slot[SEED]) % 2**64


def _spelled(reward: float, state: Any) -> str:
    return f"the reward {reward} and " + ("the end" if state is None else f"the state {state}")


def _numbers(value: Any) -> tuple[Any, ...]:
    """Give `numbers_in`, at once for the usual number or tuple of numbers."""
    parts = value if isinstance(value, tuple) else (value,)
    return parts if PLAIN.issuperset(map(type, parts)) else numbers_in(value)


def _size(value: Any) -> float:
    """Rounding errors are as large as the numbers that went in, even if those then cancel."""
    floats = (abs(part) for part in _numbers(value) if isinstance(part, float))
    return max(filter(math.isfinite, floats), default=0.0)


def _close(mine: Any, theirs: Any, precision: float, size: float) -> bool:
    numbers = _numbers(mine), _numbers(theirs)
    if numbers[0] == numbers[1]:
        return True

    def close(a: Any, b: Any) -> bool:
        if isinstance(a, int) and (isinstance(b, int) or abs(a) > 2**53):
            return bool(a == b)
        both_nan = a != a and b != b
        return both_nan or math.isclose(a, b, rel_tol=precision, abs_tol=size * precision / 100)

    return Layout.of(mine).form == Layout.of(theirs).form and all(map(close, *numbers))
