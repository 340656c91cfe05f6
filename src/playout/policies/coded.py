"""A policy on state codes, in the form that samplers draw from."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from playout.core.alias import alias_slots
from playout.core.arrays import CELLS_AT_ONCE, Bools, Floats, Ints, one_hot, with_room
from playout.core.catalog import Labelled, legal_actions, masks_of
from playout.core.episodes import Episodes
from playout.core.errors import InputError
from playout.core.labels import Label, spell
from playout.policies.base import Policy
from playout.policies.table import PolicyTable

_ASKING = threading.RLock()


class CodedPolicy:
    """A policy's action probabilities by state code, asked for once in each state.

    `labels` is the source's own list, which grows as it finds states. A state in which the
    policy has no answer keeps a row of zeros, and is an error only when an episode reaches it.
    Where some actions are illegal, a uniform answer stands for a random legal action.
    """

    def __init__(self, labels: Sequence[Label], actions: int, origin: Policy | None = None) -> None:
        """With no `origin` to ask, it acts at random wherever nothing is assigned."""
        self.labels, self.origin = labels, origin
        self.acts = False
        """If so, the source has `origin` act at each step, and the rows here are all zeros."""
        self.version = 0
        """Goes up whenever a state's probabilities are changed."""
        self._asked = 0
        self._noted: list[int] = []
        """The only actions of the states after those, which have no rows yet."""
        self._probabilities = np.zeros((0, actions))
        self._guessed = np.zeros(0, bool)
        self._slots: Ints | None = None
        self._mixed: dict[tuple[int, float], CodedPolicy] = {}

    @classmethod
    def asking(cls, origin: Policy, source: Labelled, *, acts: bool = False) -> "CodedPolicy":
        policy = cls(source.labels, source.action_space.size, origin)
        policy.acts = acts
        return policy

    @classmethod
    def of(cls, probabilities: Floats, labels: Sequence[Label]) -> "CodedPolicy":
        """Use the given rows in the first states, and a random action in any other."""
        policy = cls(labels, probabilities.shape[1])
        policy._probabilities, policy._asked = probabilities, len(probabilities)
        return policy

    @classmethod
    def playing(cls, choices: Ints, labels: Sequence[Label], actions: int) -> "CodedPolicy":
        """Take the given action in each of the first states, and a random one in any other."""
        return cls.of(one_hot(choices, actions), labels)

    def on(self, labels: Sequence[Label]) -> "CodedPolicy":
        """Give a copy for a list of labels that begins with this one's."""
        policy = CodedPolicy(labels, self.shape[1], self.origin)
        policy._probabilities, policy._asked = self.probabilities.copy(), self._asked
        policy.acts = self.acts
        return policy

    def table(self, source: Labelled) -> PolicyTable:
        """Give the policy as a result keeps it."""
        if isinstance(self.origin, PolicyTable):
            return self.origin
        return PolicyTable.of(source, self.probabilities)

    @property
    def name(self) -> str:
        return "" if self.origin is None else self.origin.name

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of states found so far, and of actions."""
        return len(self.labels), self._probabilities.shape[1]

    @property
    def legal(self) -> Bools:
        return legal_actions(self.labels, self._probabilities.shape[1])

    @property
    def probabilities(self) -> Floats:
        self._catch_up()
        return self._probabilities[: self._asked]

    @property
    def guessed(self) -> Bools | None:
        """Marks the states in which the policy only guesses. None if it never does."""
        marks = self._guessed  # Another thread may replace it.
        new = self.origin.guessed(self.labels[len(marks) :]) if self.origin is not None else None
        if new is None:
            return None
        if len(new):
            marks = self._guessed = np.append(marks, new)
        return marks

    @property
    def slots(self) -> Ints:
        """For each state and action, an alias slot: its threshold, own action and alias.

        A last row always gives action 0. Only for a source whose states are all known.
        """
        if self._slots is None:
            states, actions = self.probabilities.shape
            slots = np.zeros((states + 1, actions, 3), np.int64)
            self._slots = _lay_out(slots, slice(states), self.probabilities)
        return self._slots

    @property
    def elsewhere(self) -> Floats | None:
        """The row of every state that is yet to be found, if they will all have the same."""
        if self.acts or masks_of(self.labels) is not None:
            return None
        actions = self.shape[1]
        return np.full(actions, 1 / actions) if self.origin is None else self.origin.everywhere

    def only_action(self, code: int, state: Label) -> int | None:
        """Ask about the state that was just found, without the cost of arrays, if that can be."""
        if self.origin is None or code != self._asked + len(self._noted):
            return None
        if (action := self.origin.only_action(state)) is not None:
            self._noted.append(action)
        return action

    def of_steps(self, batch: Episodes, epsilon: float = 0.0) -> Floats:
        """Give the probability of each step's action, with a chance `epsilon` of a random one."""
        own = self.probabilities[batch.states, batch.actions]
        if not epsilon:
            return np.asarray(own)
        return np.asarray((1 - epsilon) * own + epsilon / self.legal[batch.states].sum(axis=1))

    def exploring(self, codes: int | slice, epsilon: float) -> Floats:
        """Give some states' probabilities, with a chance `epsilon` of a random legal action."""
        own = self.probabilities[codes]
        if not epsilon:
            return np.asarray(own)
        legal = self.legal[codes] & own.any(axis=-1, keepdims=True)
        random = legal / np.maximum(legal.sum(axis=-1, keepdims=True), 1)
        return np.asarray((1 - epsilon) * own + epsilon * random)

    def with_exploration(self, epsilon: float) -> "CodedPolicy":
        """Give `exploring` as a policy. Only for a source whose states are all known."""
        if (mixed := self._mixed.get((self.version, epsilon))) is None:
            mixed = CodedPolicy.of(self.exploring(slice(None), epsilon), self.labels)
            mixed.origin, self._mixed = self.origin, {(self.version, epsilon): mixed}
        return mixed

    def assign(self, codes: Ints | slice, probabilities: Floats) -> None:
        self._catch_up()
        self.version += 1
        self._probabilities[codes] = probabilities
        if self._slots is not None:
            _lay_out(self._slots, codes, probabilities)

    def audit(self, visits: Floats | Ints) -> None:
        """Refuse a policy whose answers change, given the visits to each state."""
        if self.origin is not None:
            self.origin.audit(self.labels, self.probabilities, visits)

    def fault(self, code: int) -> InputError:
        """Say why a state has no probabilities."""
        assert self.origin is not None
        state, legal = self.labels[code], self.legal[code]
        answer = self.origin.answer([state])[0]
        if not answer.any():
            return self.origin.fault(state)
        space = self.origin.action_space
        word: Callable[[Any], str] = space.word if space.listed else str
        return InputError(
            f"in state {spell(state)} the policy takes action {word(np.argmax(answer * ~legal))}, "
            f"which is not legal there. Keep it to the actions "
            f"{', '.join(map(word, np.flatnonzero(legal)[:20]))}"
            f"{'' if space.listed else ', counting from 0'}."
        )

    def _catch_up(self) -> None:
        if self._asked < len(self.labels):
            with _ASKING:
                states, actions = self.shape
                self._probabilities = with_room(self._probabilities, states)
                noted, self._noted = np.array(self._noted, int), []
                self._probabilities[self._asked + np.arange(len(noted)), noted] = 1
                self._asked += len(noted)
                while self._asked < states:
                    end = min(states, self._asked + CELLS_AT_ONCE // actions)
                    self._probabilities[self._asked : end] = self._answer(slice(self._asked, end))
                    self._asked = end

    def _answer(self, codes: slice) -> Floats:
        states, actions = self.labels[codes], self.shape[1]
        if self.acts:
            return np.zeros((len(states), actions))
        masks = masks_of(self.labels)
        legal = None if masks is None else masks[codes]
        if self.origin is None:
            rows = np.full((len(states), actions), 1 / actions)
        else:
            rows = self.origin.answer_among(states, legal)
        if legal is not None:
            illegal = (rows * ~legal).any(axis=1)
            uniform = illegal & (rows.min(axis=1) == rows.max(axis=1))
            rows[illegal] = 0
            rows[uniform] = legal[uniform] / legal[uniform].sum(axis=1, keepdims=True)
        return rows


def _lay_out(slots: Ints, codes: Ints | slice, probabilities: Floats) -> Ints:
    actions = probabilities.shape[1]
    offsets = np.arange(0, probabilities.size + 1, actions)
    thresholds, aliases = alias_slots(offsets, probabilities.ravel())
    slots[codes, :, 0] = thresholds.reshape(-1, actions)
    slots[codes, :, 1] = np.arange(actions)
    slots[codes, :, 2] = aliases.reshape(-1, actions)
    return slots
