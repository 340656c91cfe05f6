"""Comparing methods, each of which has the policies of several training runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from playout.evaluation.ranking import each_confidence, rank
from playout.notes.evaluation import Best, Exact, JointIntervals, NoClearBest, Tied
from playout.notes.levels import FewRuns, OverRuns, RunsOverlap
from playout.results.answer import Answer
from playout.results.values import Estimate
from playout.stats.paired import margin

FEWEST_RUNS = 5

Entrant = Sequence[Estimate] | Estimate
"""A method's runs, or a policy that stands for itself."""


def over_runs(answer: Answer, sizes: Mapping[str, int | None], confidence: float) -> Answer:
    """Turn a comparison of all the runs into one of the methods. A plain policy has no size."""
    ends = np.cumsum([size or 1 for size in sizes.values()])
    level = each_confidence(confidence, len(sizes))

    def grouped(values: list[Estimate]) -> list[Entrant]:
        pairs = zip(ends.tolist(), sizes.values(), strict=True)
        return [values[end - size : end] if size else values[end - 1] for end, size in pairs]

    def means(values: list[Estimate]) -> list[Estimate]:
        return [_combined([(1, runs)], confidence) for runs in grouped(values)]

    def difference(values: list[Estimate], later: int, earlier: int) -> Estimate:
        each = grouped(values)
        return _combined([(1, each[later]), (-1, each[earlier])], level)

    ranking = rank(list(sizes), lambda i, j: difference(answer.values, i, j))
    ranked = Best, Exact, JointIntervals, NoClearBest, Tied
    notes = [note for note in answer.notes if not isinstance(note, ranked)]
    values = means(answer.values)
    if few := [name for name, size in sizes.items() if size and size < FEWEST_RUNS]:
        ranking.notes.insert(0, FewRuns(few, FEWEST_RUNS))
    elif isinstance(ranking.notes[0], NoClearBest) and all(v.low is not None for v in values):
        ranking.notes[0] = RunsOverlap()
    answer = replace(
        answer,
        value=values[0],
        values=values,
        runs=[[] if isinstance(one, Estimate) else list(one) for one in grouped(answer.values)],
        metrics={name: means(own)[0] for name, own in answer.metric_values.items()},
        metric_values={name: means(own) for name, own in answer.metric_values.items()},
        metric_differences={
            name: [difference(own, place, 0) for place in range(1, len(sizes))]
            for name, own in answer.metric_values.items()
        },
        distribution=None,
        distributions=[],
        notes=[*notes, OverRuns()],
    )
    return ranking.put_into(answer)


def _combined(terms: Sequence[tuple[int, Entrant]], confidence: float) -> Estimate:
    """Estimate a signed sum of means.

    The runs' spread gives a t-interval, with room for one more extreme run. All runs were played on
    the same episodes, so their spread does not show the error of those, which is added.
    """
    if len(terms) == 1 and isinstance(terms[0][1], Estimate):
        return terms[0][1]
    total, errors, reaches, risk = 0.0, [], [], (1 - confidence) / 2
    for sign, runs in terms:
        own = [runs] if isinstance(runs, Estimate) else runs
        means = np.array([one.mean for one in own], float)
        total += sign * means.mean()
        error, reach = np.mean([_own_error(one, risk) for one in own], axis=0)
        errors.append(error)
        reaches.append(reach)
        if not isinstance(runs, Estimate):
            errors.append(means.std(ddof=1) / np.sqrt(len(own)) if own[1:] else np.nan)
            unseen = np.ptp(means) / len(own)
            reaches.append(margin(errors[-1], len(own), unseen, risk))
    error, reach = np.linalg.norm(errors), np.linalg.norm(reaches)
    return Estimate.of(np.array([total, error, total - reach, total + reach]))


def _own_error(run: Estimate, risk: float) -> tuple[float, float]:
    """Give a run's standard error, and how far its value may be off. Both are NaN if not known."""
    if run.stderr is not None:
        return run.stderr, float(margin(run.stderr, np.inf, risk=risk))
    if run.low is None or run.high is None:
        return np.nan, np.nan
    return 0.0, run.high - run.low  # Its returns were all equal, and a rare one may be missing.
