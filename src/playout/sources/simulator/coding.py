"""From the keys that compiled code gives its states to their codes, and to a policy's rows."""

import weakref
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from playout.core.arrays import Floats, Ints, with_room
from playout.core.catalog import MOST_PAIRS, Catalog, masks_of
from playout.core.hashing import HashTable
from playout.core.label_rows import WholeLabels
from playout.core.spaces import Space
from playout.policies.coded import CodedPolicy
from playout.simulators.acting import Program
from playout.simulators.forms import NO_ACTION
from playout.sources.simulator.kernel import Lookups

_FEW, _ASK_ALL_AT, _QUICK_ANSWER = 1000, 100, 1e-5
"""Once over that many states are found, and one in this many of all, a policy that answers within
so many seconds is asked about all the rest."""


class Coder:
    """A hash table of a catalog's keys. Entries are only added, so threads may keep old lookups."""

    def __init__(self, labels: Catalog, program: Program, states: Space) -> None:
        self._labels, self._program, self._table = labels, program, HashTable()
        self._clock = states.high[-1] + 1 if states.clock else 0
        ranges = [*program.code.forms.ranges, *([range(self._clock)] if states.clock else [])]
        self._lows = np.array([part.start for part in ranges], np.int64)
        self._sizes = np.array([len(part) for part in ranges], np.int64)
        self._strides = np.append(self._sizes[:0:-1].cumprod()[::-1], 1)
        self._own_space, self._size = program.code.forms.space, states.size
        self._sums: weakref.WeakKeyDictionary[CodedPolicy, _Sums] = weakref.WeakKeyDictionary()

    def add(self, key: int) -> None:
        """Add one new state, with its legal actions."""
        (label,), simulator = WholeLabels(self._rows(np.array([key]))), self._program.simulator
        legal = simulator.legal and simulator.mask(self._own_space.rebuild(label))
        self._labels.add(label, legal)

    def codes(self, keys: Ints) -> Ints:
        """Give each key's code. New ones join the catalog in order, so it must have no masks."""
        known = len(self._caught_up())
        codes = self._table.add(keys)
        self._labels.extend(self._rows(self._table.keys[known:]))
        return codes

    def lookups(self, policy: CodedPolicy, epsilon: float) -> Lookups:
        """Bring all that the loop looks up for a policy up to date."""
        known = self._caught_up().entries
        if self._program.policy:
            return Lookups(True, known, self._clock)
        sums = self._sums.get(policy)
        if sums is None or sums.made_for != (policy.version, epsilon):
            sums = self._sums[policy] = _Sums(policy, epsilon)
        if sums.may_ask_ahead and known.size > max(_FEW, self._size / _ASK_ALL_AT):
            sums.may_ask_ahead = False
            if self._size * policy.shape[1] <= MOST_PAIRS:
                sums.by_key = self._asked_ahead(policy, epsilon)
        sums.by_code, sums.only = (with_room(one, known.size) for one in (sums.by_code, sums.only))
        new, sums.known = slice(sums.known, known.size), known.size
        sums.by_code[new] = _cumulative(rows := policy.exploring(new, epsilon))
        sums.only[new] = np.where(rows.max(axis=1) == 1, rows.argmax(axis=1), NO_ACTION)
        return Lookups(True, known, self._clock, sums.only, sums.by_code, sums.by_key)

    def _caught_up(self) -> HashTable:
        if len(self._table) < len(self._labels):
            rows = self._labels.whole_numbers()[len(self._table) :]
            self._table.add((rows - self._lows) @ self._strides)
        return self._table

    def _rows(self, keys: Ints) -> NDArray[np.int64]:
        """Give each key's label."""
        return np.asarray(keys[:, None] // self._strides % self._sizes + self._lows)

    def _asked_ahead(self, policy: CodedPolicy, epsilon: float) -> Floats:
        """Ask about every state that the shape allows, if that is quicker than stopping for each.

        Either way the episodes are the same, so the clock may decide.
        """
        size, actions = self._size, policy.shape[1]
        for keys in np.arange(0, size, size // _FEW), np.arange(size):
            began, states = perf_counter(), WholeLabels(self._rows(keys))
            rows = CodedPolicy(states, actions, policy.origin).exploring(slice(None), epsilon)
            if len(keys) < size and perf_counter() - began > _QUICK_ANSWER * len(keys):
                return rows[:0]
        return _cumulative(rows)


class _Sums:
    """A policy's cumulative probabilities, for the `known` states and perhaps for all others."""

    def __init__(self, policy: CodedPolicy, epsilon: float) -> None:
        self.made_for, self.known = (policy.version, epsilon), 0
        self.only: Any = np.zeros(0, np.int64)
        self.by_code = self.by_key = np.zeros((0, policy.shape[1]))
        if (row := policy.elsewhere) is not None:
            self.by_key = _cumulative((1 - epsilon) * row[None] + epsilon / len(row))
        self.may_ask_ahead = row is None and masks_of(policy.labels) is None


def _cumulative(probabilities: Floats) -> Floats:
    sums = probabilities.cumsum(axis=1)
    return np.asarray(sums / np.maximum(sums[:, -1:], 1e-300))
