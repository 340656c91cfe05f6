"""A user's function as a policy.

Where states and actions are discrete, `f(observation)` is asked once about each state, and episodes
are drawn from its answers. One that draws its own random action would be frozen at one draw, so it
is asked again, and refused if it changes its mind. `f(observation, rng)` is called at every step.
A `batched` function is asked about many observations at once.
"""

import copy
import functools
import inspect
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from playout.core.arrays import Floats, Ints
from playout.core.errors import InputError, describe
from playout.core.label_rows import labels_at
from playout.core.labels import Label, spell
from playout.core.spaces import numbers_in
from playout.policies.acting import Wave, action_from, actions_from, rows_of, stacked
from playout.policies.answers import read_answer
from playout.policies.base import Policy

_MARK = "takes_a_batch"
_PLAIN = (int, float, str, bool, np.int64)
_AUDIT_CALLS = 20_000
_AUDIT_CALLS_PER_VISIT = 20
_AUDIT_SECONDS = 1.0


@dataclass(frozen=True, eq=False)
class UserPolicy(Policy):
    function: Any
    """The user's function, or their model."""
    _faults: dict[Label, InputError] = field(default_factory=dict, init=False)

    reads_observations = True

    @property
    def content(self) -> tuple[Any, ...]:
        return (self.function,)

    def fault(self, state: Label) -> InputError:
        return self._faults[state]


@dataclass(frozen=True, eq=False)
class FunctionPolicy(UserPolicy):
    _codes: dict[Any, int] = field(default_factory=dict, init=False)
    """The action that each plain answer so far stands for. Most answers are one of a few."""

    def answer(self, states: Sequence[Label]) -> Floats:
        rows = np.zeros((len(states), self.action_space.size))
        for place, state in enumerate(states):
            entry = self._entry(state)
            if type(entry) is int:
                rows[place, entry] = 1
            elif entry is not None:
                rows[place] = entry
        return rows

    def only_action(self, state: Label) -> int | None:
        entry = self._entry(state) if self._codes else None
        return entry if type(entry) is int else None

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        if len(observations) > 1 and wave.episodes.start <= len(wave.episodes):  # The first waves.
            self._refuse_memory(observations)
        return [
            action_from(called(self.function, seen), seen, self.action_space, wave, row)
            for row, seen in enumerate(observations)
        ]

    def audit(self, states: Sequence[Label], answers: Floats, visits: Floats | Ints) -> None:
        """Ask again about the visited states, most often about those that are visited most."""
        visits = visits * answers.any(axis=1)
        if not visits.any():
            return
        shares = (visits / visits.sum() + (visits > 0) / np.count_nonzero(visits)) / 2
        calls = min(_AUDIT_CALLS, _AUDIT_CALLS_PER_VISIT * int(visits.sum()))
        codes = np.random.default_rng(0).choice(len(shares), calls, p=shares)
        deadline = time.monotonic() + _AUDIT_SECONDS
        distinct = np.unique(codes)
        labels = dict(zip(distinct.tolist(), labels_at(states, distinct), strict=True))
        passed = set()  # An answer that has matched a row needs no second reading.
        for code in codes.tolist():
            answer = self._ask(labels[code])
            answer = answer.tolist() if hasattr(answer, "tolist") else answer
            if (pair := (repr(answer), answers[code].tobytes())) not in passed:
                self._confirm(labels[code], answer, answers[code])
                passed.add(pair)
            if time.monotonic() > deadline:
                return

    def _refuse_memory(self, observations: Sequence[Any]) -> None:
        """Where episodes take turns, what it kept from one would steer the next."""
        first, _, again = (
            numbers_in(called(self.function, copy.deepcopy(observations[row]))) for row in (0, 1, 0)
        )
        if repr(first) != repr(again):
            raise InputError(
                "the policy gave different answers for the same observation, and here it serves "
                "several episodes in turn. If it remembers its episode, give a single "
                "environment. If it chooses at random, draw from a second argument, `rng`."
            )

    def _entry(self, state: Label) -> int | Floats | None:
        """Ask twice, and give an action's code or the probabilities. None if there is a fault."""
        if self._faults and state in self._faults:
            return None
        try:
            answer = self._ask(state)
            if type(answer) not in _PLAIN:
                row = read_answer(answer, state, self.action_space)
                self._confirm(state, self._ask(state), row)
                return row
            again = self._ask(state)
            if answer not in self._codes or type(again) not in _PLAIN or again != answer:
                row = read_answer(answer, state, self.action_space)
                self._confirm(state, again, row)
                self._codes[answer] = int(row.argmax())
        except InputError as error:
            self._faults[state] = error
            return None
        return self._codes[answer]

    def _ask(self, state: Label) -> Any:
        try:
            return self.function(self.state_space.rebuild(state))
        except Exception as error:
            raise InputError(
                f"in state {spell(state)} the policy raised {describe(error)}."
            ) from error

    def _confirm(self, state: Label, answer: Any, expected: Floats) -> None:
        if np.abs(read_answer(answer, state, self.action_space) - expected).max() > 1e-6:
            raise InputError(
                f"the policy gave different answers for the same state, {spell(state)}. If it "
                "chooses at random, make it return the actions' probabilities (a list, or a "
                "mapping from action to probability), or draw from a second argument, `rng`."
            )


class DrawingPolicy(UserPolicy):
    draws, tabular = True, False

    def answer(self, states: Sequence[Label]) -> Floats:
        raise InputError(
            f"The policy {self.name} draws its own actions, and this needs their probabilities. "
            "Give a function of the state alone that returns them."
        )

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        space = self.action_space
        return [
            action_from(called(self.function, seen, wave.rng(row)), seen, space, wave, row)
            for row, seen in enumerate(observations)
        ]


class BatchedPolicy(UserPolicy):
    batched = True

    def answer(self, states: Sequence[Label]) -> Floats:
        observations = [self.state_space.rebuild(state) for state in states]
        first, again = rows = np.zeros((2, len(states), self.action_space.size))
        for table in rows:
            answers = rows_of(self._ask(observations), len(states))
            for row, state, answer in zip(table, states, answers, strict=True):
                try:
                    row[:] = read_answer(answer, state, self.action_space)
                except InputError as error:
                    self._faults[state] = error
        if np.abs(first - again).max() > 1e-6:
            raise InputError(
                f"The policy {self.name} gave different answers for the same states. If it chooses "
                "at random, make it return the actions' probabilities."
            )
        return np.array(first)

    def act(self, observations: Sequence[Any], wave: Wave) -> Any:
        return actions_from(self._ask(observations), observations, self.action_space, wave)

    def _ask(self, observations: Sequence[Any]) -> Any:
        return called(self.function, stacked(observations))


def batched(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a policy as taking an array of observations, and giving an action for each.

    It is then given many episodes' observations at once, so it must keep nothing between calls.
    """

    @functools.wraps(function)
    def marked(observations: Any, **parameters: Any) -> Any:
        return function(observations, **parameters)

    setattr(marked, _MARK, True)
    return marked


def is_batched(given: Any) -> bool:
    return getattr(given, _MARK, False) is True


def takes_rng(function: Callable[..., Any]) -> bool:
    """Say whether a function has a second argument that it needs, or that is called `rng`."""
    try:
        _, second, *_ = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # It has no signature, or fewer arguments.
        return False
    by_position = second.kind in (second.POSITIONAL_ONLY, second.POSITIONAL_OR_KEYWORD)
    return by_position and (second.default is second.empty or second.name == "rng")


def called(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call a user's policy, and make its failure an input error."""
    try:
        return function(*arguments, **keywords)
    except Exception as error:
        raise InputError(f"the policy raised {describe(error)}.") from error
