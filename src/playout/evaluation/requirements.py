"""Whether the measures of fresh episodes show that requirements are met."""

from collections.abc import Sequence

from playout.notes.base import Note
from playout.notes.measures import MeasuresWithoutInterval
from playout.notes.requirements import RequirementNotMet, RequirementsMet
from playout.options.measures import Requirement
from playout.results.answer import Answer
from playout.results.values import Estimate


def is_shown(wanted: Requirement, answer: Answer, if_constant: bool = False) -> bool:
    """A measure that never varied has no interval. With `if_constant`, its mean is enough."""
    found = answer.metrics.get(wanted.measure, Estimate())
    bare = (note.names for note in answer.notes if isinstance(note, MeasuresWithoutInterval))
    end = found.low if wanted.sign > 0 else found.high
    if end is None and if_constant and any(wanted.measure in names for names in bare):
        end = found.mean
    return end is not None and bool(wanted.slack(end) >= 0)


def judged(wanted: Sequence[Requirement], answer: Answer, if_constant: bool = False) -> list[Note]:
    notes: list[Note] = []
    for one in wanted:
        if not is_shown(one, answer, if_constant):
            is_broken = is_shown(one._replace(sign=-one.sign), answer, if_constant=True)
            mean = answer.metrics.get(one.measure, Estimate()).mean
            notes.append(RequirementNotMet(str(one), mean, is_broken))
    if wanted and not notes:
        notes.append(RequirementsMet(list(map(str, wanted))))
    return notes
