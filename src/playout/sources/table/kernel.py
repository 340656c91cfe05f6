"""The compiled loops that sample episodes from a transition table.

A step is a chain of dependent look-ups that ends in a coin toss, which a processor can neither
overlap nor predict. So many lanes each play a run of episodes, and take their steps together. An
ending leads to an extra state whose outcomes are the first states, and choices are look-ups in
pairs, so the loops have no unpredictable branch. `walk` records only which outcome each step drew,
and `unfold` or `tally` reads those records out lane by lane.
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
_HALF = np.uint64(32)

# A record is an outcome's number, and then these flags.
REAL, LAST, CUT_FLAG = 1, 2, 4
FLAG_BITS = 3

_ROW = np.dtype([("first", "u4"), ("count", "u4")])
_SLOT = np.dtype([("threshold", "u8"), ("move", "u8", 2)])
_STEP = np.dtype([("reward", "f8"), ("state", "i4"), ("pair", "u4")])


class Transitions(NamedTuple):
    """A table laid out for sampling. `slots`, `moves` and `steps` have an entry per outcome."""

    rows: NDArray[Any]
    """The outcomes of each state and action; then those of the extra state; then a halt."""
    slots: NDArray[Any]
    moves: NDArray[np.uint64]
    """The state that an outcome leads to, above its record. A restart leads to a pair's row."""
    steps: NDArray[Any]
    shown: NDArray[np.uint32]
    """Each state's code, and for the extra state that of the policy's last row."""
    restarts: bool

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
        if restarts:
            following[real:-1] = starts * width + np.arange(len(starts)) % width
        records = numbers << FLAG_BITS | (numbers < real) * REAL | ends * LAST
        moves = following.astype(np.uint64) << np.uint64(32) | records.astype(np.uint64)
        slots = np.empty(len(weights), _SLOT)
        _fill(slots, moves, offsets, weights)
        steps = np.zeros(len(weights), _STEP)
        steps["reward"][:real], steps["state"] = table.rewards[order], len(table.labels)
        steps["state"][:real] = shown[table.pairs // width]
        steps["pair"] = steps["state"] * width
        steps["pair"][:real] += (table.pairs % width).astype(np.uint32)
        return cls(rows, slots, moves, steps, shown.astype(np.uint32), restarts)

    @property
    def first_start(self) -> int:
        """The number of the extra state's first outcome."""
        return int(self.rows[-2]["first"])

    def weigh(self, chances: Floats) -> None:
        """Set the chances of the first state and action, by state code."""
        own = slice(self.first_start, -1)
        _fill(self.slots[own], self.moves[own], np.array([0, chances.size]), chances.ravel())


def _fill(slots: NDArray[Any], moves: NDArray[Any], offsets: Ints, weights: Floats) -> None:
    slots["threshold"], aliases = alias_slots(offsets, weights)
    slots["move"][:, 0] = moves
    slots["move"][:, 1] = moves[aliases + np.repeat(offsets[:-1], np.diff(offsets))]


@njit(cache=True, nogil=True)
def _choices(policy: Ints, exploring: int, shown: Ints, halt: int) -> tuple[Ints, bool]:
    """Restate a policy's slots by the table's states and rows, and say if it never has a choice.

    `exploring` is the chance, out of 2³⁰, of a slot's own action, which is a uniform one.
    """
    width, is_fixed = policy.shape[1], True
    choices = np.empty((len(shown) * width, 4), np.uint32)
    for state in range(len(shown)):
        for slot in range(width):
            threshold, own, alias = policy[shown[state], slot]
            if state < len(shown) - 1:
                threshold += (CERTAIN - threshold) * exploring >> 30
            other = halt if alias < 0 else state * width + alias
            mine = state * width + own if threshold else other
            other, at = mine if threshold == CERTAIN else other, state * width + slot
            choices[at, 0], choices[at, 1] = mine, other
            choices[at, 2] = min(threshold, CERTAIN - 1)
            is_fixed &= mine == other == choices[state * width, 0]
    return choices, is_fixed


@njit(cache=True, nogil=True)
def walk(
    transitions: Transitions,
    policy: Ints,
    exploring: int,
    longest: int,
    key: np.uint64,
    given: Ints,
    edges: Ints,
    pages: Ints,
    next_pages: Ints,
) -> int:
    """Have lane `i` play episodes `edges[i]` to `edges[i + 1]`, from page `i` on.

    `policy` and `exploring` are as for `_choices`. If `given` has rows, they hold each episode's
    first outcome, and how far its stream is from its own.

    Gives the number of pages that were written, or 0 if they are too few.
    """
    rows, slots, moves, _, shown, restarts = transitions
    extra, lanes, used = uint64(len(shown) - 1), len(edges) - 1, 0
    width: Any = uint64(policy.shape[1])
    choices: Any
    choices, is_fixed = _choices(policy, exploring, shown, len(rows) - 1)
    wide = np.zeros((6, LANES), np.uint64)
    position, end, bits, move, page, pair = wide[0], wide[1], wide[2], wide[3], wide[4], wide[5]
    for lane in range(lanes):  # Each lane stands at the end of the episode before its first.
        position[lane] = (uint64(edges[lane]) << _DRAW_BITS) - uint64(1)
        end[lane] = uint64(edges[lane + 1]) << _DRAW_BITS
        move[lane], page[lane] = extra << _HALF, lane

    while lanes:
        if used + lanes > len(pages):
            return 0
        for place in range(PAGE):
            # Randomness is a hash of the episode and the draw, so any lane or chunk has the same.
            # With a fixed count, this loop takes a few vector instructions.
            late = uint64(len(given))
            for lane in range(LANES):
                skip = _DRAWS * (move[lane] >> uint64(1) & uint64(1))
                position[lane] = now = (position[lane] | skip) + uint64(1)
                bits[lane] = mix(key + now * GOLDEN)
                late += uint64(now & _DRAWS == uint64(longest))
            for lane in range(lanes if len(given) else 0):
                shift = given[min(position[lane] >> _DRAW_BITS, uint64(len(given) - 1)), 1]
                bits[lane] = mix(key + (position[lane] + (uint64(shift) << _DRAW_BITS)) * GOLDEN)

            for lane in range(lanes if is_fixed else 0):
                pair[lane] = choices[min(move[lane] >> _HALF, extra) * width, 0]
            # Times the slots, 32 bits give one of them, and leave 32 bits for its threshold.
            for lane in range(0 if is_fixed else lanes):
                scaled = (bits[lane] >> _HALF) * width
                at = min(move[lane] >> _HALF, extra) * width + (scaled >> _HALF)
                pair[lane] = choices[at, uint64(uint32(scaled) >= choices[at, 2])]
            for lane in range(lanes if restarts else 0):
                if position[lane] & _DRAWS == uint64(1):
                    pair[lane] = move[lane] >> _HALF

            for lane in range(lanes):
                options = rows[pair[lane]]
                scaled = uint64(uint32(bits[lane])) * uint64(options.count)
                slot = slots[options.first + (scaled >> _HALF)]
                move[lane] = slot.move[uint64(uint32(scaled) >= slot.threshold)]
                pages[uint64(used + lane), place] = move[lane]

            for lane in range(lanes if late else 0):
                draw, episode = position[lane] & _DRAWS, position[lane] >> _DRAW_BITS
                if len(given) and not draw:
                    move[lane] = moves[given[min(episode, uint64(len(given) - 1)), 0]]
                elif draw == uint64(longest) and not move[lane] & uint64(LAST):
                    move[lane] = (
                        extra << _HALF | uint64(uint32(move[lane])) | uint64(LAST | CUT_FLAG)
                    )
                pages[uint64(used + lane), place] = move[lane]

        for lane in range(lanes):
            next_pages[page[lane]] = page[lane] = used + lane
        used += lanes
        for lane in range(lanes - 1, -1, -1):
            if position[lane] >= end[lane]:
                lanes -= 1
                position[lane], end[lane], page[lane] = position[lanes], end[lanes], page[lanes]
                move[lane] = move[lanes]
    return used


@njit(cache=True, nogil=True)
def unfold(
    steps: NDArray[Any],
    width: int,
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
                step = steps[record >> uint64(FLAG_BITS)]
                states[row], rewards[row] = step.state, step.reward
                actions[row] = step.pair - step.state * width
                row += record & one
                bounds[episode + one], endings[episode] = row, record >> uint64(2) & one
                if record & uint64(REAL | LAST) == LAST:
                    if np.int64(row) - bounds[episode] < window:
                        return np.int64(episode), np.int64(before >> uint64(FLAG_BITS))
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
