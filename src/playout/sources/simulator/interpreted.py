"""The `interpreted` engine, for policies that are drawn from as tables."""

from collections.abc import Sequence
from typing import Any

from playout.core.errors import InputError
from playout.core.spaces import Space
from playout.policies.acting import Wave
from playout.simulators.forms import Forms
from playout.simulators.simulator import Simulator
from playout.sources.simulator.source import SimulatorSource
from playout.sources.simulator.waves import InterpretedWaves


class InterpretedSource(SimulatorSource, InterpretedWaves):
    def __init__(self, simulator: Simulator, forms: Forms, state_space: Space) -> None:
        spaces = state_space, simulator.action_space
        InterpretedWaves.__init__(self, simulator, forms, spaces, True, self.ENGINE, True)
        SimulatorSource.__init__(self, simulator, forms, state_space)
        self._masked = False  # `legal` depends on the state alone, so it is asked once in each.

    def _look(self, wave: Wave) -> Sequence[Any]:
        copy = self._copies[0]
        try:
            return (self.simulator.label(copy.state),)
        except InputError as error:
            raise copy.placed(error) from error.__cause__

    def _masks(self, wave: Wave) -> Any:
        return [self.simulator.mask(self._copies[0].shown(self.simulator.observation))]
