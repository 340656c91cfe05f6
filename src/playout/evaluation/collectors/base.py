"""What a collector is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

from playout.core.arrays import Floats, Ints
from playout.core.catalog import Labelled
from playout.core.episodes import Counts, Episodes
from playout.options.shared import EstimateOptions
from playout.policies.coded import CodedPolicy
from playout.results.answer import Answer
from playout.stats.returns import Visits
from playout.stats.tallies import Averaging

Summary = TypeVar("Summary")


class Batch(NamedTuple):
    """Some episodes of one policy, with their returns worked out."""

    episodes: Episodes
    policy: CodedPolicy
    discount: float
    returns: Floats
    """Each episode's discounted return."""
    visits: Visits | None
    """The return after each step. None unless some collector `needs_visits`."""


class Collector(ABC, Generic[Summary]):
    """Summarises each batch, and merges the summaries in the order of the episodes.

    Mark a subclass as `stored`, so that checkpoints keep it. Its size must not grow with the
    number of episodes.
    """

    needs_visits: ClassVar[bool] = False
    """Whether it reads `Batch.visits`. In `compare`, only the first policy then has it."""

    @classmethod
    @abstractmethod
    def of(cls, source: Labelled, options: EstimateOptions, averaging: Averaging) -> Self | None:
        """Give an empty collector, or None if the run has no use for one.

        It is sent to workers, so it may keep an option's value, but not the source or the options.
        """

    def takes_tallies(self, policy: CodedPolicy) -> bool:
        """Say whether it can do without the steps, given the returns and `Episodes.tallies`."""
        return False

    @abstractmethod
    def summarise(self, batch: Batch) -> Summary:
        """Reduce a batch. This is called on an empty copy, in any thread or process."""

    @abstractmethod
    def merge(self, summary: Summary, played: Counts) -> None:
        """Take in the next batch's summary. `played` counts all batches so far, and this one."""

    def pair(self, own: Sequence[Summary], first: Sequence[Summary]) -> None:
        """In `compare`, see the summaries just merged beside the first policy's of those episodes.

        The two may be cut into batches differently.
        """
        return

    @staticmethod
    def recoded(summary: Summary, codes: Ints) -> Summary:
        """Replace each state code `c` in a worker's summary by `codes[c]`."""
        return summary

    @classmethod
    def report(cls, answer: Answer, by_policy: Mapping[str, Self], source: Labelled) -> Answer:
        """Add what was found to the answer, given the collector of each policy by name."""
        return answer
