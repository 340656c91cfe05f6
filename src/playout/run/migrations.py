"""Bringing the checkpoints of earlier releases up to date. Nothing else knows their forms.

A checkpoint's `format` covers its outline. Each thing in it has a version of its own, and `_STEPS`
takes that up one version at a time. A step changes frozen fields in place.
"""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from playout.core.arrays import with_room
from playout.core.storing import freeze
from playout.stats.extremes import Extremes
from playout.stats.guessing import Guessing
from playout.stats.intervals import ReturnRange
from playout.stats.tails import Tails
from playout.stats.tallies import Averaging, faded

Fields = dict[str, Any]
_PLAIN = ("list", "tuple", "dict", "generator")


def upgraded(record: dict[str, Any], version: int) -> dict[str, Any]:
    """Give a checkpoint's record in the current format, from one in that version of it."""
    if version == 1:
        record = _from_format_1(record)
    if version <= 2:
        record["learners"] = [record.pop("learner")]
    for entry in (*record["learners"], *record["jobs"].values()):
        if entry:
            _step_up(entry["state"], record["identity"])
    return record


def _step_up(frozen: Any, identity: Mapping[str, Any]) -> None:
    if not isinstance(frozen, dict) or frozen["is"] == "generator":
        return
    content = frozen["of"]
    for inner in content.values() if isinstance(content, dict) else content:
        _step_up(inner, identity)
    while step := _STEPS.get((frozen["is"], frozen.get("version", 0))):
        step(content, identity)
        frozen["version"] += 1


def _from_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """Format 1 listed jobs by position, which only the code that wrote them could follow.

    A learner carries on from its last finished round. The last job of any other run holds all its
    episodes so far.
    """
    identity, kept, jobs = record["identity"], None, {}
    if identity["verb"] == "learn" and record["mark"]:
        states, frozen = record["mark"]
        learner, paces = frozen["of"]
        learner["is"] = "auto learner" if identity["method"] == "auto" else "textbook learner"
        kept = {"states": states, "state": _versioned(learner), "paces": _versioned(paces)}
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


def _range_with_tails(fields: Fields, identity: Mapping[str, Any]) -> None:
    fields["tails"] = freeze(Tails())


def _with_extremes(fields: Fields, identity: Mapping[str, Any]) -> None:
    """The shape of a tail and the share of guesses are then found from the episodes that follow."""
    fields.update(extremes=freeze(Extremes()), guessing=freeze(Guessing()))


def _prediction_with_collectors(fields: Fields, identity: Mapping[str, Any]) -> None:
    returns = {"tally": fields.pop("start"), "range": fields.pop("episode_range")}
    returns |= {name: fields.pop(name) for name in ("visit_range", "history")}
    states = {name: fields.pop(name) for name in ("averaging", "states", "pairs")}
    returns["averaging"] = states["averaging"]
    fields["collectors"] = _collectors(returns, _stored("state returns", states))


def _comparison_with_predictions(fields: Fields, identity: Mapping[str, Any]) -> None:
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


def _pool_with_times(fields: Fields, identity: Mapping[str, Any]) -> None:
    """The times matter only under a horizon, and there the learners drop the pool."""
    fields["times"] = np.zeros(len(fields["rows"]), np.int64)


def _textbook_within_horizon(fields: Fields, identity: Mapping[str, Any]) -> None:
    if identity["horizon"] is not None:
        fields["pool"] = None
    counts, limit = fields["counts"]["of"], fields["patience"]["of"]["limit"]["of"]
    if limit["kind"] == "horizon":  # Version 1 let returns run past it.
        limit["run_on"] = 0
    moved = ("counts", "rounds", "trial_episodes", "curve", "pool", "patience")
    history = {name: fields.pop(name) for name in moved}
    history["truncated"] = counts["cut" if limit["kind"] == "horizon" else "stopped"]
    fields["history"] = _stored("history", history)


def _ledger_with_rewards(fields: Fields, identity: Mapping[str, Any]) -> None:
    """Version 1 kept no rewards, moves or trends. They fill up as the run goes on."""
    rewards = _stored("reward ranges", {"ends": None})
    moves = {"size": 0, "keys": np.zeros(0, np.int64), "figures": np.zeros((0, 3))}
    moves["slots"] = np.zeros(0, np.int32)
    fields.update(rewards=rewards, moves={"is": "moves", "version": 2, "of": moves})
    fields.update(trends=freeze({}), cut=0.0)
    del fields["horizon"]


def _search_with_plan(fields: Fields, identity: Mapping[str, Any]) -> None:
    table = fields["memories"]["of"][0]["of"]
    plan = {name: copy.deepcopy(one) for name, one in table.items() if name != "discount"}
    plan |= {"values": np.zeros(0), "planned": 0, "hurried": False}
    fields.update(plan=_stored("planned values", plan), planned=False)


def _check_with_differences(fields: Fields, identity: Mapping[str, Any]) -> None:
    tally = fields["returns"]
    fields["differences"] = tally | {"of": tally["of"] | {"cells": tally["of"]["cells"][:0]}}


def _search_with_most_spread(fields: Fields, identity: Mapping[str, Any]) -> None:
    fields["most_spread"] = np.inf


def _check_with_baseline(fields: Fields, identity: Mapping[str, Any]) -> None:
    fields.update(episodes=0, slack=0.0, baseline=None)


def _auto_within_horizon(fields: Fields, identity: Mapping[str, Any]) -> None:
    """Version 1 let returns run past the horizon, and stopped on less evidence."""
    ledger, search = fields["ledger"]["of"], fields["search"]["of"]
    tallies = [memory["of"]["returns"]["of"] for memory in search["memories"]["of"]]
    ledger["rewards"]["of"]["ends"] = np.zeros((0, tallies[0]["cells"].shape[1], 2))
    fields.update(stopped=None, amended=False, unsteady=False, scorings=0)
    search["rounds"] = 0  # The next round surveys the task's own start, and fills the pool.
    if identity["horizon"] is not None:
        ledger["pool"] = None
        fields.update(check=None, checking_until=0.0)
        if ledger["truncated"]:  # They steer only until there are new ones.
            for tally in tallies:
                tally["cells"] = faded(tally["cells"], 1e-6)
    ledger["curve"] = fields.pop("curve")
    del fields["fixed"]
    # An early check whose steps are spent counts as the search.
    fields["phase"] = "last check" if fields["checking_until"] == np.inf else "early check"


def _histogram_of_known_returns(fields: Fields, identity: Mapping[str, Any]) -> None:
    """Version 1 had a second half, for unknown returns. A simulator never filled it."""
    fields["cells"] = fields["cells"][: len(fields["cells"]) // 2]


def _spending_without_reach(fields: Fields, identity: Mapping[str, Any]) -> None:
    del fields["reach"]


def _search_without_baselines(fields: Fields, identity: Mapping[str, Any]) -> None:
    fields.update(
        constant_value=fields["random_value"], stopped=fields["stopped"] or fields["ending"]
    )
    for name in ("baselines", "keeps_start", "width", "ending"):
        del fields[name]


def _tuning_in_one_race(fields: Fields, identity: Mapping[str, Any]) -> None:
    """Version 1 began its race only after a search. One that was under way begins again."""
    fields["searched"] = bool(fields.pop("search_tolerance"))
    if fields["searches"]["of"]:
        fields.update(searches=freeze([]), searched=False, entered=fields["entered"][:0])


_STEPS: dict[tuple[str, int], Callable[[Fields, Mapping[str, Any]], None]] = {
    ("range", 1): _range_with_tails,
    ("prediction", 1): _prediction_with_collectors,
    ("weighing", 1): _with_extremes,
    ("comparison", 1): _comparison_with_predictions,
    ("histogram", 1): _histogram_of_known_returns,
    ("pool", 1): _pool_with_times,
    ("textbook learner", 1): _textbook_within_horizon,
    ("ledger", 1): _ledger_with_rewards,
    ("search", 1): _search_with_most_spread,
    ("search", 2): _search_with_plan,
    ("check", 1): _check_with_baseline,
    ("check", 2): _check_with_differences,
    ("spending", 1): _spending_without_reach,
    ("search learner", 1): _search_without_baselines,
    ("tuning learner", 1): _tuning_in_one_race,
    ("auto learner", 1): _auto_within_horizon,
}
