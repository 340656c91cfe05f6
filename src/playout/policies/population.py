"""Many policies of one family as a single one, so that compiled code plays them in one call."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from playout.core.arrays import Floats
from playout.core.labels import Label
from playout.policies.base import Policy


@dataclass(frozen=True, eq=False, repr=False)
class Population(Policy):
    """Episode `n` is episode `n % each` of member `n // each`. Its `vector` has a row for each."""

    members: Sequence[Policy]
    each: int

    @classmethod
    def of(cls, members: Sequence[Policy], each: int) -> "Population | None":
        """Give None unless they are of one family."""
        first = members[0]
        if first.family is None or any(one.family != first.family for one in members):
            return None
        vectors = np.zeros((len(members), max(len(one.vector) for one in members)))
        for row, one in zip(vectors, members, strict=True):
            row[: len(one.vector)] = one.vector
        spaces = first.state_space, first.action_space
        return cls(*spaces, members, each, family=first.family, vector=vectors)

    def answer(self, states: Sequence[Label]) -> Floats:
        raise TypeError("Only a source that `plays_populations` can take one.")
