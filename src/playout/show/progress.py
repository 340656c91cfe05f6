"""A progress bar that appears only in a terminal, and only once a run has proved long."""

import sys
import time
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE_SECONDS = 0.7


class ProgressBar:
    def __init__(self, wanted: bool) -> None:
        self._wanted = wanted and sys.stderr is not None and sys.stderr.isatty()
        self._due = time.monotonic() + _PATIENCE_SECONDS
        self._bar: Progress | None = None
        self._stage, self._done, self._total = "", 0, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def stage(self, name: str, episodes: int) -> None:
        self._stage, self._done, self._total = name, 0, episodes
        if self._bar:
            self._bar.reset(self._bar.task_ids[0], total=episodes, description=name)

    def advance(self, episodes: int) -> None:
        self._done += episodes
        if self._wanted and time.monotonic() >= self._due:
            self._due = time.monotonic() + 0.1
            self._bar = self._bar or self._start()
            self._bar.update(self._bar.task_ids[0], completed=self._done)

    def _start(self) -> "Progress":
        from rich import progress
        from rich.console import Console

        bar = progress.Progress(
            "{task.description}",
            progress.BarColumn(),
            "{task.completed:,} of {task.total:,} episodes",
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        bar.add_task(self._stage, total=self._total, completed=self._done)
        bar.start()
        return bar
