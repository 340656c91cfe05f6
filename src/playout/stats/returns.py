"""The return that follows each visit."""

from dataclasses import dataclass

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.core.episodes import Episodes
from playout.core.jit import njit

RUN_ON = -1
"""The owner of a step that is not a visit."""

_SMALL_TALLY, _SHORT = 256, 4


@dataclass(frozen=True)
class Visits:
    """A batch's steps with their returns.

    `states` index `rows`, which holds the source's codes. A batch that touches few of a large
    problem's states lists only those, so that its cost follows its own size.
    """

    rows: Ints
    states: Ints
    actions: Ints
    width: int
    """The number of actions."""
    returns: Floats
    owners: Ints
    """Each step's episode within the batch, or RUN_ON."""
    lows: Floats
    highs: Floats
    """The least and the greatest return of each episode's visits."""

    @property
    def lowest(self) -> float:
        return float(self.lows.min(initial=np.inf))

    @property
    def highest(self) -> float:
        return float(self.highs.max(initial=-np.inf))

    @classmethod
    def of(cls, batch: Episodes, discount: float, states: int, actions: int) -> "Visits":
        rows, local = local_codes(batch.states, states, actions)
        figures = discounted_returns(batch.rewards, batch.bounds, batch.window, discount)
        return cls(rows, local, batch.actions, actions, *figures)


def local_codes(codes: Ints, states: int, actions: int) -> tuple[Ints, Ints]:
    """Give the states that a tally needs rows for, and each code's place among them."""
    if states * actions <= max(_SMALL_TALLY, len(codes)):
        return np.arange(states), codes
    if states > 16 * len(codes):
        rows, local = np.unique(codes, return_inverse=True)
        return rows.astype(np.int64), local.astype(np.int32)
    places = np.zeros(states, np.int32)  # Among so few states, marking is quicker than sorting.
    places[codes] = 1
    rows = np.flatnonzero(places)
    places[rows] = np.arange(len(rows))
    return rows, places.take(codes)


@njit(cache=True, nogil=True)
def episode_returns(rewards: Floats, bounds: Ints, window: int, discount: float) -> Floats:
    """Give what `discounted_returns` gives for each episode's first step, to the last bit."""
    returns, one = np.empty(len(bounds) - 1), np.uint64(1)
    for episode in range(len(returns)):
        first, total = np.uint64(bounds[episode]), 0.0
        at = min(np.uint64(bounds[episode + 1]), first + np.uint64(window))
        while discount == 1 and at > first:  # Waiting for a product would double the time.
            at -= one
            total += rewards[at]
        while at > first:
            at -= one
            total = rewards[at] + discount * total
        returns[episode] = total
    return returns


@njit(cache=True, nogil=True)
def discounted_returns(
    rewards: Floats, bounds: Ints, window: int, discount: float
) -> tuple[Floats, Ints, Floats, Floats]:
    """Work G = R + discount * G backwards through each episode, over at most `window` steps.

    Gives each step's return and owner, and each episode's least and greatest return.
    """
    returns = np.empty(len(rewards))
    owners = np.empty(len(rewards), np.int32)
    lows, highs = np.empty(len(bounds) - 1), np.empty(len(bounds) - 1)
    one = np.uint64(1)  # Unsigned positions skip the test for negative ones.
    longest = 0
    for episode in range(len(lows)):
        longest = max(longest, bounds[episode + 1] - bounds[episode])
    if len(rewards) < _SHORT * len(lows) and longest <= window:
        # A loop for each short episode would end when the processor least expects it.
        lasts, owner = np.zeros(len(rewards), np.uint8), np.uint64(len(lows))
        for episode in range(len(lows)):
            lasts[np.uint64(bounds[episode + 1] - 1)] = 1
        factors, margins = np.empty(2), np.empty(2)
        factors[0], factors[1], margins[0], margins[1] = discount, 0.0, 0.0, np.inf
        behind, lowest, highest = 0.0, 0.0, 0.0
        for back in range(len(rewards)):
            at = np.uint64(len(rewards) - 1 - back)
            owner -= lasts[at]
            behind = rewards[at] + factors[lasts[at]] * behind
            lowest = min(lowest + margins[lasts[at]], behind)
            highest = max(highest - margins[lasts[at]], behind)
            returns[at], owners[at], lows[owner], highs[owner] = behind, owner, lowest, highest
        return returns, owners, lows, highs
    for episode in range(len(bounds) - 1):
        first, end = np.uint64(bounds[episode]), np.uint64(bounds[episode + 1])
        cut = min(end, first + np.uint64(window))
        # Run-on rewards are summed forwards from the cut, so that a window is a sum of two
        # parts. Subtracting a tail from a longer return would lose digits.
        ahead, weight = 0.0, 1.0
        for step in range(cut, end):
            ahead += weight * rewards[step]
            weight *= discount
            returns[step] = ahead
            owners[step] = RUN_ON
        behind, weight, lowest, highest = 0.0, 1.0, np.inf, -np.inf
        at = cut
        while at > first:
            at -= one
            behind = rewards[at] + discount * behind
            total = behind
            if end > cut and at > first:
                weight *= discount
                total += weight * returns[min(end, at + np.uint64(window)) - one]
            returns[at] = total
            owners[at] = episode
            lowest, highest = min(lowest, total), max(highest, total)
        lows[episode], highs[episode] = lowest, highest
    return returns, owners, lows, highs
