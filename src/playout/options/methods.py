"""The policies of `compare`, among which a name may stand for a method's training runs."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from playout.core.errors import InputError

MOST_POLICIES = 100


class Runs(tuple[Any, ...]):
    """The policies that one method gave with several seeds."""


def policies(flag: str, given: Any) -> Sequence[Any] | Mapping[Any, Any]:
    if isinstance(given, list | tuple) and any(map(_named, given)):
        by_name: dict[str, list[Any]] = {}
        for one in given:
            name, policy = _named(one) or (getattr(one, "__name__", str(one)), one)
            by_name.setdefault(name, []).append(policy)
        given = {name: Runs(own) if own[1:] else own[0] for name, own in by_name.items()}
    if isinstance(given, Mapping):
        given = {name: _as_runs(one) for name, one in given.items()}
    if not isinstance(given, Mapping | list | tuple) or not (
        len(given) >= 2 and len(flattened(given)) <= MOST_POLICIES
    ):
        raise InputError(
            f"Give from 2 to {MOST_POLICIES} policies to compare: {flag} for each, or in Python "
            "a list of them."
        )
    return given


def flattened(given: Sequence[Any] | Mapping[Any, Any]) -> list[Any]:
    each = given.values() if isinstance(given, Mapping) else given
    return [run for one in each for run in (one if isinstance(one, Runs) else [one])]


def _named(given: Any) -> tuple[str, str] | None:
    found = isinstance(given, str) and re.fullmatch(r"([^=:/\\]+)=(.+)", given)
    return (found[1].strip(), found[2].strip()) if found and not os.path.exists(given) else None


def _as_runs(given: Any) -> Any:
    """A list of actions, or of their probabilities, is one policy, and stays as it is."""
    if _is_pattern(given):
        given = [given]
    elif not (isinstance(given, list | tuple) and any(map(_is_policy, given))):
        return given
    runs = []
    for one in given:
        found = sorted(glob.glob(os.path.expanduser(one))) if _is_pattern(one) else [one]
        if not found:
            raise InputError(f"No file or folder matches {one}. Check the pattern.")
        runs += found
    return Runs(runs)


def _is_pattern(given: Any) -> bool:
    is_path = isinstance(given, str) and not re.match(r"\w\w+:", given)
    return is_path and glob.has_magic(given) and not os.path.exists(given)


def _is_policy(given: Any) -> bool:
    if isinstance(given, str):
        return bool(re.search(r"[:*/\\]|^random$|\.(csv|zip)$", given)) or os.path.exists(given)
    if isinstance(given, Mapping):  # It is one state's, if it holds the actions' probabilities.
        chances = [one for one in given.values() if isinstance(one, int | float)]
        return len(chances) < len(given) or abs(sum(chances) - 1) > 0.01
    is_made = any(hasattr(given, name) for name in ("predict", "policy", "columns", "__fspath__"))
    return is_made or callable(given)
