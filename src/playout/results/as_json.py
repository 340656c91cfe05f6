"""Values as `result.json` keeps them, and back by their annotations."""

import contextlib
import math
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.user_code.loading import name_of

_annotations = cache(get_type_hints)


def typed(given: Any) -> str | None:
    return str(given) if isinstance(given, str | os.PathLike) else None


def bins_text(spec: Any) -> str | None:
    """Write `bins` as the command line takes it. JSON could not tell a range from cut points."""

    def entry(one: Any) -> str:
        if isinstance(one, list | np.ndarray):
            return "/".join(map(str, one)) + "/" * (len(one) == 1)
        return (
            ":".join(map(str, one)) if isinstance(one, tuple) else "-" if one is None else str(one)
        )

    if isinstance(spec, Mapping):
        return ",".join(f"{name}={entry(one)}" for name, one in spec.items())
    if isinstance(spec, list | tuple | np.ndarray):
        return ",".join(map(entry, spec))
    return None if spec is None else str(spec)


def jsonable(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): jsonable(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(inner) for inner in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, bytes | Path):
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return value if value is None or isinstance(value, str | int) else f"<{name_of(value)}>"


def from_json(value: Any, kind: Any, key: str = "") -> Any:
    """Make what JSON gave into the annotated type, or raise a ValueError that names its key."""
    origin, inner = get_origin(kind), get_args(kind)
    if kind is Any or type(value) is kind or (kind is float and type(value) is int):
        return value
    if kind is float and value in ("inf", "-inf"):
        return float(value)
    if origin is Literal and value in inner:
        return value
    if origin in (Union, UnionType):
        for choice in inner:
            with contextlib.suppress(ValueError):
                return from_json(value, choice, key)
    if isinstance(value, list) and kind in (Floats, Ints):
        return np.array(value, float if kind == Floats else np.int64)
    if isinstance(value, list) and origin in (list, Sequence, tuple):
        items = [from_json(item, inner[0], key) for item in value]
        return tuple(items) if origin is tuple else items
    if isinstance(value, dict) and origin is dict:
        return {name: from_json(item, inner[1], name) for name, item in value.items()}
    if isinstance(value, dict) and isinstance(kind, type) and is_dataclass(kind):
        return kind(**fields_from_json(value, kind))
    raise ValueError(f"{f'the key `{key}`' if key else 'it'} cannot be {value!r:.60}")


def fields_from_json(
    record: Mapping[str, Any], kind: Any, without: Collection[str] = ()
) -> dict[str, Any]:
    """Read a dataclass's fields. One with a default may be missing, as it is in an older file."""
    found = {}
    for one in fields(kind):
        if one.name in without:
            continue
        if one.name in record:
            found[one.name] = from_json(record[one.name], _annotations(kind)[one.name], one.name)
        elif one.default is MISSING and one.default_factory is MISSING:
            raise ValueError(f"it has no key `{one.name}`")
    return found
