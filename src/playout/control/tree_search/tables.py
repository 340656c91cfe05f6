"""Transition tables and policy tables as functions that the compiler of simulators takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from playout.core.arrays import Floats
from playout.core.table import END, Table
from playout.simulators.simulator import Simulator


def simulator_of(table: Table) -> Simulator:
    """Give a simulator whose state is the number of the table's state."""
    offsets, probabilities, rewards = table.offsets, table.probabilities, table.rewards
    following, width = table.following.astype(np.int64), table.actions
    first = table.start.argmax().item()

    def start(rng: Any) -> int:
        return first

    def step(state: int, action: int, rng: Any) -> tuple[int, float, bool]:
        pair = state * width + action
        row, draw = offsets[pair], rng.random()
        while row + 1 < offsets[pair + 1] and draw >= probabilities[row]:
            draw -= probabilities[row]
            row += 1
        return max(following[row], 0), rewards[row], following[row] == END

    return Simulator(start, step, width, len(table.shown))


def looking_up(probabilities: Floats, ranges: Sequence[range], bare: bool) -> Any:
    """Give a policy function, from probabilities by key. A `bare` state is one plain number."""
    starts, sizes = np.array([(part.start, len(part)) for part in ranges]).T.copy()

    def by_number(state: Any) -> Any:
        return probabilities[state - starts[0]]

    def by_parts(state: Any) -> Any:
        key = 0
        for part in range(len(sizes)):
            key = key * sizes[part] + state[part] - starts[part]
        return probabilities[key]

    return by_number if bare else by_parts
