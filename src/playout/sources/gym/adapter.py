"""An adapter that shows an environment's observations as labels, and keeps what lies behind."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from playout.core.arrays import Bools
from playout.core.errors import InputError, within
from playout.core.labels import Label, spell
from playout.core.spaces import Space, numbers_in, with_time
from playout.sources.faults import outside_space
from playout.sources.gym.masks import OfferedMask, mask_method
from playout.sources.gym.wrappers import Env
from playout.sources.stepping import Step, Unlabelled


class EnvAdapter:
    """Bins an environment's observations, adds the clock, and reads its action masks."""

    def __init__(self, env: Env, states: Space, actions: Space, masked: bool) -> None:
        self._env, self._states, self._actions = env, states, actions
        self._masks: dict[Label, bytes] | None = {} if masked else None
        self._given: dict[Label, Hashable] = {}
        """Each state's mask as it was last given, which need not be read again."""
        self._method = mask_method(env) if masked else None
        self.raw: Any = None

    def reset(self, *, seed: int | None) -> tuple[Label, dict[str, Any]]:
        self.raw, info = self._env.reset(seed=seed)
        self._time = 0
        return self._look(info), info

    def step(self, action: Any) -> Step:
        self.raw, reward, terminated, truncated, info = self._env.step(action)
        self._time += 1
        try:
            shown: Any = () if terminated else self._look(info)
        except InputError as error:
            shown = Unlabelled(error)
        return shown, reward, terminated, truncated, info

    def legal(self, label: Label) -> Bools | None:
        return None if self._masks is None else np.frombuffer(self._masks[label], bool)

    def detail(self) -> Label:
        return numbers_in(self.raw)

    def _look(self, info: Any) -> Label:
        observation = self.raw
        if self._states.clock:
            self.raw = with_time(self.raw, self._time)
        try:
            label = self._states.observed(self.raw)
        except ValueError as error:
            raise outside_space(error) from None
        if self._masks is not None:
            offered = OfferedMask.find(self._method, info, observation)
            given = _mask_key(offered.mask)
            if given is None or self._given.get(label) != given:
                try:
                    legal = offered.read(self._actions).tobytes()
                except InputError as error:
                    raise within(error, f"in state {spell(label)}") from None
                if self._masks.setdefault(label, legal) != legal:
                    raise InputError(
                        f"in state {spell(label)} the action mask varies from visit to visit. Put "
                        "what it depends on into the observation."
                    )
                self._given[label] = given
        return label


def _mask_key(mask: Any) -> Hashable:
    """Copy a mask quickly, in a form that can be compared."""
    if isinstance(mask, np.ndarray) and not mask.dtype.hasobject:
        return mask.dtype.char, mask.shape, mask.tobytes()
    if isinstance(mask, Mapping):
        return tuple((key, _mask_key(inner)) for key, inner in mask.items())
    if isinstance(mask, tuple | list):
        return tuple(map(_mask_key, mask))
    return mask if isinstance(mask, int | float | np.generic | None) else object()
