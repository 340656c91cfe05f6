"""The errors and warnings that users see."""

import contextlib
import inspect
import itertools
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parents[1]


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""

    def __str__(self) -> str:
        # Messages about a state start in lower case, so that they can also follow its place.
        text = super().__str__()
        return text[0].upper() + text[1:] if text.startswith(("the ", "in ", "action ")) else text


class SimulatorError(InputError):
    """The user's simulator or environment raised. The message carries its own traceback."""

    trace = advice = ""

    @classmethod
    def of(cls, call: str, error: Exception) -> "SimulatorError":
        made = cls(f"the simulator's {call} raised {describe(error)}.")
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not _is_playouts(frame.filename)]
        lines = [*traceback.format_list(theirs), *traceback.format_exception_only(error)]
        made.trace = f"Its traceback (most recent call last):\n{''.join(lines).rstrip()}"
        return made

    def __str__(self) -> str:
        return "\n".join(filter(None, [super().__str__(), self.trace, self.advice]))


class CompiledMismatch(InputError):
    """A compiled simulator did not do what plain Python does, so the run's episodes are void."""


class TooLarge(InputError):
    """The problem has passed a limit on its size. That is no fault of any one episode."""


class Unsaved(InputError):
    """The run is done, and could not be saved. Its answer is in `result`."""

    result: Any


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. After `learn`, `result` has the best policy so far."""

    result: Any = None


class PlayoutWarning(UserWarning):
    """A run goes on in another way than was asked or expected."""


def warn(message: str) -> None:
    """Warn, and point at the user's line that called Playout."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(inspect.currentframe()))
    own = itertools.takewhile(lambda file: _is_playouts(file) or file == contextlib.__file__, files)
    warnings.warn(message, PlayoutWarning, stacklevel=len(list(own)) + 1)


def _is_playouts(filename: str) -> bool:
    return _PACKAGE in Path(filename).parents


def is_interrupt(error: BaseException | None) -> bool:
    """Notice Ctrl-C, even when it struck inside Numba, which turns it into a SystemError."""
    while isinstance(error, SystemError):
        error = error.__cause__
    return isinstance(error, KeyboardInterrupt)


def describe(error: BaseException) -> str:
    """Say in one line what foreign code raised, and where."""
    text = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    frames = traceback.extract_tb(error.__traceback__)
    if not frames or isinstance(error, SyntaxError) or _is_playouts(frames[-1].filename):
        return text
    return f"{text} ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"


def at_step(message: InputError | str, step: int, episode: int | None = None) -> InputError:
    """Place a fault in the run. Both numbers count from 0."""
    error = InputError(message) if isinstance(message, str) else message
    place = f"step {step}" if episode is None else f"step {step} of episode {episode}"
    return within(error, f"At {place}")


@contextlib.contextmanager
def naming(candidate: str) -> Iterator[None]:
    """Say which of many candidates was playing when a fault came, if it has a name."""
    try:
        yield
    except InputError as error:
        if not candidate:
            raise
        raise within(error, f"With {candidate}") from error.__cause__


def within(error: InputError, context: str) -> InputError:
    """Give the same error, with some words before its message."""
    placed = type(error)(f"{context}: {error.args[0]}")
    vars(placed).update(vars(error))
    placed.__cause__ = error.__cause__
    return placed
