"""Copies of a compiled simulator that are stepped together, for a policy that stays in Python."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from playout.core.errors import CompiledMismatch, InputError, is_interrupt
from playout.policies.acting import Wave
from playout.simulators.acting import Program
from playout.simulators.forms import FAILED
from playout.simulators.random_stream import RandomStream
from playout.simulators.replaying import Replayer
from playout.sources.simulator import kernel
from playout.sources.stepping import Outcomes


class CompiledCopies:
    """It serves one chunk, and replays some steps as it goes.

    Those are the steps whose rewards set a record, and others at random, ever further apart.
    """

    def __init__(
        self, program: Program, stream: RandomStream, window: int, first: int, batched: bool
    ) -> None:
        self._program, self._forms, self._rewards = program, program.code.forms, np.zeros(2)
        self._replayer, self._window, self._batched = Replayer(program, stream), window, batched
        self._random, self._calls, self._next_replay = random.Random(first), first, 0.0
        self._lowest, self._highest = math.inf, -math.inf
        self._move_each: Callable[[Any], int] | None = None

    def reset(self, wave: Wave) -> None:
        self._keep(wave, np.zeros((len(wave.episodes), self._forms.slot.itemsize // 8), np.int64))
        self._opponents_vector = self._program.seat_opponent(self._words)
        self._start = np.uint64(wave.seed), wave.episodes.start
        self._move(None, self._window)

    def look(self, wave: Wave) -> Any:
        """Drop the episodes that have ended, and give the others' observations."""
        if len(wave.running) < len(self._positions):
            self._keep(wave, self._words[np.searchsorted(self._positions, wave.running)])
        layout, seen = self._forms.observation, self._seen
        if layout.form[0] == "array" or (self._batched and not layout.nodes):
            return seen["leaf0"].copy()
        if self._batched and layout.is_flat:  # As NumPy would stack the tuples.
            return np.column_stack([seen[name] for name in seen.dtype.names])
        return layout.read(seen)

    def state(self, row: int) -> Any:
        return self._replayer.state(self._slots[row : row + 1].copy()[0])

    def masks(self) -> Any:
        return self._slots["mask"].copy() if self._forms.mask_size else None

    def step(self, wave: Wave, actions: Sequence[Any]) -> Outcomes:
        forms, slots, left = self._forms, self._slots, self._window - wave.time - 1
        before = self._words.copy()
        if forms.box is None:
            is_array = forms.actions.form[0] == "array"
            slots["action"] = list(map(forms.actions.code, actions)) if is_array else actions
        else:
            slots["box"] = np.reshape(actions, (len(slots), -1))
        stopped, rewards = self._move(before, left), slots["reward"].tolist()
        measures = [*map(forms.measures_in, slots["measures"].tolist())] if forms.measures else ()
        return rewards, slots["done"].tolist(), stopped, measures

    def _keep(self, wave: Wave, words: Any) -> None:
        self._words, self._slots = words, words.view(self._forms.slot).ravel()
        self._positions, self._seen = wave.running.copy(), self._slots["seen"]

    def _check(self, before: Any, row: int, left: int, raised: Exception | None = None) -> None:
        earlier = None if before is None else before[row].view(self._forms.slot)[0]
        self._replayer.check(earlier, self._slots[row], left, raised)

    def _move(self, before: Any, left: int) -> Any:
        """Start or step every slot. Mark those that cannot be shown, if the limit allows that."""
        slots, raised, least = self._slots, None, self._program.least_key
        arguments = self._words, *self._start, before is None, self._rewards
        self._move_each = self._move_each or kernel.prepared(
            kernel.move_each, self._program, arguments
        )
        try:
            key = self._move_each(arguments)
        except Exception as error:
            if is_interrupt(error):
                raise KeyboardInterrupt from None
            raised, key = error, FAILED
        low, high = self._rewards.tolist()
        if raised or (key < least and left > 0):
            self._check(before, slots["key"].argmin(), left, raised)
            kind = CompiledMismatch if left >= 0 else InputError
            raise kind("the simulator fails if compiled.")
        if before is not None and (low < self._lowest or high > self._highest):
            self._lowest, self._highest = min(self._lowest, low), max(self._highest, high)
            self._replayer.reward_size = max(self._highest, -self._lowest)
            for reward in {low, high} & {self._lowest, self._highest}:
                self._check(before, (slots["reward"] == reward).argmax(), left)
        self._calls += len(slots)
        if self._calls > self._next_replay:
            self._next_replay = self._calls * (1 + self._random.random())
            self._check(before, self._random.randrange(len(slots)), left)
        return (slots["key"] < least).tolist() if key < least else [False] * len(slots)
