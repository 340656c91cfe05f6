"""What travels to a worker in another process, what it does there, and what comes back."""

import contextlib
import pickle
import sys
import sysconfig
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle

from playout.core.actor import Actor, uniform
from playout.core.arrays import Bools
from playout.core.catalog import Catalog
from playout.core.cells import Label
from playout.core.code_scan import fingerprint, is_users
from playout.core.episodes import Limit
from playout.core.errors import InputError, describe
from playout.core.user_code import FILE_MODULE
from playout.run.jobs import Job, Played
from playout.sources.base import Play, Source
from playout.stats.returns import Visits
from playout.stats.tallies import Averaging

_TRIAL_STEPS = 24

_here = threading.local()
"""A worker's copy of the source, for each of its threads."""


class Recipe(NamedTuple):
    name: str
    pickled: bytes

    @classmethod
    def of(cls, source: Source, *, far: bool) -> "Recipe":
        return cls(uuid.uuid4().hex, pack(source.recipe(), far=far))


class Outcome(NamedTuple):
    """Some chunks' batches. Each comes with the states that it was the first to see."""

    chunks: list[list[tuple[Played, list[tuple[Label, Bools | None]]]]]
    seconds: float
    error: InputError | None
    """What cut the last chunk short."""


def pack(thing: Any, *, far: bool) -> bytes:
    """Pickle, with the code of the user's files; for a `far` worker, of their modules too."""
    modules = [
        module
        for name, module in list(sys.modules.items())
        if name.startswith(FILE_MODULE) or (far and _is_loose(module))
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(thing))
    finally:
        for module in modules:
            with contextlib.suppress(ValueError):  # A module may be listed under two names.
                cloudpickle.unregister_pickle_by_value(module)


def play(recipe: Recipe, pickled_job: bytes, chunks: list[range]) -> bytes:
    """In a worker: play chunks, and give their pickled `Outcome`."""
    played: list[Any] = []
    began, fault = time.perf_counter(), None
    try:
        source = _source(recipe)
        began = time.perf_counter()
        job: Job[Any] = _unpacked(pickled_job)
        labels = job.actor.labels
        source.adopt(labels)
        known = len(labels)
        for chunk in chunks:
            played.append([])
            for batch in job.play((source,) * len(job.actors), chunk):
                new = labels.entries(known, len(labels)) if isinstance(labels, Catalog) else []
                played[-1].append((batch, new))
                known = len(labels)
    except InputError as error:
        fault = error
    return pickle.dumps(Outcome(played or [[]], time.perf_counter() - began, fault))


def warm_up(recipe: Recipe) -> str | None:
    """In a worker: make the source, and say why it cannot be played there, if it cannot."""
    try:
        source = _source(recipe)
        first, second = _sample(source), _sample(source)
        if first != second and first == _sample(_unpacked(recipe.pickled)()):
            return (
                "its copies would repeat one another, as it ignores the seed given to reset. "
                "Make it draw from self.np_random"
            )
    except InputError as error:
        return str(error.args[0]).rstrip(".")
    return None


def _source(recipe: Recipe) -> Source:
    if getattr(_here, "name", None) != recipe.name:
        _here.source, _here.name = _unpacked(recipe.pickled)(), recipe.name
    source: Source = _here.source
    return source


def _unpacked(pickled: bytes) -> Any:
    try:
        return pickle.loads(pickled)
    except Exception as error:
        raise InputError(
            f"A worker could not load the simulator or the policy: {describe(error)}. Install "
            "what they import on every worker."
        ) from error


def _sample(source: Source) -> str:
    """Digest a few steps of random play. Tallying them loads the kernels too."""
    if source.engine.threaded:  # Compiled code has no randomness but ours.
        return ""
    actions, seen = source.action_space.size, list[Any]()
    actor = Actor(uniform(actions), source.labels, actions)
    with contextlib.suppress(InputError):  # Random play may do what the job's policy never does.
        for batch in _short_episodes(source, actor):
            seen += [[source.labels[code] for code in batch.states], batch.rewards]
            Averaging().by_pair(Visits.of(batch, 1.0, len(source.labels), actions))
    return fingerprint(seen)


def _short_episodes(source: Source, actor: Actor) -> Iterator[Any]:
    left = _TRIAL_STEPS
    while left > 0:
        for batch in source.play(actor, Play(left, Limit("horizon", left)), 0, 1):
            left -= len(batch.states)
            yield batch


def _is_loose(module: Any) -> bool:
    """Say whether a module is the user's own, and not installed."""
    path = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    if not path or module.__name__ == "__main__" or not is_users(module):
        return False
    installed = "site-packages" in path or "dist-packages" in path
    return path.endswith(".py") and not installed and _STANDARD not in Path(path).parents


_STANDARD = Path(sysconfig.get_path("stdlib"))
