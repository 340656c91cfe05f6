"""The files of a result folder, written and read back."""

import json
from collections.abc import Callable
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from playout.core.cells import label_array, read_part, unescape
from playout.core.errors import InputError, describe
from playout.core.frames import to_csv
from playout.core.policy import Policy
from playout.core.spaces import Space
from playout.policies.tables import read_policy_file
from playout.results.findings import Findings
from playout.results.values import FIGURES, Estimate, Values

FORMAT = 1
RECORD = "result.json"
POLICY = "policy.csv"

_VALUES = {"states": "values.csv", "action_values": "action_values.csv"}
TABLES = (*_VALUES.values(), POLICY)
_KEYS = [field.name for field in fields(Findings) if field.name not in (*_VALUES, "policy")]
_LISTS = ("values", "differences")


def to_json(findings: Findings) -> str:
    record = {"format": FORMAT} | {key: getattr(findings, key) for key in _KEYS}
    record["value"] = _figures(findings.value)
    record["gain"] = findings.gain and _figures(findings.gain)
    record["estimates"] = {name: _figures(found) for name, found in findings.estimates.items()}
    for key in _LISTS:
        record[key] = list(map(_figures, getattr(findings, key)))
    policy = findings.policy
    record["policy"] = {"states": len(policy), "elsewhere": policy.elsewhere}
    record["rows"] = {name: len(getattr(findings, key)) for key, name in _VALUES.items()}
    record["state_space"] = _space_record(policy.state_space)
    record["action_space"] = _space_record(policy.action_space)
    return json.dumps(record, indent=2, allow_nan=False) + "\n"


def _space_record(space: Space) -> dict[str, Any]:
    return {key: value for key, value in asdict(space).items() if value or key != "edges"}


def _figures(estimate: Estimate) -> dict[str, float | None]:
    return {figure: getattr(estimate, figure) for figure in FIGURES}


def to_files(findings: Findings) -> dict[str, bytes]:
    tables = {name: getattr(findings, key).to_frame() for key, name in _VALUES.items()}
    tables[POLICY] = findings.policy.to_frame()
    files = {name: to_csv(frame) for name, frame in tables.items()}
    return files | {RECORD: to_json(findings).encode()}


def read_folder(folder: Path) -> dict[str, Any]:
    """Give the fields of the findings that were saved in a folder."""
    import polars as pl

    if not (folder / RECORD).is_file():
        raise InputError(f"{folder} is not a result folder: it has no {RECORD}. Check the path.")
    try:
        record = json.loads((folder / RECORD).read_text(encoding="utf-8-sig"))
        if record["format"] > FORMAT:
            raise InputError(
                f"{folder} is in format {record['format']}, and this version of Playout reads "
                f"format {FORMAT}. Upgrade Playout."
            )
        record = _with_later_keys(record)
        found = {key: record[key] for key in _KEYS}
        found |= {key: [Estimate(**figures) for figures in record[key]] for key in _LISTS}
        found["value"] = Estimate(**record["value"])
        found["gain"] = record["gain"] and Estimate(**record["gain"])
        found["estimates"] = {name: Estimate(**e) for name, e in record["estimates"].items()}
        states, actions = _space(record["state_space"]), _space(record["action_space"])
        for key, name in _VALUES.items():
            found[key] = _read_values(folder / name, states, actions, key == "action_values")
            if len(found[key]) != record["rows"][name]:
                raise ValueError(f"{name} has {len(found[key])} of {record['rows'][name]} rows")
        found["policy"] = _read_policy(folder / POLICY, states, actions, record["policy"])
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, pl.exceptions.PolarsError) as error:
        cause = (str(error) if type(error) is ValueError else describe(error)).splitlines()[0]
        raise InputError(
            f"The result in {folder} has been changed or damaged ({cause}). Restore its files, or "
            f"repeat the run. For the policy alone, give {folder / POLICY}."
        ) from error
    return found


def saved_states(folder: Path) -> Space | None:
    """Give the state space of the result in a folder, if it holds one that can be read."""
    try:
        return _space(json.loads((folder / RECORD).read_text(encoding="utf-8-sig"))["state_space"])
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _with_later_keys(record: dict[str, Any]) -> dict[str, Any]:
    """Fill in the keys that the first files of format 1 lack."""
    sampled = record["engine"] != "log" and record["verb"] != "solve"
    empty: dict[str, Any] = {key: [] for key in (*_LISTS, "curve")}
    empty |= {key: {} for key in ("inputs", "scene", "fingerprints")}
    return empty | {"best": None, "budget": record["episodes"] if sampled else None} | record


def _space(record: dict[str, Any]) -> Space:
    flat: dict[str, Any] = {key: tuple(record[key]) for key in ("columns", "low", "high", "names")}
    flat |= {key: tuple(map(tuple, record.get(key, ()))) for key in ("listed", "edges")}
    return Space(form=record["form"], **flat)


def _read_values(path: Path, states: Space, actions: Space, by_action: bool) -> Values:
    import polars as pl

    frame = pl.read_csv(path.read_bytes(), infer_schema=False)
    frame = frame.rename(unescape)
    parts = [_read_cells(frame[name], read_part) for name in states.columns]
    labels = label_array(list(zip(*parts, strict=True)), len(parts))
    figures = np.column_stack([frame[name].cast(pl.Float64).to_numpy() for name in FIGURES])
    visits = frame["visits"].cast(pl.Int64)
    codes = np.array(_read_cells(frame["action"], actions.code), np.int64) if by_action else None
    counts = None if visits.null_count() else visits.to_numpy()
    return Values(states, actions, labels, codes, figures, counts)


def _read_cells(column: Any, read: Callable[[str], Any]) -> list[Any]:
    known = {text: read(unescape(text)) for text in column.drop_nulls().unique()}
    return [known[text] for text in column]


def _read_policy(path: Path, states: Space, actions: Space, record: dict[str, Any]) -> Policy:
    policy = Policy(states, actions, [], np.zeros((0, actions.size)))
    if record["states"]:
        policy = read_policy_file(path, states, actions)
    if len(policy) != record["states"]:
        raise ValueError(f"{path.name} has {len(policy)} of {record['states']} states")
    return replace(policy, elsewhere=record["elsewhere"])
