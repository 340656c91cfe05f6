"""Copies of a compiled simulator that are stepped together, for a policy that stays in Python."""

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from playout.core.arrays import Ints
from playout.core.errors import CompiledMismatch, InputError, is_interrupt
from playout.policies.acting import Wave
from playout.simulators.acting import Program
from playout.simulators.layout import ARRAY, TUPLE, Layout
from playout.simulators.memory import ACTION, DONE, FAILED, KEY, REWARD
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
        self._functions, self._memory = kernel.Functions.of(program), program.code.memory
        self._replayer, self._window, self._batched = Replayer(program, stream), window, batched
        self._random, self._calls, self._next_replay = random.Random(first), first, 0.0
        self._lowest, self._highest = math.inf, -math.inf

    def reset(self, wave: Wave) -> None:
        self._slots = np.zeros((len(wave.episodes), self._memory.words), np.int64)
        self._positions = wave.running.copy()
        seed, first = np.uint64(wave.seed), wave.episodes.start
        self._move(None, self._window, kernel.begin_each, seed, first)

    def look(self, wave: Wave) -> Any:
        """Drop the episodes that have ended, and give the others' observations."""
        if len(wave.running) < len(self._positions):
            self._slots = self._slots[np.searchsorted(self._positions, wave.running)]
            self._positions = wave.running.copy()
        layout, words = self._memory.observation, self._slots[:, self._memory.observation_at :]
        if layout.kind == ARRAY:
            return _arrays(words, layout).copy()
        if layout.is_flat and self._batched:
            return _stacked(words[:, : layout.words].copy(), layout)
        return [layout.unpack(words[row]) for row in range(len(words))]

    def masks(self) -> Any:
        memory = self._memory
        return memory.mask and _arrays(self._slots[:, memory.mask_at :], memory.mask).copy()

    def step(self, wave: Wave, actions: Sequence[Any]) -> Outcomes:
        memory, slots, left = self._memory, self._slots, self._window - wave.time - 1
        before = slots.copy()
        if memory.action:
            _arrays(slots[:, memory.action_at :], memory.action)[:] = actions
        else:
            slots[:, ACTION] = actions
        stopped = self._move(before, left, kernel.step_each)
        rewards = slots[:, REWARD].view(np.float64).tolist()
        low, high = min(rewards), max(rewards)
        if low < self._lowest or high > self._highest:
            self._lowest, self._highest = min(self._lowest, low), max(self._highest, high)
            self._replayer.reward_size = max(self._highest, -self._lowest)
            for reward in {low, high} & {self._lowest, self._highest}:
                row = rewards.index(reward)
                self._replayer.check(before[row], slots[row], left)
        measures = memory.measures_in(slots) if memory.names else ()
        return rewards, slots[:, DONE].tolist(), stopped, measures

    def _move(self, before: Ints | None, left: int, each: Any, *arguments: Any) -> Sequence[bool]:
        """Start or step every slot. Mark those that cannot be shown, if the limit allows that."""
        slots, raised, least = self._slots, None, self._functions.least_key
        try:
            each(self._functions, slots, *arguments)
        except Exception as error:
            if is_interrupt(error):
                raise KeyboardInterrupt from None
            raised = error
        keys = slots[:, KEY].tolist()
        lowest = min(keys)
        if raised or (lowest < least and left > 0):
            row = keys.index(FAILED if raised else lowest)
            self._replayer.check(None if before is None else before[row], slots[row], left, raised)
            raise (CompiledMismatch if left >= 0 else InputError)(
                "the simulator fails if compiled."
            )
        self._calls += len(slots)
        if self._calls > self._next_replay:
            self._next_replay = self._calls * (1 + self._random.random())
            row = self._random.randrange(len(slots))
            self._replayer.check(None if before is None else before[row], slots[row], left)
        return [key < least for key in keys] if lowest < least else [False] * len(keys)


def _arrays(words: Ints, layout: Layout) -> Any:
    """See an array at the start of each row."""
    cells = words[:, : layout.words].view(layout.dtype)
    return cells[:, : len(layout.kinds)].reshape(len(words), *layout.shape)


def _stacked(words: Ints, layout: Layout) -> Any:
    """Give what NumPy would make of a list of these numbers, or of these tuples of numbers."""
    if "f" in layout.kinds:
        numbers = np.where([kind == "f" for kind in layout.kinds], words.view(np.float64), words)
    else:
        numbers = words if "i" in layout.kinds else words.astype(bool)
    return numbers if layout.kind == TUPLE else numbers[:, 0]
