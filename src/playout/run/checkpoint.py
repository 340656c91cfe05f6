"""Keeping a run's progress in its folder, and carrying on from it.

A run is deterministic, so a checkpoint need not say where in the code it was. It holds a learner's
state at some mark, and the outcome of each job since, the last of them perhaps unfinished. To
resume, the same code runs again from the mark, and its jobs are answered from that journal.
"""

import contextlib
import json
import os
import sys
import time
import zipfile
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from playout.core.catalog import Catalog
from playout.core.cells import Label
from playout.core.errors import InputError, describe
from playout.core.storing import freeze, thaw

FORMAT = 1
CHECKPOINT = "checkpoint.npz"
UNFINISHED = ".playout-checkpoint"

SECONDS = 2.0
"""Between checkpoints, unless writing them would take over a twentieth of the time."""
MARK_SECONDS = 0.25


class Saved(NamedTuple):
    """A checkpoint's content. The mark and each job come with the number of states then known."""

    identity: dict[str, Any]
    mark: Any
    jobs: list[Any]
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
            return Saved(**record)
    except (OSError, EOFError, ValueError, LookupError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The checkpoint {path} is damaged ({describe(error)}). Restore it, or start again "
            "with --overwrite in place of --resume."
        ) from error
    raise InputError(
        f"{path} is in format {version}, and this version of Playout reads format {FORMAT}. "
        "Upgrade Playout."
    )


class Journal:
    def __init__(
        self,
        folder: Path,
        identity: Mapping[str, Any],
        labels: Sequence[Label],
        saved: Saved | None,
    ) -> None:
        self._folder, self._identity, self._labels = folder, dict(identity), labels
        self._saved = saved
        self._mark: Any = saved.mark if saved else None
        self._to_restore = self._mark
        self._to_recall = deque(saved.jobs if saved else ())
        self._jobs: list[Any] = []
        self._current: Any = None
        self._known = len(labels)
        self._settled = self._warned = False
        self._marked = time.monotonic()
        self._due = self._marked + SECONDS

    def mark(self, state: Any) -> Any:
        """Start the journal afresh from this state, now and then. Give a state to restore."""
        if self._to_restore:
            entry, self._to_restore = self._to_restore, None
            return self._restored(entry)
        if not self._to_recall and (began := time.monotonic()) > self._marked + MARK_SECONDS:
            self._mark, self._jobs = self._entry(state), []
            self._marked = began + 10 * (time.monotonic() - began)
        return None

    def recall(self) -> Any:
        """Give the next job's state, if the checkpoint has it."""
        return self._restored(self._to_recall.popleft()) if self._to_recall else None

    @contextlib.contextmanager
    def watching(self, state: Any) -> Iterator[None]:
        """Follow a job, whose state changes in place."""
        self._current, self._settled = state, False
        try:
            yield
        except KeyboardInterrupt:
            self._current = state if self._settled else None
            if self._settled or (self._jobs and not (self._folder / CHECKPOINT).exists()):
                self._write()
            raise
        finally:
            self._current = None
        self._jobs.append(self._entry(state))

    def unsettle(self) -> None:
        """Note that the job's state is part-way through a chunk."""
        self._settled = False

    def tick(self) -> None:
        """Note the end of a chunk, and write a checkpoint if one is due."""
        self._known, self._settled = len(self._labels), True
        if time.monotonic() >= self._due and not self._to_recall:
            began = time.monotonic()
            self._write()
            self._due = time.monotonic() + max(SECONDS, 20 * (time.monotonic() - began))

    def _entry(self, state: Any) -> list[Any]:
        return [len(self._labels), freeze(state)]

    def _restored(self, entry: list[Any]) -> Any:
        labels, saved = self._labels, self._saved
        if isinstance(labels, Catalog) and saved:
            for code in range(len(labels), entry[0]):
                mask = None if saved.masks is None else saved.masks[code]
                labels.add(tuple(saved.labels[code].tolist()), mask)
        return thaw(entry[1])

    def _write(self) -> None:
        labels, arrays = self._labels, dict[str, Any]()
        saved = Saved(
            self._identity,
            self._mark,
            self._jobs + ([[self._known, freeze(self._current)]] if self._current else []),
            np.array(labels, np.int64) if isinstance(labels, Catalog) else None,
            labels.masks if isinstance(labels, Catalog) else None,
        )

        def aside(array: Any) -> dict[str, str]:
            arrays[name := str(len(arrays))] = array
            return {"$array": name}

        text = json.dumps({"format": FORMAT, **saved._asdict()}, default=aside)
        staged = self._folder / UNFINISHED
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with staged.open("wb") as file:
                np.savez(file, record=np.frombuffer(text.encode(), np.uint8), **arrays)
                file.flush()
                os.fsync(file.fileno())
            staged.replace(self._folder / CHECKPOINT)
        except OSError as error:
            with contextlib.suppress(OSError):
                staged.unlink()
            if not self._warned:
                self._warned = True
                print(
                    f"Cannot write a checkpoint in {self._folder}: {error.strerror}. The run goes "
                    "on, and any earlier checkpoint is kept.",
                    file=sys.stderr,
                )
