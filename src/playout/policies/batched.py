"""Policies that answer many observations in one call: `batched(f)`, and objects with `predict`."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from playout.core.arrays import Floats
from playout.core.errors import InputError
from playout.core.labels import Label
from playout.core.masks import concatenated_mask
from playout.core.spaces import numbers_in
from playout.policies.acting import Wave, actions_from, is_listed, rows_of, stacked
from playout.policies.answers import read_answer
from playout.policies.base import Policy
from playout.policies.functions import called
from playout.policies.stable_baselines import Statistics
from playout.user_code.networks import is_stable_baselines

_MARK = "takes_a_batch"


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


def has_predict(given: Any) -> bool:
    """An object that can also be called is a function, unless `predict` is a network's."""
    predict = getattr(given, "predict", None)
    return callable(predict) and (not callable(given) or "deterministic" in _keywords(predict))


@dataclass(frozen=True, eq=False)
class BatchedPolicy(Policy):
    model: Any
    """The user's function, or for a `PredictPolicy` the object."""
    _faults: dict[Label, InputError] = field(default_factory=dict, init=False)

    reads_observations = batched = True

    @property
    def content(self) -> tuple[Any, ...]:
        return (self.model,)

    def answer(self, states: Sequence[Label]) -> Floats:
        observations = [self.state_space.rebuild(state) for state in states]
        first, again = (self._rows(states, self._ask(observations)) for _ in range(2))
        if np.abs(first - again).max() > 1e-6:
            raise InputError(
                f"The policy {self.name} gave different answers for the same states. If it chooses "
                "at random, make it return the actions' probabilities."
            )
        return first

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        actions: Sequence[Any] = actions_from(
            self._ask(observations), observations, self.action_space, wave
        )
        return actions

    def fault(self, state: Label) -> InputError:
        return self._faults[state]

    def _ask(self, observations: Sequence[Any]) -> Any:
        return called(self.model, stacked(observations))

    def _rows(self, states: Sequence[Label], answers: Any) -> Floats:
        rows = np.zeros((len(states), self.action_space.size))
        for row, state, answer in zip(rows, states, rows_of(answers, len(states)), strict=True):
            try:
                row[:] = read_answer(answer, state, self.action_space)
            except InputError as error:
                self._faults[state] = error
        return rows


@dataclass(frozen=True, eq=False)
class PredictPolicy(BatchedPolicy):
    """`predict(observations, deterministic=True)` gives `(actions, state)`, as SB3's models do.

    A state other than None makes it recurrent. The state has a place for each episode of a wave,
    so those that have ended keep theirs, and are shown their last observation again.
    """

    statistics: Statistics | None = None
    """Those with which the model's observations were scaled in training."""

    @property
    def content(self) -> tuple[Any, ...]:
        return self.model, self.statistics

    @property
    def takes_masks(self) -> bool:
        return "action_masks" in self._takes

    @functools.cached_property
    def tabular(self) -> bool:
        if self.state_space.edges or self.takes_masks:
            return False
        try:
            return self._predict([self.state_space.rebuild(self.state_space.low)])[1] is None
        except InputError:  # That state may be impossible. Playing is right for any policy.
            return False

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        shown, state = observations, None
        if wave.memory:
            latest, state = wave.memory
            for position, observation in zip(wave.running, observations, strict=True):
                latest[position] = observation
            shown = latest
        answers, following = self._predict(shown, state, self._masks(wave, len(shown)))
        if following is not None:
            wave.memory = list(shown), following
        if len(shown) > len(observations):
            rows = rows_of(answers, len(shown))
            answers = [rows[position] for position in wave.running]
        actions: Sequence[Any] = actions_from(answers, observations, self.action_space, wave)
        return actions

    @functools.cached_property
    def _takes(self) -> set[str]:
        # Whatever more a scikit-learn Pipeline is given, it passes on to a step that refuses it.
        return set() if self._is_estimator else _keywords(self.model.predict)

    @property
    def _is_estimator(self) -> bool:
        return hasattr(type(self.model), "get_params")

    def _ask(self, observations: Sequence[Any]) -> Any:
        answers, state = self._predict(observations)
        if state is not None:
            raise InputError(
                f"The policy {self.name} is recurrent, and this needs one that depends on the "
                "state alone. Use `evaluate` or `compare` on a simulator."
            )
        return answers

    def _masks(self, wave: Wave, count: int) -> Any:
        if wave.masks is not None and wave.masks[0] is None:
            wave.masks = None
            if is_stable_baselines(self.model, "BasePolicy"):
                raise InputError(
                    "the model takes action masks, and the environment gives none. Wrap it as in "
                    "training, as with sb3_contrib's ActionMasker."
                )
        if wave.masks is None or not self.takes_masks:
            return None
        given, actions = wave.masks, self.action_space
        if is_listed(actions) and len(actions.low) > 1:
            given = [concatenated_mask(legal, actions) for legal in given]
        masks = np.ones((count, len(given[0])), bool)
        masks[wave.running if count > len(wave.running) else slice(None)] = given
        return masks

    def _table(self, observations: Sequence[Any]) -> Any:
        """Give scikit-learn a row for each observation, with the columns that it was fitted on."""
        if not isinstance(rows := stacked(observations), np.ndarray):
            rows = np.array(list(map(numbers_in, observations)))
        rows = rows.reshape(len(observations), -1)
        names = list(getattr(self.model, "feature_names_in_", ()))
        if not names:
            return rows
        import pandas as pd

        columns = list(self.state_space.columns)
        by_name = set(names) <= set(columns)
        return called(pd.DataFrame, rows, columns=columns if by_name else names)[names]

    def _predict(
        self, observations: Sequence[Any], state: Any = None, masks: Any = None
    ) -> tuple[Any, Any]:
        offered = {
            "deterministic": True,
            "state": state,
            "episode_start": np.full(len(observations), state is None),
            "action_masks": masks,
        }
        keywords = {name: value for name, value in offered.items() if name in self._takes}
        shown = self._table(observations) if self._is_estimator else stacked(observations)
        if self.statistics:
            shown = called(self.statistics.apply, shown)
        found = called(self.model.predict, shown, **keywords)
        answers, following = (
            found if isinstance(found, tuple) and len(found) == 2 else (found, None)
        )
        if following is not None and "state" not in self._takes:
            raise InputError(
                "the policy's `predict` gives a state, and has no argument `state` to take it "
                "back. Add one, or return None in its place."
            )
        return answers, following


def _keywords(function: Callable[..., Any]) -> set[str]:
    """Name a function's arguments. One with `**keywords` takes those of Stable-Baselines3."""
    try:
        listed = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return {"deterministic"}
    names = {one.name for one in listed}
    if any(one.kind is one.VAR_KEYWORD for one in listed):
        names |= {"deterministic", "state", "episode_start"}
    return names
