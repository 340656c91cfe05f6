"""A policy that was learned from a log, and has an answer in states that the log never showed."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from playout.core.arrays import Bools, Floats, Ints
from playout.core.errors import InputError
from playout.core.label_rows import Categories, LabelRows
from playout.core.labels import Label, plain_name
from playout.core.spaces import Space, numbers_in
from playout.policies.acting import Wave, drawn
from playout.policies.answers import action_codes
from playout.policies.direct import DirectPolicy
from playout.policies.tree import Branch, Leaf

Rule = Callable[[Floats], Floats]
"""A tree or a regression. It gives each row of states a score for each action."""

SHARPNESS, _LEAST_CHANCE = 4, 1e-3
"""A guess takes each action in proportion to this power of its score, plus this least chance."""


@dataclass(frozen=True)
class Stages:
    """The column that tells the stage, its values in rising order, and the stage of each."""

    column: int
    values: list[float]
    stages: list[int]

    def __call__(self, values: Floats) -> Ints:
        places = np.searchsorted(self.values[:-1], values[:, self.column])
        return np.array(self.stages)[places]


@dataclass(frozen=True)
class Rules:
    """A rule for each stage, in the terms of the log that they came from."""

    columns: tuple[str, ...]
    clock: bool
    categories: Categories
    actions: tuple[Label, ...]
    rules: Sequence[Rule]
    stages: Stages | None = None
    guesses: bool = False
    """If so, the scores are a table's choices carried over to other states, and are drawn from."""
    prices: tuple[float, ...] = ()
    """If given, the rules are not of stages. Their scores are added up with these weights."""

    @property
    def are_trees(self) -> bool:
        trees = all(isinstance(one, Leaf | Branch) for one in self.rules)
        return trees and not (self.guesses or self.prices)

    def probabilities(self, values: Floats, legal: Bools | None) -> Floats:
        if self.prices:
            each = [rule(values) for rule in self.rules]
            return near_best(np.tensordot(self.prices, each, 1), legal)
        scores = np.empty((len(values), len(self.actions)))
        stages = np.zeros(len(values)) if self.stages is None else self.stages(values)
        for stage, rule in enumerate(self.rules):
            scores[stages == stage] = rule(values[stages == stage])
        if not self.guesses:
            return best_of(scores, legal)
        # Randomness keeps a bad guess from looping for ever.
        weights = _shares(scores**SHARPNESS) + _LEAST_CHANCE
        return _shares(weights if legal is None else weights * legal)


def best_of(scores: Floats, legal: Bools | None) -> Floats:
    """Give all the probability to the best legal action. Equals share it, whatever their names."""
    scores = scores if legal is None else np.where(legal, scores, -np.inf)
    return _shares((scores == scores.max(axis=1, keepdims=True)) & (scores > -np.inf))


def near_best(scores: Floats, legal: Bools | None) -> Floats:
    """Mix the legal actions within 1 of the best, so that even equal rows can share a budget."""
    scores = scores if legal is None else np.where(legal, scores, -1e300)
    return _shares(np.maximum(scores - scores.max(axis=1, keepdims=True) + 1, 0))


def _shares(weights: Floats | Bools) -> Floats:
    totals = weights.sum(axis=1, keepdims=True)
    return np.asarray(weights / np.where(totals > 0, totals, 1))


@dataclass(frozen=True, eq=False, repr=False)
class FittedPolicy(DirectPolicy):
    rules: Rules

    batched = True

    @classmethod
    def of(cls, rules: Rules, masked: bool) -> "FittedPolicy":
        states = replace(Space.open(rules.columns), clock=rules.clock)
        return cls(states, Space.listing(rules.actions), rules, masked=masked)

    @property
    def content(self) -> tuple[Any, ...]:
        with np.printoptions(threshold=10**9):
            return (repr(self.rules),)

    def __repr__(self) -> str:
        kind = "a tree" if self.rules.are_trees else "fitted"
        return f"<Policy: {kind}, on {', '.join(self.rules.columns)}>"

    def restated(self, states: Space, actions: Space, masked: bool) -> "FittedPolicy":
        """Put it in a source's spaces, or raise if it does not fit them."""
        policy = replace(self, state_space=states, action_space=actions, masked=masked)
        policy.answer([])
        return policy

    def answer(self, states: Sequence[Label]) -> Floats:
        return self.answer_among(states, None)

    def answer_among(self, states: Sequence[Label], legal: Bools | None) -> Floats:
        codes, rows = self._codes, np.zeros((len(states), self.action_space.size))
        known = None if legal is None else legal[:, codes]
        rows[:, codes] = self.rules.probabilities(self._values(states), known)
        if legal is not None:  # Perhaps only actions that the log never named are legal.
            rows = np.where(rows.any(axis=1, keepdims=True), rows, _shares(legal))
        return rows

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        legal = None if wave.masks is None else np.array(wave.masks)
        rows = self.answer_among(list(map(self.parts, observations)), legal)
        return [drawn(row, self.action_space, wave, place) for place, row in enumerate(rows)]

    def _chosen_for(
        self, rows: Sequence[Label], rng: np.random.Generator | None, masks: Sequence[Any]
    ) -> list[Any]:
        if self.masked or any(mask is not None for mask in masks):
            return super()._chosen_for(rows, rng, masks)
        space, sums = self.action_space, self.answer(list(map(self.parts, rows))).cumsum(axis=1)
        codes = (sums[:, :-1] <= (rng or self._rng).random((len(rows), 1))).sum(axis=1)
        actions = [space.as_given(space.rebuild(label)) for label in space.members]
        return [actions[code] for code in codes]

    def _exported(self) -> dict[str, Any]:
        return {"kind": "rules", "keys": self.rules.columns, **asdict(self.rules)}

    def parts(self, observation: Any) -> Label:
        """Flatten an observation. A cell that pandas has as missing becomes None."""
        parts = numbers_in(self._selected(observation))
        return tuple(None if type(part).__name__ == "NAType" else part for part in parts)

    def _values(self, states: Sequence[Label]) -> Floats:
        inputs, categories = self._inputs, self.rules.categories
        if inputs is None:
            return np.zeros((len(states), len(categories)))
        try:
            if isinstance(states, LabelRows):
                names = tuple(states.categories[place] for place in inputs)
                states = LabelRows(states.values[:, inputs], names)
            elif any(len(state) != len(self.state_space.columns) for state in states):
                raise ValueError
            else:
                states = [tuple(state[place] for place in inputs) for state in states]
            return LabelRows.of(states, categories).values
        except (TypeError, ValueError):
            kinds = zip(self.rules.columns, categories, strict=True)
            parts = ", ".join(f"{name} ({'a name' if one else 'a number'})" for name, one in kinds)
            raise InputError(
                f"the policy takes {parts}, and was shown {states[0]!r:.80}."
            ) from None

    @cached_property
    def _inputs(self) -> list[int] | None:
        """Find its columns among the state's, by name or else by place. None if it needs none."""
        rules, states = self.rules, self.state_space
        if rules.stages is None and all(isinstance(one, Leaf) for one in rules.rules):
            return None
        own, theirs = (list(map(plain_name, one.columns)) for one in (rules, states))
        if set(own) <= set(theirs):
            return list(map(theirs.index, own))
        if len(own) == len(theirs) - (states.clock and not rules.clock):
            return list(range(len(own)))
        raise InputError(
            f"The policy asks about {', '.join(rules.columns)}, and this source's states have "
            f"{', '.join(states.columns)}. Give a policy that was made for it."
        )

    @cached_property
    def _codes(self) -> list[int]:
        return action_codes(Space.listing(self.rules.actions), self.action_space)
