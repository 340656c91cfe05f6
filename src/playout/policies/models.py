"""An object with `predict` as a policy, and telling such models from functions."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from playout.core.errors import InputError
from playout.core.masks import concatenated_mask
from playout.core.spaces import Space
from playout.policies.acting import Wave, actions_from, is_listed, rows_of, stacked
from playout.policies.base import Policy
from playout.policies.functions import (
    BatchedPolicy,
    DrawingPolicy,
    FunctionPolicy,
    called,
    is_batched,
    takes_rng,
)
from playout.policies.stable_baselines import Statistics, Trained
from playout.user_code.digests import fingerprint
from playout.user_code.networks import is_stable_baselines


def policy_of(
    given: Any, states: Space, actions: Space, applied: Statistics | None = None
) -> Policy:
    """Take a function, or an object with `predict`. The source may have `applied` statistics."""
    if is_stable_baselines(given, "BaseAlgorithm"):
        # When it is deterministic, these libraries' `predict` only calls that of the network.
        delegates = given.predict.__module__.startswith(("stable_baselines3.", "sb3_contrib."))
        network = given.policy if delegates else given
        given = Trained.of(network, vars(given), given.get_vec_normalize_env())
    if isinstance(given, Trained):
        return PredictPolicy(states, actions, given.network, _still_to_apply(given, applied))
    if has_predict(given):
        return PredictPolicy(states, actions, given)
    if is_batched(given):
        return BatchedPolicy(states, actions, given)
    return (DrawingPolicy if takes_rng(given) else FunctionPolicy)(states, actions, given)


def _still_to_apply(model: Trained, applied: Statistics | None) -> Statistics | None:
    if applied is None and model.lacks_statistics:
        raise InputError(
            "The model was trained under VecNormalize, and was loaded without its statistics. Give "
            "both files, as model.zip+vecnormalize.pkl. If its observations need no scaling here, "
            "give playout.batched(lambda x: model.predict(x, deterministic=True)[0])."
        )
    if applied and model.statistics and fingerprint(applied) != fingerprint(model.statistics):
        raise InputError(
            "The source's VecNormalize has other statistics than the model's own. Give the "
            "environment without it, and the model's are applied."
        )
    return None if applied else model.statistics


def has_predict(given: Any) -> bool:
    """An object that can also be called is a function, unless `predict` is a network's."""
    predict = getattr(given, "predict", None)
    return callable(predict) and (not callable(given) or "deterministic" in _keywords(predict))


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
        return self.function, self.statistics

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

    def act(self, observations: Sequence[Any], wave: Wave) -> Any:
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
        return actions_from(answers, observations, self.action_space, wave)

    @functools.cached_property
    def _takes(self) -> set[str]:
        # Whatever more a scikit-learn Pipeline is given, it passes on to a step that refuses it.
        return set() if self._is_estimator else _keywords(self.function.predict)

    @property
    def _is_estimator(self) -> bool:
        return hasattr(type(self.function), "get_params")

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
            if is_stable_baselines(self.function, "BasePolicy"):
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
        if not isinstance(rows := stacked(observations), np.ndarray) or rows.dtype == object:
            rows = np.array(list(map(self.state_space.numbers, observations)))
        rows = rows.reshape(len(observations), -1)
        names = list(getattr(self.function, "feature_names_in_", ()))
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
        found = called(self.function.predict, shown, **keywords)
        is_pair = isinstance(found, tuple) and len(found) == 2
        answers, following = found if is_pair else (found, None)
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
