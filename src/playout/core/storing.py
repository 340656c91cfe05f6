"""A run's working state as JSON and plain arrays, so that a checkpoint holds no pickle."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

_Class = TypeVar("_Class", bound=type)

_CLASSES: dict[str, Any] = {}
_NAMES: dict[type, str] = {}


def stored(name: str) -> Callable[[_Class], _Class]:
    """Let a class go into checkpoints. The name and the attributes are part of their format."""

    def register(kind: _Class) -> _Class:
        _CLASSES[name], _NAMES[kind] = kind, name
        return kind

    return register


def freeze(value: Any) -> Any:
    """Copy a value into lists and dictionaries of numbers, text and arrays."""
    if value is None or isinstance(value, np.ndarray | np.generic | bool | int | float | str):
        if isinstance(value, np.generic):
            return value.item()
        return value.copy() if isinstance(value, np.ndarray) else value
    if type(value) in _NAMES:
        fields = getattr(value, "_asdict", lambda: vars(value))()
        return {"is": _NAMES[type(value)], "of": freeze(fields)["of"]}
    if isinstance(value, np.random.Generator):
        return {"is": "generator", "of": value.bit_generator.state}
    if type(value) is dict:
        return {"is": "dict", "of": {key: freeze(inner) for key, inner in value.items()}}
    if type(value) in (list, tuple):
        return {"is": type(value).__name__, "of": list(map(freeze, value))}
    raise TypeError(f"{type(value).__name__} cannot be stored")


def thaw(frozen: Any) -> Any:
    """Undo `freeze`. Only the classes marked `stored` are made, and none of their code is run."""
    if not isinstance(frozen, dict):
        return frozen.copy() if isinstance(frozen, np.ndarray) else frozen
    name, content = frozen["is"], frozen["of"]
    if name in ("list", "tuple"):
        return (list if name == "list" else tuple)(map(thaw, content))
    if name == "generator":
        generator = np.random.default_rng(0)
        generator.bit_generator.state = content
        return generator
    fields = {key: thaw(inner) for key, inner in content.items()}
    if name == "dict":
        return fields
    if issubclass(_CLASSES[name], tuple):
        return _CLASSES[name](**fields)
    made = object.__new__(_CLASSES[name])
    vars(made).update(fields)
    return made
