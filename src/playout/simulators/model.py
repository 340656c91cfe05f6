"""`Model`: a simulation that owns its loop, and calls the policy when it needs a decision."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from playout.core.episodes import LARGEST_REWARD
from playout.core.errors import InputError, SimulatorError


@dataclass(frozen=True, eq=False)
class Model:
    """A source that plays each episode in one call, as SimPy does.

    `run(policy, rng)` calls `policy(observation)` for each decision, and gives the episode's
    return, or `(return, {"name": number, ...})` with further measures. `rng` is a
    `numpy.random.Generator`. Observations and actions may be anything, and pass unchanged.
    """

    run: Callable[..., Any]

    def __post_init__(self) -> None:
        try:
            inspect.signature(self.run).bind("policy", "rng")
        except TypeError:
            raise InputError(
                f"A Model takes a function run(policy, rng), not {self.run!r:.60}."
            ) from None
        except ValueError:  # Compiled functions may have no signature.
            return

    def episode(
        self, policy: Callable[[Any], Any], rng: np.random.Generator
    ) -> tuple[float, dict[str, float]]:
        """Call `run`, and check the return and the measures that it gives."""
        try:
            given = self.run(policy, rng)
        except Exception as error:
            raise SimulatorError.of("run", error) from error
        pair = isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], Mapping)
        total, measures = given if pair else (given, {})
        if not _is_usable(total):
            raise InputError(
                f"the model's run gave {given!r:.80}. It must play a whole episode, and give its "
                f"return or (return, measures). A return is a finite number, at most "
                f"{LARGEST_REWARD:g} in size, and the measures are a dict."
            )
        for name, value in measures.items():
            if not (isinstance(name, str) and _is_usable(value)):
                raise InputError(
                    f"the model's run gave the measure {name!r:.40}: {value!r:.40}. Give each a "
                    "name as text, and a finite number."
                )
        return float(total), {name: float(value) for name, value in measures.items()}


def _is_usable(number: Any) -> bool:
    if not hasattr(number, "__float__") or isinstance(number, str) or np.ndim(number):
        return False
    try:
        return abs(float(number)) <= LARGEST_REWARD
    except (OverflowError, TypeError, ValueError):
        return False
