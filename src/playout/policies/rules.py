"""A user's rule with parameters, which `tune` turns into many policies."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from playout.core.arrays import Floats
from playout.core.errors import InputError
from playout.core.spaces import Space
from playout.options.parameters import Parameters, values_at
from playout.policies.base import Policy
from playout.policies.functions import batched, is_batched
from playout.policies.models import policy_of
from playout.user_code.loading import name_of


@dataclass(frozen=True, eq=False)
class Rule:
    """A function of the observation and of parameters. A setting is as `values_at` reads it."""

    function: Callable[..., Any]
    parameters: Parameters

    def __post_init__(self) -> None:
        name, names = name_of(self.function), list(self.parameters)
        example = f"{name}(observation, {', '.join(names)})"
        try:
            signature = inspect.signature(self.function)
        except (TypeError, ValueError):
            raise InputError(
                f"`tune` needs a function of the observation and of {', '.join(names)}, as in "
                f"--policy shop.py:rule, not {self.function!r:.60}."
            ) from None
        draws = list(signature.parameters)[1:2] == ["rng"]
        try:
            signature.bind(*[None] * (1 + draws), **dict.fromkeys(names))
        except TypeError as error:
            raise InputError(
                f"The rule is {name}{signature}, and cannot be called as {example}: {error}. Give "
                "each of its parameters a --param or a default. Any `rng` comes second."
            ) from None

    def policy(self, setting: Floats, states: Space, actions: Space) -> Policy:
        values = values_at(self.parameters, setting)
        made = policy_of(with_values(self.function, values), states, actions)
        return replace(made, name=setting_text(values), family=self, vector=setting)


def with_values(function: Any, values: Mapping[str, Any]) -> Any:
    if not values:
        return function
    bound = partial(function, **values)
    return batched(bound) if is_batched(function) else bound


def setting_text(values: Mapping[str, Any]) -> str:
    def text(value: Any) -> str:
        return (
            f"{value:.6g}" if isinstance(value, float) else str(getattr(value, "__name__", value))
        )

    return ", ".join(f"{name}={text(value)}" for name, value in values.items())
