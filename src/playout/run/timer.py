"""`--time`: turning seconds into amounts of play, in a way that can be repeated.

The clock reaches a run only through `Timer.decide`, which notes each amount. A run that is given
those amounts never looks at the clock, and so gives the same bytes on any machine.
"""

import contextlib
import math
import time
from collections.abc import Iterator
from typing import Any

from playout.core.episodes import Counts
from playout.core.errors import InputError

FEWEST_EPISODES = 16
"""A scoring or a comparison has at least so many, however short the time."""
_MOST_GROWTH = 4
_RECENT_SECONDS = 1.0
_GRACE = 0.1
"""Of the time: a learner that is so late is stopped."""


class OutOfTime(Exception):
    """The least that a learner has to play has taken longer than the time allows."""


class Timer:
    def __init__(self, given: str, spare: float = 0.0) -> None:
        """`given` is as its option has it. The last `spare` seconds are not for play."""
        self._limit, _, decided = given.partition("/")
        self.seconds = float(self._limit.removesuffix("s"))
        self._began, self._spare, self._noted = time.monotonic(), spare, 0.0
        self.is_strict = False
        """Whether to raise `OutOfTime`. A run that is repeated never does."""
        self._is_repeat = bool(decided)
        self._compiler: Any = None
        self._given = iter(map(float, decided.split(",") if decided else ()))
        self._decided: list[str] = []
        self._recent = [0.0, 0.0, 0.0]
        """Seconds, steps and episodes, which fade."""

    def __str__(self) -> str:
        """Give the `--time` that repeats the run."""
        return f"{self._limit}/{','.join(self._decided)}"

    @property
    def left(self) -> float:
        """Compiling counts, but may take only half of the time away from play."""
        whole = self.seconds - self._spare - (time.monotonic() - self._began)
        return max(whole, self.seconds / 2 - (self.now - self._began))

    @property
    def now(self) -> float:
        """The time, less that spent on compiling, which says nothing of the pace."""
        return time.monotonic() - float(getattr(self._compiler, "duration", 0))

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        from numba.core import event

        self._compiler = event.TimingListener()
        with event.install_listener("numba:compiler_lock", self._compiler):
            yield

    def decide(self, amount: float) -> int:
        """Give an amount that the clock has suggested, or the one of the run that is repeated."""
        self._decided.append(f"{next(self._given, max(amount, 0)):.3g}".replace("e+0", "e"))
        return int(float(self._decided[-1]))

    def begin_job(self) -> None:
        self._noted = self.now

    def note(self, played: Counts) -> None:
        seconds, self._noted = max(self.now - self._noted, 0), self.now
        kept, new = math.exp(-seconds / _RECENT_SECONDS), (seconds, played.work, played.episodes)
        self._recent = [kept * old + one for old, one in zip(self._recent, new, strict=True)]
        if self.is_strict and not self._is_repeat and self.left < -_GRACE * self.seconds - 1:
            self.is_strict = False
            raise OutOfTime

    def too_short(self) -> InputError:
        seconds, steps, _ = self._recent
        return InputError(
            f"--time {self._limit} is too short for a source that plays {steps / seconds:,.0f} "
            "steps a second. Allow more time."
        )

    def affordable(self, share: float, in_episodes: bool = False) -> int:
        """Give the play that a share of the time left allows, at the recent pace. 0 if unknown."""
        seconds, *played = self._recent
        return self.decide(share * self.left * played[in_episodes] / (seconds or 1))

    @property
    def scoring_seconds(self) -> float:
        """What the smallest scoring, and two such comparisons, would take at the recent pace."""
        seconds, _, episodes = self._recent
        return min(5 * FEWEST_EPISODES * seconds / (episodes or math.inf), self.seconds / 3)


class Stage:
    """Says how much work there is time for, and looks again at a few points on the way."""

    def __init__(
        self, timer: Timer, share: float = 1.0, done: int = 0, is_scored: bool = False
    ) -> None:
        """It gets a share of the time that compiling leaves, or less if a scoring needs more."""
        self._timer, self._share, self._is_scored, self._began = timer, share, is_scored, timer.now
        self.total, self.next_look, self._then = 0, done + 1, (timer.now, done)

    def revise(self, done: int) -> int:
        if done >= self.next_look:
            (began, before), self._then = self._then, (self._timer.now, done)
            pace = (done - before) / max(self._timer.now - began, 1e-6)
            left, used = self._timer.left, self._timer.now - self._began
            scoring = self._timer.scoring_seconds * self._is_scored
            seconds = min(self._share * (left + used) - used, left - scoring)
            more = self._timer.decide(pace * seconds)
            self.total, is_near = done + more, more < done / 8
            self.next_look = min(_MOST_GROWTH * done, done + more // (1 if is_near else 2) + 1)
        return self.total

    def parts(self) -> Iterator[range]:
        done, end = 0, 1
        while end > done:
            yield range(done, end)
            done, end = end, self.further(end)

    def further(self, done: int) -> int:
        """Give the amount to go on to, which is `done` once there is no time for more."""
        if self.total and done >= self.total:
            return done
        return min(self.revise(done), self.next_look)
