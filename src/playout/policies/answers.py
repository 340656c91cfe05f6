"""Reading one state's entry in a policy: an action, or the actions' probabilities."""

import contextlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from playout.core.arrays import Floats
from playout.core.errors import InputError
from playout.core.labels import Label, spell
from playout.core.spaces import Space
from playout.policies.spellings import Spellings

ROUNDING = 0.002
"""How far probabilities may miss 1, so that 0.333 three times passes."""


def action_code(action: Any, actions: Space) -> int:
    """Give an action's code, in any spelling that is clear. Raises ValueError."""
    try:
        return actions.code(action)
    except ValueError:
        if not actions.listed:
            raise
        return actions.code(_spellings(actions.listed).match(action))


_spellings = lru_cache(4)(Spellings)


def action_codes(own: Space, actions: Space) -> list[int]:
    """Find each of a policy's own actions among a source's. A log may have shown only some."""
    with contextlib.suppress(ValueError, TypeError):
        if not (own.low and actions.low) or own.members == actions.members:
            return [action_code(one[0] if len(one) == 1 else one, actions) for one in own.members]
    raise InputError(
        f"The policy has the actions {own}, and this source has {actions}. Give a policy that was "
        "made for it."
    )


def read_answer(answer: Any, state: Label, actions: Space) -> Floats:
    """Give the action probabilities that a function's answer, or a table's entry, stands for."""
    if hasattr(answer, "tolist"):
        answer = answer.tolist()
    probabilities = np.zeros(actions.size)
    listed = isinstance(answer, list | tuple) and len(answer) == actions.size
    if not listed or actions.size == 1:
        with contextlib.suppress(ValueError):
            if not isinstance(answer, Mapping) or actions.form[0] == "dict":
                probabilities[action_code(actions.as_meant(answer), actions)] = 1
                return probabilities
    try:
        if listed:
            probabilities[:] = [float(probability) for probability in answer]
        else:
            for action, probability in answer.items():
                probabilities[action_code(actions.as_meant(action), actions)] += float(probability)
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            f"in state {spell(state)} the policy gave {answer!r:.80}. Give an action from "
            f"{actions.enum.__name__ if actions.enum else actions}, or the probabilities of all "
            f"{actions.size} actions."
        ) from None
    return normalized(probabilities, state)


def normalized(probabilities: Floats, state: Label) -> Floats:
    """Check that they are probabilities, and remove any rounding from their sum."""
    total = probabilities.sum()
    if not probabilities.min() >= 0:
        raise InputError(
            f"in state {spell(state)} the policy gives the probability {probabilities.min():g}. "
            "Probabilities must be at least 0 and sum to 1."
        )
    if not abs(total - 1) <= ROUNDING * (1 + 1e-9):
        raise InputError(
            f"in state {spell(state)} the policy's probabilities sum to {total:.6g}. "
            "Make them sum to 1."
        )
    return probabilities if abs(total - 1) < 1e-12 else np.asarray(probabilities / total)
