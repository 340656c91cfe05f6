"""What a learner says about its run, and about how sure it is of its policy."""

import math
from typing import TypedDict

from playout.notes.base import (
    CARRY_ON,
    LEARN_LONGER,
    Note,
    Severity,
    Weak,
    weak_if,
)
from playout.notes.numbers import counted, two_digits


class LearningInterrupted(Weak):
    advice = CARRY_ON
    is_root = True

    def __str__(self) -> str:
        return "Learning was interrupted, and this is the best policy that it had found by then."


class AbandonedEpisodes(Note):
    episodes: int

    def __str__(self) -> str:
        return f"Learning gave up on {counted(self.episodes, 'episode')} that did not end."


class UsableSteps(Note):
    share: float

    def __str__(self) -> str:
        return (
            f"Learning could use {100 * self.share:.3g}% of the steps: those from each episode's "
            "last non-greedy action on."
        )


class ReturnsHalved(Note):
    times: int

    def __str__(self) -> str:
        return (
            f"At {counted(self.times, 'point')} in learning the policy did not end all its "
            "episodes, and the returns up to then lost half their weight."
        )


class LoopsBroken(Note):
    states: int

    def __str__(self) -> str:
        return (
            "The greedy policy went round in circles. This one did better in a trial, and "
            f"differs from it in {counted(self.states, 'state')}."
        )


class SettledStates(Note):
    """Why `auto` stopped, and in how many states it has ruled out a better action."""

    stopped: str | None
    budget: int
    unit: str
    """What the budget counts: "episode" or "step"."""
    states: int
    """Those that matter."""
    settled: int
    tolerance: float
    confidence: float

    def __str__(self) -> str:
        why = "."
        if self.stopped == "budget":
            why = f", and the budget of {counted(self.budget, self.unit)} was spent."
        return (
            f"Of the {self.states:,} states that matter, {self.settled:,} are settled{why} In a "
            f"settled state no action is better by more than {self.tolerance:.2g}, at "
            f"{100 * self.confidence:.10g}% confidence."
        )


class PossibleLoss(Note):
    """How much a better policy could still gain."""

    loss: float
    small: float
    """The largest loss with which a policy counts as good."""
    tolerance: float
    settled: bool
    per_step: bool
    coarse: bool
    """Whether the states are bins, or hide something. Only policies that see no more are meant."""

    advice = LEARN_LONGER
    is_prominent = True

    @property
    def severity(self) -> Severity:
        return weak_if(not self.tolerance or (not self.settled and self.loss > self.small))

    def __str__(self) -> str:
        if not self.tolerance:
            return "All the returns were equal, so learning had nothing to choose by."
        if self.settled:
            return (
                f"In no state is another action better by more than {two_digits(self.tolerance)}."
            )
        if math.isinf(self.loss):
            return "Learning saw too little to tell how much a better policy could gain."
        gain = two_digits(max(self.loss, self.tolerance))
        better = (
            "A better policy that sees no more than this one" if self.coarse else "A better policy"
        )
        if self.per_step:
            return f"{better} could still earn up to about {gain} more per step."
        return f"{better} could still gain up to about {gain}."


class CloseCall(TypedDict):
    """A state's chosen action, and the rival that comes nearest to it or beats it."""

    state: list[int]
    action: str
    rival: str
    advantage: float
    at_most: float


class ModelMisleads(Weak):
    advice = "Learn for longer (--episodes), or let the state show more of what matters."

    def __str__(self) -> str:
        return (
            "The policy did not earn what planning on the steps that were seen had promised, so a "
            "better one may exist."
        )


class HiddenState(Note):
    is_prominent = True

    def __str__(self) -> str:
        return "Part of the state is hidden, so a very different policy might still do better."


class HiddenTime(Note):
    is_prominent = True

    def __str__(self) -> str:
        return "Episodes run out of time, so a policy that sees the clock (--clock) may do better."
