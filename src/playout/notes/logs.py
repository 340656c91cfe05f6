"""Notes on a log, on who played it, and on a policy learned from it."""

from collections.abc import Sequence

from playout.notes.base import (
    CLOSER_PLAYER,
    Assumption,
    Note,
    Severity,
    Weak,
    weak_if,
)
from playout.notes.numbers import counted, number, percent
from playout.notes.off_policy import WrongProbabilities


class HowRead(Note):
    """The reader words these itself, as it does its errors, with the row and the column."""

    text: str

    def __str__(self) -> str:
        return self.text


class PerhapsMisread(Weak):
    """A sign that a log's episodes are not what they were taken for, and what to do about it."""

    sign: str
    mend: str
    column: str = ""
    """An unused column, if the doubt is about what that means."""

    is_root = True

    @property
    def advice(self) -> str:
        return self.mend

    def __str__(self) -> str:
        return self.sign


class LeavingIsLogged(Assumption):
    cut: int
    episodes: int

    is_prominent = True

    def __str__(self) -> str:
        return (
            f"{self.cut:,} of {self.episodes:,} episodes were cut short, and this assumes that "
            "leaving depends only on what was logged."
        )


class Censored(Weak):
    share: float
    steps: int

    is_root = True

    def __str__(self) -> str:
        share = percent(self.share)
        return f"{share} of the episodes would go on past where any like them was followed."

    @property
    def advice(self) -> str:
        return f"Ask only about the steps that the log shows (--horizon {self.steps})."


class CutInLog(Note):
    cut: int
    episodes: int

    def __str__(self) -> str:
        return (
            f"{self.cut:,} of {self.episodes:,} episodes were cut, so state values cover only the "
            "time left in them."
        )


class ValueFrom(Note):
    estimator: str
    probabilities: str

    def __str__(self) -> str:
        if self.estimator != "guarded":
            return (
                f"The estimate is doubly robust, as the {self.probabilities} probabilities allow."
            )
        return f"The estimate is the guarded one, as the {self.probabilities} probabilities demand."


class NothingUnlogged(Assumption):
    columns: Sequence[str]

    is_prominent = True

    def __str__(self) -> str:
        seen = f"{_some(self.columns, 4)} and " if self.columns else ""
        return f"This assumes that nothing but {seen}chance decided the logged actions."


class Grouped(Assumption):
    column: str
    groups: int

    def __str__(self) -> str:
        return f"The intervals take the {self.groups:,} groups of {self.column} as independent."


class FewGroups(Weak):
    column: str
    groups: int
    fewest: int

    advice = "Get data from more groups."
    is_root = True

    def __str__(self) -> str:
        return (
            f"The episodes fall into {counted(self.groups, 'group')} by {self.column}, and an "
            f"interval needs {self.fewest}."
        )


class PositivityViolation(Note):
    share: float

    advice = CLOSER_PLAYER
    is_prominent = True

    @property
    def severity(self) -> Severity:
        return weak_if(self.share > 0.01)

    def __str__(self) -> str:
        return (
            f"In {percent(self.share)} of its episodes the policy takes an action that the "
            "player all but never took there, so the log cannot show what that returns."
        )


class BehaviorDrifts(WrongProbabilities):
    kind: str

    def __str__(self) -> str:
        return (
            f"The player changed in the course of the log, so {self.kind} probabilities are wrong."
        )


class BehaviorRemembers(WrongProbabilities):
    kind: str

    def __str__(self) -> str:
        return (
            "Actions depend on what came earlier in the episode, as when players are pooled or see "
            f"more than the logged state, so {self.kind} probabilities are wrong."
        )


class Confounded(Weak):
    columns: Sequence[str]
    event: str = "The action"

    is_root = True

    def __str__(self) -> str:
        columns = _some(self.columns)
        return f"{self.event} depends on {columns}, which was not used, so no interval holds."

    @property
    def advice(self) -> str:
        names = ",".join(self.columns[:20])
        return (
            f"Adjust for that if it was known beforehand (--column adjust={names}), or else set it "
            f"aside (--column ignore={names})."
        )


class Contradicted(Weak):
    kind: str
    pair: str
    stated: float
    frequency: float

    advice = "Check the probabilities, and that the state holds all that the player saw."
    is_root = True

    def __str__(self) -> str:
        return (
            f"The log contradicts its {self.kind} probabilities: action {self.pair} has the "
            f"probability {self.stated:.3g}, and was taken in {100 * self.frequency:.3g}% of the "
            "visits."
        )


class InflatedWeights(Contradicted, WrongProbabilities):
    """The contradiction makes the weights too large."""


class Gain(Note):
    episodes: int
    low: float | None = None
    high: float | None = None

    advice = "Keep to the present way of acting, or get more episodes with more varied actions."

    @property
    def severity(self) -> Severity:
        return weak_if(self.low is None or self.low <= 0)

    def __str__(self) -> str:
        episodes = counted(self.episodes, "held-out episode")
        if not self.episodes:
            return "No gain can be shown, because no episode was held out to score the policy on."
        if self.low is None or self.high is None:
            return f"No gain can be shown: the {episodes} give it no interval."
        if self.low > 0:
            return f"On {episodes} the policy beats the logged player."
        if self.high < 0:
            return f"No gain can be shown: on {episodes} the policy does worse than the player."
        low, high = (number(end, (self.high - self.low) / 2) for end in (self.low, self.high))
        return f"No gain can be shown: the {episodes} put it from {low} to {high}."


class ChangedStates(Note):
    changed: int
    states: int

    def __str__(self) -> str:
        return (
            f"The policy differs from the player's usual action in {self.changed:,} of "
            f"{counted(self.states, 'state')}, and guesses from them in any that it does not list."
        )


class CrossFitted(Assumption):
    def __str__(self) -> str:
        return (
            "The policy was learned from all of this small log, so each fifth of it scores the "
            "policy that the other four give."
        )


class OnlyHeldOut(Note):
    episodes: int
    of: int

    is_prominent = True

    def __str__(self) -> str:
        return (
            f"A policy was learned from this log, so only the {self.episodes:,} of its "
            f"{self.of:,} episodes that were held out are used."
        )


class WithoutBins(Note):
    def __str__(self) -> str:
        return "A policy's answers vary within the bins, so the rows' own values are the states."


class UsableTails(Note):
    share: float

    def __str__(self) -> str:
        return f"Learning could use {100 * self.share:.3g}% of the steps: the episodes' tails."


class ModelValue(Note):
    def __str__(self) -> str:
        return "The value is the fitted model's, with no interval."


def _some(names: Sequence[str], most: int = 10) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
