"""The policy that plans each decision: by tree search, or by rollouts (section 8.10)."""

import contextlib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from playout.control.limits import FAINT, LONGEST_WAIT
from playout.control.tree_search import planner
from playout.control.tree_search.models import EnvironmentModel, Model, model_of
from playout.control.tree_search.origins import Known
from playout.control.tree_search.search import Settings, Tree
from playout.core.arrays import Floats
from playout.core.episodes import steps_to_fade
from playout.core.errors import InputError
from playout.core.labels import Label
from playout.policies.acting import Wave
from playout.policies.base import Policy
from playout.policies.direct import DirectPolicy
from playout.policies.fixed import FixedPolicy
from playout.policies.network import NetworkPolicy, Valued

_DEEPEST_FOR_AVERAGE = 100
"""For a long-run average, a simulation stops after so many steps."""
_TRUST = 0.5
_DECISION, _ORDINARY_STEP = 2000, 250
"""In compiled steps: what a decision costs besides its simulations, and a step in Python."""

_MOST_KEPT = 64
_models: dict[str, Model] = {}
"""By a policy's key. A worker gets the policy anew with each request, and prepares it once."""


@dataclass(frozen=True, eq=False, repr=False)
class SearchPolicy(DirectPolicy):
    """Simulates each legal action, and takes the one that returned most."""

    simulations: int
    grows: bool
    """Whether it grows a tree. Otherwise the base policy takes every action but the first."""
    base: Policy
    task: Any
    """A simulator, a table or an environment."""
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
        own = self.simulations, self.base.name, *self.base.content
        return (*own, resample) if (resample := getattr(self.task, "resample", None)) else own

    @property
    def obstacle(self) -> str:
        """Why the simulations run as plain Python, if they need not."""
        return self.model.obstacle

    @cached_property
    def slowness(self) -> float:
        steps = 2 if self._valued else self.model.episode_length(self._settings(0).steps) / 2
        each = self.model.step_cost * self.base.compiled_slowness ** (1 + bool(self._valued))
        return float(self.simulations * steps * each + _DECISION) / _ORDINARY_STEP

    def __repr__(self) -> str:
        kind = "simulations with" if self.grows else "playouts of"
        return f"<Policy: {self.simulations:,} {kind} {self.base.name}>"

    def __call__(
        self, state: Any, rng: np.random.Generator | None = None, mask: Any = None, time: int = 0
    ) -> Any:
        """Take an observation, or the whole state if there is a `resample`.

        `time` counts the episode's steps so far. Under a horizon, it says how many are left.
        """
        seen, whole = self.model.read(state)
        wave = replace(self._wave(seen, rng, mask), time=time, state=lambda *_: (whole, time))
        return self.action_space.as_given(self.act([seen], wave)[0])

    def answer(self, states: Sequence[Label]) -> Floats:
        raise InputError(
            f"The policy {self.name} draws its playouts, and this needs action probabilities. Use "
            "`evaluate`, `compare` or `record`."
        )

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        assert wave.state
        actions = [self._decide(seen, wave, row) for row, seen in enumerate(observations)]
        if isinstance(model := self.model, EnvironmentModel):
            for row, action in enumerate(actions):
                model.secrets.check(wave.state(wave, row)[0], action)
        return actions

    def _decide(self, observation: Any, wave: Wave, row: int) -> Any:
        assert wave.state
        space, model, rng = self.action_space, self.model, wave.rng(row)
        state, time = wave.state(wave, row)
        masks = None if wave.masks is None else [wave.masks[row]]
        legal = np.arange(space.size) if masks is None else np.flatnonzero(masks[0])
        numbers: Label = ()
        with contextlib.suppress(TypeError, ValueError):  # The model will say so, if it needs them.
            numbers = self.state_space.numbers(observation)
        time = int(numbers[-1]) if self.state_space.clock and numbers else time
        alone = Wave(wave.seed, range(1), [0], masks, generator=lambda episode: rng, time=time)
        usual = self.base.act([observation], alone)[0]
        if len(legal) == 1:
            return usual
        # Ties go to the base policy's own action, and then by chance.
        order = np.where(legal == space.code(usual), -1, rng.random(len(legal))).argsort()
        count = sum(each for _, each in planner.rounds(len(legal), self.simulations))
        settings = self._settings(time)
        for exploring in model.ways(Known(observation, numbers, state), count, rng, time):
            tree = Tree.empty(self.simulations * self.grows, space.size, model.players)
            best = planner.best(exploring, tree, settings, legal[order], self.simulations)
            if best is not None:
                return space.rebuild(space.members[best])
        return usual

    def _settings(self, time: int) -> Settings:
        steps = _DEEPEST_FOR_AVERAGE if self.average else LONGEST_WAIT
        if self.horizon:  # Past it, an episode only runs on for its states' values.
            steps = self.horizon - time if time < self.horizon else self.horizon
        valued, base = self._valued, self.base
        discount, usual = (valued.discount, valued.usual) if valued else (self.discount, 0.0)
        if discount < 1:
            steps = min(steps, steps_to_fade(discount, FAINT))
        is_random = isinstance(base, FixedPolicy) and base.action is None
        return Settings(int(steps), float(discount), float(usual), 0.0 if is_random else _TRUST)

    @cached_property
    def _valued(self) -> Valued | None:
        """The base's network, if that is to value the tree's leaves."""
        if self.grows and isinstance(self.base, NetworkPolicy) and not self.state_space.clock:
            return self.base.network if isinstance(self.base.network, Valued) else None
        return None

    @property
    def model(self) -> Model:
        if self._key not in _models:
            if len(_models) == _MOST_KEPT:
                del _models[next(iter(_models))]
            values = self.base.values() if self._valued else None  # type: ignore[attr-defined]
            _models[self._key] = model_of(self.task, self.base, values, self.horizon, self.masked)
        return _models[self._key]
