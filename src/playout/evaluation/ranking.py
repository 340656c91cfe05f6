"""From the differences between policies to which is best, if any can be said to be."""

import graphlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from playout.notes.base import Note
from playout.notes.evaluation import Best, JointIntervals, NoClearBest, Tied
from playout.notes.games import Circle
from playout.results.answer import Answer
from playout.results.values import Estimate


class Ranking(NamedTuple):
    differences: list[Estimate]
    best: str | None
    notes: list[Note]
    runner_up: str | None = None
    lead: Estimate | None = None
    """The best policy's value less the runner-up's."""

    def put_into(self, answer: Answer) -> Answer:
        """Give the answer with these figures, and with these notes before its own."""
        answer = replace(answer, best=self.best, runner_up=self.runner_up, lead=self.lead)
        return replace(answer, differences=self.differences, notes=[*self.notes, *answer.notes])


def each_confidence(confidence: float, policies: int) -> float:
    """Share out the chance of a miss among all pairs of policies (Bonferroni)."""
    return 1 - (1 - confidence) / (policies * (policies - 1) // 2)


def rank(names: Sequence[str], difference: Callable[[int, int], Estimate]) -> Ranking:
    """`difference(i, j)`, for j < i, estimates policy i's value less policy j's.

    It may have one end only. That end can decide between the two, but is not reported.
    """
    places = range(len(names))
    found = {(i, j): difference(i, j) for j, i in itertools.combinations(places, 2)}
    beats = {pair for pair, e in found.items() if e.low is not None and e.low > 0}
    beats |= {(j, i) for (i, j), e in found.items() if e.high is not None and e.high < 0}
    winners = [i for i in places if all((i, j) in beats for j in places if j != i)]
    unbeaten = [i for i in places if not any((j, i) in beats for j in places)]
    differences = [reported(found[i, 0]) for i in places[1:]]
    among = [found[i, j] for j, i in itertools.combinations(unbeaten, 2)]
    outcome: Note
    if winners:
        outcome = Best(names[winners[0]], len(names))
    elif among and all(map(_never_differed, among)):
        outcome = Tied([names[i] for i in unbeaten], exactly=all(e.high == 0 for e in among))
    else:
        listed = [names[i] for i in (unbeaten if len(unbeaten) > 1 else places)]
        outcome = NoClearBest(listed, any(one.mean is not None for one in differences))
    notes: list[Note] = [outcome]
    beaten_by = {j: [i for i in places if (i, j) in beats] for j in places}
    try:
        graphlib.TopologicalSorter(beaten_by).prepare()
    except graphlib.CycleError as error:  # Only in a game.
        circle = Circle([names[place] for place in error.args[1][:-1]], not unbeaten)
        notes = [outcome, circle] if unbeaten else [circle]
    if len(found) > 1:
        notes.append(JointIntervals(len(found)))
    if not winners:
        return Ranking(differences, None, notes)
    best = winners[0]
    leads = {j: found[best, j] for j in places[:best]}
    leads |= {i: found[i, best].negated() for i in places[best + 1 :]}
    second = min(leads, key=lambda place: leads[place].mean or 0.0)
    return Ranking(differences, names[best], notes, names[second], reported(leads[second]))


def _never_differed(difference: Estimate) -> bool:
    return difference.mean == 0 and not difference.stderr and difference.high is not None


def reported(difference: Estimate) -> Estimate:
    """Leave out an interval that has only one end."""
    one_sided = (difference.low is None) != (difference.high is None)
    return Estimate(difference.mean) if one_sided else difference
