"""What the two engines for a `Simulator` have in common."""

from collections.abc import Callable
from functools import partial
from typing import Self

from playout.core.arrays import Bools
from playout.core.catalog import Catalog
from playout.core.errors import InputError
from playout.core.spaces import Space
from playout.simulators.forms import Forms
from playout.simulators.random_stream import RandomStream
from playout.simulators.simulator import Simulator
from playout.sources.base import OnlyAction
from playout.sources.starts import Pool, reached


class SimulatorSource:
    labels: Catalog

    def __init__(self, simulator: Simulator, forms: Forms, state_space: Space) -> None:
        """`state_space` is what the simulator shows, with any clock."""
        self.simulator, self._forms, self._own_space = simulator, forms, forms.space
        self.state_space, self.action_space = state_space, simulator.action_space
        self.hides = simulator.observe is not None

    def recipe(self) -> Callable[[], Self]:
        return partial(type(self), self.simulator, self._forms, self.state_space)

    def startable(self, pool: Pool | None) -> Bools:
        return reached(pool, len(self.labels))

    def is_deterministic(self, only_action: OnlyAction, steps: int) -> bool:
        """It is if nothing is drawn from `rng`, which is a simulator's only randomness."""
        simulator, rng = self.simulator, RandomStream().rng
        before, met = str(rng.bit_generator.state), set()
        try:
            state = simulator.begin(rng)
            for time in range(steps):
                label = simulator.label(state)
                action = only_action((*label, time) if self.state_space.clock else label)
                if action is None or str(rng.bit_generator.state) != before:
                    return False
                if label in met and not (self.hides or self.state_space.clock):
                    break  # From here it goes round the same loop.
                met.add(label)
                state, _, done, _ = simulator.advance(state, action, rng)
                if done:
                    break
        except InputError:
            return False
        return str(rng.bit_generator.state) == before
