"""A policy that a result holds by name, because it is the user's own code."""

import functools
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from playout.core.arrays import Floats
from playout.core.errors import InputError
from playout.core.labels import Label
from playout.policies.acting import Wave
from playout.policies.base import Policy
from playout.policies.direct import DirectPolicy
from playout.policies.models import policy_of
from playout.policies.rules import setting_text, with_values
from playout.user_code.digests import fingerprint
from playout.user_code.loading import (
    FILE_MODULE,
    attribute,
    file_digest,
    load_module,
    loaded_file,
    name_of,
)


@dataclass(frozen=True)
class Reference:
    """Where a policy is to be found again."""

    name: str
    """A function's name in its module, or else what was typed, such as `random`."""
    module: str | None = None
    file: str | None = None
    digest: str | None = None
    """Of the file, and after a space of the function with all that it refers to."""
    lost: bool = False
    """Whether it had no name that leads back to it, as a lambda has none."""

    @classmethod
    def to(cls, given: Any) -> "Reference":
        """Take what the user gave as a policy."""
        if isinstance(given, str | os.PathLike):
            given = os.fspath(given)
            where, _, name = given.rpartition(":")
            if file_digest(given):
                file = os.path.abspath(os.path.expanduser(where))
                function = attribute(loaded_file(file), file, name)
                return cls(name, None, file, _digest(file, function))
            if os.path.exists(os.path.expanduser(given)):
                return cls(os.path.abspath(os.path.expanduser(given)))
            if where not in sys.modules:
                return cls(given)
            file = getattr(sys.modules[where], "__file__", None)
            return cls(name, where, file, _digest(file, attribute(sys.modules[where], where, name)))
        name, module = name_of(given), sys.modules.get(getattr(given, "__module__", ""))
        if module is None or getattr(module, name, None) is not given:
            return cls(name, lost=True)
        file = getattr(module, "__file__", None)
        home = None if module.__name__.startswith(FILE_MODULE) else module.__name__
        return cls(name, home, file, _digest(file, given))

    @property
    def is_word(self) -> bool:
        return not (self.lost or self.module or self.file)

    def load(self) -> Any:
        """Give the function. This runs the user's file, unless its module is already loaded."""
        module = sys.modules.get(self.module or "")
        if module is None or self.file not in (None, getattr(module, "__file__", None)):
            where = None if self.module == "__main__" else self.file or self.module
            if where is None:
                raise InputError(
                    f"The result's policy is {self.name}, which it cannot load. Give that policy "
                    "itself, with the result's `parameters`; or name it as file.py:name when the "
                    "result is made."
                )
            module = load_module(where)
        where = self.file or str(self.module)
        function = attribute(module, where, self.name)
        # Either is enough: another Python gives other bytecode, and the file may hold other things.
        stored = set((self.digest or "").split())
        if stored and stored.isdisjoint(_digest(self.file, function).split()):
            raise InputError(
                f"{self.name} in {where} has changed since the result was made, so the result's "
                "figures are not about it. Undo the edit, or make the result again."
            )
        return function


def _digest(file: str | None, function: Any) -> str:
    return f"{file_digest(f'{file}:') or ''} {fingerprint(function)}".strip()


@dataclass(frozen=True, eq=False, repr=False)
class NamedPolicy(DirectPolicy):
    reference: Reference
    values: dict[str, Any] = field(default_factory=dict)
    """Of a rule's parameters."""
    known: tuple[Any, Policy] | None = None
    """Unless the result was read from a folder: the policy as a user gives it, and as it plays."""

    def given(self) -> Any:
        """Give it as the user could have given it."""
        if self.known is not None:
            return self.known[0]
        if self.reference.is_word:
            return self.reference.name
        return with_values(self.reference.load(), self.values)

    @functools.cached_property
    def _policy(self) -> Policy:
        if self.known is not None:
            return self.known[1]
        loaded = with_values(self.reference.load(), self.values)
        return policy_of(loaded, self.state_space, self.action_space)

    def __repr__(self) -> str:
        return f"<Policy: {self.reference.name}({setting_text(self.values)})>"

    def probabilities(self, state: Any, mask: Any = None) -> Floats:
        if self._policy.draws:
            raise InputError("This policy draws its own actions, so it gives no probabilities.")
        return super().probabilities(state, mask)

    def answer(self, states: Sequence[Label]) -> Floats:
        return self._policy.answer(states)

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        return self._policy.act(observations, wave)
