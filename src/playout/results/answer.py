"""What the statistics give back, before it is put beside the account of the run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from playout.core.catalog import Labelled
from playout.notes.base import Note
from playout.results.distribution import Distribution
from playout.results.labelling import values_of
from playout.results.values import Estimate, Values


@dataclass(frozen=True)
class Answer:
    """Estimates, and notes on them. Its other fields mean what those of `Findings` do."""

    value: Estimate
    states: Values
    action_values: Values
    notes: Sequence[Note]
    diagnostics: Mapping[str, Any] = field(default_factory=dict)
    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    gain: Estimate | None = None
    baselines: Mapping[str, Estimate] = field(default_factory=dict)
    parameters: Mapping[str, Any] = field(default_factory=dict)
    values: Sequence[Estimate] = ()
    differences: Sequence[Estimate] = ()
    best: str | None = None
    metrics: Mapping[str, Estimate] = field(default_factory=dict)
    metric_values: Mapping[str, list[Estimate]] = field(default_factory=dict)
    metric_differences: Mapping[str, list[Estimate]] = field(default_factory=dict)
    runner_up: str | None = None
    lead: Estimate | None = None
    distribution: Distribution | None = None
    distributions: Sequence[Distribution] = ()
    curve: Sequence[dict[str, Any]] = ()
    episodes: int = 0
    steps: int = 0
    truncated: int = 0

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
