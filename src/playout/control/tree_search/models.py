"""What a search plays on: a simulator, a table as a simulator, or copies of an environment."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from playout.control.tree_search import tables
from playout.control.tree_search.copies import Secrets, check_copies
from playout.control.tree_search.origins import Known, Origins
from playout.control.tree_search.planner import CompiledSearch, Explore, in_python
from playout.control.tree_search.python_worlds import EnvironmentWorld, SimulatorWorld
from playout.core.catalog import MOST_PAIRS
from playout.core.episodes import LONG_EPISODE
from playout.core.errors import InputError
from playout.core.table import Table
from playout.policies.base import Policy
from playout.policies.functions import FunctionPolicy
from playout.policies.network import NetworkPolicy
from playout.policies.table import PolicyTable
from playout.simulators.checks import check_simulator
from playout.simulators.compiling import Uncompilable
from playout.simulators.layout import OPAQUE
from playout.simulators.random_stream import RandomStream
from playout.simulators.simulator import Simulator

_MEASURED_EPISODES = 4
_CHECKED = 2
"""Where `resample` is compiled, each decision checks so many of its draws in Python."""
_PYTHON_STEP = 100
"""What a step in plain Python costs, in compiled ones."""


class SimulatorModel:
    def __init__(
        self, simulator: Simulator, base: Policy, values: NetworkPolicy | None, horizon: int | None
    ) -> None:
        self._simulator = simulator = replace(simulator, horizon=horizon)
        forms, self._has_clock = check_simulator(simulator, horizon), base.state_space.clock
        states, actions, ranges = base.state_space, base.action_space, simulator.ranges
        fits = ranges and not states.clock and states.size * actions.size <= MOST_PAIRS
        is_tuple = all(node.is_sequence for node in forms.observation.nodes)
        if isinstance(base, PolicyTable) and fits and is_tuple:
            bare = states.form[0] == "int"
            function = tables.looking_up(base.answer(states.members), ranges, bare)
            base = FunctionPolicy(states, actions, function)
        self.players, self.obstacle, self.compiled = simulator.players, "", None
        try:
            self.compiled = CompiledSearch(simulator, forms, base, values)
        except Uncompilable as obstacle:
            self.obstacle = str(obstacle)
        self.step_cost = 1 if self.compiled else _PYTHON_STEP
        self._origins = Origins(simulator, forms, base, horizon)
        self._forms = self._origins.forms
        self._world = SimulatorWorld(simulator, self._forms, base, values)

    def read(self, given: Any) -> tuple[Any, Any]:
        """Give the observation, and any state, that a user's call stands for."""
        if self._simulator.resample and not self._has_clock:
            with contextlib.suppress(ValueError):
                if self._forms.state == OPAQUE or self._forms.state.numbers(given):
                    return self._simulator.observation(given), given
        return given, None

    def origins(self, known: Known, count: int, rng: np.random.Generator) -> Any:
        numbers = known.numbers[:-1] if self._has_clock else known.numbers
        if len(numbers) != len(self._forms.observation.kinds) and self._forms.observation != OPAQUE:
            raise InputError(f"{known.observation!r:.80} is not a state of the simulator.")
        return self._origins.draw(known._replace(numbers=numbers), count, rng)

    def ways(
        self, known: Known, count: int, rng: np.random.Generator, time: int
    ) -> Iterator[Explore]:
        """Give none if no state is known. After a fault in compiled code, Python names it."""
        seed, compiled = int(rng.integers(2**63)), self.compiled
        is_drawn = compiled and compiled.resamples and known.state is not None
        if (origins := self.origins(known, _CHECKED if is_drawn else count, rng)) is not None:
            if compiled and (packed := compiled.packed(origins)) is not None:
                yield compiled.exploring(packed, seed, time)
            origins = self.origins(known, count, rng) if is_drawn else origins
            yield in_python(self._world, origins, seed, time)

    def episode_length(self, most: int) -> float:
        """Give the mean steps of a few episodes of random play."""
        simulator, rng, steps = self._simulator, RandomStream().rng, 0
        with contextlib.suppress(InputError):  # The run will name any fault on its own path.
            for _ in range(_MEASURED_EPISODES):
                state, done, end = simulator.begin(rng), False, steps + min(most, LONG_EPISODE)
                while not done and steps < end:
                    action = simulator.any_action(simulator.observation(state), rng)
                    state, _, done, _ = simulator.advance(state, action, rng)
                    steps += 1
        return steps / _MEASURED_EPISODES


class TableModel(SimulatorModel):
    def __init__(self, table: Table, base: Policy) -> None:
        simulator = tables.simulator_of(table)
        function = tables.looking_up(base.answer(table.labels)[table.shown], simulator.ranges, True)
        spaces = check_simulator(simulator, None).space, simulator.action_space
        super().__init__(simulator, FunctionPolicy(*spaces, function), None, None)
        self._entries = dict(zip(table.labels, table.entries.tolist(), strict=True))

    def origins(self, known: Known, count: int, rng: np.random.Generator) -> Any:
        """Where several states look alike, take the likeliest start among them."""
        return [self._entries[known.numbers]] if known.numbers in self._entries else None


class EnvironmentModel:
    players, obstacle, step_cost = 1, "", _PYTHON_STEP

    def __init__(self, env: Any, base: Policy, values: NetworkPolicy | None, masked: bool) -> None:
        self._env, self.secrets = env, Secrets()
        self._length = check_copies(env, base.action_space, masked, self.secrets)
        self._world = EnvironmentWorld(masked, base, values)

    def read(self, given: Any) -> tuple[Any, Any]:
        return given, self._env

    def ways(
        self, known: Known, count: int, rng: np.random.Generator, time: int
    ) -> Iterator[Explore]:
        yield in_python(self._world, [known.state], int(rng.integers(2**63)), time)

    def episode_length(self, most: int) -> float:
        return min(self._length, most)


Model = SimulatorModel | EnvironmentModel


def model_of(
    task: Any, base: Policy, values: NetworkPolicy | None, horizon: int | None, masked: bool
) -> Model:
    if isinstance(task, Simulator):
        return SimulatorModel(task, base, values, horizon)
    if isinstance(task, Table):
        return TableModel(task, base)
    return EnvironmentModel(task, base, values, masked)
