"""Bringing the checkpoints of earlier releases up to date. Nothing else knows their forms.

A checkpoint's `format` covers its outline. Each thing in it has a version of its own, and `_STEPS`
takes that up one version at a time. A step changes frozen fields in place. Only evaluations need
steps: of a learner, only a snapshot is kept.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from playout.core.arrays import with_room
from playout.core.storing import freeze
from playout.stats.extremes import Extremes
from playout.stats.guessing import Guessing
from playout.stats.intervals import ReturnRange
from playout.stats.tails import Tails
from playout.stats.tallies import MEAN, WEIGHT, Averaging

Fields = dict[str, Any]
_PLAIN = ("list", "tuple", "dict", "generator")
_COUNTING_PARTS = ("ledger", "history", "seen", "spending")


def upgraded(record: dict[str, Any], version: int) -> dict[str, Any]:
    """Give a checkpoint's record in the current format, from one in that version of it."""
    if version == 1:
        record = _from_format_1(record)
    if version <= 2:
        learner = record.pop("learner")
        record["learners"] = [_with_snapshot(learner)] if learner else []
        if record["identity"]["verb"] in ("learn", "tune"):
            record["jobs"] = {}
    for entry in record["jobs"].values():
        _step_up(entry["state"])
    return record


def _step_up(frozen: Any) -> None:
    if not isinstance(frozen, dict) or frozen["is"] == "generator":
        return
    content = frozen["of"]
    for inner in content.values() if isinstance(content, dict) else content:
        _step_up(inner)
    while step := _STEPS.get((frozen["is"], frozen.get("version", 0))):
        step(content)
        frozen["version"] += 1


def _from_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """Format 1 listed jobs by position, which only the code that wrote them could follow.

    The last job of an evaluation holds all its episodes so far.
    """
    identity, kept, jobs = record["identity"], None, {}
    if identity["verb"] == "learn" and record["mark"]:
        states, frozen = record["mark"]
        learner = frozen["of"][0]
        learner["is"] = "auto learner" if identity["method"] == "auto" else "textbook learner"
        kept = {"states": states, "state": _versioned(learner)}
    elif identity["verb"] != "learn" and record["jobs"]:
        states, frozen = record["jobs"][-1]
        collector = frozen["of"][1]["of"]
        limit = collector.get("first", frozen["of"][1])["of"].get("limit")
        horizon = identity["horizon"] if not limit or limit["of"]["kind"] == "horizon" else None
        name = "evaluation, past the horizon" if horizon and horizon > 1 else "evaluation"
        jobs[name] = {"states": states, "state": _versioned(frozen)}
    del record["mark"]  # Format 1 kept the learner under that name.
    return record | {"learner": kept, "jobs": jobs}


def _versioned(frozen: Any) -> Any:
    """Format 1 had no versions, and named each field after its attribute, underscore and all."""
    if not isinstance(frozen, dict) or frozen["is"] == "generator":
        return frozen
    name, content = frozen["is"], frozen["of"]
    if isinstance(content, list):
        return {"is": name, "of": list(map(_versioned, content))}
    if name in _PLAIN:
        return {"is": name, "of": {key: _versioned(inner) for key, inner in content.items()}}
    fields = {key.removeprefix("_"): _versioned(inner) for key, inner in content.items()}
    return _stored(name, fields)


def _with_snapshot(entry: Fields) -> Fields:
    """Read what a learner of 0.2.0 or 0.3.0 had spent and found out of its private state."""
    name, fields = entry["state"]["is"], entry["state"]["of"]
    # Each kept its counts, and some their curve too, in a part of their state.
    parts = (fields[part]["of"] for part in _COUNTING_PARTS if part in fields)
    fields = fields | next(parts, {})
    best = _best_policy(name, fields, entry["states"])
    snapshot = {"counts": fields["counts"], "curve": fields["curve"], "best": best}
    return {"states": entry["states"], "snapshot": _stored("snapshot", snapshot)}


def _best_policy(learner: str, fields: Fields, states: int) -> Any:
    if learner == "auto learner":
        return fields["champion"] if fields["leads"] else fields["search"]["of"]["policy"]
    if learner == "average learner":
        return fields["policy"] if fields["record"] is None else fields["champion"]
    if learner == "textbook learner":
        cells = fields["table"]["of"]["returns"]["of"]["cells"][:states]
        return np.where(cells[..., WEIGHT] > 0, cells[..., MEAN], -np.inf).argmax(axis=1)
    if learner == "search learner":
        return next(reversed(fields["champions"]["of"]), None)
    race = fields["race"]["of"]
    if not race["rounds"]["of"]:
        return None
    is_level = race["blocks"] == len(race["sizes"])  # These have played every round.
    return fields["entered"][np.where(is_level, race["sums"].sum(axis=1), -np.inf).argmax()]


def _range_with_tails(fields: Fields) -> None:
    fields["tails"] = freeze(Tails())


def _with_extremes(fields: Fields) -> None:
    """The shape of a tail and the share of guesses are then found from the episodes that follow."""
    fields.update(extremes=freeze(Extremes()), guessing=freeze(Guessing()))


def _prediction_with_collectors(fields: Fields) -> None:
    returns = {"tally": fields.pop("start"), "range": fields.pop("episode_range")}
    returns |= {name: fields.pop(name) for name in ("visit_range", "history")}
    states = {name: fields.pop(name) for name in ("averaging", "states", "pairs")}
    returns["averaging"] = states["averaging"]
    fields["collectors"] = _collectors(returns, _stored("state returns", states))


def _comparison_with_predictions(fields: Fields) -> None:
    """Version 1 had a prediction for the first policy only, and a few figures for the others."""
    first, counts, spans = fields.pop("first"), fields.pop("each")["of"], fields.pop("spans")["of"]
    predictions, tally = [first], fields["tally"]
    for place in range(1, len(counts)):
        cells = with_room(tally["of"]["cells"], len(counts))[place, place][None, None].copy()
        returns = {"tally": tally | {"of": tally["of"] | {"cells": cells}}, "range": spans[place]}
        returns |= {"visit_range": freeze(ReturnRange()), "history": freeze([])}
        returns["averaging"] = freeze(Averaging())
        own = {"counts": counts[place], "collectors": _collectors(returns)}
        predictions.append(first | {"of": first["of"] | own})
    fields["predictions"] = {"is": "list", "of": predictions}
    fields["extremes"] = None  # So differences are allowed the whole width of the returns.


def _collectors(returns: Fields, *others: Fields) -> Fields:
    """As in `_with_extremes`, two of their figures start afresh."""
    episodes = _stored("episode returns", returns | {"extremes": freeze(Extremes())})
    guesses = _stored("guesses", {"guessing": freeze(Guessing())})
    return {"is": "list", "of": [episodes, *others, guesses]}


def _stored(name: str, fields: Fields) -> Fields:
    return {"is": name, "version": 1, "of": fields}


def _histogram_of_known_returns(fields: Fields) -> None:
    """Version 1 had a second half, for unknown returns. A simulator never filled it."""
    fields["cells"] = fields["cells"][: len(fields["cells"]) // 2]


_STEPS: dict[tuple[str, int], Callable[[Fields], None]] = {
    ("range", 1): _range_with_tails,
    ("prediction", 1): _prediction_with_collectors,
    ("weighing", 1): _with_extremes,
    ("comparison", 1): _comparison_with_predictions,
    ("histogram", 1): _histogram_of_known_returns,
}
