"""Further measures on a log: other outcomes, the actions' shares, and ratios of those."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from playout.core.arrays import Bools, Floats
from playout.core.errors import InputError
from playout.core.labels import plain_name
from playout.evaluation.estimates import Intervals, difference
from playout.evaluation.ranking import each_confidence
from playout.evaluation.ratios import ratio
from playout.files.numbers import as_numbers
from playout.logs.log import Log
from playout.offpolicy.log_evaluation import LogEvaluator
from playout.offpolicy.robust import Scores
from playout.offpolicy.weighing import Targets
from playout.options.measures import SHARE, parts_of
from playout.policies.answers import action_code
from playout.results.answer import Answer
from playout.results.values import Estimate

_STEPS = ""
"""The name of the measure that is 1 at every step."""


def named(name: str, columns: Mapping[str, object]) -> str | None:
    return next((one for one in columns if plain_name(one) == plain_name(name)), None)


def with_outcomes(log: Log, measures: Sequence[str]) -> Log:
    """Read the columns that measures name. Being outcomes, they are no longer suspected causes."""
    if not measures:
        return log
    unused, outcomes = dict(log.unused), {"reward": log.episodes.rewards, **log.outcomes}
    for measure in measures:
        for part in _parts(measure, log):
            if part.startswith(SHARE) or named(part, outcomes):
                continue
            if (column := named(part, unused)) is None:
                raise InputError(
                    f"{log.name} has no outcome {part!r}, which --metric or --require names. Give "
                    f"{SHARE}ACTION, or one of: {', '.join([*outcomes, *unused][:40])}."
                )
            cells = unused.pop(column)
            # For a read-only array, every kernel would be compiled a second time.
            outcomes[column] = as_numbers(cells).to_numpy(writable=True)
            if not (is_number := np.isfinite(outcomes[column])).all():
                raise InputError(
                    f"The measure {column} needs a number in every row, and one has "
                    f"{cells[int(is_number.argmin())] or 'nothing'!r}. Fill it in."
                )
    doubts = [one for one in log.cautions if one.column not in outcomes]
    return replace(log, unused=unused, outcomes=outcomes, cautions=tuple(doubts))


def _parts(measure: str, log: Log) -> tuple[str, ...]:
    actions = map(log.action_space.word, range(log.action_space.size))
    is_action = measure.removeprefix(SHARE) in actions
    is_whole = named(measure, {**log.unused, **log.outcomes}) or is_action
    return (measure,) if is_whole else parts_of(measure)


class LogMeasures:
    """Each outcome is estimated as the reward is, with the same probabilities, and undiscounted."""

    def __init__(self, evaluator: LogEvaluator, names: Sequence[str]) -> None:
        self._evaluator, self._log, self.names = evaluator, evaluator.log, names
        self.weigher = cache(lambda part: evaluator.weigher.of_outcome(self.column(part)))
        for name in names:
            *_, divisor = map(self.column, self.parts(name))
            if "/" in name and not divisor.any():
                raise InputError(
                    f"{name} has no value, because {self.parts(name)[-1]} is 0 in every row. "
                    "Divide by another measure."
                )

    def parts(self, name: str) -> tuple[str, ...]:
        parts = _parts(name, self._log)
        is_share = len(parts) == 1 and name.startswith(SHARE)
        return (name, _STEPS) if is_share and self._log.longest > 1 else parts

    def column(self, part: str) -> Floats:
        if (by_action := self.by_action(part)) is not None:
            return by_action[self._log.episodes.actions]
        return self._log.outcomes[named(part, self._log.outcomes) or part]

    def by_action(self, part: str) -> Floats | None:
        """Give the measure of each action, if that is all it depends on."""
        space = self._log.action_space
        if not part.startswith(SHARE):
            return np.ones(space.size) if part == _STEPS else None
        try:
            return 1.0 * np.equal(range(space.size), action_code(part[len(SHARE) :].strip(), space))
        except ValueError:
            raise InputError(f"{part} names no action of the log, which has {space}.") from None

    def report(
        self, answer: Answer, each: Sequence[Targets], chosen: Bools | None = None
    ) -> Answer:
        """Add the measures of one policy, or of several that are compared."""
        confidence, values, differences = self._evaluator.intervals.confidence, {}, {}
        for name in self.names:
            (first, base), *others = found = [self.estimate(name, one, chosen) for one in each]
            values[name] = [value for value, _ in found]
            differences[name] = [
                (scores - base).estimate(each_confidence(confidence, len(each)))
                if scores and base
                else Estimate(difference(own, first, independent=False).mean)
                for own, scores in others
            ]
        answer = replace(answer, metrics={name: own[0] for name, own in values.items()})
        if len(each) == 1:
            return answer
        return replace(answer, metric_values=values, metric_differences=differences)

    def estimate(
        self, name: str, targets: Targets, chosen: Bools | None
    ) -> tuple[Estimate, Scores | None]:
        (top, above), *rest = (self._scored(part, targets, chosen) for part in self.parts(name))
        if not rest:
            return top, above
        (bottom, below), confidence = rest[0], self._evaluator.intervals.confidence
        if top.mean is None or not bottom.mean:
            return Estimate(), None
        if above is None or below is None:
            return Estimate(top.mean / bottom.mean), None

        def residual(guess: float) -> Scores:
            return above - below * guess

        numerator, bottom = float(above.values.mean()), below.estimate(confidence)
        found = ratio(numerator, bottom, lambda guess: residual(guess).estimate(confidence))
        influences = residual(found.mean or 0) * (1 / below.values.mean())
        return found, replace(influences, values=influences.values + found.mean)

    def widened(self, name: str, targets: Targets, own: Estimate) -> Estimate:
        """Widen the interval of a held-out estimate so that it also allows for the other rows.

        Those may show a rare cost. There is none if the policy takes actions that the log lacks.
        """
        whole, _ = self.estimate(name, targets, None)
        is_known = all(self.by_action(part) is not None for part in self.parts(name))
        lacks = not is_known and self._evaluator.weigher.behavior.unsupported(targets[0]).sum() >= 1
        lows, highs = np.array([(one.low, one.high) for one in (own, whole)], float).T
        if lacks or np.isnan(lows).any():
            return Estimate(whole.mean)
        return replace(own, low=float(lows.min()), high=float(highs.max()))

    def _scored(
        self, part: str, targets: Targets, chosen: Bools | None
    ) -> tuple[Estimate, Scores | None]:
        log, confidence = self._log, self._evaluator.intervals.confidence
        if (by_action := self.by_action(part)) is None or log.longest > 1:
            own = LogEvaluator(self.weigher(part), Intervals(confidence, None))
            return own.value(targets, chosen)
        # In one step, the states alone tell what a policy does.
        log = log if chosen is None else log.select(chosen)
        batch = log.episodes
        values = (targets[0] @ by_action)[batch.states] if targets else by_action[batch.actions]
        mean = np.average(values, weights=log.weights)
        if log.weights is not None:
            values = mean + (values - mean) * log.weights / log.weights.mean()
        scores = Scores(values, log.groups, np.array([mean, 1 - mean]), np.zeros(2))
        return scores.estimate(confidence, 0, 1), scores
