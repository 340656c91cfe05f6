"""Measures such as `sold/demand`: the ratio of two others' expected sums."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple, Self, cast

import numpy as np

from playout.core.arrays import Floats
from playout.core.catalog import Labelled
from playout.core.episodes import Counts
from playout.core.errors import InputError
from playout.core.storing import stored
from playout.evaluation.collectors.base import Batch, Collector
from playout.evaluation.collectors.measures import check_given, episode_sums
from playout.evaluation.estimates import Intervals
from playout.evaluation.ranking import each_confidence
from playout.evaluation.ratios import ratio
from playout.notes.measures import MeasuresWithoutInterval
from playout.options.measures import parts_of
from playout.options.shared import EstimateOptions
from playout.results.answer import Answer
from playout.results.values import Estimate
from playout.sources.base import Engine, Source
from playout.stats.extremes import Extremes
from playout.stats.intervals import ReturnRange
from playout.stats.tails import Tails
from playout.stats.tallies import Averaging

_BLOCKS = 1 << 14
"""Episodes are dealt to so many blocks, whose sums are all that is kept."""


def patience(engine: Engine) -> int:
    """Give the steps, about a second's worth, within which a measure must have shown itself."""
    return engine.evaluation_steps // 50


def check_measure(name: str, given: Collection[str], keys: Collection[str], is_zero: bool) -> None:
    """`given` has the measures that steps gave, and `is_zero` is about the denominator."""
    check_given(name, given, keys)
    if is_zero and name not in given:
        raise InputError(
            f"{name} has no value, because {parts_of(name)[-1]} has come to 0 so far. Divide by "
            "another measure; or if that one is only rare, ask for the two apart."
        )


class _Summary(NamedTuple):
    sums: dict[str, Floats]
    keys: tuple[str, ...]


@stored("ratios", 1, "names", "confidence", "patience", "episodes", "blocks", "keys")
class Ratios(Collector[_Summary]):
    def __init__(self, names: list[str], confidence: float, patience: int) -> None:
        self.names, self.confidence, self.patience, self.episodes = names, confidence, patience, 0
        self.blocks: dict[str, Floats] = {}
        self.keys: tuple[str, ...] = ()

    @classmethod
    def of(cls, source: Labelled, options: EstimateOptions, averaging: Averaging) -> Self | None:
        names = [name for name in options.measures if len(parts_of(name)) > 1]
        steps = patience(cast(Source, source).engine)
        return cls(names, options.confidence, steps) if names else None

    def summarise(self, batch: Batch) -> _Summary:
        names = (part for name in self.names for part in (name, *parts_of(name)))
        sums = {n: own for n in names if (own := episode_sums(batch.episodes, n)) is not None}
        return _Summary(sums, (*batch.episodes.info_keys, *batch.episodes.measures))

    def merge(self, summary: _Summary, played: Counts) -> None:
        self.episodes, self.keys = played.episodes, self.keys or summary.keys
        for name, sums in summary.sums.items():
            places = np.arange(self.episodes - len(sums), self.episodes) % _BLOCKS
            np.add.at(self.blocks.setdefault(name, np.zeros(_BLOCKS)), places, sums)
        if played.steps > self.patience:
            self._check()

    @classmethod
    def report(cls, answer: Answer, by_policy: Mapping[str, Self], source: Labelled) -> Answer:
        if answer.value.mean is None:
            return answer
        first, *others = each = list(by_policy.values())
        for one in each:
            one._check()
        is_exact = answer.value.stderr == 0
        level = each_confidence(first.confidence, max(len(each), 2))
        values, differences, bare = {}, {}, []
        for name in (name for name in first.names if name not in first.blocks):
            fitted = [one._tails(name) for one in each]
            pairs = zip(each, fitted, strict=True)
            values[name] = [one._value(name, tails, is_exact) for one, tails in pairs]
            own, *theirs = (one._influences(name) for one in each)
            heaviest = float(np.max(fitted))
            tails = Tails(heaviest, heaviest)
            differences[name] = [_mean(other - own, tails, level, is_exact) for other in theirs]
            if not (is_exact or np.ptp(own)):
                bare.append(name)
        answer = replace(answer, metrics={n: v[0] for n, v in values.items()} | answer.metrics)
        if others:
            answer = replace(answer, metric_values=values | answer.metric_values)
            answer = replace(answer, metric_differences=differences | answer.metric_differences)
        return answer.adding([MeasuresWithoutInterval(bare)] if bare else [])

    def _check(self) -> None:
        for name in self.names:
            is_zero = not np.sum(self.blocks.get(parts_of(name)[1], 0))
            check_measure(name, self.blocks, self.keys, is_zero)

    def _parts(self, name: str) -> list[Floats]:
        return [self.blocks[part][: self.episodes] for part in parts_of(name)]

    def _value(self, name: str, fitted: list[Tails], is_exact: bool) -> Estimate:
        (top, bottom), how = self._parts(name), (self.confidence, is_exact)
        above, below = fitted

        def residual(guess: float) -> Estimate:
            tails = above.joined(Tails(*below[:: -1 if guess > 0 else 1]))
            return _mean(top - guess * bottom, tails, *how)

        return ratio(float(top.mean()), _mean(bottom, below, *how), residual)

    def _tails(self, name: str) -> list[Tails]:
        """Give those of the two parts. A difference's own would take its two sides for tails."""
        return [Extremes.of_values(part).of_episodes() for part in self._parts(name)]

    def _influences(self, name: str) -> Floats:
        """Give numbers whose mean is the ratio, and varies as that does (the delta method)."""
        top, bottom = self._parts(name)
        own = top.sum() / bottom.sum()
        return np.asarray(own + (top - own * bottom) / bottom.mean())


def _mean(values: Floats, tails: Tails, confidence: float, is_exact: bool) -> Estimate:
    cell, observed = Averaging().overall(values)[0, 0], ReturnRange.of(values).with_tails(tails)
    return Intervals(confidence, None).estimate(cell, observed, is_exact)
