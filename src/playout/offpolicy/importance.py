"""Off-policy prediction by importance sampling (Sutton and Barto, sections 5.5, 5.8 and 5.9).

With W(t) the product of the ratios up to and including step t, and W the episode's last:

    ordinary               mean of W G
    weighted               sum of W G, over the sum of W
    per-decision           mean of the sum of discount^t W(t) R(t)
    weighted-per-decision  the same, with each step's weights normalised; an ended episode keeps its
    discounting-aware      the book's equation 5.9

A batch is reduced to a summary of fixed size that merges, for a log and a simulator alike.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from playout.core.arrays import Bools, Floats, Ints, logarithms
from playout.core.episodes import Counts, Episodes
from playout.core.errors import at_step
from playout.core.jit import njit
from playout.core.storing import stored
from playout.evaluation.collectors.guesses import count_guesses
from playout.evaluation.curve import CURVE_GROWTH, Point
from playout.policies.coded import CodedPolicy
from playout.stats.extremes import Extremes
from playout.stats.guessing import Guessing
from playout.stats.intervals import ReturnRange
from playout.stats.likelihood import Histogram
from playout.stats.returns import Visits
from playout.stats.tallies import MEAN, VISITS
from playout.stats.weights import ScaledCells, ScaledTally, Terms, exponentials, unscaled

ORDINARY, WEIGHTED = "ordinary", "weighted"
PER_DECISION, WEIGHTED_PER_DECISION = "per-decision", "weighted-per-decision"
DISCOUNTING_AWARE, DOUBLY_ROBUST, MODEL = "discounting-aware", "doubly-robust", "model"

LARGEST_LOG_WEIGHT = 100.0


class StepRatios(NamedTuple):
    """What is known of a batch beyond the episodes themselves."""

    log_ratios: Floats
    unfinished: Bools
    """By episode: whether it was cut before the task's horizon, so that its return is unknown."""
    log_staying: Floats | None = None
    """By step: the part of the log ratio that makes up for such cuts."""
    pairs: Ints | None = None
    """By step: the place of its state and action among those that the sums list."""
    log_sampling: Floats | None = None
    """By step, in three rows: the log of its sampling weight over the mean one among all episodes,
    among those that visit its state, and among those that visit its pair."""


@stored("by step", 1, "log_weights", "rewards", "log_final")
@dataclass(frozen=True)
class ByStep:
    """For each step number, the log of the total weight and the weighted mean reward."""

    log_weights: Floats
    rewards: Floats
    log_final: float
    """The log of the total weight once every episode has ended."""

    def __add__(self, other: "ByStep") -> "ByStep":
        length = max(len(self.rewards), len(other.rewards))
        logs, rewards = np.empty((2, length)), np.zeros((2, length))
        for row, part in enumerate((self, other)):
            logs[row] = part.log_final
            logs[row, : len(part.rewards)] = part.log_weights
            rewards[row, : len(part.rewards)] = part.rewards
        total = np.logaddexp(*logs)
        shares = np.exp(logs - np.nan_to_num(total, neginf=0))
        final = float(np.logaddexp(self.log_final, other.log_final))
        return ByStep(total, (shares * rewards).sum(axis=0), final)


@dataclass(frozen=True)
class Part:
    start: ScaledCells
    states: ScaledCells
    pairs: ScaledCells
    terms: dict[str, Terms]
    by_step: ByStep
    histogram: Histogram
    episode_range: ReturnRange
    visit_range: ReturnRange
    extremes: Extremes
    guessing: Guessing = field(default_factory=Guessing)

    def recoded(self, codes: Ints) -> "Part":
        states, pairs = (one._replace(rows=codes[one.rows]) for one in (self.states, self.pairs))
        return replace(self, states=states, pairs=pairs)


@stored(
    "weighing",
    2,
    *("actions", "discount", "every_visit", "start", "states", "pairs", "terms", "by_step"),
    *("histogram", "episode_range", "visit_range", "extremes", "guessing", "counts", "curve"),
)
class ImportanceSums:
    """Everything that the importance-sampling estimators need."""

    listed: tuple[Ints, Ints] | None = None

    def __init__(self, actions: int, discount: float, every_visit: bool) -> None:
        self.actions, self.discount, self.every_visit = actions, discount, every_visit
        self.start, self.states, self.pairs = ScaledTally(1), ScaledTally(1), ScaledTally(actions)
        self.terms: dict[str, Terms] = {}
        """For the two weighted estimators these are the episodes' influences, not their terms."""
        self.by_step = ByStep(np.zeros(0), np.zeros(0), -np.inf)
        self.histogram = Histogram()
        self.episode_range = self.visit_range = ReturnRange()
        self.extremes = Extremes()
        """Its episodes are those that could have been the target's."""
        self.guessing = Guessing()
        self.counts = Counts()
        self.curve: list[Point] = []

    def list_pairs(self, states: Ints, actions: Ints) -> None:
        """Tally only these pairs, in place of every action in every state, as a log can."""
        self.listed, self.pairs = (states, actions), ScaledTally(1)

    def tried(self, states: int) -> tuple[Ints, Ints, ScaledCells]:
        """Give the states and actions that were visited together, and a cell for each pair."""
        if self.listed:
            return *self.listed, self.pairs.whole(len(self.listed[0]))
        _, cells, scales, visits = self.pairs.whole(states)
        rows, actions = where = np.nonzero(visits)
        listed = ScaledCells(rows, *(a[where][:, None] for a in (cells, scales, visits)))
        return rows, actions, listed

    def absorb(self, counts: Counts, part: Part) -> None:
        self.counts += counts
        self.start.merge(part.start)
        self.states.merge(part.states)
        self.pairs.merge(part.pairs)
        for name, terms in part.terms.items():
            self.terms[name] = self.terms.get(name, Terms()) + terms
        self.by_step += part.by_step
        self.histogram += part.histogram
        self.episode_range = self.episode_range.joined(part.episode_range)
        self.visit_range = self.visit_range.joined(part.visit_range)
        self.extremes += part.extremes
        self.guessing += part.guessing
        due = CURVE_GROWTH * self.curve[-1]["episodes"] if self.curve else 0
        if counts.episodes and self.counts.episodes > due:
            self.curve.append(self.point)

    @property
    def point(self) -> Point:
        """The weighted and the ordinary estimate as they stand."""
        terms, counts = self.terms[ORDINARY], self.counts
        figures = self.start.whole(1).cells[0, 0, MEAN], unscaled(terms.mean, terms.scale)
        mean, ordinary = (float(x) if self.any_weight and np.isfinite(x) else None for x in figures)
        played = {"episodes": counts.episodes, "steps": counts.steps}
        return {**played, "mean": mean, ORDINARY: ordinary}

    @property
    def weighted_per_decision(self) -> float:
        return float(self.discount ** np.arange(len(self.by_step.rewards)) @ self.by_step.rewards)

    @property
    def any_weight(self) -> bool:
        return bool(self.start.whole(1).cells[0, 0, VISITS])

    def summarise(self, batch: Episodes, steps: StepRatios, states: int) -> Part:
        """Reduce a batch. It reads nothing that `absorb` changes, so threads may share it."""
        visits = Visits.of(batch, self.discount, states, self.actions)
        so_far, of_states, of_pairs, numbers = log_weights(
            steps.log_ratios, batch.bounds, batch.window
        )
        if steps.log_staying is not None:  # An action's value leaves out only its own ratio.
            of_pairs += steps.log_staying
        firsts = batch.bounds[:-1]
        returns, finals = visits.returns[firsts], of_states[firsts]
        if steps.log_sampling is not None:
            finals += steps.log_sampling[0, firsts]
            so_far, of_states, of_pairs = np.add([so_far, of_states, of_pairs], steps.log_sampling)
        lengths = np.minimum(np.diff(batch.bounds), batch.window)
        zeros, owners = np.zeros(len(batch), np.int32), np.arange(len(batch), dtype=np.int32)
        whole = replace(
            visits, rows=np.arange(1), states=zeros, actions=zeros, returns=returns, owners=owners
        )
        terms, by_step = _terms(batch, self.discount, so_far, numbers, lengths, finals, returns)
        by_pair = visits
        if self.listed and steps.pairs is not None:
            as_states = replace(batch, states=steps.pairs)
            by_pair = Visits.of(as_states, self.discount, len(self.listed[0]), 1)
        return Part(
            ScaledCells.of(whole, finals, 1, every_visit=True),
            ScaledCells.of(visits, of_states, 1, self.every_visit),
            ScaledCells.of(by_pair, of_pairs, by_pair.width, self.every_visit),
            terms,
            by_step,
            Histogram.of(finals, returns),
            ReturnRange.of(returns[~steps.unfinished]),
            ReturnRange(visits.lowest, visits.highest),
            Extremes.of(batch, self.discount, np.compress(finals > -np.inf, returns), visits),
        )


def weighted_guessing(target: CodedPolicy, batch: Episodes, log_ratios: Floats) -> Guessing:
    """Count a target's guesses in another's episodes. A step has the weight that leads up to it."""
    if target.guessed is None:
        return Guessing()
    return count_guesses(target, batch, arriving_weights(batch, log_ratios))


def arriving_weights(batch: Episodes, log_ratios: Floats) -> Floats:
    """Give, for each step, the product of the ratios before it."""
    arriving = np.roll(log_weights(log_ratios, batch.bounds, batch.window)[0], 1)
    arriving[batch.bounds[:-1]] = 0
    return bounded_weights(arriving)


def bounded_weights(logs: Floats) -> Floats:
    return np.asarray(np.exp(np.minimum(logs, LARGEST_LOG_WEIGHT)))


def check_defined(target: CodedPolicy, batch: Episodes, log_ratios: Floats) -> None:
    """Raise if the target would reach a state in which it has no action."""
    if target.shape[0] <= len(log_ratios) and target.probabilities.any(axis=1).all():
        return
    blocked = np.flatnonzero(log_ratios == -np.inf)
    episodes = np.searchsorted(batch.bounds, blocked, side="right") - 1
    first = np.diff(episodes, prepend=-1) > 0
    states, numbers = batch.states[blocked[first]], (blocked - batch.bounds[episodes])[first]
    stuck = ~target.probabilities[states].any(axis=1) & (numbers < batch.window)
    if stuck.any():
        raise at_step(target.fault(states[stuck.argmax()]), numbers[stuck.argmax()])


def _terms(
    batch: Episodes,
    discount: float,
    so_far: Floats,
    numbers: Ints,
    lengths: Ints,
    finals: Floats,
    returns: Floats,
) -> tuple[dict[str, Terms], ByStep]:
    longest = int(lengths.max())
    final_peaks, final_logs = _below_peaks(lengths.astype(np.int32), finals, longest + 1)
    peaks, logs = _below_peaks(numbers, so_far, longest)
    relative, final_relative = exponentials(logs), exponentials(final_logs)
    by_length = np.bincount(lengths, final_relative, longest + 1).astype(float)
    ended = np.logaddexp.accumulate(final_peaks + logarithms(by_length))
    weight, paid = _sums_by_number(numbers, relative, batch.rewards, longest)
    log_totals = np.logaddexp(peaks + logarithms(weight), ended[:-1])
    units = np.exp(peaks - np.nan_to_num(log_totals, neginf=0))  # These make weights shares.
    means = units * paid

    scale = max(0.0, float(log_totals.max()) - np.log(len(batch)))
    totals, decay = np.exp(log_totals - scale), np.asarray(discount ** np.arange(longest))
    by_number = totals, decay, means, units
    sums = _episode_sums(batch.rewards, relative, batch.bounds, lengths, by_number, discount)
    log_final = float(np.nan_to_num(ended[-1], neginf=0))
    final_shares = final_relative * np.exp(final_peaks - log_final).take(lengths)
    weights = final_shares * np.exp(log_final - scale)
    # After its end, an episode's weight goes on diluting the others' rewards.
    dilution = np.divide(decay * means, totals, out=np.zeros(longest), where=totals > 1e-150)
    later = np.append(dilution[::-1].cumsum()[::-1], 0)
    mean = np.einsum("i,i", final_shares, returns)  # BLAS's threads would fight the workers.
    influences = sums[2] - weights * later.take(lengths)
    terms = {
        ORDINARY: Terms.of(weights * returns, scale),
        WEIGHTED: Terms.of(len(batch) * final_shares * (returns - mean), 0.0),
        PER_DECISION: Terms.of(sums[0], scale),
        WEIGHTED_PER_DECISION: Terms.of(len(batch) * influences, 0.0),
        DISCOUNTING_AWARE: Terms.of(sums[1], scale),
    }
    return terms, ByStep(log_totals, means, float(ended[-1]))


@njit(cache=True, nogil=True)
def log_weights(
    log_ratios: Floats, bounds: Ints, window: int
) -> tuple[Floats, Floats, Floats, Ints]:
    """Give, for each step, the log weights of its reward, its state's return and its action's.

    An action's value leaves out that action's own ratio. The last array is the step's number.
    Run-on steps get weight zero and number 0.
    """
    size = len(log_ratios)
    so_far, of_states, of_pairs = np.empty(size), np.empty(size), np.empty(size)
    numbers, kept = np.zeros(size, np.int32), np.ones(size + 1, np.int32)
    # Whole passes with no branch are quickest. `kept` is 0 where an episode begins.
    for episode in range(len(bounds)):
        kept[np.uint64(bounds[episode])] = 0
    carried, number, longest = np.zeros(2), 0, 0
    for step in range(size):
        number = (number + 1) * kept[step]
        so_far[step] = carried[1] = carried[np.uint32(kept[step])] + log_ratios[step]
        numbers[step], longest = number, max(longest, number)
    for back in range(size):
        at = np.uint64(size - 1 - back)
        of_pairs[at] = carried[np.uint32(kept[at + np.uint64(1)])]
        of_states[at] = carried[1] = of_pairs[at] + log_ratios[at]
    for episode in range(len(bounds) - 1 if longest >= window else 0):
        first, end = bounds[episode], bounds[episode + 1]
        if end - first > window:  # A return's weight then leaves out the steps past its window.
            ahead = 0.0
            for step in range(first + window, end):
                ahead += log_ratios[step]
                of_pairs[step] = ahead
            behind = 0.0
            for step in range(first + window - 1, first - 1, -1):
                last = min(end, step + window) - 1
                of_pairs[step] = behind + (of_pairs[last] if last >= first + window else 0.0)
                of_states[step] = of_pairs[step] + log_ratios[step]
                behind += log_ratios[step]
            for step in range(first + window, end):
                so_far[step] = of_states[step] = of_pairs[step] = -np.inf
                numbers[step] = 0
    return so_far, of_states, of_pairs, numbers


@njit(cache=True, nogil=True)
def _below_peaks(groups: Ints, logs: Floats, size: int) -> tuple[Floats, Floats]:
    """Give each group's largest log, and each log less that."""
    peaks, gaps = np.full(size, -np.inf), np.empty(len(logs))
    for row in range(len(groups)):
        if logs[row] > peaks[np.uint32(groups[row])]:
            peaks[groups[row]] = logs[row]
    for row in range(len(groups)):
        gaps[row] = logs[row] - max(peaks[np.uint32(groups[row])], -1e308)
    return peaks, gaps


@njit(cache=True, nogil=True)
def _sums_by_number(numbers: Ints, weights: Floats, rewards: Floats, size: int) -> Floats:
    sums = np.zeros((2, size))
    for step in range(len(numbers)):
        number = np.uint32(numbers[step])
        sums[0, number] += weights[step]
        sums[1, number] += weights[step] * rewards[step]
    return sums


@njit(cache=True, nogil=True)
def _episode_sums(
    rewards: Floats,
    relative: Floats,
    bounds: Ints,
    lengths: Ints,
    by_number: tuple[Floats, Floats, Floats, Floats],
    discount: float,
) -> Floats:
    """Give rows of per-decision and discounting-aware terms, and of influences."""
    totals, decay, means, units = by_number
    sums = np.empty((3, len(lengths)))
    for episode in range(len(lengths)):
        per_decision = aware = influence = flat_return = 0.0
        for number in range(lengths[episode]):
            step = np.uint64(bounds[episode] + number)
            reward, share = rewards[step], relative[step] * units[number]
            weight = share * totals[number]
            flat_return += reward
            stopping = 1.0 if number == lengths[episode] - 1 else 1 - discount
            per_decision += decay[number] * weight * reward
            aware += decay[number] * stopping * weight * flat_return
            influence += decay[number] * share * (reward - means[number])
        sums[0, episode], sums[1, episode], sums[2, episode] = per_decision, aware, influence
    return sums
