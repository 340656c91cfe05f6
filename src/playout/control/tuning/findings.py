"""What a race among a rule's settings has shown."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from playout.control.candidates.learner import LARGE_LOSS
from playout.control.tuning.settings import Settings
from playout.core.arrays import Bools, Floats, Ints
from playout.notes.base import Note
from playout.notes.requirements import NearTheLimit
from playout.notes.tuning import AtEdge, Raced
from playout.options.measures import Requirement
from playout.options.parameters import Span, values_at
from playout.policies.rules import setting_text
from playout.results.as_json import jsonable
from playout.stats.constrained_race import ConstrainedRace
from playout.stats.racing import Race, Standings

_NEAR_EDGE = 1 / 200
"""As a share of a range."""


def account_of(
    settings: Settings, entered: Floats, race: Race, tolerance: float, wanted: Sequence[Requirement]
) -> tuple[list[Note], dict[str, Any]]:
    """Give the notes, and the diagnostics `tried` and `tied`."""
    found, parameters = race.standings(race.standings().leader), settings.parameters
    allowed = race.shown if isinstance(race, ConstrainedRace) else np.ones(len(entered), bool)
    rows = found.ranked
    others = rows[1:][allowed[rows[1:]]]
    close = others[(found.gaps + found.margins)[others] <= tolerance]
    tied = [values_at(parameters, entered[row]) for row in close]
    could_gain = found.margins - found.gaps
    differed = (found.gaps != 0) | (found.errors > 0)  # The rest have played as the winner did.
    raced = Raced(
        len(entered),
        every=len(entered) == settings.count,
        tied=len(tied),
        nearest=setting_text(tied[0]) if tied else "",
        tolerance=tolerance,
        allowed=int(allowed.sum()) if wanted else None,
        could_gain=float(could_gain[others].max(initial=0)),
        large=bool((could_gain[differed & allowed] > LARGE_LOSS * tolerance).any()),
    )
    values = [values_at(parameters, entered[row]) for row in rows]
    tried = {
        "parameters": {name: [one[name] for one in values] for name in parameters},
        "behind": found.gaps[rows],
        "margin": np.minimum(found.margins[rows], 1e300),
        "episodes": race.episodes[rows],
    }
    notes = [raced, *_edges(settings, entered, found, allowed)]
    if isinstance(race, ConstrainedRace):
        tried |= {"allowed": allowed[rows], "measures": _measures(race, wanted, rows)}
        doubtful = ~allowed & ~race.broken & (-found.gaps > tolerance)
        if not allowed[found.leader]:
            notes.remove(raced)
        elif doubtful.any():
            notes.insert(0, NearTheLimit(int(doubtful.sum()), float(-found.gaps[doubtful].min())))
    return notes, {"tried": jsonable(tried), "tied": jsonable(tied)}


def _measures(
    race: ConstrainedRace, wanted: Sequence[Requirement], rows: Ints
) -> dict[str, Floats]:
    with np.errstate(all="ignore"):
        return {
            one.measure: (one.limit + one.sign * slacks.means / divisors.means)[rows]
            for one, slacks, divisors in zip(wanted, race.slacks, race.divisors, strict=True)
        }


def _edges(settings: Settings, entered: Floats, found: Standings, allowed: Bools) -> Iterator[Note]:
    """Name each end of a range that the winner is at, or is near and has not beaten."""
    unbeaten = entered[(found.gaps <= found.margins) & allowed]
    for place, (name, span) in enumerate(settings.parameters.items()):
        if not isinstance(span, Span) or span.high - span.low <= span.whole:
            continue
        for end in span:
            near = abs(entered[found.leader, place] - end) <= _NEAR_EDGE * (span.high - span.low)
            if near and end in unbeaten[:, place]:
                yield AtEdge(name, end, natural=end == span.low == 0)
