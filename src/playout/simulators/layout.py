"""A simulator's state as a row of 8-byte words."""

import struct
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from playout.core.arrays import Ints

_WIDENING = "bif"


@dataclass(frozen=True)
class Layout:
    kinds: str
    """For each part: `b` true or false, `i` a whole number, `f` a float."""
    container: Any
    """`tuple`, a named tuple's class, or None for a bare number."""

    @classmethod
    def of(cls, state: Any) -> "Layout":
        parts = state if isinstance(state, tuple) else (state,)
        kinds = "".join(map(_kind, parts))
        return cls(kinds, type(state) if isinstance(state, tuple) else None)

    def widened(self, kinds: str) -> "Layout":
        pairs = zip(self.kinds, kinds, strict=True)
        return replace(self, kinds="".join(max(pair, key=_WIDENING.index) for pair in pairs))

    def build(self, parts: Any) -> Any:
        if self.container is None:
            return parts[0]
        return self.container(*parts) if hasattr(self.container, "_fields") else tuple(parts)

    def unpack(self, words: Ints) -> Any:
        """Read a state that compiled code wrote."""
        views = {"b": words != 0, "i": words, "f": words.view(np.float64)}
        return self.build([views[kind][part].item() for part, kind in enumerate(self.kinds)])

    def pack_loosely(self, state: Any) -> list[int]:
        """Write a state with each part's kind beside it, since plain Python may vary them."""
        words = []
        for part in state if isinstance(state, tuple) else (state,):
            kind = _kind(part)
            bits = struct.unpack("q", struct.pack("d", part))[0] if kind == "f" else int(part)
            words += [_WIDENING.index(kind), bits]
        return words

    def unpack_loosely(self, words: Ints) -> Any:
        kinds = "".join(_WIDENING[kind] for kind in words[::2])
        return replace(self, kinds=kinds).unpack(words[1::2].copy())


def _kind(part: Any) -> str:
    if isinstance(part, bool | np.bool_):
        return "b"
    return "i" if isinstance(part, int | np.integer) else "f"
