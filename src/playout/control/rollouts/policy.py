"""The rollout policy (Sutton and Barto, section 8.10)."""

import contextlib
import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from playout.control.rollouts import origins, tables
from playout.control.rollouts.playouts import Playouts, Span
from playout.core.arrays import Floats, Ints
from playout.core.catalog import MOST_PAIRS
from playout.core.errors import InputError
from playout.core.labels import Label
from playout.core.spaces import numbers_in
from playout.core.table import Table
from playout.policies.acting import Wave
from playout.policies.base import Policy
from playout.policies.direct import DirectPolicy
from playout.policies.fixed import FixedPolicy
from playout.policies.functions import FunctionPolicy
from playout.policies.table import PolicyTable
from playout.simulators.checks import check_simulator
from playout.simulators.simulator import Simulator
from playout.stats.racing import BlockReturns, Race

DEEPEST, DEEPEST_FOR_AVERAGE = 10_000, 100
"""Where nothing else ends a playout, it stops after so many steps."""
_FAINT = 1e-3
"""Rewards that the discount shrinks below this share are left out."""
_FIRST_SHARE, _RISK = 0.25, 0.01
"""Of the playouts, that share goes to all actions alike. An action is dropped at this risk."""
_PYTHON_STEP, _DECISION = 100, 4000
"""What a step in plain Python, and the rest of a decision, cost in compiled steps."""
_ORDINARY_STEP = 250
"""The same for a step of a policy that stays in Python."""
_MEASURED, _MEASURED_EPISODES = 1000, 4

_Planner = tuple[Playouts, origins.Origins]
_MOST_KEPT = 64
_planners: dict[str, _Planner] = {}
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
        return self._planner[0].obstacle

    @cached_property
    def slowness(self) -> float:
        """It follows from the length of an episode of random play."""
        playouts, rng = self._planner[0], np.random.default_rng(0)
        simulator, steps, length = playouts.simulator, min(self._span(0).steps, _MEASURED), 0
        with contextlib.suppress(InputError):  # The run will name any fault on its own path.
            for _ in range(_MEASURED_EPISODES):
                state, done, end = simulator.begin(rng), False, length + steps
                while not done and length < end:
                    action = simulator.any_action(simulator.observation(state), rng)
                    state, _, done, _ = simulator.advance(state, action, rng)
                    length += 1
        work = self.playouts * length / _MEASURED_EPISODES / 2
        return (work * (_PYTHON_STEP if playouts.obstacle else 1) + _DECISION) / _ORDINARY_STEP

    def __repr__(self) -> str:
        return f"<Policy: {self.playouts:,} playouts of {self.base.name}>"

    def __call__(
        self, state: Any, rng: np.random.Generator | None = None, mask: Any = None, time: int = 0
    ) -> Any:
        """`time` counts the episode's steps so far. Under a horizon, it says how many are left."""
        return self.act([state], replace(self._wave(state, rng, mask), time=time))[0]

    def answer(self, states: Sequence[Label]) -> Floats:
        raise InputError(
            f"The policy {self.name} draws its playouts, and this needs action probabilities. Use "
            "`evaluate`, `compare` or `record`."
        )

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        return [self._decide(seen, wave, row) for row, seen in enumerate(observations)]

    def _decide(self, observation: Any, wave: Wave, row: int) -> Any:
        space, rng, numbers, time = (
            self.action_space,
            wave.rng(row),
            numbers_in(observation),
            wave.time,
        )
        masks = None if wave.masks is None else [wave.masks[row]]
        alone = Wave(wave.seed, range(1), [0], masks, generator=lambda episode: rng, time=time)
        usual = self.base.act([observation], alone)[0]
        if self.state_space.clock:
            time, numbers = (
                int(numbers[-1]),
                numbers if isinstance(self.model, Table) else numbers[:-1],
            )
        playouts, origins_of = self._planner
        try:
            states = origins_of(numbers)
        except (TypeError, ValueError):
            raise InputError(f"{observation!r:.80} is not a state of the simulator.") from None
        legal = np.arange(space.size) if masks is None else np.flatnonzero(masks[0])
        if states is None or len(legal) == 1:
            return usual
        # Ties go to the base policy's own action, and then by chance.
        order = np.where(legal == space.code(usual), -1, rng.random(len(legal)))
        best = self._race(playouts, states, legal[order.argsort()], rng, self._span(time))
        return space.rebuild(space.members[best])

    def _race(
        self, playouts: Playouts, states: Ints, actions: Ints, rng: np.random.Generator, span: Span
    ) -> int:
        first = max(1, int(_FIRST_SHARE * self.playouts / len(actions)))
        race, left, seeds = Race(len(actions), first, _RISK), self.playouts, list[int]()
        while round_ := race.next_round(left):
            if round_.number == len(seeds):
                seeds.append(int(rng.integers(2**63)))
            seed, tried = seeds[round_.number], actions[round_.candidates]
            race.add(
                round_,
                BlockReturns.of(playouts.returns(states, tried, seed, round_.episodes, span)),
            )
            left -= len(tried) * round_.episodes
        return int(actions[race.standings().leader])

    def _span(self, time: int) -> Span:
        steps = DEEPEST_FOR_AVERAGE if self.average else DEEPEST
        if self.horizon:  # Past it, an episode only runs on for its states' values.
            steps = self.horizon - time if time < self.horizon else self.horizon
        if self.discount < 1:
            steps = min(steps, math.ceil(math.log(_FAINT) / math.log(self.discount or _FAINT)))
        return Span(time, steps, self.discount)

    @property
    def _planner(self) -> _Planner:
        return _planners.get(self._key) or self._remember()

    def _remember(self) -> _Planner:
        if len(_planners) == _MOST_KEPT:
            del _planners[next(iter(_planners))]
        return _planners.setdefault(self._key, self._prepared())

    def _prepared(self) -> _Planner:
        model, base, actions = self.model, self.base, self.action_space
        if isinstance(model, Table):
            simulator = tables.simulator_of(model)
            forms = check_simulator(simulator, self.horizon)
            function = tables.looking_up(
                base.answer(model.labels)[model.shown], simulator.ranges, True
            )
            base = FunctionPolicy(forms.space, simulator.action_space, function)
            return Playouts(simulator, forms, base), origins.of_table(model)
        forms, states = check_simulator(model, self.horizon), base.state_space
        if (
            isinstance(base, PolicyTable)
            and model.ranges
            and not states.clock
            and states.size * actions.size <= MOST_PAIRS
        ):
            function = tables.looking_up(
                base.answer(states.members), model.ranges, states.form[0] == "int"
            )
            base = FunctionPolicy(states, actions, function)
        playouts = Playouts(model, forms, base)
        return playouts, origins.of_simulator(
            playouts, FixedPolicy(states, actions), forms, self.horizon
        )
