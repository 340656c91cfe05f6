"""Choosing one action by a race between the actions' playouts."""

import contextlib
from dataclasses import dataclass

import numpy as np

from playout.control.rollouts import origins, tables
from playout.control.rollouts.playouts import Playouts, Span
from playout.core.arrays import Ints
from playout.core.catalog import MOST_PAIRS
from playout.core.episodes import LONG_EPISODE
from playout.core.errors import InputError
from playout.core.table import Table
from playout.policies.base import Policy
from playout.policies.fixed import FixedPolicy
from playout.policies.functions import FunctionPolicy
from playout.policies.table import PolicyTable
from playout.simulators.checks import check_simulator
from playout.simulators.random_stream import RandomStream
from playout.simulators.simulator import Simulator
from playout.stats.racing import BlockReturns, Race

_FIRST_SHARE = 0.25
"""Of the playouts, this share goes to all actions alike."""
_MEASURED_EPISODES = 4


@dataclass(frozen=True)
class Planner:
    playouts: Playouts
    origins: origins.Origins

    @classmethod
    def of(cls, model: Simulator | Table, base: Policy, horizon: int | None) -> "Planner":
        states, actions = base.state_space, base.action_space
        simulator = tables.simulator_of(model) if isinstance(model, Table) else model
        forms, ranges = check_simulator(simulator, horizon), simulator.ranges
        if isinstance(model, Table):
            function = tables.looking_up(base.answer(model.labels)[model.shown], ranges, True)
            base = FunctionPolicy(forms.space, simulator.action_space, function)
            return cls(Playouts(simulator, forms, base), origins.of_table(model))
        fits = ranges and not states.clock and states.size * actions.size <= MOST_PAIRS
        is_tuple = all(node.is_sequence for node in forms.observation.nodes)
        if isinstance(base, PolicyTable) and fits and is_tuple:
            bare = states.form[0] == "int"
            function = tables.looking_up(base.answer(states.members), ranges, bare)
            base = FunctionPolicy(states, actions, function)
        playouts, random = Playouts(simulator, forms, base), FixedPolicy(states, actions)
        return cls(playouts, origins.of_simulator(playouts, random, forms, horizon))

    def best(
        self, states: Ints, actions: Ints, budget: int, span: Span, rng: np.random.Generator
    ) -> int:
        """Play out from `states`, `budget` times in all. Ties go to the first of the actions."""
        first = max(1, int(_FIRST_SHARE * budget / len(actions)))
        race, seeds = Race(len(actions), first), list[int]()
        while round_ := race.next_round(budget):
            if round_.number == len(seeds):
                seeds.append(int(rng.integers(2**63)))
            seed, tried = seeds[round_.number], actions[round_.candidates]
            returns = self.playouts.returns(states, tried, seed, round_.episodes, span)
            race.add(round_, BlockReturns.of(returns))
            budget -= returns.size
        return int(actions[race.standings().leader])

    def episode_length(self, most: int) -> float:
        """Give the mean steps of a few episodes of random play."""
        simulator, rng, steps = self.playouts.simulator, RandomStream().rng, 0
        with contextlib.suppress(InputError):  # The run will name any fault on its own path.
            for _ in range(_MEASURED_EPISODES):
                state, done, end = simulator.begin(rng), False, steps + min(most, LONG_EPISODE)
                while not done and steps < end:
                    action = simulator.any_action(simulator.observation(state), rng)
                    state, _, done, _ = simulator.advance(state, action, rng)
                    steps += 1
        return steps / _MEASURED_EPISODES
