"""The files of a result folder, written and read back."""

import contextlib
import io
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, Literal, get_type_hints

import numpy as np

from playout.core.errors import InputError, describe
from playout.core.labels import label_array, plain_name, read_part
from playout.core.spaces import Space, numbers_in
from playout.files.digests import BLANK, digest, is_edited, with_own_digest
from playout.files.frames import to_csv
from playout.policies.answers import action_code
from playout.policies.base import Provenance
from playout.policies.reading import read_policy_file
from playout.policies.table import PolicyTable
from playout.results import distribution_file
from playout.results.as_json import jsonable
from playout.results.distribution_file import DISTRIBUTION, SAMPLE_TYPES, figures_record
from playout.results.findings import Findings
from playout.results.policy_record import policy_record, read_policy_record, read_provenance
from playout.results.rules_record import read_rules
from playout.results.schema import check_types
from playout.results.values import FIGURES, Estimate, Values, figures_of

FORMAT = 1
RECORD = "result.json"
CHECKPOINT = "checkpoint.npz"
POLICY = "policy.csv"

_VALUES = {"states": "values.csv", "action_values": "action_values.csv"}
TABLES = (*_VALUES.values(), POLICY)
_KEYS = [field.name for field in fields(Findings) if field.name not in (*_VALUES, "policy")]
_LISTS = ("values", "differences")
_NAMED, _NAMED_LISTS = (
    ("estimates", "metrics", "baselines"),
    ("metric_values", "metric_differences"),
)
_TYPES = {key: kind for key, kind in get_type_hints(Findings).items() if key in _KEYS} | {
    "curve": list[dict[str, float | None]],
    "distribution": dict[str, Any] | None,
    **dict.fromkeys(("distributions", "samples"), list[dict[str, Any]]),
    "rows": dict[str, int],
    "masked": bool | None,
    "digest": str,
    "digests": dict[str, str],
    **dict.fromkeys(("policy", "state_space", "action_space"), dict[str, Any]),
}
_POLICY_TYPES = {"states": int, "elsewhere": Literal["random", "nearest", "rules"] | None}
_SPACE_TYPES = {
    **dict.fromkeys(("columns", "names"), list[str]),
    **dict.fromkeys(("low", "high"), list[int]),
    "form": list[Any],
    "listed": list[list[float | str]],
    "edges": list[list[float]],
    "clock": bool,
}
_RARE = ("edges", "clock")
"""A space's keys that are written only when they are set."""


def to_json(findings: Findings) -> str:
    return to_files(findings)[RECORD].decode()


def _record(findings: Findings, tables: Mapping[str, bytes]) -> str:
    record: dict[str, Any] = {"format": FORMAT, "digest": BLANK}
    record |= {key: getattr(findings, key) for key in _KEYS}
    record["value"] = figures_of(findings.value)
    record["gain"] = findings.gain and figures_of(findings.gain)
    for key in _NAMED:
        record[key] = {name: figures_of(found) for name, found in record[key].items()}
    for key in _NAMED_LISTS:
        record[key] = {name: list(map(figures_of, each)) for name, each in record[key].items()}
    record["lead"] = findings.lead and figures_of(findings.lead)
    for key in _LISTS:
        record[key] = list(map(figures_of, getattr(findings, key)))
    record["distribution"] = findings.distribution and figures_record(findings.distribution)
    record["distributions"] = list(map(figures_record, findings.distributions))
    record["samples"] = list(map(distribution_file.sample_record, findings.all_distributions))
    record["parameters"], policy = jsonable(findings.parameters), findings.table
    record["policy"] = {"states": len(policy), "elsewhere": policy.elsewhere}
    record["policy"] |= policy_record(findings.policy)
    record["masked"] = getattr(findings.policy, "masked", False)
    record["rows"] = {name: len(getattr(findings, key)) for key, name in _VALUES.items()}
    record["digests"] = {name: digest(content) for name, content in tables.items()}
    record["state_space"] = _space_record(policy.state_space)
    record["action_space"] = _space_record(policy.action_space)
    return json.dumps(record, indent=2, allow_nan=False) + "\n"


def _space_record(space: Space) -> dict[str, Any]:
    record = asdict(replace(space, nest=None))
    return {key: value for key, value in record.items() if value or key not in (*_RARE, "nest")}


def to_files(findings: Findings) -> dict[str, bytes]:
    files = {name: to_csv(getattr(findings, key).to_frame()) for key, name in _VALUES.items()}
    with io.BytesIO() as file:
        for block in findings.table.blocks():
            file.write(to_csv(block, header=not file.tell()))
        files[POLICY] = file.getvalue()
    if findings.distribution:
        files[DISTRIBUTION] = distribution_file.bins_table(findings.all_distributions)
    return files | {RECORD: with_own_digest(_record(findings, files).encode())}


def read_folder(folder: Path) -> dict[str, Any]:
    """Give the fields of the findings that were saved in a folder."""
    if not (folder / RECORD).is_file():
        raise InputError(f"{folder} is not a result folder: it has no {RECORD}. Check the path.")
    with reading(folder / RECORD):
        record = _read_record(folder / RECORD)
        version = record["format"]
    if version > FORMAT:
        raise InputError(
            f"{folder} is in format {version}, and this version of Playout reads format {FORMAT}. "
            "Upgrade Playout."
        )
    with reading(folder / RECORD):
        record = _with_later_keys(record)
        check_types(record, _TYPES)
        check_types(record["policy"], _POLICY_TYPES)
        check_types(record["rows"], dict.fromkeys(_VALUES.values(), int))
        for sample in record["samples"]:
            check_types(sample, SAMPLE_TYPES)
        found = {key: record[key] for key in _KEYS}
        found |= {key: [Estimate(**figures) for figures in record[key]] for key in _LISTS}
        found["value"] = Estimate(**record["value"])
        for key in _NAMED:
            found[key] = {name: Estimate(**e) for name, e in record[key].items()}
        for key in _NAMED_LISTS:
            found[key] = {n: [Estimate(**e) for e in each] for n, each in record[key].items()}
        for key in ("gain", "lead"):
            found[key] = None if record[key] is None else Estimate(**record[key])
        states, actions = _space(record["state_space"]), _space(record["action_space"])
        direct, kept = read_policy_record(record), record["policy"]
        rules = read_rules(kept["rules"]) if kept["elsewhere"] == "rules" else None
        provenance = read_provenance(kept)
    for name in TABLES:
        with reading(folder / name):
            _check_whole(folder / name, record["digests"])
    for key, name in _VALUES.items():
        with reading(folder / name):
            found[key] = _read_values(folder / name, states, actions, key == "action_values")
            if len(found[key]) != record["rows"][name]:
                raise ValueError(f"it has {len(found[key])} of {record['rows'][name]} rows")
    found |= {"distribution": None, "distributions": []}
    if record["samples"]:
        with reading(folder / DISTRIBUTION):
            _check_whole(folder / DISTRIBUTION, record["digests"])
            each = distribution_file.read_distributions(folder / DISTRIBUTION, record["samples"])
        found |= {"distribution": each[0], "distributions": each if found["values"] else []}
    if direct is not None:
        return found | {"policy": direct}
    with reading(folder / POLICY):
        policy = _read_policy(folder / POLICY, states, actions, record["policy"])
    masked = _may_be_masked(record, actions) if record["masked"] is None else record["masked"]
    return found | {"policy": replace(policy, masked=masked, rules=rules, provenance=provenance)}


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put a failure down to one of a result's files."""
    import polars as pl

    try:
        yield
    except (
        *(OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError),
        StopIteration,
        pl.exceptions.PolarsError,
    ) as error:
        plain = type(error) in (ValueError, InputError)
        cause = (str(error) if plain else describe(error)).splitlines()[0].rstrip(".")
        raise InputError(
            f"{path} has been changed or damaged ({cause}). Restore it, or repeat the run. For the "
            f"policy alone, give {path.with_name(POLICY)}."
        ) from error


def vouches_for(record: Path, file: Path) -> bool:
    """Say whether `record` is a result's, and `file` is that or one of its tables, unchanged."""
    try:
        found = _with_later_keys(_read_record(record))
        if file.name == DISTRIBUTION and not found["samples"]:
            return False
        if file.name != RECORD:
            _check_whole(file, found["digests"])
        elif is_edited(record.read_bytes()):
            return False
        return "playout" in found["versions"] and (file.name != RECORD or file == record)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _read_record(path: Path) -> dict[str, Any]:
    record = json.loads(path.read_text(encoding="utf-8-sig"))
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object")
    check_types(record, {"format": int})
    return record


def _check_whole(path: Path, digests: Mapping[str, str]) -> None:
    table = path.read_bytes()
    if not table.endswith(b"\n"):
        raise ValueError("it is cut short")
    if path.name in digests and digest(table) != digests[path.name]:
        raise ValueError(f"it does not have the digest that {RECORD} gives")


def _may_be_masked(record: dict[str, Any], actions: Space) -> bool:
    """Tell whether some actions may be illegal, for a result from before that was recorded.

    A Simulator's `legal` left no trace, except that some actions were never tried.
    """
    if record["engine"] in ("compiled", "interpreted"):
        pairs = record["rows"][_VALUES["action_values"]]
        return bool(pairs < record["policy"]["states"] * actions.size)
    return bool(record["settings"].get("action_mask"))


def saved_states(folder: Path) -> Space | None:
    """Give the state space of the result in a folder, if it holds one that can be read."""
    try:
        record = _read_record(folder / RECORD)
        direct = read_policy_record(record)
        return _space(record["state_space"]) if direct is None else direct.state_space
    except (OSError, ValueError, LookupError, TypeError):
        return None


def saved_provenance(folder: Path) -> Provenance | None:
    try:
        return read_provenance(_read_record(folder / RECORD)["policy"])
    except (OSError, ValueError, LookupError, TypeError):
        return None


def holds_table(folder: Path) -> bool:
    """Say whether a result's policy is its `policy.csv`. So it is if the record cannot be read."""
    try:
        return read_policy_record(_read_record(folder / RECORD)) is None
    except (OSError, ValueError, LookupError, TypeError):
        return True


def _with_later_keys(record: dict[str, Any]) -> dict[str, Any]:
    """Fill in the keys that the first files of format 1 lack."""
    sampled = record["engine"] != "log" and record["verb"] != "solve"
    empty: dict[str, Any] = {
        key: [] for key in (*_LISTS, "curve", "distributions", "samples", "remarks", "codes")
    }
    empty |= {key: {} for key in ("inputs", "scene", "fingerprints", "digests")}
    empty |= {key: {} for key in ("metrics", "baselines", "parameters", *_NAMED_LISTS)}
    empty |= dict.fromkeys(
        ("best", "runner_up", "lead", "distribution", "masked", "cause", "next_step")
    )
    empty["digest"] = BLANK
    return empty | {"budget": record["episodes"] if sampled else None} | record


def _space(record: dict[str, Any]) -> Space:
    check_types({"listed": [], "edges": [], "clock": False} | record, _SPACE_TYPES)
    flat: dict[str, Any] = {key: tuple(record[key]) for key in ("columns", "low", "high", "names")}
    flat |= {key: tuple(map(tuple, record.get(key, ()))) for key in ("listed", "edges")}
    space = Space(form=record["form"], clock=record.get("clock", False), **flat)
    if space.low and len(numbers_in(space.rebuild(space.low))) != len(space.high):
        raise ValueError("a space's `form` does not fit its parts")
    return space


def _read_values(path: Path, states: Space, actions: Space, by_action: bool) -> Values:
    import polars as pl

    from playout.files.cells import Cells, numbered_frame

    # Playout wrote this file, so it is read strictly: any other separator is damage.
    table = pl.read_csv(path.read_bytes(), infer_schema=False)
    frame = numbered_frame(table.columns, table.get_columns(), first_row=2)
    cells = Cells(frame=frame, header=table.columns, files=[path.name], escaped=True)

    def column(name: str, read: Callable[[str], Any]) -> list[Any]:
        indices, values = cells.read_distinct(plain_name(name), read)
        return [values[index] for index in indices.tolist()]

    parts = [column(name, read_part) for name in states.columns]
    labels = label_array(list(zip(*parts, strict=True)), len(parts))
    figures = np.column_stack([frame[name].cast(pl.Float64).to_numpy() for name in FIGURES])
    visits = frame["visits"].cast(pl.Int64)
    codes = None
    if by_action:
        codes = np.array(column("action", lambda text: action_code(text, actions)), np.int64)
    counts = None if visits.null_count() else visits.to_numpy()
    return Values(states, actions, labels, codes, figures, counts)


def _read_policy(path: Path, states: Space, actions: Space, record: dict[str, Any]) -> PolicyTable:
    policy = PolicyTable(states, actions, [], np.zeros((0, actions.size)))
    if record["states"]:
        policy = read_policy_file(path, states, actions)
    if len(policy) != record["states"]:
        raise ValueError(f"it has {len(policy)} of {record['states']} states")
    return replace(policy, elsewhere=record["elsewhere"])
