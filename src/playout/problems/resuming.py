"""Telling whether a saved run is the one that is asked for now."""

from collections.abc import Mapping
from typing import Any

from playout.core.errors import InputError
from playout.problems.attempts import Attempt
from playout.problems.setup import Setup
from playout.results.findings import Findings

_CHANGED = {
    "source": "the source's code or data",
    "policy": "a policy's code or table",
    "opponent": "the opponent's code or table",
    "weights": "one of a policy's weights",
}
_FLAGS = {
    "budget": "--episodes",
    "source": "the source",
    "options": "--set",
    "metrics": "--metric",
    "params": "--param",
}


def finished(setup: Setup, attempt: Attempt) -> Findings | None:
    """Give the result if the run to resume has already finished. Raise if it is another run."""
    earlier, out = attempt.earlier, setup.given.out
    saved = vars(earlier) | {"method": attempt.method} if earlier else None
    saved = attempt.checkpoint.identity if attempt.checkpoint else saved
    if saved and (differences := _differences(saved, setup.identity)):
        raise InputError(
            f"Cannot resume the run in {out}, because {'; and '.join(differences)}. Give what it "
            "was started with, or --overwrite in place of --resume to start again."
        )
    return None if earlier is None or earlier.interrupted else earlier


def _differences(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    def given(record: Mapping[str, Any]) -> dict[str, Any]:
        own = {key: record[key] for key in now if key not in ("settings", "fingerprints")}
        values = (own | record["settings"]).items()
        return {key: one for key, one in values if one not in (None, {}) and one is not False}

    if earlier["verb"] != now["verb"]:
        return [f"it was `{earlier['verb']}`, not `{now['verb']}`"]
    old, new = given(earlier), given(now)
    found = [
        f"{_FLAGS.get(key, '--' + key.replace('_', '-'))} was {old.get(key, 'not given')}, and is "
        f"now {new.get(key, 'not given')}"
        for key in old | new
        if old.get(key) != new.get(key)
    ]
    saved, marks = earlier["fingerprints"], now["fingerprints"]
    # Up to 0.3.0, objects had shorter fingerprints of another kind, which cannot be compared.
    comparable = (key for key in marks if len(saved.get(key, "")) == len(marks[key]))
    changed = (key for key in comparable if saved[key] != marks[key])
    return found or [f"{_CHANGED[key]} has changed" for key in changed]
