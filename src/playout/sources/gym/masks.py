"""Finding an environment's action mask, in any of its three usual places."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import Bools
from playout.core.errors import InputError, SimulatorError
from playout.core.masks import dimension_sizes, mask_forms, read_mask
from playout.core.spaces import Space
from playout.policies.acting import is_listed
from playout.sources.gym.wrappers import Env

METHOD, KEY = "action_masks", "action_mask"
_MOST_KNOWN = 1000
_TOO_MANY = "--action-mask needs discrete actions, few enough to list. Leave it out."


class OfferedMask(NamedTuple):
    """A mask as the environment gave it, or None if it gave none."""

    mask: Any
    from_method: bool

    @classmethod
    def find(cls, method: Callable[[], Any] | None, info: Any, observation: Any) -> "OfferedMask":
        if method is None:
            masks = (one.get(KEY) for one in (info, observation) if isinstance(one, Mapping))
            return cls(next((mask for mask in masks if mask is not None), None), False)
        try:
            return cls(method(), True)
        except Exception as error:
            raise SimulatorError.of(METHOD, error) from error

    def read(self, actions: Space) -> Bools:
        """Mark the legal actions or, if those are too many to list, each dimension's values."""
        if not is_listed(actions):
            if actions.discrete and np.shape(self.mask) == (sum(dimension_sizes(actions)),):
                return np.array(self.mask, bool)
            raise InputError(_TOO_MANY)
        try:
            if self.mask is None:
                raise ValueError("there is none")
            return read_mask(self.mask, actions, concatenated=self.from_method)
        except ValueError as error:
            raise InputError(
                f'masking needs info["{KEY}"], observation["{KEY}"] or {METHOD}() to give '
                f"{mask_forms(actions)}, but {error}. Mend it, or leave --action-mask out."
            ) from None

    def first_legal(self, actions: Space) -> Any:
        legal = self.read(actions)
        if is_listed(actions):
            return actions.rebuild(actions.members[legal.argmax()])
        parts = np.split(legal, np.cumsum(dimension_sizes(actions))[:-1])
        return actions.rebuild(tuple(np.add(actions.low, [part.argmax() for part in parts])))


class MaskReader:
    """Reads masks for a policy. With --action-mask they are `required`."""

    def __init__(self, actions: Space, *, required: bool) -> None:
        self._actions, self._required, self._is_listed = actions, required, is_listed(actions)
        self._known: dict[Hashable, Bools] = {}
        """Reading a mask takes longer than many a step, and most environments have few."""

    def __call__(self, offered: OfferedMask, wanted: bool) -> Bools | None:
        """A policy that takes masks has `wanted` any that there are."""
        if not (wanted or self._is_listed):
            raise InputError(_TOO_MANY)
        if offered.mask is None and not self._required:
            return None
        key = _mask_key(offered.mask)
        if (legal := self._known.get(key)) is None:
            if len(self._known) >= _MOST_KNOWN:
                self._known.clear()
            legal = self._known[key] = offered.read(self._actions)
        return legal


def _mask_key(mask: Any) -> Hashable:
    """Copy a mask quickly, in a form that can be compared."""
    if isinstance(mask, np.ndarray) and not mask.dtype.hasobject:
        return mask.dtype.char, mask.shape, mask.tobytes()
    if isinstance(mask, Mapping):
        return tuple((key, _mask_key(inner)) for key, inner in mask.items())
    if isinstance(mask, tuple | list):
        return tuple(map(_mask_key, mask))
    return mask if isinstance(mask, int | float | np.generic | None) else object()


def mask_method(env: Env) -> Callable[[], Any] | None:
    found = env.get_wrapper_attr(METHOD) if env.has_wrapper_attr(METHOD) else None
    return found if callable(found) else None
