"""Action masks, with the meaning that Gymnasium's `Space.sample` gives them."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from playout.core.arrays import Bools
from playout.core.spaces import Space

_EITHER = 2
"""In a mask of MultiBinary, 0 and 1 fix a bit, and this leaves it free."""


def read_mask(mask: Any, actions: Space, *, concatenated: bool = False) -> Bools:
    """Mark the legal actions, in the order of their codes. Raises ValueError.

    The mask has an entry for each action, or the form that Gymnasium has for the space, or the
    dimensions' masks end to end. `concatenated` chooses the last where it is as long as the first.
    """
    if actions.low and actions.form[0] != "int":
        sizes = dimension_sizes(actions)
        try:
            is_flat = isinstance(mask, np.ndarray | list) and all(np.ndim(x) == 0 for x in mask)
            if is_flat and len(mask) == sum(sizes) and (concatenated or len(mask) != actions.size):
                mask = np.split(np.asarray(mask), np.cumsum(sizes)[:-1])
            parts = list(_by_part(mask, actions.form, iter(sizes)))
        except (TypeError, ValueError):
            pass
        else:
            return np.ravel(functools.reduce(np.logical_and.outer, parts))
    try:
        legal = _switches(np.ravel(mask), actions.size)
    except ValueError:
        raise ValueError(f"it is {mask!r:.80}") from None
    if not legal.any():
        raise ValueError("it allows no action")
    return legal


def dimension_sizes(actions: Space) -> list[int]:
    return [high - low + 1 for low, high in zip(actions.low, actions.high, strict=True)]


def concatenated_mask(legal: Bools, actions: Space) -> Bools:
    """From a mask of whole actions, give the dimensions' masks end to end, as sb3-contrib has."""
    grid = np.reshape(legal, dimension_sizes(actions))
    each = (np.moveaxis(grid, axis, 0).reshape(size, -1) for axis, size in enumerate(grid.shape))
    return np.concatenate([values.any(axis=1) for values in each])


def mask_forms(actions: Space) -> str:
    """Say what `read_mask` takes."""
    flat = f"{actions.size} entries of 0 or 1, at least one of them set"
    if len(actions.low) > 1:
        return f"the form that the space's `sample` takes, its parts' masks end to end, or {flat}"
    return flat


def _by_part(mask: Any, form: Sequence[Any], sizes: Iterator[int]) -> Iterator[Bools]:
    """Mark the values that each number of an action may have."""
    match form:
        case ["tuple", forms]:
            for inner, own in zip(forms, _split(mask, len(forms)), strict=True):
                yield from _by_part(own, inner, sizes)
        case ["dict", items]:
            masks = dict.fromkeys(dict(items)) if mask is None else mask
            if not isinstance(masks, Mapping) or masks.keys() != dict(items).keys():
                raise ValueError
            for key, inner in items:
                yield from _by_part(masks[key], inner, sizes)
        case ["array", shape, "int8"] if _is_bits(mask, shape):
            for bit in np.ravel(mask):
                yield _switches([bit in (0, _EITHER), bit in (1, _EITHER)], next(sizes))
        case ["array", [length, *rest], dtype]:
            for own in _split(mask, length):
                yield from _by_part(own, ["array", rest, dtype], sizes)
        case _:
            size = next(sizes)
            allowed = np.ones(size, bool) if mask is None else _switches(mask, size)
            yield allowed if allowed.any() else np.arange(size) == 0


def _split(mask: Any, length: int) -> Sequence[Any]:
    if mask is None:
        return [None] * length
    if not (isinstance(mask, tuple | list) or np.ndim(mask)) or len(mask) != length:
        raise ValueError
    return list(mask)


def _is_bits(mask: Any, shape: Sequence[int]) -> bool:
    if isinstance(mask, tuple | list) and any(np.size(one) != math.prod(shape[1:]) for one in mask):
        return False
    bits = np.asarray(mask)
    if bits.shape != tuple(shape) or bits.dtype.kind not in "iu":
        return False
    return bool(np.isin(bits, (0, 1, _EITHER)).all())


def _switches(mask: Any, size: int) -> Bools:
    entries = np.asarray(mask)
    if entries.shape != (size,) or not ((entries == 0) | (entries == 1)).all():
        raise ValueError
    return entries.astype(bool)
