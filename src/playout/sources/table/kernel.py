"""The compiled loops that sample episodes from a transition table.

A step is a chain of dependent look-ups that ends in a coin toss, which a processor can neither
overlap nor predict. So many lanes each play a run of episodes, and take their steps together. An
ending leads to an extra state whose outcomes are the first states, and choices are look-ups in
pairs, so the loops have no unpredictable branch. `walk` records only which outcome each step drew,
and `unfold` reads those records out lane by lane.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint32, uint64
from numpy.typing import NDArray

from playout.core.alias import CERTAIN, alias_slots
from playout.core.arrays import GOLDEN, Floats, Ints
from playout.core.episodes import CUT, STOPPED
from playout.core.hashing import mix
from playout.core.jit import njit
from playout.core.table import END, Table

LANES, PAGE = 32, 32
"""A page holds that many records of one lane."""

# A lane's position is one integer: its episode within the batch, then these bits for its draw.
# Draw 0 gives the first state. 24 bits hold the longest episode with its run-on.
_DRAW_BITS = np.uint64(24)
_DRAWS = np.uint64((1 << 24) - 1)

# A record is an outcome's number, and then these flags.
_REAL, _LAST, _CUT = 1, 2, 4
_FLAG_BITS = 3

_ROW = np.dtype([("first", "u4"), ("count", "u4")])
_SLOT = np.dtype([("threshold", "u4"), ("outcome", "u4", 2)])
_MOVE = np.dtype([("row", "u4"), ("policy_row", "u4"), ("skip", "u4"), ("record", "u4")])
_STEP = np.dtype([("reward", "f8"), ("state", "i4"), ("action", "i4")])


class Transitions(NamedTuple):
    """A table laid out for sampling. `slots`, `moves` and `steps` have an entry per outcome."""

    rows: NDArray[Any]
    """The outcomes of each state and action; then those of the extra state; then a halt."""
    slots: NDArray[Any]
    moves: NDArray[Any]
    """Where an outcome leads, and the draws that it skips to reach the next episode."""
    steps: NDArray[Any]

    @classmethod
    def of(cls, table: Table, *, restarts: bool) -> "Transitions":
        """Lay out a table. With `restarts`, episodes begin with the pairs that `weigh` favours."""
        width, extra, real = table.actions, len(table.shown), len(table.rewards)
        # In a fixed order, actions that are alike turn the same draw into the same outcome.
        order = np.lexsort((table.rewards, table.following, table.pairs))
        starts = np.repeat(table.entries, width) if restarts else np.flatnonzero(table.start)
        offsets = np.append(table.offsets, real + len(starts) + np.arange(2))
        weights = np.concatenate((table.probabilities[order], table.start[starts], [1.0]))
        following = np.concatenate((table.following[order], starts, [END]))
        ends, numbers = following == END, np.arange(len(weights))
        following[ends] = extra
        shown = np.append(table.shown, len(table.labels))  # There the policy takes action 0.

        rows = np.empty(len(offsets) - 1, _ROW)
        rows["first"], rows["count"] = offsets[:-1], np.diff(offsets)
        slots, moves = np.empty(len(weights), _SLOT), np.empty(len(weights), _MOVE)
        _fill(slots, 0, offsets, weights)
        moves["row"], moves["policy_row"] = following * width, shown[following] * width
        moves["skip"] = ends * _DRAWS
        moves["record"] = numbers << _FLAG_BITS | (numbers < real) * _REAL | ends * _LAST
        if restarts:  # The move leads straight to the action's row, and the policy adds 0 to that.
            moves["row"][real:-1] += np.arange(len(starts), dtype=np.uint32) % width
            moves["policy_row"][real:-1] = len(table.labels) * width
        steps = np.zeros(len(weights), _STEP)
        steps["reward"][:real], steps["action"][:real] = table.rewards[order], table.pairs % width
        steps["state"][:real] = shown[table.pairs // width]
        return cls(rows, slots, moves, steps)

    @property
    def first_start(self) -> int:
        """The number of the extra state's first outcome."""
        return int(self.rows[-2]["first"])

    def weigh(self, chances: Floats) -> None:
        """Set the chances of the first state and action, by state code."""
        first = self.first_start
        _fill(self.slots[first:-1], first, np.array([0, chances.size]), chances.ravel())


def _fill(slots: NDArray[Any], first: int, offsets: Ints, weights: Floats) -> None:
    thresholds, aliases = alias_slots(offsets, weights)
    slots["threshold"] = np.minimum(thresholds, CERTAIN - 1)
    slots["outcome"][:, 0] = first + np.arange(len(weights))
    slots["outcome"][:, 1] = first + aliases + np.repeat(offsets[:-1], np.diff(offsets))


@njit(cache=True, nogil=True)
def walk(
    transitions: Transitions,
    policy: Ints,
    width: int,
    exploring: int,
    longest: int,
    key: np.uint64,
    given: Ints,
    edges: Ints,
    pages: Ints,
    next_pages: Ints,
) -> int:
    """Have lane `i` play episodes `edges[i]` to `edges[i + 1]`, from page `i` on.

    `policy` is the policy's slots, flattened. `exploring` is the chance, out of 2³⁰, of a random
    action. If `given` has rows, they hold each episode's first outcome, and how far its stream is
    from its own. Gives the number of pages that were written, or 0 if they are too few.
    """
    rows, slots, moves, _ = transitions
    halt, lanes, used = uint32(len(rows) - 1), len(edges) - 1, 0
    restart, first_row = halt - uint32(1), uint32(len(policy) // 3 - width)
    wide, narrow = np.empty((4, LANES), np.uint64), np.empty((4, LANES), np.uint32)
    position, end, bits, page = wide[0], wide[1], wide[2], wide[3]
    row, policy_row, pair, outcome = narrow[0], narrow[1], narrow[2], narrow[3]
    for lane in range(lanes):
        position[lane] = uint64(edges[lane]) << _DRAW_BITS
        end[lane] = uint64(edges[lane + 1]) << _DRAW_BITS
        row[lane], policy_row[lane], page[lane] = restart, first_row, lane

    while lanes:
        if used + lanes > len(pages):
            return 0
        for place in range(PAGE):
            # Randomness is a hash of the episode and the draw, so any lane or chunk has the same.
            for lane in range(lanes):
                bits[lane] = mix(key + position[lane] * GOLDEN)
            for lane in range(lanes if len(given) else 0):
                shift = given[min(position[lane] >> _DRAW_BITS, uint64(len(given) - 1)), 1]
                bits[lane] = mix(key + (position[lane] + (uint64(shift) << _DRAW_BITS)) * GOLDEN)

            # Times the slots, 32 bits give one of them, and leave 32 bits for its threshold.
            for lane in range(lanes):
                scaled = (bits[lane] >> uint64(32)) * uint64(width)
                at = (policy_row[lane] + (scaled >> uint64(32))) * uint64(3)
                threshold = policy[at]
                if exploring:  # The slot's own action is a uniform one, so this is all it takes.
                    threshold += (CERTAIN - threshold) * exploring >> 30
                action = policy[at + uint64(1) + uint64(uint32(scaled) >= threshold)]
                pair[lane] = min(uint64(row[lane] + action) | uint64(action >> 63), uint64(halt))

            for lane in range(lanes):
                options = rows[pair[lane]]
                scaled = uint64(uint32(bits[lane])) * uint64(options.count)
                slot = slots[options.first + (scaled >> uint64(32))]
                outcome[lane] = slot.outcome[uint64(uint32(scaled) >= slot.threshold)]
            for lane in range(lanes if len(given) else 0):
                if not position[lane] & _DRAWS:
                    episode = min(position[lane] >> _DRAW_BITS, uint64(len(given) - 1))
                    outcome[lane] = given[episode, 0]

            for lane in range(lanes):
                now, move, at = position[lane], moves[outcome[lane]], uint64(used + lane)
                skip, record, state_row, own_row = move.skip, move.record, move.row, move.policy_row
                if now & _DRAWS == uint64(longest) and not skip:
                    skip, record = uint32(_DRAWS), uint32(record | _LAST | _CUT)
                    state_row, own_row = uint32(restart), first_row
                row[lane], policy_row[lane] = state_row, own_row
                pages[at, place], position[lane] = record, (now | skip) + uint64(1)

        for lane in range(lanes):
            next_pages[page[lane]] = page[lane] = used + lane
        used += lanes
        for lane in range(lanes - 1, -1, -1):
            if position[lane] >= end[lane]:
                lanes -= 1
                position[lane], end[lane], page[lane] = position[lanes], end[lanes], page[lanes]
                row[lane], policy_row[lane] = row[lanes], policy_row[lanes]
    return used


@njit(cache=True, nogil=True)
def unfold(
    steps: NDArray[Any],
    edges: Ints,
    pages: Ints,
    next_pages: Ints,
    window: int,
    columns: tuple[Ints, Ints, Floats, Ints, Ints],
) -> tuple[Any, Any]:
    """Fill in the states, actions, rewards, bounds and endings.

    Gives -1 and 0; or else the episode in which the policy had no action, and the outcome before.
    """
    states, actions, rewards, bounds, endings = columns
    row, one = uint64(0), uint64(1)
    bounds[0] = 0
    for lane in range(len(edges) - 1):
        episode, end, page = uint64(edges[lane]), uint64(edges[lane + 1]), uint64(lane)
        record = uint64(0)
        while episode < end:
            for place in range(PAGE):
                before, record = record, uint64(pages[page, place])
                step = steps[record >> uint64(_FLAG_BITS)]
                states[row], actions[row], rewards[row] = step.state, step.action, step.reward
                row += record & one
                bounds[episode + one], endings[episode] = row, record >> uint64(2) & one
                if record & uint64(_REAL | _LAST) == _LAST:
                    if np.int64(row) - bounds[episode] < window:
                        return np.int64(episode), np.int64(before >> uint64(_FLAG_BITS))
                    endings[episode] = STOPPED
                episode += record >> one & one
                if episode == end:
                    break
            page = uint64(next_pages[page])
    if np.int64(row) > window:
        for number in range(len(endings)):  # One that ended only while running on was cut.
            late = bounds[number + 1] - bounds[number] > window
            endings[number] = max(endings[number], CUT * late)
    return -1, 0


def key_of(seed: int, first: int) -> np.uint64:
    """Give what `walk` counts on from, for a batch that begins with episode `first`."""
    return np.uint64((seed + (first << int(_DRAW_BITS)) * int(GOLDEN)) % 2**64)


@njit(cache=True, nogil=True)
def cut_short(
    steps: tuple[Ints, Ints, Floats], bounds: Ints, endings: Ints, left: Ints, window: int
) -> int:
    """Keep each episode's first `left` steps, in place. Give the number of steps that remain."""
    states, actions, rewards = steps
    first = row = 0
    for episode in range(len(left)):
        end = bounds[episode + 1]
        length = min(end - first, left[episode])
        if length < end - first or (length == left[episode] and endings[episode] == CUT):
            endings[episode] = CUT if length > window else STOPPED
        if row < first:
            for step in range(length):
                to, at = uint64(row + step), uint64(first + step)
                states[to], actions[to], rewards[to] = states[at], actions[at], rewards[at]
        first, row = end, row + length
        bounds[episode + 1] = row
    return row
