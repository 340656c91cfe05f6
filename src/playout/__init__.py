"""Monte Carlo reinforcement learning: how good is this policy, and what is the best one?

The public names are listed once, in `__init__.pyi`, where type checkers and editors find them. Each
is imported on first use, so that `playout --help` does not wait for Numba and SciPy.
"""

import re
from importlib import import_module, resources
from typing import Any

from playout.envs import register

__version__ = "0.4.0"

_STUB = resources.files(__name__).joinpath("__init__.pyi").read_text("utf-8")
_HOMES = {name: home for home, name in re.findall(r"from (\S+) import (\w+)", _STUB)}
__all__ = sorted(_HOMES)

register()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'playout' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
