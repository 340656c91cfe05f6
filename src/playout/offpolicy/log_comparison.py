"""Comparing policies on one log, episode by episode where their weights allow it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from playout.core.arrays import Bools
from playout.evaluation.collectors.guesses import with_guesses
from playout.evaluation.estimates import difference
from playout.evaluation.ranking import each_confidence, rank
from playout.notes.base import Note, Secondary, Severity, verdict
from playout.offpolicy.log_evaluation import LogEvaluator
from playout.policies.base import Policy
from playout.results.answer import Answer
from playout.results.values import Estimate


def compare_on_log(
    evaluator: LogEvaluator, policies: Sequence[Policy], chosen: Bools | None = None
) -> Answer:
    confidence = evaluator.intervals.confidence

    @cache
    def wide(place: int) -> Estimate:
        """Give a value whose interval holds together with all the other policies'."""
        if answers[place].value.low is None:
            return answers[place].value
        stricter = replace(evaluator.intervals, confidence=1 - (1 - confidence) / len(policies))
        targets = evaluator.targets(evaluator.coded(policies[place]))
        return replace(evaluator, intervals=stricter).value(targets, chosen)[0]

    def subtract(later: int, earlier: int) -> Estimate:
        if any(answers[place].value.mean is None for place in (later, earlier)):
            return Estimate()
        one, other = scores[later].scores, scores[earlier].scores
        if one and other:
            return (one - other).estimate(each_confidence(confidence, len(policies)))
        return difference(wide(later), wide(earlier), independent=False)

    scores, guessing = [], {}
    for policy in policies:  # A policy's table may be far larger than the log, so none is kept.
        target = evaluator.coded(policy)
        scores.append(evaluator.score(evaluator.targets(target), chosen))
        guessing[policy.name] = evaluator.guessing(target)
    answers = [one.answer for one in scores]
    ranking = rank([policy.name for policy in policies], subtract)
    answer = replace(
        answers[0],
        values=[one.value for one in answers],
        differences=ranking.differences,
        best=ranking.best,
        runner_up=ranking.runner_up,
        lead=ranking.lead,
        notes=[*ranking.notes, *_notes(policies, answers)],
    )
    return with_guesses(answer, guessing)


def _notes(policies: Sequence[Policy], answers: Sequence[Answer]) -> list[Note]:
    """Say what is wrong with each policy's value, and then once what holds for them all."""
    own: list[Note] = []
    shared: list[Note] = []
    for policy, answer in zip(policies, answers, strict=True):
        for note in answer.notes:
            # One value that is not known leaves the other differences, so it is only weak.
            if note.severity == Severity.ASSUMPTION or all(note in one.notes for one in answers):
                if Secondary(note, Severity.WEAK) not in shared:
                    shared.append(Secondary(note, Severity.WEAK))
            elif verdict(answer.notes) != "ok":
                own.append(Secondary(note, Severity.WEAK, policy.name))
    return [*own, *shared]
