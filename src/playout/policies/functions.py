"""A user's function as a policy.

The function is asked once about each state, and episodes are drawn from its answers. One that
draws its own random action would be frozen at one draw, so it is asked again, and refused if it
changes its mind.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.core.cells import Label, spell
from playout.core.errors import InputError, describe
from playout.core.spaces import Space
from playout.policies.answers import read_answer

_AUDIT_CALLS = 20_000
_AUDIT_CALLS_PER_VISIT = 20
_AUDIT_SECONDS = 1.0


class FunctionRule:
    def __init__(self, function: Callable[[Any], Any], states: Space, actions: Space) -> None:
        self.function, self._states, self._actions = function, states, actions
        self._failures: dict[Label, InputError] = {}

    def __call__(self, state: Label) -> Floats:
        if state in self._failures:
            raise self._failures[state]
        try:
            first = read_answer(self._ask(state), state, self._actions)
            self._confirm(state, self._ask(state), first)
        except InputError as error:
            self._failures[state] = error
            raise
        return first

    def directly(self, observation: Any) -> Floats:
        """Ask about a raw observation, and not about the middle of its bin."""
        state = self._states.observed(observation)
        return read_answer(self._ask(state, observation), state, self._actions)

    def audit(self, labels: Sequence[Label], probabilities: Floats, visits: Floats | Ints) -> None:
        """Ask again about the visited states, most often about those that are visited most."""
        visits = visits * probabilities.any(axis=1)
        if not visits.any():
            return
        shares = (visits / visits.sum() + (visits > 0) / np.count_nonzero(visits)) / 2
        calls = min(_AUDIT_CALLS, _AUDIT_CALLS_PER_VISIT * int(visits.sum()))
        codes = np.random.default_rng(0).choice(len(shares), calls, p=shares).tolist()
        deadline = time.monotonic() + _AUDIT_SECONDS
        plain: dict[int, int] = {}  # Whole-number answers that have passed need no second reading.
        for code in codes:
            answer = self._ask(labels[code])
            if type(answer) is not int or plain.get(code) != answer:
                self._confirm(labels[code], answer, probabilities[code])
                if type(answer) is int:
                    plain[code] = answer
            if time.monotonic() > deadline:
                return

    def _ask(self, state: Label, raw: Any = None) -> Any:
        try:
            return self.function(self._states.rebuild(state) if raw is None else raw)
        except Exception as error:
            raise InputError(
                f"in state {spell(state)} the policy raised {describe(error)}."
            ) from error

    def _confirm(self, state: Label, answer: Any, expected: Floats) -> None:
        if np.abs(read_answer(answer, state, self._actions) - expected).max() > 1e-6:
            raise InputError(
                f"the policy gave different answers for the same state, {spell(state)}. If it "
                "chooses at random, make it return the actions' probabilities (a list, or a "
                "mapping from action to probability), and Playout will do the drawing."
            )
