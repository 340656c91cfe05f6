"""A batch of episodes as flat columns, and the limits on how long they run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from playout.core.arrays import Floats, Ints
from playout.core.storing import stored

# How an episode came to an end.
ENDED = 0
"""It reached a terminal state within the limit."""
CUT = 1
"""It reached the limit, and ran on as far as the limit asks."""
STOPPED = 2
"""It was cut and could not run on, so its returns cover only the time that was left."""

LONGEST_EPISODE = 5_000_000
"""No episode is followed further than this, whatever its horizon."""
LARGEST_REWARD = 1e100
"""Beyond this, squares of returns could overflow."""
LONG_EPISODE = 1000
"""Where the task sets no limit, every episode is followed for at least this many steps."""
OUTSIDE_BOX = "action outside its space"
"""A measure of Playout's own. A batch has it only if it is 1 at some step."""
SEAT, REWARD_OF = "the seat that acts", "the reward of seat"
"""In a game this is a measure too, and so is each seat's reward."""
EARLY = f"{SEAT} was paid before its turn"
"""Against an opponent: a measure that marks a step whose reward its state has no part in."""


def reward_of(seat: int) -> str:
    return f"{REWARD_OF} {seat}"


@stored("limit", 1, "kind", "steps", "run_on")
@dataclass(frozen=True)
class Limit:
    """Where an episode that has not ended is cut, and why.

    Visits count in the first `steps` steps, and a visit's return covers at most `steps` steps.
    A cut episode takes up to `run_on` more, to complete the returns of its late visits.
    """

    kind: Literal["horizon", "discount", "safety"]
    steps: int
    run_on: int = 0

    @classmethod
    def of(cls, horizon: int | None, discount: float, safety_cap: int) -> "Limit":
        """Choose the horizon, else where the discount fades to nothing, else the safety cap."""
        if horizon is not None:
            if horizon <= LONGEST_EPISODE:
                return cls("horizon", horizon, horizon - 1)
            safety_cap = LONGEST_EPISODE
        if discount < 1:
            faded = steps_to_fade(discount, 1e-16)
            if faded <= safety_cap:
                # A steep discount must not hide the states that come late in an episode.
                return cls("discount", max(faded, LONG_EPISODE), faded - 1)
        return cls("safety", safety_cap)

    @property
    def horizon(self) -> int | None:
        return self.steps if self.kind == "horizon" else None

    def within_horizon(self) -> "Limit":
        """Give the limit under which no episode runs on past a horizon."""
        return replace(self, run_on=0) if self.horizon else self

    def exceeded(self, counts: "Counts") -> bool:
        """Say whether an episode hit the safety cap, so that its return is not known."""
        return self.kind == "safety" and counts.capped > 0


@dataclass(frozen=True)
class Episodes:
    """Whole episodes, one row per step, with states and actions as codes.

    Episode `i` is rows `bounds[i]` to `bounds[i + 1]`. Its rows beyond the first `window` are
    run-on: they lend their rewards to earlier visits and are not visits themselves.
    """

    states: Ints
    actions: Ints
    rewards: Floats
    bounds: Ints
    endings: Ints
    window: int
    full_states: Ints | None = None
    """If asked for: a simulator's whole state before each step, as a row of 8-byte words."""
    walked: int = 0
    """Steps that have no row: those that led up to exploring starts, or a `Model`'s decisions."""
    missed: int = 0
    """Episodes that ended before they came to one, and are left out whole."""
    began: Ints | None = None
    """After exploring starts: the number, from the task's own start, of each one's first step."""
    measures: Mapping[str, Floats] = field(default_factory=dict)
    """Further measures by name, with a value for each row. A name that is absent counts as 0."""
    info_keys: tuple[str, ...] = ()
    """If measures were read from Gymnasium's `info`: the keys that it had."""
    observations: NDArray[Any] | None = None
    """If asked for: the numbers that the policy saw before each step, as a row, with any clock."""
    raw_actions: NDArray[Any] | None = None
    """With `observations`, if the policy acted: the numbers of each step's action, as a row."""
    masks: NDArray[Any] | None = None
    """With `raw_actions`, where some actions are illegal: the legal ones, as a row."""
    probabilities: Floats | None = None
    """With `raw_actions`: the probability that each had, or NaN where that is not known."""
    tallies: "Tallies | None" = None
    """If asked for, a table may give these in place of all the columns, which are then empty."""

    def __len__(self) -> int:
        return self.tallies.counts.episodes if self.tallies else len(self.endings)

    @property
    def times(self) -> Ints:
        """Each step's number, from the task's own start."""
        firsts = self.bounds[:-1] if self.began is None else self.bounds[:-1] - self.began
        return np.arange(len(self.states)) - np.repeat(firsts, np.diff(self.bounds))

    def times_at(self, steps: Ints) -> Ints:
        episodes = np.searchsorted(self.bounds, steps, side="right") - 1
        began = 0 if self.began is None else self.began[episodes]
        return np.asarray(steps - self.bounds[episodes] + began, np.int64)

    def recoded(self, codes: Ints) -> "Episodes":
        return replace(self, states=codes[self.states].astype(np.int32))


@stored("counts", 1, "episodes", "steps", "run_on", "cut", "stopped")
@dataclass(frozen=True)
class Counts:
    """How much was played. `cut` includes `stopped`; `steps` leaves out `run_on`."""

    episodes: int = 0
    steps: int = 0
    run_on: int = 0
    cut: int = 0
    stopped: int = 0

    @classmethod
    def of(cls, batch: Episodes) -> "Counts":
        if batch.tallies:
            return batch.tallies.counts
        rows, cut = len(batch.states), int(np.count_nonzero(batch.endings))
        episodes = len(batch) + batch.missed
        if not cut:
            return cls(episodes, rows + batch.walked)
        steps = int(np.minimum(np.diff(batch.bounds), batch.window).sum())
        stopped = int(np.count_nonzero(batch.endings == STOPPED))
        return cls(episodes, steps + batch.walked, rows - steps, cut, stopped)

    def __add__(self, other: "Counts") -> "Counts":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Counts(*(mine + theirs for mine, theirs in pairs))

    @property
    def capped(self) -> int:
        """Episodes that Playout's limit cut, not the environment."""
        return self.cut - self.stopped

    @property
    def work(self) -> int:
        return self.steps + self.run_on


class Tallies(NamedTuple):
    """All that first-visit prediction needs of a batch."""

    counts: Counts
    returns: Floats
    lows: Floats
    highs: Floats
    """Each episode's return, and the least and the greatest return of its visits."""
    by_state: Floats
    by_pair: Floats
    rewards: Floats
    """The different ones that a step can pay."""


def steps_to_fade(discount: float, faint: float) -> int:
    """Give the steps after which a discount below 1 has fallen to `faint`."""
    return math.ceil(math.log(faint) / math.log(discount)) if discount else 1
