"""Notes, and the verdict that follows from them."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, ClassVar, Literal, Self, dataclass_transform

Verdict = Literal["ok", "weak", "unanswerable"]
_PREPARING = threading.Lock()

MORE_EPISODES = "Play more episodes (--episodes)."
LEARN_LONGER = "Learn for longer (--episodes)."
CARRY_ON = "Let the run carry on (--resume)."
NAME_RANGE = "State the least and the most that an episode can earn (--return-range)."
SET_LIMIT = (
    "Set a time limit (--horizon) or a discount (--discount), or ask for the long-run reward per "
    "step (--average)."
)
CLOSER_PLAYER = "Get more episodes, in which the actions are more like this policy's."


class Severity(IntEnum):
    ASSUMPTION = auto()
    """What the intervals take for granted."""
    REMARK = auto()
    """Worth knowing, and no reason to distrust the answer."""
    WEAK = auto()
    UNANSWERABLE = auto()


@dataclass_transform(frozen_default=True)
class Note(ABC):
    """One finding. A subclass is a frozen dataclass of its figures, and `str` gives its words.

    The words name an option only in brackets, which a page turns into a command. A finding that can
    spoil the verdict says its cause in one sentence, with no term of the trade.
    """

    is_root: ClassVar[bool] = False
    """Whether other troubles follow from it, so that it is named before them."""
    is_prominent: ClassVar[bool] = False
    """Whether a summary should have it even beside the verdict `ok`."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        # A run makes few kinds of note, and to prepare them all would slow every start.
        with _PREPARING:
            for kind in reversed(cls.__mro__[: cls.__mro__.index(Note)]):
                if "__dataclass_fields__" not in vars(kind):
                    dataclass(frozen=True)(kind)
        return super().__new__(cls)

    @property
    def code(self) -> str:
        """The name that programs know it by: `too_few_episodes` for `TooFewEpisodes`."""
        return re.sub(r"(?<!^)(?=[A-Z])", "_", type(self).__name__).lower()

    @property
    def severity(self) -> Severity:
        return Severity.REMARK

    @property
    def advice(self) -> str:
        """The next thing to do, in one sentence. Any option stands in brackets."""
        return ""

    @property
    def in_full(self) -> str:
        return (
            f"{self} {self.advice}" if self.advice and self.severity >= Severity.WEAK else str(self)
        )

    @abstractmethod
    def __str__(self) -> str: ...


class Assumption(Note):
    @property
    def severity(self) -> Severity:
        return Severity.ASSUMPTION


class Weak(Note):
    @property
    def severity(self) -> Severity:
        return Severity.WEAK


class Unanswerable(Note):
    @property
    def severity(self) -> Severity:
        return Severity.UNANSWERABLE


def verdict(notes: Iterable[Note]) -> Verdict:
    """An answer is as good as its worst note."""
    worst = max((note.severity for note in notes), default=Severity.REMARK)
    if worst == Severity.UNANSWERABLE:
        return "unanswerable"
    return "weak" if worst == Severity.WEAK else "ok"


def cause_of(notes: Iterable[Note]) -> Note | None:
    """Give the note that best explains a verdict which is not `ok`."""
    troubles = [note for note in notes if note.severity >= Severity.WEAK]
    return max(troubles, key=lambda note: (unwrapped(note).is_root, note.severity), default=None)


def unwrapped(note: Note) -> Note:
    return unwrapped(note.note) if isinstance(note, Secondary) else note


def weak_if(condition: bool) -> Severity:
    return Severity.WEAK if condition else Severity.REMARK


class Secondary(Note):
    """A note on one part of an answer, which can weigh on the whole only so much."""

    note: Note
    at_most: Severity = Severity.REMARK
    policy: str | None = None

    @property
    def code(self) -> str:
        return self.note.code

    @property
    def severity(self) -> Severity:
        return min(self.note.severity, self.at_most)

    @property
    def advice(self) -> str:
        return self.note.advice

    def __str__(self) -> str:
        return str(self.note) if self.policy is None else f"{self.policy}: {self.note}"
