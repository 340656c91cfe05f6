"""How often a policy has to guess: in a state that it does not list, or lists with no visits."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from playout.core.arrays import Floats
from playout.core.catalog import Labelled
from playout.core.episodes import Counts, Episodes
from playout.core.storing import stored
from playout.evaluation.collectors.base import Batch, Collector
from playout.notes.evaluation import Guessed
from playout.options.shared import EstimateOptions
from playout.policies.coded import CodedPolicy
from playout.results.answer import Answer
from playout.stats.guessing import Guessing
from playout.stats.tallies import Averaging


@stored("guesses", 1, "guessing")
class Guesses(Collector[Guessing]):
    def __init__(self) -> None:
        self.guessing = Guessing()

    @classmethod
    def of(cls, source: Labelled, options: EstimateOptions, averaging: Averaging) -> Self:
        return cls()

    def takes_tallies(self, policy: CodedPolicy) -> bool:
        return policy.guessed is None

    def summarise(self, batch: Batch) -> Guessing:
        return count_guesses(batch.policy, batch.episodes)

    def merge(self, summary: Guessing, played: Counts) -> None:
        self.guessing += summary

    @classmethod
    def report(cls, answer: Answer, by_policy: Mapping[str, Self], source: Labelled) -> Answer:
        return with_guesses(answer, {name: one.guessing for name, one in by_policy.items()})


def count_guesses(policy: CodedPolicy, batch: Episodes, weights: Floats | None = None) -> Guessing:
    """Count a batch's steps, each with its weight if there are any."""
    marks = policy.guessed
    if marks is None:
        return Guessing()
    if weights is None and np.diff(batch.bounds).max(initial=0) <= batch.window:
        return Guessing(float(np.count_nonzero(marks.take(batch.states))), len(batch.states))
    counted = batch.times < batch.window
    shares = counted if weights is None else counted * weights
    return Guessing(float(shares[marks.take(batch.states)].sum()), float(shares.sum()))


def with_guesses(answer: Answer, by_policy: Mapping[str, Guessing]) -> Answer:
    notes = [Guessed(name, one.share) for name, one in by_policy.items() if one.guesses]
    if not notes:
        return answer
    return answer.adding(notes, {"guessed_share": max(note.share for note in notes)})
