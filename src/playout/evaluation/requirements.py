"""Whether the measures of fresh episodes show that requirements are met."""

from collections.abc import Sequence

from playout.notes.base import Note
from playout.notes.measures import MeasuresWithoutInterval
from playout.notes.requirements import RequirementNotMet, RequirementsMet
from playout.options.measures import Requirement
from playout.results.answer import Answer
from playout.results.values import Estimate
from playout.stats.paired import missed_chance


def is_shown(wanted: Requirement, answer: Answer, strictly: bool = False) -> bool:
    """Say whether the measure's whole interval keeps the limit, or `strictly` is clear of it."""
    found = answer.metrics.get(wanted.measure, Estimate())
    end = found.low if wanted.sign > 0 else found.high
    bare = (note.names for note in answer.notes if isinstance(note, MeasuresWithoutInterval))
    if end is None and found.mean is not None and any(wanted.measure in names for names in bare):
        # It never varied. Allow for as many events of size 1 as the sample may have missed.
        unit = "steps" if "average" in answer.diagnostics else "episodes"
        missed = missed_chance(answer.diagnostics["scoring"][unit])
        end = found.mean - wanted.sign * float(missed) * max(abs(found.mean), 1)
    return end is not None and bool(wanted.slack(end) > 0 if strictly else wanted.slack(end) >= 0)


def judged(wanted: Sequence[Requirement], answer: Answer) -> list[Note]:
    notes: list[Note] = []
    for one in wanted:
        if not is_shown(one, answer):
            is_broken = is_shown(one._replace(sign=-one.sign), answer, strictly=True)
            mean = answer.metrics.get(one.measure, Estimate()).mean
            notes.append(RequirementNotMet(str(one), mean, is_broken))
    if wanted and not notes:
        notes.append(RequirementsMet(list(map(str, wanted))))
    return notes
