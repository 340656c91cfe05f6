"""Further measures: each one's sum over an episode, and its difference between policies."""

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import NamedTuple, Self, cast

import numpy as np

from playout.core.arrays import Floats
from playout.core.catalog import Labelled
from playout.core.episodes import OUTSIDE_BOX, REWARD_OF, SEAT, Counts, Episodes
from playout.core.errors import InputError, warn
from playout.core.storing import stored
from playout.evaluation.collectors.base import Batch, Collector
from playout.evaluation.estimates import Intervals, paired_difference
from playout.evaluation.ranking import each_confidence, reported
from playout.evaluation.replications import Replications
from playout.notes.base import Note
from playout.notes.measures import HeavyMeasure, MeasuresWithoutInterval
from playout.options.measures import parts_of
from playout.options.shared import EstimateOptions
from playout.policies.coded import CodedPolicy
from playout.results.answer import Answer
from playout.results.values import Estimate
from playout.sources.base import Source
from playout.sources.infos import LAST
from playout.stats.extremes import Extremes
from playout.stats.intervals import ReturnRange
from playout.stats.returns import episode_returns
from playout.stats.tails import KEPT, Tails
from playout.stats.tallies import VISITS, WEIGHT, WEIGHT2, Averaging, Tally

OUTSIDE = "outside_action_space"
"""The diagnostic that says, for each policy, whether an action lay outside its space."""


class _Summary(NamedTuple):
    episodes: int
    sums: dict[str, Floats]
    """By measure and episode."""
    extremes: dict[str, Extremes]
    info_keys: tuple[str, ...]


@stored("measure sums", 1, "tally", "extremes")
@dataclass
class Sums:
    """What is kept of one number for each episode. Episodes that are not added count as 0."""

    tally: Tally = field(default_factory=lambda: Tally(1))
    extremes: Extremes = field(default_factory=Extremes)

    @classmethod
    def of(cls, sums: Floats, extremes: Extremes | None = None) -> "Sums":
        made = cls(extremes=extremes or Extremes.of_values(sums))
        made.tally.add(Averaging().overall(sums))
        return made

    def add(self, later: "Sums") -> None:
        self.tally.add(later.tally.cells(1))
        self.extremes += later.extremes

    def among(self, episodes: int) -> "Sums":
        """Give the same over all of a run's episodes."""
        absent, whole = episodes - int(self.cell[VISITS]), Sums()
        zeros = Sums.of(np.zeros(min(absent, KEPT)))  # No more than these can be extremes.
        zeros.cell[[VISITS, WEIGHT, WEIGHT2]] = absent
        whole.add(self)
        whole.add(zeros)
        return whole

    @property
    def cell(self) -> Floats:
        return self.tally.cell

    @property
    def observed(self) -> ReturnRange:
        return self.extremes.ranges()[0].with_tails(self.extremes.of_episodes())


@stored("measures", 1, "asked", "confidence", "episodes", "sums", "gaps", "info_keys")
class Measures(Collector[_Summary]):
    def __init__(self, asked: tuple[str, ...], confidence: float) -> None:
        self.asked, self.confidence, self.episodes = asked, confidence, 0
        self.sums: dict[str, Sums] = {}
        self.gaps: dict[str, Sums] = {}
        """In `compare`: the sums less those of the first policy in the same episodes."""
        self.info_keys: list[str] = []

    @classmethod
    def of(cls, source: Labelled, options: EstimateOptions, averaging: Averaging) -> Self:
        asked = options.info_keys
        # A key of `info` may hold a running total, whose sum means nothing.
        if cast(Source, source).engine.name == "gymnasium" and not options.average:
            keys = (name.removesuffix(LAST) for name in asked)
            asked = tuple(dict.fromkeys(name for key in keys for name in (key, key + LAST)))
        if program := getattr(source, "program", None):  # Compiled code shows all its names.
            for name in options.measures:
                check_given(name, program.code.forms.measures)
        return cls(asked, options.confidence)

    def takes_tallies(self, policy: CodedPolicy) -> bool:
        return True

    def summarise(self, batch: Batch) -> _Summary:
        episodes = batch.episodes
        summary = _Summary(len(episodes), {}, {}, episodes.info_keys)
        for name, column in episodes.measures.items():
            if name.startswith((SEAT, REWARD_OF)):
                continue
            summary.sums[name] = sums = _in_all(episodes, column)
            summary.extremes[name] = Extremes.of(replace(episodes, rewards=column), 1.0, sums)
            if name + LAST in self.asked and not isinstance(episodes, Replications):
                summary.sums[name + LAST] = last = _at_the_end(episodes, column)
                summary.extremes[name + LAST] = Extremes.of_values(last)
        return summary

    def merge(self, summary: _Summary, played: Counts) -> None:
        if not self.episodes:
            self._warn_of_misspelling(summary)
        self.episodes += summary.episodes
        self.info_keys = self.info_keys or list(summary.info_keys)
        for name, sums in summary.sums.items():
            if name in self.asked or not name.endswith(LAST):  # An older checkpoint has none.
                self.sums.setdefault(name, Sums()).add(Sums.of(sums, summary.extremes[name]))

    def pair(self, own: Sequence[_Summary], first: Sequence[_Summary]) -> None:
        for name in dict.fromkeys(name for one in (*own, *first) for name in one.sums):
            gaps = _joined(own, name) - _joined(first, name)
            self.gaps.setdefault(name, Sums()).add(Sums.of(gaps))

    @classmethod
    def report(cls, answer: Answer, by_policy: Mapping[str, Self], source: Labelled) -> Answer:
        if answer.value.mean is None:
            return answer
        each = list(by_policy.values())
        first, found = each[0], {name for one in each for name in one.sums}
        if OUTSIDE_BOX in found:
            found.remove(OUTSIDE_BOX)
            answer = answer.adding([], {OUTSIDE: [OUTSIDE_BOX in one.sums for one in each]})
        of_ratios = {n for name in first.asked if "/" in name for n in (name, *parts_of(name))}
        for name in first.asked:
            if name not in found and name.removesuffix(LAST) not in of_ratios:
                raise _unknown(name, found.union(*(one.info_keys for one in each)))
        names = [name for name in first.asked if name in found] + sorted(found - set(first.asked))
        certain = [value.stderr == 0 for value in answer.values or [answer.value]]
        figures = {name: _figures(name, each, certain) for name in names}
        values = {name: one.values for name, one in figures.items()}
        answer = replace(answer, metrics={name: own[0] for name, own in values.items()})
        if len(each) > 1:
            differences = {name: one.differences for name, one in figures.items()}
            answer = replace(answer, metric_values=values, metric_differences=differences)
        return answer.adding(_notes(figures))

    def _warn_of_misspelling(self, first: _Summary) -> None:
        """A key may be given only now and then, so it is an error only once the run is over."""
        others = [key for key in (*first.info_keys, *first.sums) if key not in self.asked]
        for name in dict.fromkeys(name.removesuffix(LAST) for name in self.asked):
            is_missing = name not in first.sums and "/" not in name
            if is_missing and (near := get_close_matches(name, others, 1, 0.75)):
                warn(f"No step has given {name!r} so far. If you meant {near[0]!r}, start again.")


class _Figures(NamedTuple):
    """Of one measure."""

    values: list[Estimate]
    differences: list[Estimate]
    tails: Tails


def _figures(name: str, each: Sequence[Measures], certain: Sequence[bool]) -> _Figures:
    """`certain` marks the policies under which nothing is random."""
    confidence, values, differences, seen = each[0].confidence, [], [], list[ReturnRange]()
    for one, is_certain in zip(each, certain, strict=True):
        sums = one.sums.get(name, Sums()).among(one.episodes)
        seen.append(sums.observed)
        values.append(Intervals(confidence, None).estimate(sums.cell, seen[-1], is_certain))
        if one is not each[0]:
            gaps = one.gaps.get(name, Sums()).among(one.episodes)
            level, is_exact = each_confidence(confidence, len(each)), is_certain and certain[0]
            differences.append(_difference(gaps, seen[-1], seen[0], level, is_exact))
    return _Figures(values, differences, functools.reduce(ReturnRange.joined, seen).tails)


def _difference(
    gaps: Sums, own: ReturnRange, first: ReturnRange, level: float, certain: bool
) -> Estimate:
    if certain and gaps.observed.is_point:
        return Intervals(level, None).estimate(gaps.cell, gaps.observed, certain)
    both, tails = own.joined(first).with_tails(Tails()), (own.tails, first.tails)
    return reported(paired_difference(gaps.cell, gaps.extremes.episodes, both, tails, level))


def episode_sums(episodes: Episodes, name: str) -> Floats | None:
    """Give a measure for each episode, or None if no step gave it."""
    if (column := episodes.measures.get(name.removesuffix(LAST))) is None:
        return None
    return _at_the_end(episodes, column) if name.endswith(LAST) else _in_all(episodes, column)


def _in_all(episodes: Episodes, column: Floats) -> Floats:
    return episode_returns(column, episodes.bounds, episodes.window, 1.0)


def _at_the_end(episodes: Episodes, column: Floats) -> Floats:
    ends = np.minimum(episodes.bounds[1:], episodes.bounds[:-1] + episodes.window)
    return np.asarray(column[ends - 1])


def check_given(name: str, given: Collection[str], keys: Iterable[str] = ()) -> None:
    """Raise unless steps have given a measure, or both its parts. `keys` are other names seen."""
    known = {one.removesuffix(LAST) for one in given}
    for part in () if name.removesuffix(LAST) in known else parts_of(name):
        if part.removesuffix(LAST) not in known:
            raise _unknown(part, {*given, *keys})


def _unknown(name: str, keys: Iterable[str]) -> InputError:
    own = sorted(key for key in keys if not key.startswith((SEAT, REWARD_OF, OUTSIDE_BOX)))
    seen = f"The keys seen are: {', '.join(own)}." if own else "No step gave any key."
    return InputError(f"No step gave {name!r}, which --metric or --require names. {seen}")


def _joined(summaries: Sequence[_Summary], name: str) -> Floats:
    return np.concatenate([one.sums.get(name, np.zeros(one.episodes)) for one in summaries])


def _notes(figures: Mapping[str, _Figures]) -> list[Note]:
    notes, bare = list[Note](), []
    for name, (estimates, _, tails) in figures.items():
        if max(tails) > 1:
            notes.append(HeavyMeasure(name, tails.unbounded))
        if not tails.unbounded and any(one.low is None for one in estimates):
            bare.append(name)
    return [*notes, MeasuresWithoutInterval(bare)] if bare else notes
