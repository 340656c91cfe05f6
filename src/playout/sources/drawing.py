"""Drawing a lone episode's actions from a policy's table, which asks it once about each state."""

import functools
import itertools
import random
from bisect import bisect
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from playout.core.arrays import Floats
from playout.core.catalog import masks_of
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


class Choices:
    """What a source's recent policies do, by observation, so that most steps need one look-up."""

    def __init__(self, states: Space, code: Code) -> None:
        self._code = code
        self._key: Callable[[Any], Hashable] | None = states.observed if states.edges else None
        """Makes observations hashable. None for as long as they are plain numbers or tuples."""
        self._known = functools.lru_cache(8)(lambda *name: dict[Hashable, _Choice]())

    def of(self, policy: CodedPolicy, epsilon: float) -> Callable[[Any, Wave], _Choice]:
        known = self._known(policy, policy.version, epsilon)
        row, first_new = policy.elsewhere, len(policy.labels)
        usual = None if row is None else _cumulative((1 - epsilon) * row + epsilon / len(row))

        def choose(observation: Any, wave: Wave) -> _Choice:
            try:
                choice = known.get(self._key(observation) if self._key else observation)
            except (TypeError, ValueError):
                choice = None
            if choice is None:
                state = self._code(observation, wave)
                if usual and state >= first_new:
                    choice = state, *usual
                else:
                    choice = state, *_asked(policy, state, epsilon)
                if not (self._key or _is_plain(observation)):
                    self._key = _key_of
                known[self._key(observation) if self._key else observation] = choice
            if wave.masks is not None:
                _check_mask(policy, choice[0], wave.masks[0])
            return choice

        return choose


class Drawing(Actor):
    def __init__(
        self, policy: CodedPolicy, how: Play, rows: Rows, choices: Choices, actions: Space
    ) -> None:
        self._starts, self._paired, self._pairs = how.starts, how.paired, rows.pairs
        self._width, self._stream = actions.size, random.Random(0)
        if actions.form[0] == "int":
            self._action = [action for (action,) in actions.members].__getitem__
        else:  # It is made anew for each step, as the environment may keep or edit an array.
            self._action = lambda code: actions.rebuild(actions.members[code])
        if how.starts and how.starts.walk:
            self._choose_on_walk = choices.of(how.starts.walker or policy, how.epsilon)
            self._choose = choices.of(policy, 0.0)
        else:
            self._choose = choices.of(policy, how.epsilon)

    def begin(self, wave: Wave, reseed: bool) -> None:
        self._unstarted = 1.0
        if reseed:
            self._stream.seed(wave.episodes.start << 64 | wave.seed)

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        state, action, sums = self._choose(observations[0], wave)
        if self.first_action is not None:
            action, self.first_action = self.first_action, None
        elif sums:
            action = bisect(sums, self._stream.random())
        elif self._paired:
            self._stream.random()  # So that each step has the same draw under every policy.
        self._pairs.append(state * self._width + action)
        return (self._action(action),)

    def walk(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any] | None:
        """Act on the way to an exploring start. There, set `first_action` and give nothing."""
        assert self._starts
        state, action, sums = self._choose_on_walk(observations[0], wave)
        triggers, left = self._starts.triggers, max(self._unstarted, self._starts.least_left)
        drawn = self._stream.random() * left
        if state < len(triggers):
            if drawn < triggers[state][-1]:
                self.first_action = bisect(triggers[state], drawn)
                return None
            self._unstarted *= 1 - triggers[state][-1] / left
        return (self._action(bisect(sums, self._stream.random()) if sums else action),)


def _asked(policy: CodedPolicy, state: int, epsilon: float) -> tuple[int, Sequence[float]]:
    if not epsilon and masks_of(policy.labels) is None:
        only = policy.only_action(state, policy.labels[state])
        if only is not None:
            return only, ()
    if not (probabilities := policy.exploring(state, epsilon)).any():
        raise policy.fault(state)
    return _cumulative(probabilities)


def _cumulative(row: Floats) -> tuple[int, Sequence[float]]:
    probabilities = row.tolist()
    if 1.0 in probabilities:
        return probabilities.index(1.0), ()
    sums = list(itertools.accumulate(probabilities))
    return 0, [total / sums[-1] for total in sums]


def _check_mask(policy: CodedPolicy, state: int, mask: Any) -> None:
    if policy.legal[state].tobytes() != mask.tobytes():
        raise InputError(
            f"in state {spell(policy.labels[state])} the action mask varies from visit to visit. "
            "Put what it depends on into the observation."
        )


def _is_plain(observation: Any) -> bool:
    parts = observation if isinstance(observation, tuple) else (observation,)
    return all(map(isinstance, parts, itertools.repeat(WHOLE)))


def _key_of(observation: Any) -> Hashable:
    if isinstance(observation, np.ndarray):
        return tuple(observation.ravel().tolist())
    if isinstance(observation, dict):
        return tuple((name, _key_of(part)) for name, part in observation.items())
    return observation if type(observation) is int else flatten(observation)
