"""Registering Playout's environments with Gymnasium, without being the one to import it."""

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

RACETRACK = "playout/Racetrack-v0"


def register() -> None:
    """Register now if Gymnasium is loaded, and otherwise as soon as it is. `--help` never is."""
    if "gymnasium" in sys.modules:
        _register(sys.modules["gymnasium"])
    else:
        sys.meta_path.insert(0, _AfterGymnasium())


def _register(gymnasium: ModuleType) -> None:
    if RACETRACK not in gymnasium.registry:
        gymnasium.register(RACETRACK, entry_point="playout.envs.racetrack:RacetrackEnv")


class _AfterGymnasium:
    _searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "gymnasium" or self._searching:
            return None
        self._searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is None:
            return None
        load = spec.loader.exec_module

        def load_and_register(module: ModuleType) -> None:
            load(module)
            _register(module)

        spec.loader.exec_module = load_and_register
        found: ModuleSpec = spec
        return found
