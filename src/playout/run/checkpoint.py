"""Keeping a run's progress in its folder, and carrying on from it.

A checkpoint holds a learner's state after its last finished round, and the progress of each job
since. A job is filed under a name that says what it plays. A resumed run restores the learner and
carries on, and any job that it finds under its own name picks up where it was.

A learner's state is private, and another version of Playout may not recognise it. So beside it the
checkpoint holds a `Snapshot`, which any version can go on from.
"""

import contextlib
import json
import time
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from playout.core.catalog import Catalog
from playout.core.errors import InputError, describe, warn
from playout.core.labels import Label
from playout.core.storing import Mismatch, Schema, freeze, thaw
from playout.files.writing import atomic_write
from playout.results.formats import CHECKPOINT
from playout.run.migrations import upgraded
from playout.run.snapshot import Snapshot

FORMAT = 3

SECONDS = 2.0
"""Between checkpoints, unless writing them would take over a twentieth of the time."""
LEARNER_SECONDS = 0.25
"""A learner's state is copied at most this often, and for at most a tenth of the time."""


class Saved(NamedTuple):
    """A checkpoint's content. Each learner and job says how many states were known."""

    identity: dict[str, Any]
    learners: list[Any]
    """In the order in which they ran. One may hand over to another."""
    jobs: dict[str, Any]
    labels: Any
    masks: Any


def read_checkpoint(folder: Path) -> Saved | None:
    path = folder / CHECKPOINT
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            record = json.loads(
                arrays["record"].tobytes(),
                object_hook=lambda o: arrays[o["$array"]] if "$array" in o else o,
            )
        version = record.pop("format")
        if version <= FORMAT:
            return Saved(**upgraded(record, version))
    except Exception as error:  # A damaged archive raises many kinds.
        raise _unusable(path, f"is damaged ({describe(error)})") from error
    raise InputError(
        f"{path} is in format {version}, and this version of Playout reads format {FORMAT}. "
        "Upgrade Playout."
    )


def _save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write what `np.savez_compressed` does, at the quickest level. Counts shrink severalfold."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _unusable(path: Path, fault: str) -> InputError:
    return InputError(
        f"The checkpoint {path} {fault}. Restore it, or start again with --overwrite in place of "
        "--resume."
    )


class Resumable(Protocol):
    inherited: Snapshot = Snapshot()
    """What a learner whose state could not be restored had spent and found. Usually nothing."""

    @property
    def kept(self) -> Schema:
        """The attributes that hold all its progress."""

    @property
    def finished(self) -> bool: ...

    def snapshot(self) -> Snapshot:
        """Give what it has spent and found, apart from what it inherited. Change nothing."""


class Checkpointer:
    """Writes a run's checkpoints, and gives back what the one that it resumes from holds."""

    def __init__(
        self,
        folder: Path,
        identity: Mapping[str, Any],
        labels: Sequence[Label],
        saved: Saved | None,
    ) -> None:
        self._folder, self._identity, self._labels = folder, dict(identity), labels
        self._saved = saved
        self._learners = dict(enumerate(saved.learners)) if saved else {}
        self._owners: list[Resumable] = []
        self._to_recall = dict(saved.jobs) if saved else {}
        self._jobs = dict(self._to_recall)
        self._current: tuple[str, Any] | None = None
        self._known = len(labels)
        self._between_chunks = self._warned = False
        self._learner_kept = time.monotonic()
        self._due = self._learner_kept + SECONDS

    def save_or_restore(self, owner: Resumable, paces: dict[str, Any]) -> None:
        """Keep a learner's state, now and then. In a resumed run, its first call restores it."""
        is_new = owner not in self._owners
        if is_new:
            self._owners.append(owner)
        place = self._owners.index(owner)
        entry, began = self._learners.get(place), time.monotonic()
        if is_new and entry and self._restore(owner, entry, paces):
            return
        if is_new or owner.finished or began > self._learner_kept + LEARNER_SECONDS:
            self._learners[place] = {
                "states": len(self._labels),
                "snapshot": freeze(owner.inherited.followed_by(owner.snapshot())),
                "inherited": freeze(owner.inherited),
                "state": owner.kept.freeze(owner),
                "paces": freeze(paces),
            }
            self._jobs = dict(self._to_recall)
            self._learner_kept = began + 10 * (time.monotonic() - began)

    def _restore(self, owner: Resumable, entry: Mapping[str, Any], paces: dict[str, Any]) -> bool:
        """Give a learner its state, and say so. If that does not fit, it inherits the snapshot."""
        with self._restoring(entry):
            if "state" in entry:
                with contextlib.suppress(Mismatch):
                    vars(owner).update(owner.kept.thaw(entry["state"]))
                    owner.inherited = thaw(entry["inherited"])
                    paces.update(thaw(entry["paces"]))
                    return True
            owner.inherited = thaw(entry["snapshot"])
        self._to_recall.clear()  # They are the rounds of the state that was dropped.
        return False

    def recall(self, name: str) -> Any:
        """Give a job's state, once, if the checkpoint has one that fits. Else it is played anew."""
        if entry := self._to_recall.pop(name, None):
            with self._restoring(entry), contextlib.suppress(Mismatch):
                return thaw(entry["state"])
        return None

    @contextlib.contextmanager
    def watching(self, name: str, state: Any) -> Iterator[None]:
        """Follow a job, whose state changes in place."""
        self._current, self._between_chunks = (name, state), False
        try:
            yield
        except KeyboardInterrupt:
            if not self._between_chunks:
                self._current = None
            if self._between_chunks or (self._jobs and not (self._folder / CHECKPOINT).exists()):
                self._write()
            raise
        finally:
            self._current = None
        self._jobs[name] = {"states": len(self._labels), "state": freeze(state)}

    def start_batch(self) -> None:
        """Note that the job's state is part-way through a chunk."""
        self._between_chunks = False

    def end_chunk(self) -> None:
        """Note the end of a chunk, and write a checkpoint if one is due."""
        self._known, self._between_chunks = len(self._labels), True
        if time.monotonic() >= self._due:
            began = time.monotonic()
            self._write()
            self._due = time.monotonic() + max(SECONDS, 20 * (time.monotonic() - began))

    @contextlib.contextmanager
    def _restoring(self, entry: Mapping[str, Any]) -> Iterator[None]:
        """Give the states the codes that they had, and refuse an entry that does not fit."""
        labels, saved = self._labels, self._saved
        assert saved
        try:
            if isinstance(labels, Catalog):
                for code in range(entry["states"]):
                    mask = None if saved.masks is None else saved.masks[code]
                    if labels.add(tuple(saved.labels[code].tolist()), mask) != code:
                        raise Mismatch("its states were met in another order")
            yield
        except (Mismatch, LookupError, TypeError) as error:
            cause = str(error) if isinstance(error, Mismatch) else describe(error)
            fault = f"does not fit this version of Playout: {cause}"
            raise _unusable(self._folder / CHECKPOINT, fault) from error

    def _write(self) -> None:
        labels, arrays, jobs = self._labels, dict[str, Any](), dict(self._jobs)
        if self._current:
            name, state = self._current
            jobs[name] = {"states": self._known, "state": freeze(state)}
        saved = Saved(
            self._identity,
            [self._learners.get(place) for place in range(max(self._learners, default=-1) + 1)],
            jobs,
            labels.whole_numbers() if isinstance(labels, Catalog) else None,
            labels.masks if isinstance(labels, Catalog) else None,
        )

        def aside(array: Any) -> dict[str, str]:
            arrays[name := str(len(arrays))] = array
            return {"$array": name}

        text = json.dumps({"format": FORMAT, **saved._asdict()}, default=aside)
        record = {"record": np.frombuffer(text.encode(), np.uint8)}  # It comes first, as our mark.
        try:
            with atomic_write(self._folder / CHECKPOINT) as temporary:
                _save_arrays(temporary, record | arrays)
        except OSError as error:
            if not self._warned:
                self._warned = True
                warn(
                    f"Cannot write a checkpoint in {self._folder}: {error.strerror}. The run goes "
                    "on, and any earlier checkpoint is kept."
                )
