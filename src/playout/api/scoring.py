"""From a prediction's tallies to estimates, a verdict and its reasons."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from playout.api import options
from playout.api.labelling import values_of
from playout.core.arrays import Floats
from playout.core.episodes import Counts, Limit
from playout.core.errors import InputError
from playout.methods.curve import Point
from playout.methods.prediction import Prediction
from playout.results.findings import Verdict
from playout.results.values import FIGURES, Estimate, Values
from playout.sources.base import Labelled
from playout.stats.intervals import FEWEST_RETURNS, Figures, ReturnRange, estimate, means_only
from playout.stats.tallies import VISITS

NAME_RANGE = "If you know the least and the most that an episode can return, pass --return-range."


@dataclass(frozen=True)
class Score:
    value: Estimate
    states: Values
    action_values: Values
    verdict: Verdict
    reasons: list[str]
    assumptions: list[str]
    diagnostics: dict[str, Any]
    estimates: dict[str, Estimate] = field(default_factory=dict)

    @classmethod
    def empty(cls, source: Labelled, reason: str) -> "Score":
        nothing = [np.zeros((0, 1))] * 4
        states, pairs = (values_of(source, nothing, nothing[0], flag) for flag in (False, True))
        return cls(Estimate(), states, pairs, "unanswerable", [reason], [], {})


@dataclass(frozen=True)
class Scorer:
    confidence: float
    return_range: tuple[float, float] | None

    @classmethod
    def of(cls, confidence: float, return_range: Any) -> "Scorer":
        level = options.fraction("confidence", confidence, "(0, 1)")
        return cls(level, options.return_range(return_range))

    def score(self, source: Labelled, found: Prediction) -> Score:
        if found.endless:
            return Score.empty(source, endless(found.limit, "An episode"))
        count = len(source.labels)
        start, states, pairs = (
            found.start.cells(1),
            found.states.cells(count),
            found.pairs.cells(count),
        )
        whole = self.episode_range(found.episode_range)
        visited = found.visit_range.joined(whole)
        reasons, assumptions = [], []
        if found.averaging.step_size is None:
            overall = estimate(start, whole, self.confidence)
            by_state, by_pair = (estimate(c, visited, self.confidence) for c in (states, pairs))
            reasons += _no_interval(overall, found.counts, whole) + _gaps(by_state)
            if np.isfinite(overall.low).any() or np.isfinite(by_state.low).any():
                assumptions.append(range_assumption(whole))
        else:
            overall, by_state, by_pair = (means_only(cells) for cells in (start, states, pairs))
            reasons.append(
                "There are no intervals, because a constant step size forgets old returns and "
                "never settles. Leave out --step-size to get them."
            )
        value = Estimate.of(np.ravel(_four(overall)))
        return Score(
            value,
            labelled(source, by_state, states, by_action=False),
            labelled(source, by_pair, pairs, by_action=True),
            "weak" if value.low is None else "ok",
            reasons + cut_reasons(found.counts, found.limit),
            assumptions,
            {"return_range": range_record(whole, visited), "run_on_steps": found.counts.run_on},
        )

    def estimate(self, cell: Floats, observed: ReturnRange) -> Estimate:
        """Give the estimate from one cell of whole episodes' returns."""
        return Estimate.of(
            np.ravel(_four(estimate(cell[None], self.episode_range(observed), self.confidence)))
        )

    def curve(self, found: Prediction) -> list[Point]:
        """Give the value as it stood at points in the run."""
        if found.endless:
            return []
        history = [*found.history, (found.counts, found.start.cells(1)[0, 0], found.episode_range)]
        points = {}
        for counts, cell, observed in history:
            value = self.estimate(cell, observed)
            if found.averaging.step_size:
                value = Estimate(value.mean)
            figures = {name: getattr(value, name) for name in FIGURES}
            points[counts.episodes] = {
                "episodes": counts.episodes,
                "steps": counts.steps,
                **figures,
            }
        return list(points.values())

    def episode_range(self, observed: ReturnRange) -> ReturnRange:
        if self.return_range is None:
            return observed
        given = ReturnRange(*self.return_range, given=True)
        rounding = 1e-9 * max(abs(given.low), abs(given.high))
        if observed.low < given.low - rounding or observed.high > given.high + rounding:
            raise InputError(
                f"Episodes returned from {observed.low:g} to {observed.high:g}, which is outside "
                f"--return-range {given.low:g} {given.high:g}. Widen the range, or leave it out."
            )
        return given.joined(observed)


def range_record(episodes: ReturnRange, states: ReturnRange) -> dict[str, Any]:
    return {
        "source": "given" if episodes.given else "observed",
        "episodes": [episodes.low, episodes.high],
        "states": [states.low, states.high],
    }


def labelled(source: Labelled, figures: Figures, cells: Floats, by_action: bool) -> Values:
    return values_of(source, _four(figures), cells[..., VISITS], by_action)


def endless(limit: Limit, which: str) -> str:
    return (
        f"{which} had not ended after {limit.steps:,} steps, so the return is not known and may "
        "not exist. Set a time limit with --horizon, or a lower --discount."
    )


def truncated(counts: Counts, limit: Limit) -> int:
    """Count the episodes that the task's own time limit cut. A safety cap is no part of it."""
    return counts.cut if limit.kind == "horizon" else counts.stopped


def _four(figures: Figures) -> list[Floats]:
    return [figures.mean, figures.stderr, figures.low, figures.high]


def _no_interval(overall: Figures, counts: Counts, span: ReturnRange) -> list[str]:
    if overall.too_few.any():
        played = "one episode is" if counts.episodes == 1 else f"{counts.episodes} episodes are"
        return [f"The value has no interval, because {played} too few. Raise --episodes."]
    if overall.all_equal.any():
        return [
            f"The value has no interval, because all {counts.episodes:,} episodes returned "
            f"{span.low + 0.0:.6g}, which says nothing of how far off a rare one may be. "
            + NAME_RANGE
        ]
    return []


def _gaps(figures: Figures) -> list[str]:
    few, equal = int(figures.too_few.sum()), int(figures.all_equal.sum())
    causes = [f"{few:,} had too few visits (it takes about {FEWEST_RETURNS} episodes)"] * (few > 0)
    causes += [f"{equal:,} had all returns equal"] * (equal > 0)
    if not causes:
        return []
    visited = np.count_nonzero(~np.isnan(figures.mean))
    return [f"States without an interval, of {visited:,} visited: {' and '.join(causes)}."]


def range_assumption(span: ReturnRange) -> str:
    ends = f"{span.low + 0.0:.6g} to {span.high + 0.0:.6g}"
    if span.given:
        return f"Intervals assume that episodes return from {ends}, as --return-range says."
    return (
        f"Intervals assume no rare return far outside the observed range, {ends}. "
        "--return-range states the true one."
    )


def cut_reasons(counts: Counts, limit: Limit) -> list[str]:
    reasons, share = [], f"of {counts.episodes:,} episodes"
    if limit.kind == "horizon" and counts.cut:
        reasons.append(f"The horizon of {limit.steps:,} steps cut {counts.cut:,} {share}.")
    if limit.kind == "discount" and counts.capped:
        reasons.append(
            f"{counts.capped:,} {share} had not ended after {limit.steps:,} steps, and were "
            "stopped where the discount leaves nothing that could matter."
        )
    if counts.stopped:
        if limit.kind == "horizon" and counts.stopped == counts.cut:
            reasons.pop()
        reasons.append(
            f"{counts.stopped:,} {share} were cut and could not run on, so state values cover "
            "only the time left in them. The value of a whole episode is not affected."
        )
    return reasons
