"""Notes on games."""

from collections.abc import Sequence
from typing import Any

from playout.notes.base import Note, Severity, weak_if
from playout.notes.numbers import number


class Circle(Note):
    policies: Sequence[str]
    """Each beats the next, and the last beats the first."""
    has_all: bool
    """Whether every policy is beaten by another, so that none can be the best."""

    advice = "Choose by the opponent that you expect to meet."
    is_prominent = is_root = True

    @property
    def severity(self) -> Severity:
        return weak_if(self.has_all)

    def __str__(self) -> str:
        first, *others = (f'"{name}"' for name in self.policies)
        chain = ", which beats ".join([*others, first])
        return f"The policies beat each other in a circle: {first} beats {chain}."


class PaidBeforeTurn(Note):
    def __str__(self) -> str:
        return (
            "States get no values, since some games pay the player, or end, before its first turn."
        )


class AgainstRandom(Note):
    lead: Any
    """An estimate of what the policy earns against random play, less what that does against it."""

    advice = "Unless random play is already the best in this game, learn for longer (--episodes)."

    @property
    def severity(self) -> Severity:
        return weak_if(self.lead.low is None or self.lead.low <= 0)

    def __str__(self) -> str:
        if self.severity == Severity.WEAK:
            return "The policy is not clearly better than random play."
        return "The policy beats random play."


class BestReply(Note):
    value: Any
    """An estimate of the reply's return against the policy, over all seats."""
    own: float
    """The same for the policy itself."""

    is_prominent = True

    def __str__(self) -> str:
        if (value := self.value).mean is None:
            return "An opponent that was trained briefly to beat it played games that did not end."
        precision = (value.stderr or 0) * 2 or abs(value.mean) / 1000
        earned, own = (number(one, precision) for one in (value.mean, self.own))
        return (
            f"An opponent that was trained briefly to beat it earned {earned}, where the policy "
            f"earns {own} against itself. A stronger opponent may exist."
        )
