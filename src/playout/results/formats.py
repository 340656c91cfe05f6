"""The files of a result folder, written and read back."""

import contextlib
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.core.errors import InputError, describe
from playout.core.labels import label_array, read_part, unescape
from playout.core.spaces import Space
from playout.files.digests import digest, is_edited
from playout.files.frames import to_csv
from playout.policies.answers import action_code
from playout.policies.base import Policy
from playout.policies.network import NetworkPolicy
from playout.policies.reading import read_policy_file
from playout.policies.table import PolicyTable
from playout.results.as_json import from_json
from playout.results.distribution import Distribution
from playout.results.findings import Findings
from playout.results.record import (
    FORMAT,
    VALUE_TABLES,
    Record,
    SampleRecord,
    read_fields,
    read_json,
    read_policy,
    record_text,
)
from playout.results.settings import settings_columns
from playout.results.values import FIGURES, Values
from playout.stats.sketch import Bins

if TYPE_CHECKING:
    import polars as pl

RECORD = "result.json"
SWEEP = "sweep.json"
CHECKPOINT = "checkpoint.npz"
POLICY = "policy.csv"
DISTRIBUTION = "distribution.csv"
SETTINGS = "settings.csv"
TABLES, OPTIONAL = tuple(VALUE_TABLES.values()), (POLICY, DISTRIBUTION, SETTINGS)

_DAMAGE = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    StopIteration,
)


def to_files(findings: Findings) -> dict[str, bytes]:
    import polars as pl

    files = {name: to_csv(getattr(findings, key).to_frame()) for key, name in VALUE_TABLES.items()}
    with io.BytesIO() as file:
        for block in findings.table.blocks():
            file.write(to_csv(block, header=not file.tell()))
        if not isinstance(findings.policy, NetworkPolicy):
            files[POLICY] = file.getvalue()
    if findings.diagnostics.get("tried"):
        files[SETTINGS] = to_csv(pl.DataFrame(settings_columns(findings), strict=False))
    if findings.distribution:
        frames = (
            one.to_frame().select(pl.lit(place).alias("policy"), pl.all())
            for place, one in enumerate(findings.all_distributions)
        )
        files[DISTRIBUTION] = to_csv(pl.concat(frames))
    digests = {name: digest(content) for name, content in files.items()}
    return files | {RECORD: record_text(findings, digests)}


def read_folder(folder: Path) -> dict[str, Any]:
    """Give the fields of the findings that were saved in a folder."""
    if not (folder / RECORD).is_file():
        raise InputError(f"{folder} is not a result folder: it has no {RECORD}. Check the path.")
    with reading(folder / RECORD):
        stored = read_json(folder / RECORD)
    if stored["format"] > FORMAT:
        raise InputError(
            f"{folder} is in format {stored['format']}, and this version of Playout reads format "
            f"{FORMAT}. Upgrade Playout."
        )
    with reading(folder / RECORD):
        record: Record = from_json(stored, Record)
        found, policy = read_fields(stored), read_policy(stored)
        counts = {name: record.rows[name] for name in VALUE_TABLES.values()}
    for name in (*TABLES, *sorted(_optional_files(stored) - {SETTINGS})):
        with reading(folder / name):
            _check_whole(folder / name, record.digests)
    for key, name in VALUE_TABLES.items():
        with reading(folder / name):
            found[key] = _read_values(folder / name, record.state_space, record.action_space)
            if len(found[key]) != counts[name]:
                raise ValueError(f"it has {len(found[key])} of {counts[name]} rows")
    if record.samples:
        with reading(folder / DISTRIBUTION):
            each = list(_read_distributions(folder / DISTRIBUTION, record.samples))
        found |= {"distribution": each[0], "distributions": each if found.get("values") else []}
    if isinstance(policy, PolicyTable) and record.policy.states:
        with reading(folder / POLICY):
            rows = read_policy_file(folder / POLICY, policy.state_space, policy.action_space)
            if len(rows) != record.policy.states:
                raise ValueError(f"it has {len(rows)} of {record.policy.states} states")
        policy = replace(policy, labels=rows.labels, table=rows.table)
        policy = replace(policy, visits=rows.visits, settled=rows.settled)
    return found | {"policy": policy}


def saved_policy(folder: Path) -> Policy | None:
    """Give the policy of the result in a folder, less a table's rows. None if there is none."""
    try:
        return read_policy(read_json(folder / RECORD))
    except _DAMAGE:
        return None


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put a failure down to one of a result's files."""
    import polars as pl

    try:
        yield
    except (*_DAMAGE, pl.exceptions.PolarsError) as error:
        plain = type(error) in (ValueError, InputError)
        cause = (str(error) if plain else describe(error)).splitlines()[0].rstrip(".")
        raise InputError(
            f"{path} has been changed or damaged ({cause}). Restore it, or repeat the run. For the "
            f"policy alone, give {path.with_name(POLICY)}."
        ) from error


def vouches_for(record: Path, file: Path) -> bool:
    """Say whether `record` is a result's, and `file` is that or one of its tables, unchanged."""
    try:
        stored = read_json(record)
        if "playout" not in stored["versions"]:
            return False
        if file.name in (RECORD, SWEEP):
            return file == record and not is_edited(record.read_bytes())
        _check_whole(file, stored.get("digests", {}))
        return file.name not in OPTIONAL or file.name in _optional_files(stored)
    except _DAMAGE:
        return False


def _optional_files(stored: Mapping[str, Any]) -> set[str]:
    """The first records have no digests, and always came with a policy table."""
    return set(stored.get("digests") or [POLICY]).intersection(OPTIONAL)


def _check_whole(path: Path, digests: Mapping[str, str]) -> None:
    table = path.read_bytes()
    if not table.endswith(b"\n"):
        raise ValueError("it is cut short")
    if path.name in digests and digest(table) != digests[path.name]:
        raise ValueError(f"it does not have the digest that {RECORD} gives")


def _read_text(path: Path) -> "pl.DataFrame":
    """Playout wrote this file, so it is read strictly: any other separator is damage."""
    import polars as pl

    return pl.read_csv(path.read_bytes(), infer_schema=False)


def _read_values(path: Path, states: Space, actions: Space) -> Values:
    def read_each(cells: "pl.Series", read: Callable[[str], Any]) -> list[Any]:
        values = {text: read(unescape(text)) for text in cells.unique()}
        return list(map(values.get, cells.to_list()))

    frame, codes = _read_text(path), None
    figures = np.column_stack([frame[name].cast(float).to_numpy() for name in FIGURES])
    parts = [read_each(frame[:, place], read_part) for place in range(len(states.columns))]
    labels = label_array(list(zip(*parts, strict=True)), len(parts))
    if path.name == VALUE_TABLES["action_values"]:
        codes = np.array(read_each(frame["action"], lambda text: action_code(text, actions)), int)
    visits = frame["visits"].cast(int)
    counts = None if visits.null_count() else visits.to_numpy()
    return Values(states, actions, labels, codes, figures, counts)


def _read_distributions(path: Path, samples: Sequence[SampleRecord]) -> Iterator[Distribution]:
    import polars as pl

    table = _read_text(path).cast(pl.Float64)
    for place, sample in enumerate(samples):
        rows = table.filter(policy=place)
        if rows.is_empty():
            raise ValueError(f"it has no rows for policy {place}")
        yield sample.with_bins(Bins(*(np.array(rows[name]) for name in Bins._fields)))
