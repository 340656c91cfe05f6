"""Finding an environment's action mask, in any of its three usual places."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from playout.core.arrays import Bools
from playout.core.errors import InputError, SimulatorError
from playout.core.masks import dimension_sizes, mask_forms, read_mask
from playout.core.spaces import Space
from playout.policies.acting import is_listed
from playout.sources.gym.wrappers import Env

METHOD, KEY = "action_masks", "action_mask"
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

    def for_policy(self, actions: Space, required: bool, wanted: bool) -> Bools | None:
        """With --action-mask it is `required`. A policy that takes masks has `wanted` any."""
        if not (wanted or is_listed(actions)):
            raise InputError(_TOO_MANY)
        return self.read(actions) if required or self.mask is not None else None


def mask_method(env: Env) -> Callable[[], Any] | None:
    found = env.get_wrapper_attr(METHOD) if env.has_wrapper_attr(METHOD) else None
    return found if callable(found) else None
