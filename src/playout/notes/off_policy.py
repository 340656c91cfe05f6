"""Notes on importance sampling and on the fitted model."""

from collections.abc import Sequence
from enum import StrEnum

from playout.notes.base import (
    CLOSER_PLAYER,
    NAME_RANGE,
    Assumption,
    Note,
    Severity,
    Unanswerable,
    Weak,
)
from playout.notes.numbers import counted, number, percent

_MARKOV = "the logged state is all that matters for what happens next"


class WrongProbabilities(Weak):
    """The behavior policy's probabilities cannot be believed. Each subclass is one cause."""

    advice = "Log each action's probability as it is chosen, or keep to one player."
    is_root = True


class ExcessWeight(WrongProbabilities):
    mean: float

    def __str__(self) -> str:
        mean = number(self.mean) if self.mean < 1e300 else "countless"
        return (
            "The actions' probabilities cannot be right: they make the policy's episodes "
            f"{mean} times as many as all that there are."
        )


class ModelOnly(Note):
    """What is left when importance sampling cannot answer."""

    has_estimate: bool
    probabilities_doubted: bool

    @property
    def severity(self) -> Severity:
        return Severity.WEAK if self.has_estimate else Severity.UNANSWERABLE

    @property
    def advice(self) -> str:
        if self.probabilities_doubted:
            return "Log each action's probability as it is chosen."
        return "Follow some episodes for longer."

    def __str__(self) -> str:
        if self.has_estimate:
            return f"So the value is the fitted model's, which assumes that {_MARKOV}."
        return "So neither the episodes nor a model of them can tell the value."


class LittleOverlap(Unanswerable):
    share: float

    advice = CLOSER_PLAYER

    def __str__(self) -> str:
        return (
            f"These episodes cannot tell, because they show {percent(self.share)} of what the "
            "policy would do."
        )


class ModelAnswers(Note):
    def __str__(self) -> str:
        return f"If {_MARKOV}, the estimate `model` answers."


class MarkovModel(Assumption):
    def __str__(self) -> str:
        return f"The estimate `model` assumes that {_MARKOV}."


class OneEpisode(Weak):
    advice = "Get more episodes."

    def __str__(self) -> str:
        return "The value has no interval, because one episode is too few."


class RangeUnknown(Weak):
    """The observed range cannot stand in for the true one. The first cause that holds is named."""

    few_episodes: int | None = None
    only_return: float | None = None

    advice = NAME_RANGE

    def __str__(self) -> str:
        if self.few_episodes is not None:
            few = counted(self.few_episodes, "whole episode")
            cause = f"only {few} could have been the policy's"
        elif self.only_return is not None:
            cause = f"every episode returned {number(self.only_return)}"
        else:
            cause = "what the episodes do not show may return far more, or less, than they did"
        return f"The value has no interval, because {cause}."


class UnevenWeights(Weak):
    episodes: int
    effective: float
    largest_share: float

    advice = CLOSER_PLAYER

    def __str__(self) -> str:
        return (
            f"Few episodes resemble what the policy would do: {self.episodes:,} count as "
            f"{self.effective:,.1f}, and one alone makes {percent(self.largest_share)} of the "
            "answer."
        )


class UnseenWeight(Weak):
    share: float

    advice = CLOSER_PLAYER

    def __str__(self) -> str:
        return (
            f"Up to {percent(self.share)} of what the policy would do may be missing from the "
            "episodes, and could return anything in the range."
        )


class Misfit(Weak):
    columns: Sequence[str]
    bias: float

    advice = (
        "Add a column for what the player went by, such as a difference, a ratio or a pair of "
        "names, and adjust for it too."
    )
    is_root = True

    def __str__(self) -> str:
        return (
            f"The fitted models miss how the action and the return depend on "
            f"{', '.join(self.columns)}, so the interval is widened by the bias that was found, "
            "and more may remain."
        )


class ConfoundedStrata(Weak):
    advice = "If what set the weights was known before the action, adjust for it (--column adjust)."
    is_root = True

    def __str__(self) -> str:
        return "The action depends on the sampling weight, so what set that may bias the estimate."


class OthersWithoutInterval(Note):
    def __str__(self) -> str:
        return (
            "The other importance-sampling estimates have no intervals: theirs need many episodes "
            "of similar weight."
        )


class WeightedStatesWithoutInterval(Note):
    states: int
    without: int
    heavy_tail: bool

    def __str__(self) -> str:
        cause = "were too few, all equal, or too unevenly weighted"
        return (
            f"States without an interval, of {self.states:,} with a value: {self.without:,}. Their "
            f"returns {'may have a heavy tail' if self.heavy_tail else cause}."
        )


class UntriedActions(Note):
    count: int
    first: Sequence[tuple[str, str]]
    """States and actions, spelled out."""
    where: str = "the episodes"

    def __str__(self) -> str:
        named = [f"{action} in state {state}" for state, action in self.first]
        if self.count > len(named):
            named.append(f"and {self.count - len(named):,} more")
        return f"The policy takes actions that {self.where} never tried: {'; '.join(named)}."


class ModelFault(StrEnum):
    LONG_HORIZON = "the horizon is too long for it"
    NEVER_ENDS = "the policy never ends in it"
    THIN = "it leans on actions that were seldom tried in their states"
    NOT_MARKOV = "what follows an action depends on more than the logged state"
    RANGE_UNKNOWN = "the returns are too few, all equal or heavy-tailed"
    GROUPS = "it ignores the groups"
    CONFOUNDED = "it ignores a column that matters"
    VARYING_PROBABILITIES = "it ignores the logged probabilities, which vary within a state"


class NoModelInterval(Note):
    fault: ModelFault

    def __str__(self) -> str:
        return f"The estimate `model` has no interval, because {self.fault}."
