"""A Minari data set as a table with a row for each step.

Minari keeps one more observation, and one more info, than actions; its Arrow layouts pad the
other columns to match. An info that was logged with action t sits at t + 1.
"""

import io
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from PIL import Image

from playout.core.errors import InputError
from playout.core.labels import plain_name
from playout.envs.observation_names import observation_names
from playout.files.frames import keyed_columns
from playout.logs.formats.frames import polars_sheet
from playout.logs.roles import Roles
from playout.logs.sheet import Sheet

_RENAMED = {"rewards": "reward", "terminations": "terminated", "truncations": "truncated"}

_JPEG = b"\xff\xd8\xff\xe0"
"""How a cell begins in which Minari has compressed a picture."""

_Tree = dict[str, Any]
"""One episode's arrays, nested as its spaces are."""


def read_minari(folder: Path, roles: Roles) -> Sheet:
    data = folder / "data" if (folder / "data").is_dir() else folder
    try:
        metadata = json.loads((data / "metadata.json").read_bytes())
    except (FileNotFoundError, ValueError):
        raise InputError(
            f"{folder} is a folder, and not a Minari data set. For the files in it, give a glob "
            f"such as '{folder / '*.csv'}'."
        ) from None
    hdf5 = data / "main_data.hdf5"
    columns: dict[str, list[Any]] = {}
    state: list[str] = []
    episodes = 0
    try:
        for number, tree in _hdf5_episodes(hdf5) if hdf5.exists() else _arrow_episodes(data):
            state = state or _state_columns(tree["observations"], metadata)
            for name, values in _steps(number, tree, state):
                columns.setdefault(name, []).append(values)
            episodes += 1
    except InputError:
        raise
    except (KeyError, ValueError) as error:
        raise InputError(f"The Minari data set {folder} is damaged: {error!r}.") from error
    if not episodes or episodes != metadata.get("total_episodes", episodes):
        stated = metadata.get("total_episodes", 0)
        raise InputError(f"{folder} holds {episodes} of its {stated} episodes. Copy it again.")
    whole = {n: np.concatenate(parts) for n, parts in columns.items() if len(parts) == episodes}
    roles = replace(roles, stored_state=list(map(plain_name, state)))
    return polars_sheet(pl.DataFrame(whole), roles, str(folder))


def _state_columns(observations: Any, metadata: dict[str, Any]) -> list[str]:
    """Name the stored observation's parts as those of an environment with its space are named."""
    names = ["_".join(path) for path in _leaves(observations)]
    if json.loads(metadata.get("observation_space", "{}")).get("type") == "Dict":
        return list(keyed_columns(names))
    flat_tuple = isinstance(observations, dict) and len(observations) == len(names)
    if flat_tuple and (known := observation_names(str(metadata.get("env_spec")), len(names))):
        return list(known)
    return ["state"] if len(names) == 1 else [f"state_{part}" for part in range(len(names))]


def _steps(number: int, tree: _Tree, state: list[str]) -> Iterator[tuple[str, Any]]:
    states, actions = (list(_leaves(tree[key]).values()) for key in ("observations", "actions"))
    steps = len(states[0]) - 1
    yield "episode", np.full(steps, number)
    for name, role in _RENAMED.items():
        yield role, tree[name][:steps]
    for name, part in zip(state, states, strict=True):
        yield name, part[:steps]
    yield "action", (actions[0] if len(actions) == 1 else np.column_stack(actions))[:steps]
    taken = ("episode", "state", "action", *state, *_RENAMED.values())
    for name, values in tree.get("infos", {}).items():
        numeric = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
        if numeric and name not in taken and values.size == len(values) >= steps:
            yield name, values.ravel()[len(values) - steps :]


def _leaves(tree: Any, path: tuple[str, ...] = ()) -> dict[tuple[str, ...], Any]:
    """Give a space's columns by the keys that lead to them, in the order of `flatten`."""
    if isinstance(tree, dict):
        # HDF5 files call a tuple's parts _index_0, _index_1 and so on.
        parts = {key.removeprefix("_index_"): part for key, part in tree.items()}
        keys = sorted(parts, key=int) if all(map(str.isdecimal, parts)) else sorted(parts)
        inner = (_leaves(parts[key], (*path, key)) for key in keys)
        return {place: leaf for leaves in inner for place, leaf in leaves.items()}
    first = tree[0].tobytes() if isinstance(tree[0], np.ndarray) else tree[0]
    if isinstance(first, bytes) and first.startswith(_JPEG):
        tree = np.array([np.asarray(Image.open(io.BytesIO(bytes(cell)))) for cell in tree])
    elif tree.dtype.kind == "O":
        tree = np.array([cell.decode() if isinstance(cell, bytes) else str(cell) for cell in tree])
    columns = tree.reshape(len(tree), -1).T
    if len(columns) == 1:
        return {path: columns[0]}
    return {(*path, str(place)): column for place, column in enumerate(columns)}


def _hdf5_episodes(path: Path) -> Iterator[tuple[int, _Tree]]:
    try:
        import h5py
    except ImportError:
        raise InputError(f"{path} needs h5py. Install it, or Playout's `minari` extra.") from None

    def tree(node: Any) -> Any:
        if isinstance(node, h5py.Group):
            return {key: tree(inner) for key, inner in node.items()}
        return node[()]

    with h5py.File(path, "r") as file:
        for number in sorted(int(name.removeprefix("episode_")) for name in file):
            yield number, tree(file[f"episode_{number}"])


def _arrow_episodes(data: Path) -> Iterator[tuple[int, _Tree]]:
    def tree(column: pl.Series) -> Any:
        if column.dtype == pl.Struct:
            return {inner.name: tree(inner) for inner in column.struct.unnest()}
        return column.to_numpy()

    for number in sorted(int(path.name) for path in data.iterdir() if path.name.isdecimal()):
        parts = sorted((data / str(number)).glob("part-*"))
        readers = {".arrow": pl.read_ipc, ".parquet": pl.read_parquet}
        frame = pl.concat([readers[part.suffix](part.read_bytes()) for part in parts])
        yield number, {column.name: tree(column) for column in frame}
