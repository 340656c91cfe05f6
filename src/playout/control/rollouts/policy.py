"""The rollout policy (Sutton and Barto, section 8.10)."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from playout.control.limits import FAINT, LONGEST_WAIT
from playout.control.rollouts.planner import Planner
from playout.control.rollouts.playouts import Span
from playout.core.arrays import Floats
from playout.core.episodes import steps_to_fade
from playout.core.errors import InputError
from playout.core.labels import Label
from playout.core.table import Table
from playout.policies.acting import Wave
from playout.policies.base import Policy
from playout.policies.direct import DirectPolicy
from playout.simulators.simulator import Simulator

_DEEPEST_FOR_AVERAGE = 100
"""For a long-run average, a playout stops after so many steps."""
_PYTHON_STEP, _DECISION = 100, 4000
"""What a step in plain Python, and the rest of a decision, cost in compiled steps."""
_ORDINARY_STEP = 250
"""The same for a step of a policy that stays in Python."""

_MOST_KEPT = 64
_planners: dict[str, Planner] = {}
"""By a policy's key. A worker gets the policy anew with each request, and prepares it once."""


@dataclass(frozen=True, eq=False, repr=False)
class RolloutPolicy(DirectPolicy):
    """Plays the base policy out from each legal action, and takes the one that returned most."""

    playouts: int
    base: Policy
    model: Simulator | Table
    horizon: int | None
    discount: float
    average: bool = False
    _key: str = field(default_factory=lambda: uuid.uuid4().hex)

    draws = True

    @property
    def tabular(self) -> bool:
        return False

    @property
    def content(self) -> tuple[Any, ...]:
        return self.playouts, self.base.name, *self.base.content

    @property
    def obstacle(self) -> str:
        """Why the playouts run as plain Python, if they do."""
        return self._planner.playouts.obstacle

    @cached_property
    def slowness(self) -> float:
        steps = self.playouts * self._planner.episode_length(self._span(0).steps) / 2
        return (steps * (_PYTHON_STEP if self.obstacle else 1) + _DECISION) / _ORDINARY_STEP

    def __repr__(self) -> str:
        return f"<Policy: {self.playouts:,} playouts of {self.base.name}>"

    def __call__(
        self, state: Any, rng: np.random.Generator | None = None, mask: Any = None, time: int = 0
    ) -> Any:
        """`time` counts the episode's steps so far. Under a horizon, it says how many are left."""
        (action,) = self.act([state], replace(self._wave(state, rng, mask), time=time))
        return self.action_space.as_given(action)

    def answer(self, states: Sequence[Label]) -> Floats:
        raise InputError(
            f"The policy {self.name} draws its playouts, and this needs action probabilities. Use "
            "`evaluate`, `compare` or `record`."
        )

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        return [self._decide(seen, wave, row) for row, seen in enumerate(observations)]

    def _decide(self, observation: Any, wave: Wave, row: int) -> Any:
        space, planner, rng = self.action_space, self._planner, wave.rng(row)
        numbers, time = self.state_space.numbers(observation), wave.time
        if self.state_space.clock:
            time = int(numbers[-1])
            numbers = numbers if isinstance(self.model, Table) else numbers[:-1]
        try:
            states = planner.origins(numbers)
        except (TypeError, ValueError):
            raise InputError(f"{observation!r:.80} is not a state of the simulator.") from None
        masks = None if wave.masks is None else [wave.masks[row]]
        alone = Wave(wave.seed, range(1), [0], masks, generator=lambda episode: rng, time=time)
        usual = self.base.act([observation], alone)[0]
        legal = np.arange(space.size) if masks is None else np.flatnonzero(masks[0])
        if states is None or len(legal) == 1:
            return usual
        # Ties go to the base policy's own action, and then by chance.
        order = np.where(legal == space.code(usual), -1, rng.random(len(legal))).argsort()
        best = planner.best(states, legal[order], self.playouts, self._span(time), rng)
        return space.rebuild(space.members[best])

    def _span(self, time: int) -> Span:
        steps = _DEEPEST_FOR_AVERAGE if self.average else LONGEST_WAIT
        if self.horizon:  # Past it, an episode only runs on for its states' values.
            steps = self.horizon - time if time < self.horizon else self.horizon
        if self.discount < 1:
            steps = min(steps, steps_to_fade(self.discount, FAINT))
        return Span(time, steps, self.discount)

    @property
    def _planner(self) -> Planner:
        if self._key not in _planners:
            if len(_planners) == _MOST_KEPT:
                del _planners[next(iter(_planners))]
            _planners[self._key] = Planner.of(self.model, self.base, self.horizon)
        return _planners[self._key]
