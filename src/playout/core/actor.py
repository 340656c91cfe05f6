"""A policy on state codes, in the form that samplers draw from."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from playout.core.alias import alias_slots
from playout.core.arrays import Floats, Ints, one_hot, with_room
from playout.core.cells import Label
from playout.core.episodes import Episodes
from playout.core.errors import InputError

Rule = Callable[[Label], Floats]
"""Gives a state's action probabilities, or raises InputError if it has none."""


def uniform(actions: int) -> Rule:
    probabilities = np.full(actions, 1 / actions)
    return lambda _: probabilities


class Actor:
    """Action probabilities by state code, asked of a rule once for each state.

    `labels` is the source's own list, which grows as it finds states. A state for which the
    rule has no answer keeps a row of zeros, and is an error only when an episode reaches it.
    """

    def __init__(self, rule: Rule, labels: Sequence[Label], actions: int) -> None:
        self._rule = rule
        self.labels = labels
        self._asked = 0
        self.version = 0
        """Goes up whenever a state's probabilities are changed."""
        self._probabilities = np.zeros((0, actions))
        self._slots: Ints | None = None
        self._catch_up()

    @classmethod
    def playing(cls, choices: Ints, labels: Sequence[Label], actions: int) -> "Actor":
        """Take the given action in each of the first states, and a random one in any other."""
        actor = cls(uniform(actions), labels, actions)
        actor.assign(slice(len(choices)), one_hot(choices, actions))
        return actor

    @property
    def probabilities(self) -> Floats:
        self._catch_up()
        return self._probabilities[: self._asked]

    @property
    def slots(self) -> Ints:
        """For each state and action, an alias slot: its threshold, own action and alias.

        Only for a source whose states are all known.
        """
        if self._slots is None:
            slots = np.empty((*self.probabilities.shape, 3), np.int64)
            self._slots = _lay_out(slots, slice(None), self.probabilities)
        return self._slots

    def chances(self, batch: Episodes, epsilon: float = 0.0) -> Floats:
        """Give the probability of each step's action, with a chance `epsilon` of a random one."""
        table = self.probabilities
        own = table[batch.states, batch.actions]
        return np.asarray((1 - epsilon) * own + epsilon / table.shape[1])

    def assign(self, codes: Ints | slice, probabilities: Floats) -> None:
        self._catch_up()
        self.version += 1
        self._probabilities[codes] = probabilities
        if self._slots is not None:
            _lay_out(self._slots, codes, probabilities)

    def complaint(self, code: int) -> InputError:
        """Say why a state has no probabilities."""
        try:
            self._rule(self.labels[code])
        except InputError as error:
            return error
        raise AssertionError("A rule must give the same answer every time.")

    def _catch_up(self) -> None:
        while self._asked < len(self.labels):
            self._probabilities = with_room(self._probabilities, len(self.labels))
            with contextlib.suppress(InputError):
                self._probabilities[self._asked] = self._rule(self.labels[self._asked])
            self._asked += 1


def _lay_out(slots: Ints, codes: Ints | slice, probabilities: Floats) -> Ints:
    actions = probabilities.shape[1]
    offsets = np.arange(0, probabilities.size + 1, actions)
    thresholds, aliases = alias_slots(offsets, probabilities.ravel())
    slots[codes, :, 0] = thresholds.reshape(-1, actions)
    slots[codes, :, 1] = np.arange(actions)
    slots[codes, :, 2] = aliases.reshape(-1, actions)
    return slots
