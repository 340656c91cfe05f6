"""What the statistics give back, before it is put beside the account of the run."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np

from playout.core.catalog import Labelled
from playout.notes.base import Note
from playout.results.distribution import Distribution
from playout.results.labelling import values_of
from playout.results.values import Estimate, Values


@dataclass(frozen=True)
class Level:
    """The answer for the episodes of one level of `by`."""

    value: Estimate
    values: list[Estimate]
    differences: list[Estimate]
    episodes: int


@dataclass(frozen=True, repr=False)
class Estimates:
    """The figures that go from an `Answer` into a result as they are."""

    value: Estimate
    """The expected return of an episode; after `learn`, from episodes it was not learned on."""
    states: Values
    action_values: Values
    _: KW_ONLY
    gain: Estimate | None = None
    """On a log: the policy's value less the logged player's."""
    baselines: dict[str, Estimate] = field(default_factory=dict)
    """The value less another's. After `learn`, that of `random` play and of any `start`;
    on a log, that of the `player` and of the best `constant` action."""
    parameters: dict[str, Any] = field(default_factory=dict)
    """After `tune`: the winner's."""
    values: list[Estimate] = field(default_factory=list)
    """After `compare`: each policy's value."""
    differences: list[Estimate] = field(default_factory=list)
    """After `compare`: for each policy after the first, its value less the first's."""
    best: str | None = None
    """After `compare`: the policy that beats every other, if the data show one."""
    runner_up: str | None = None
    """If there is a best policy: the one that comes nearest to it."""
    lead: Estimate | None = None
    """The best policy's value less the runner-up's."""
    runs: list[list[Estimate]] = field(default_factory=list)
    """After `compare` of methods: the value of each one's training runs."""
    by: dict[str, Level] = field(default_factory=dict)
    seats: list[Estimate] = field(default_factory=list)
    """On a game: the policy's return in each seat."""
    head_to_head: list[list[Estimate | None]] = field(default_factory=list)
    """After a tournament: each policy's return against each other, over all seats."""
    metrics: dict[str, Estimate] = field(default_factory=dict)
    """Each further measure's sum over an episode, or with `average` its rate per step."""
    metric_values: dict[str, list[Estimate]] = field(default_factory=dict)
    metric_differences: dict[str, list[Estimate]] = field(default_factory=dict)
    """After `compare`: for each measure, what `values` and `differences` are for the reward."""
    distribution: Distribution | None = None
    """Of an episode's return, where the episodes were the policy's own."""
    distributions: list[Distribution] = field(default_factory=list)
    """After `compare`: each policy's."""
    episodes: int = 0
    steps: int = 0
    truncated: int = 0
    """Episodes that a time limit cut."""
    estimates: dict[str, Estimate] = field(default_factory=dict)
    """Off-policy: each estimator's figures."""
    diagnostics: dict[str, Any] = field(default_factory=dict)
    curve: list[dict[str, Any]] = field(default_factory=list)
    """`mean` and `stderr`, or `low` and `high`, after so many `episodes` and `steps`."""


@dataclass(frozen=True)
class Answer(Estimates):
    """Estimates, and notes on them."""

    notes: Sequence[Note]

    @classmethod
    def empty(cls, source: Labelled, *notes: Note) -> Self:
        nothing = [np.zeros((0, 1))] * 4
        states, pairs = (values_of(source, nothing, nothing[0], flag) for flag in (False, True))
        return cls(Estimate(), states, pairs, notes)

    def adding(self, notes: Sequence[Note], diagnostics: Mapping[str, Any] | None = None) -> Self:
        both = {**self.diagnostics, **(diagnostics or {})}
        return replace(self, notes=[*self.notes, *notes], diagnostics=both)

    def counting(self, episodes: int, steps: int, truncated: int) -> Self:
        return replace(self, episodes=episodes, steps=steps, truncated=truncated)
