"""Notes on the scoring of a learned policy."""

from playout.notes.base import CARRY_ON, LEARN_LONGER, Note, Severity, Weak, weak_if
from playout.notes.numbers import number

RANDOM, CONSTANT, START, KEPT = "random", "constant", "start", "kept"
"""The baselines. The last is the best policy of a checkpoint that could not be carried on."""


def _spoken(baseline: str, policy: str) -> str:
    return {RANDOM: "random play", CONSTANT: f'always "{policy}"', START: "the given policy"}[
        baseline
    ]


class Lead(Note):
    """The policy's value less a baseline's."""

    baseline: str
    policy: str
    mean: float
    low: float | None
    high: float | None
    needed: bool
    """Whether nothing else shows that learning has found anything."""

    advice = (
        "If rewards are rare, add some for progress, or give a policy to start from (--policy)."
    )
    is_root = True

    @property
    def severity(self) -> Severity:
        return weak_if(self.needed and not self._is_clear)

    @property
    def is_prominent(self) -> bool:  # type: ignore[override]
        return self.baseline == CONSTANT and not self._is_clear

    @property
    def _is_clear(self) -> bool:
        return self.low is not None and self.low > 0

    def __str__(self) -> str:
        whom, lead = _spoken(self.baseline, self.policy), f"{self.mean:.3g}"
        if self.low is not None and self.high is not None:
            lead = " to ".join(number(end, self.high - self.mean) for end in (self.low, self.high))
        if self._is_clear:
            return f"The policy beats {whom} by {lead}."
        return f"The policy is not clearly better than {whom}: the difference is {lead}."


class NotCompared(Note):
    baseline: str
    policy: str
    may_be_better: bool

    advice = "Allow longer runs (--horizon)."
    is_prominent = True

    @property
    def severity(self) -> Severity:
        return weak_if(self.may_be_better)

    def __str__(self) -> str:
        why = "was still gaining in the longest runs" if self.may_be_better else "has no value"
        return f"There is no comparison with {_spoken(self.baseline, self.policy)}, which {why}."


class BaselineReturned(Note):
    baseline: str
    policy: str
    is_blunder: bool
    """Whether the learner should have found it by itself."""

    advice = LEARN_LONGER
    is_root = is_prominent = True

    @property
    def severity(self) -> Severity:
        return weak_if(self.is_blunder)

    def __str__(self) -> str:
        if self.baseline == START:
            return "Learning did not clearly beat the policy that was given, so that is the result."
        whom = _spoken(self.baseline, self.policy)
        return f"What was learned did worse than {whom}, so that is the result."


class HandedOver(Note):
    cause: str
    gained: bool
    settled: bool
    """Whether the table's own check vouches for it all the same."""
    cut_short: bool
    """Whether --episodes stopped the table, which might have done better than either."""

    advice = LEARN_LONGER

    @property
    def severity(self) -> Severity:
        return weak_if(self.cut_short or not (self.gained or self.settled))

    def __str__(self) -> str:
        outcome = "did better" if self.gained else "did no better"
        unsuited = "this task or this budget" if self.cut_short else "this task"
        return f"A table did not suit {unsuited}, since {self.cause}, and a network {outcome}."


class BeganAfresh(Note):
    kept: bool
    """Whether the checkpoint's policy is the result. Nothing then says how good another may be."""

    advice = "Go on from this result (--policy), or start again (--overwrite)."

    @property
    def severity(self) -> Severity:
        return weak_if(self.kept)

    def __str__(self) -> str:
        said = "The checkpoint is from another version of Playout, so learning began afresh"
        if self.kept:
            return f"{said}, and found nothing better than its policy on the budget that was left."
        return f"{said} on the budget that was left."


class TimeRanOut(Weak):
    advice = "Allow more time (--time)."

    def __str__(self) -> str:
        return "The time ran out before learning had been checked, since this source is slow."


class NotScored(Weak):
    advice = CARRY_ON

    def __str__(self) -> str:
        return "The policy has not been scored."
