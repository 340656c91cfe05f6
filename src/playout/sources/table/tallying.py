"""One pass backward over a table's records, which gives their returns and first visits' tallies.

It is for prediction, which needs no column for each step. `unfold` makes those for all else.
"""

from typing import Any

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from playout.core.arrays import Floats, Ints
from playout.core.jit import njit
from playout.sources.table.kernel import CUT_FLAG, FLAG_BITS, LAST, PAGE, REAL
from playout.stats.tallies import add_first_visit

RETURN, LOWEST, HIGHEST = range(3)
"""What is found of each episode: its return, and the least and greatest of its visits'."""
STEPS, RUN_ON, CUT = range(3)

_DEEPEST = 32
"""Episodes that may be longer than this gain little from having no cycles."""
_ONE, _FLAGS = np.uint64(1), np.uint64(FLAG_BITS)


def has_cycles(left: Ints, reached: Ints, states: int) -> bool:
    """Say whether some transitions may lead round in a circle, by peeling off those that cannot."""
    for _ in range(_DEEPEST):
        is_entered = np.bincount(reached, minlength=states)[left] > 0
        if is_entered.all():
            break
        left, reached = left[is_entered], reached[is_entered]
    return len(left) > 0


@njit(cache=True, nogil=True)
def tally(
    steps: NDArray[Any],
    edges: Ints,
    pages: tuple[Ints, Ints],
    window: int,
    discount: float,
    repeats: bool,
    found: tuple[Floats, Floats, Ints],
) -> bool:
    """Fill in the sums of `add_first_visit`, the episodes' figures and the counts.

    Gives False, and stops, if the policy had no action somewhere.
    """
    sums, figures, counts = found
    records, ahead = np.empty(pages[0].size, np.uint32), np.empty(pages[0].size + 1)
    pairs = len(sums) // 2
    marks = np.full(pairs, -1, np.int32), np.empty(pairs, np.uint32), np.empty(pairs + 1, np.uint32)
    for lane in range(len(edges) - 1):
        size = _gathered(*pages, lane, edges[lane + 1] - edges[lane], records)
        if size < 0:
            return False
        own, last = records[:size], uint64(edges[lane + 1] - 1)
        if repeats:
            _each_episode(steps, own, last, window, discount, found, marks, ahead)
        else:
            _every_visit_is_first(steps, own, last, discount, sums, figures)
        counts[STEPS] += size - (edges[lane + 1] - edges[lane])
    counts[STEPS] -= counts[RUN_ON]
    return True


@njit(cache=True, nogil=True)
def _gathered(pages: Ints, next_pages: Ints, page: int, episodes: int, records: Ints) -> int:
    """Copy a lane's records into one row. Give their number, or -1 if one of them is a halt."""
    size = 0
    while episodes > 0:
        for place in range(PAGE):
            records[uint64(size + place)] = record = pages[uint64(page), place]
            episodes -= record >> 1 & 1
        size, page = size + PAGE, next_pages[page]
    while episodes < 0 or not records[size - 1] & LAST:  # The lane ran on to the end of its page.
        size -= 1
        episodes += records[size] >> 1 & 1
    halts = 0
    for place in range(size):
        halts += records[place] & (REAL | LAST) == LAST
    return -1 if halts else size


@njit(cache=True, nogil=True)
def _every_visit_is_first(
    steps: NDArray[Any], records: Ints, episode: Any, discount: float, sums: Floats, figures: Floats
) -> None:
    """Such episodes are mostly short, so it does not branch where one ends. None is cut."""
    # By a record's flags. The one that begins an episode pays nothing, and has a spare row of sums.
    factors, margins = np.array([1.0, discount, 0.0, 0.0]), np.array([0.0, 0.0, np.inf, np.inf])
    total = lowest = highest = 0.0
    for back in range(len(records)):
        record = uint64(records[uint64(len(records) - 1 - back)])
        step, flags = steps[record >> _FLAGS], record & uint64(REAL | LAST)
        total = step.reward + factors[flags] * total
        lowest, highest = min(lowest + margins[flags], total), max(highest - margins[flags], total)
        add_first_visit(sums, uint64(2) * step.pair + _ONE, total)
        figures[RETURN, episode], figures[LOWEST, episode] = total, lowest
        figures[HIGHEST, episode] = highest
        episode -= ~record & _ONE


@njit(cache=True, nogil=True, error_model="numpy")
def _each_episode(
    steps: NDArray[Any],
    records: Ints,
    episode: Any,
    window: int,
    discount: float,
    found: tuple[Floats, Floats, Ints],
    marks: tuple[Ints, Ints, Ints],
    ahead: Floats,
) -> None:
    """Going backward, the return that a pair is given last is its first visit's.

    The returns are those of `discounted_returns`, to the last bit.
    """
    (sums, figures, counts), (seen_in, states_pair, met) = found, marks
    at: Any
    returns, end, limit = np.empty(len(seen_in)), uint64(len(records)), uint64(window)
    while end:
        first = end - _ONE
        while records[first - _ONE] & REAL:
            first -= _ONE
        cut = min(end, first + limit)
        counts[RUN_ON] += end - cut
        counts[CUT] += end > cut or records[end - _ONE] & CUT_FLAG > 0
        so_far, weight = 0.0, 1.0
        for at in range(cut, end):
            ahead[at] = so_far = so_far + weight * steps[records[at] >> _FLAGS].reward
            weight *= discount
        behind = total = 0.0
        weight, lowest, highest, at, count = 1.0, np.inf, -np.inf, cut, uint64(0)
        while at > first:
            at -= _ONE
            outcome = records[at] >> _FLAGS
            step = steps[outcome]
            pair, state = step.pair, np.uint32(step.state)
            total = behind = step.reward + discount * behind
            if end > cut and at > first:
                weight *= discount
                total += weight * ahead[min(end, at + limit) - _ONE]
            lowest, highest = min(lowest, total), max(highest, total)
            met[count], is_new = outcome, seen_in[pair] != np.int32(episode)
            returns[pair], seen_in[pair], states_pair[state] = total, episode, pair
            count += uint64(is_new)
        for place in range(count):
            step = steps[met[place]]
            is_states_first = states_pair[np.uint32(step.state)] == step.pair
            add_first_visit(
                sums, uint64(2) * step.pair + uint64(is_states_first), returns[step.pair]
            )
        figures[RETURN, episode], figures[LOWEST, episode] = total, lowest
        figures[HIGHEST, episode] = highest
        end, episode = first - _ONE, episode - _ONE
