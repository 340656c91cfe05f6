"""What the policies that Playout makes have in common, where they are no tables."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from playout.core.arrays import Floats
from playout.core.errors import InputError
from playout.policies.acting import Wave, is_listed
from playout.policies.base import Policy


@dataclass(frozen=True, eq=False, repr=False)
class DirectPolicy(Policy):
    """Users call it on a raw observation, and it acts as it does in a run."""

    request: Any = field(default=None, kw_only=True)
    """If it was made for one source, what makes it again for another."""

    reads_observations = True

    def _chosen(self, state: Any, rng: np.random.Generator | None, mask: Any) -> Any:
        return self.action_space.as_given(self.act([state], self._wave(state, rng, mask))[0])

    def probabilities(self, state: Any, mask: Any = None) -> Floats:
        if self.draws or not is_listed(self.action_space):
            raise InputError("This policy gives no probabilities. Call it for an action.")
        wave, row = self._wave(state, None, mask), np.zeros(self.action_space.size)
        wave.probabilities = {}
        row[self.action_space.code(self.act([state], wave)[0])] = 1
        return wave.probabilities.get(0, row)

    def _wave(self, state: Any, rng: np.random.Generator | None, mask: Any) -> Wave:
        legal = self._legal(state, mask)
        masks: Any = None if legal is None else [legal]
        return Wave(0, range(1), [0], masks, generator=lambda episode: rng or self._rng)
