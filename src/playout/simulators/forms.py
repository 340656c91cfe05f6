"""The forms of a simulator's values, and the slot in which compiled code keeps an episode.

A slot is a record of 8-byte words. Every compiled function of a simulator or a policy takes only
its address. The generators' states are there too, so many episodes can take turns, and a copy of a
slot before and after a step is all that a replay needs.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from playout.core.spaces import ANYTHING, Space
from playout.files.frames import keyed_columns, state_column
from playout.simulators.layout import OPAQUE, Layout, Node, record

MOST_OPEN_PARTS = 10
"""Without a `shape`, so many whole numbers can share the 62 bits of a table's key."""

_HEAD = {
    "seed": "u8",
    "time": "i8",  # It counts steps from the task's start.
    "action": "i8",  # This, the reward and `done` are those of the latest step.
    "reward": "f8",
    "done": "i8",
    "key": "i8",  # The place in `shape` of what the state shows.
    "total": "f8",  # The discounted rewards so far, and the weight of the next.
    "weight": "f8",
    "rng": "5u8",
    "policy_rng": "5u8",
    "turn": "i8",  # The seat that acts in the state.
}
SEED, TIME, ACTION, REWARD, DONE, KEY, TOTAL, WEIGHT, RNG, POLICY_RNG, TURN, STATE = (
    itertools.accumulate((np.dtype(kind).itemsize // 8 for kind in _HEAD.values()), initial=0)
)
"""The words at which those fields and the state begin, for the loop that serves every simulator."""

OUTSIDE, UNSOUND, FAILED = range(-1, -4, -1)
"""In place of a key: no table has room for the observation; the state holds NaN or has no legal
action; the start or the step did not finish."""
NO_ACTION = -1
"""What a compiled policy gives where it leaves the answer, or the error, to plain Python."""


@dataclass(frozen=True)
class Forms:
    state: Layout
    observation: Layout
    measures: tuple[str, ...]
    """The names of those that are known so far."""
    obstacle: str
    """Why the states cannot be compiled, if they cannot."""
    actions: Space
    shape: tuple[range, ...]
    columns: tuple[str, ...]
    box: np.dtype[Any] | None
    """The shape and dtype of an action, if actions are too many to count."""
    mask_size: int
    """The number of actions, or 0 if all are always legal."""
    players: int = 1
    is_seated: bool = False
    """Whether an opponent plays all seats but one."""
    policy_stream: str = "policy_rng"
    """The generator that a policy draws from."""

    @functools.cached_property
    def slot(self) -> np.dtype[Any]:
        """A measure that the step did not give is NaN. The user's code gets copies of arrays."""
        form = self.actions.form
        flat = (form[2], (len(self.actions.low),)) if form[0] == "array" else None
        boxes = {"box": flat, "box_copy": flat} if flat else {}
        values: dict[str, Any] = {"state": self.state.dtype}
        if self.is_seated:  # The rest of a `Position`, the latest move, and a vector's address.
            values |= dict.fromkeys(("seat", "turns", "over"), "i8")
            values |= {"owed": (float, (len(self.measures),)), "move": "i8", "opponent": "i8"}
        values |= {"copy": self.state.dtype} if self.state.has_arrays else {}
        values |= {"seen": self.observation.dtype}
        lists = {"measures": (float, (len(self.measures),)), "mask": (bool, (self.mask_size,))}
        return record(_HEAD | values | lists | boxes)

    @property
    def nodes(self) -> list[Node]:
        """List the containers that the user's code is given."""
        members = [Node(self.actions.enum, (), (None,))] if self.actions.enum else []
        return [*self.state.nodes, *self.observation.nodes, *members]

    def words(self, field: str) -> range:
        """Say where a field of the slot lies."""
        assert self.slot.fields
        kind, offset, *_ = self.slot.fields[field]
        return range(offset // 8, (offset + kind.itemsize) // 8)

    @property
    def restart(self) -> range:
        """The words that a restart needs."""
        return range(STATE, self.words("owed" if self.is_seated else "state").stop)

    @functools.cached_property
    def choice(self) -> np.dtype[Any]:
        """The end of the slot, from the observation on, which has all that a choice was made of."""
        names = self.slot.names or ()
        return record({name: self.slot[name] for name in names[names.index("seen") :]})

    def measures_in(self, row: list[float]) -> dict[str, float]:
        return {name: x for name, x in zip(self.measures, row, strict=True) if not math.isnan(x)}

    @property
    def ranges(self) -> tuple[range, ...]:
        """What a table allows for each part of an observation. None fits if there are none."""
        kinds = self.observation.kinds
        few = "f" not in kinds and 0 < len(kinds) <= MOST_OPEN_PARTS
        return self.shape or (open_ranges(len(kinds)) if few else ())

    @property
    def space(self) -> Space:
        """Describe what the policy sees."""
        if (seen := self.observation) == OPAQUE:
            return ANYTHING
        ends: list[Any] = [(part.start, part.stop - 1) for part in self.ranges] or [
            (-math.inf, math.inf) if kind == "f" else (-(2**63), 2**63 - 1) for kind in seen.kinds
        ]
        low, high = zip(*ends, strict=True)
        named = any(node.container is not tuple for node in seen.nodes)
        columns = tuple(map(state_column, self.columns or _columns(seen)))
        return Space(columns, low, high, seen.form, nest=seen.build if named else None)


@functools.cache
def open_ranges(parts: int) -> tuple[range, ...]:
    """Give the widest `shape` of so many parts that has as much room below 0 as above."""
    reach = 2 ** max(62 // parts - 1, 0)
    return (range(-reach, reach),) * parts


def _columns(seen: Layout) -> Sequence[str]:
    if any(node.keys for node in seen.nodes):
        return keyed_columns(seen.names)
    return ["state"] if seen.names == [""] else [f"state_{n}" for n in range(len(seen.names))]
