"""Drawing a lone episode's actions from a policy's table, which asks it once about each state."""

import functools
import itertools
import random
from bisect import bisect
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from playout.core.arrays import Floats
from playout.core.errors import InputError
from playout.core.labels import spell
from playout.core.spaces import WHOLE, Space, flatten
from playout.policies.acting import Wave
from playout.policies.coded import CodedPolicy
from playout.sources.actors import Actor, Code
from playout.sources.base import Play
from playout.sources.rows import Rows

_Choice = tuple[int, int, Sequence[float]]
"""A state's code, and then its only action or else the actions' cumulative probabilities."""


class _Choices:
    """What one policy does, by observation, so that most steps need one look-up."""

    def __init__(self, policy: CodedPolicy, epsilon: float, states: Space, code: Code) -> None:
        self._policy, self._epsilon, self._code = policy, epsilon, code
        self._labels: Any = policy.labels
        self._key: Callable[[Any], Hashable] | None = states.observed if states.edges else None
        """Makes observations hashable. None for as long as they are plain numbers or tuples."""
        self.known: dict[Hashable, _Choice] = {}
        self.is_direct = False
        """Whether an observation that is a key needs nothing more."""
        row, self._first_new = policy.elsewhere, len(policy.labels)
        self._usual = None if row is None else _cumulative((1 - epsilon) * row + epsilon / len(row))
        """What it does in the states from `_first_new` on, if that is the same in all."""

    def at(self, observation: Any, wave: Wave) -> _Choice:
        try:
            choice = self.known.get(self._key(observation) if self._key else observation)
        except (TypeError, ValueError):
            choice = None
        if choice is None:
            state = self._code(observation, wave)
            choice = state, *self._ask(state)
            if not (self._key or _is_plain(observation)):
                self._key = _key_of
            self.known[self._key(observation) if self._key else observation] = choice
            self.is_direct = self._key is None and wave.masks is None
        if wave.masks and wave.masks[0].tobytes() != self._labels.masks[choice[0]].tobytes():
            raise InputError(
                f"in state {spell(self._labels[choice[0]])} the action mask varies from visit to "
                "visit. Put what it depends on into the observation."
            )
        return choice

    def _ask(self, state: int) -> tuple[int, Sequence[float]]:
        policy, labels = self._policy, self._labels
        if self._usual and state >= self._first_new:
            return self._usual
        if not self._epsilon and labels.masks is None:
            only = policy.only_action(state, labels[state])
            if only is not None:
                return only, ()
        if not (probabilities := policy.exploring(state, self._epsilon)).any():
            raise policy.fault(state)
        return _cumulative(probabilities)


ChoicesOf = Callable[[CodedPolicy, int, float], _Choices]


def recent_choices(states: Space, code: Code) -> ChoicesOf:
    """Give what remembers the choices of a source's last few policies, by version and epsilon."""
    return functools.lru_cache(8)(
        lambda policy, _, epsilon: _Choices(policy, epsilon, states, code)
    )


class Drawing(Actor):
    def __init__(
        self, policy: CodedPolicy, how: Play, rows: Rows, choices: ChoicesOf, actions: Space
    ) -> None:
        self._starts, self._paired, self._pairs = how.starts, how.paired, rows.pairs
        self._width, self._stream = actions.size, random.Random(0)
        self._draw = self._stream.random
        if actions.form[0] == "int":
            self._action = [action for (action,) in actions.members].__getitem__
        else:  # It is made anew for each step, as the environment may keep or edit an array.
            self._action = lambda code: actions.rebuild(actions.members[code])
        self._choices = choices(policy, policy.version, how.epsilon)
        if walker := how.starts and how.starts.walker:
            self._on_walk = choices(walker, walker.version, 0.0)

    def begin(self, wave: Wave, reseed: bool) -> None:
        if reseed:
            self._stream.seed(wave.episodes.start << 64 | wave.seed)

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        choices, observation = self._choices, observations[0]
        try:
            choice = choices.known.get(observation) if choices.is_direct else None
        except TypeError:
            choice = None
        state, action, sums = choice or choices.at(observation, wave)
        if self.first_action is not None:
            action, self.first_action = self.first_action, None
        elif sums:
            action = bisect(sums, self._draw())
        elif self._paired:
            self._draw()  # So that each step has the same draw under every policy.
        self._pairs.append(state * self._width + action)
        return (self._action(action),)

    def walk(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any] | None:
        """Act on the way to an exploring start. There, set `first_action` and give nothing."""
        assert self._starts
        state, action, sums = self._on_walk.at(observations[0], wave)
        triggers, drawn = self._starts.triggers, self._draw()
        if state < len(triggers) and drawn < triggers[state][-1]:
            self.first_action = bisect(triggers[state], drawn)
            return None
        return (self._action(bisect(sums, self._draw()) if sums else action),)


def _cumulative(row: Floats) -> tuple[int, Sequence[float]]:
    probabilities = row.tolist()
    if 1.0 in probabilities:
        return probabilities.index(1.0), ()
    sums = list(itertools.accumulate(probabilities))
    return 0, [total / sums[-1] for total in sums]


def _is_plain(observation: Any) -> bool:
    parts = observation if isinstance(observation, tuple) else (observation,)
    return all(map(isinstance, parts, itertools.repeat(WHOLE)))


def _key_of(observation: Any) -> Hashable:
    if isinstance(observation, np.ndarray):
        return tuple(observation.ravel().tolist())
    if isinstance(observation, dict):
        return tuple((name, _key_of(part)) for name, part in observation.items())
    return observation if type(observation) is int else flatten(observation)
