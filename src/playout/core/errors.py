"""The one error that users see."""

import traceback
from pathlib import Path


class InputError(ValueError):
    """Bad input. The message names the cause and the mend."""

    def __str__(self) -> str:
        # Messages about a state start in lower case, so that they can also follow its place.
        text = super().__str__()
        return text[0].upper() + text[1:] if text.startswith(("the ", "in ", "action ")) else text


def describe(error: BaseException) -> str:
    """Say in one line what foreign code raised, and where."""
    text = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    frames = traceback.extract_tb(error.__traceback__)
    package = Path(__file__).parents[1]
    if not frames or isinstance(error, SyntaxError) or package in Path(frames[-1].filename).parents:
        return text
    return f"{text} ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"


def at_step(message: InputError | str, step: int, episode: int | None = None) -> InputError:
    """Place a fault in the run. Both numbers count from 0."""
    text = message.args[0] if isinstance(message, InputError) else message
    place = f"step {step}" if episode is None else f"step {step} of episode {episode}"
    placed = InputError(f"At {place}: {text}")
    placed.__cause__ = getattr(message, "__cause__", None)
    return placed
