"""One go at a run, and another if a compiled simulator differs or the states prove too many."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from playout.core.errors import CompiledMismatch, TooLarge, warn
from playout.notes.base import Note
from playout.notes.sources import RanAsPlainPython, TooManyForValues
from playout.options.shared import PlayOptions
from playout.results.findings import Findings
from playout.run.checkpoint import Saved
from playout.run.timer import Timer

Outcome = TypeVar("Outcome")
_SAVING = 1.0
"""Of --time, the seconds that are kept for drawing the pictures and writing the folder."""


class TooManyStates(TooLarge):
    """The run can start again, and give values for the policies though not for the states."""


@dataclass(frozen=True)
class Attempt:
    """What a run starts from, besides its options."""

    seed: int
    difference: str | None = None
    """How compiled code differed from Python in an earlier attempt."""
    checkpoint: Saved | None = None
    earlier: Findings | None = None
    """With `--resume` and no checkpoint, the result that the folder holds."""
    by_state: bool = True
    """False once the states have proved too many to have values."""
    timer: Timer | None = None

    @classmethod
    def first(cls, options: PlayOptions) -> "Attempt":
        spare = _SAVING if getattr(options, "out", None) else 0.0
        timer = Timer(options.time, spare) if options.time else None
        return cls(seed_or_drawn(options.seed), timer=timer)

    @property
    def method(self) -> str | None:
        """That of the run which is being carried on."""
        if self.checkpoint:
            return str(self.checkpoint.identity["method"])
        return self.earlier.inputs.get("method", self.earlier.method) if self.earlier else None

    @property
    def notes(self) -> list[Note]:
        notes: list[Note] = [RanAsPlainPython(self.difference)] if self.difference else []
        return notes if self.by_state else [*notes, TooManyForValues()]


def seed_or_drawn(seed: int | None) -> int:
    return secrets.randbits(31) if seed is None else seed


def with_fallback(work: Callable[[Attempt], Outcome], attempt: Attempt, engine: str) -> Outcome:
    try:
        return work(attempt)
    except TooManyStates:
        second = Attempt(attempt.seed, attempt.difference, by_state=False)
    except CompiledMismatch as difference:
        if attempt.difference:
            raise
        if engine == "compiled":
            difference.args = (f"{difference} Use --engine auto for Python's answer.",)
            raise
        warn(f"Starting again in plain Python. {difference}")
        second = Attempt(attempt.seed, str(difference), by_state=attempt.by_state)
    return with_fallback(work, replace(second, timer=attempt.timer), engine)
