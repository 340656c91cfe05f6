"""A run's working state as JSON and plain arrays, so that a checkpoint holds no pickle.

Each kept thing declares its state: a name, a version and the names of its fields. Those are the
format, and the attributes behind them may be renamed freely. To add a field, or to change what one
means, raise the version. What an evaluation keeps then needs a step in `run/migrations.py`. A
learner's private state never does, since a checkpoint can do without it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

_Class = TypeVar("_Class", bound=type)


class Mismatch(ValueError):
    """A saved state is not the one that the code declares."""


@dataclass(frozen=True)
class Schema:
    name: str
    version: int
    attributes: Mapping[str, str]
    """For each saved field, the attribute that holds it."""

    @classmethod
    def of(cls, name: str, version: int, /, *fields: str, **renamed: str) -> "Schema":
        """`fields` are saved under their attributes' names, and `renamed` are field=attribute."""
        return cls(name, version, {field: field for field in fields} | renamed)

    def freeze(self, owner: object) -> dict[str, Any]:
        fields = {field: freeze(getattr(owner, name)) for field, name in self.attributes.items()}
        return {"is": self.name, "version": self.version, "of": fields}

    def thaw(self, frozen: Mapping[str, Any]) -> dict[str, Any]:
        """Give the attributes' values, by name."""
        name, version, fields = frozen["is"], frozen["version"], frozen["of"]
        if (name, version) != (self.name, self.version):
            raise Mismatch(
                f"it holds version {version} of `{name}`, where version {self.version} of "
                f"`{self.name}` is needed"
            )
        if odd := fields.keys() ^ self.attributes.keys():
            raise Mismatch(f"the fields of `{name}` differ in {', '.join(sorted(odd))}")
        return {self.attributes[field]: thaw(value) for field, value in fields.items()}


_CLASSES: dict[str, Any] = {}
_SCHEMAS: dict[type, Schema] = {}


def stored(name: str, version: int, /, *fields: str, **renamed: str) -> Callable[[_Class], _Class]:
    """Let a class go into checkpoints. Every attribute must be listed, as for `Schema.of`."""

    def register(kind: _Class) -> _Class:
        _CLASSES[name], _SCHEMAS[kind] = kind, Schema.of(name, version, *fields, **renamed)
        return kind

    return register


def freeze(value: Any) -> Any:
    """Copy a value into lists and dictionaries of numbers, text and arrays."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return value.copy()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if schema := _SCHEMAS.get(type(value)):
        held = getattr(value, "_fields", None) or vars(value)
        if undeclared := set(held) - set(schema.attributes.values()):
            raise TypeError(f"`{schema.name}` does not declare {', '.join(sorted(undeclared))}")
        return schema.freeze(value)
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
    if name == "dict":
        return {key: thaw(inner) for key, inner in content.items()}
    if name == "generator":
        generator = np.random.default_rng(0)
        generator.bit_generator.state = content
        return generator
    if name not in _CLASSES:
        raise Mismatch(f"it holds a `{name}`, which is not known")
    kind = _CLASSES[name]
    attributes = _SCHEMAS[kind].thaw(frozen)
    if issubclass(kind, tuple):
        return kind(**attributes)
    made = object.__new__(kind)
    vars(made).update(attributes)
    return made
