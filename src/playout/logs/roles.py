"""Which of a table's columns play which role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from playout.core.cells import plain_name
from playout.core.errors import InputError
from playout.core.frames import BOOKKEEPING, ROLES
from playout.envs import blackjack

_MANY_COLUMNS = ("episode", "state", "action", "next_state")
_RECORDED = (["episode", "step"], ["action", "reward", "probability", "terminated", "truncated"])


@dataclass(frozen=True)
class Roles:
    """What the user said of the columns. All names are in their plain spelling."""

    named: Mapping[str, list[str]] = field(default_factory=dict)
    policy_columns: Sequence[str] = ()
    """A policy table's columns. Those that the log has too are its state."""
    one_step: bool = False

    @classmethod
    def of(cls, columns: Any, policy_columns: Sequence[str], one_step: bool) -> "Roles":
        if not isinstance(columns or {}, Mapping):
            raise InputError(
                f'`columns` takes a mapping such as {{"state": "level"}}: {columns!r}.'
            )
        named = {}
        for role, names in (columns or {}).items():
            role = plain_name(str(role))
            if role not in ROLES:
                raise InputError(f"--column has no role {role!r}. The roles: {', '.join(ROLES)}.")
            listed = names.split(",") if isinstance(names, str) else names
            named[role] = [plain_name(str(name)) for name in listed]
            if len(named[role]) != 1 and not (named[role] and role in _MANY_COLUMNS):
                raise InputError(f"--column {role} takes one column's name, not {names!r}.")
        return cls(named, [plain_name(name) for name in policy_columns], one_step)

    def is_header(self, cells: Sequence[str]) -> bool:
        names = set(map(plain_name, cells))
        return all(self.named.get(role, [role])[0] in names for role in ("action", "reward"))

    def find(self, cells: Sequence[str], file: str) -> dict[str, list[str]]:
        """Give the columns of each role that a header has."""
        header = [plain_name(cell) for cell in cells]
        has = f"It has {', '.join(cell.strip() for cell in cells[:40] if cell.strip())}."
        claimed = {name for names in self.named.values() for name in names}
        found = {role: [role] for role in ROLES if role in header and role not in claimed}
        found |= self.named
        if "state" not in self.named:
            free = [n for n in header if not any(n in c for r, c in found.items() if r != "state")]
            found["state"] = self._state(free, header)
        if "probability" in found and "log_probability" in found:
            del found["probability" if "log_probability" in self.named else "log_probability"]
        for role in ("action", "reward", "state"):
            if not found.get(role):
                raise InputError(
                    f"{file} has no {role} column. {has} Name it with --column {role}=NAME."
                )
        for role, names in found.items():
            for name in names:
                if header.count(name) != 1:
                    count = f"{header.count(name)} columns" if name in header else "no column"
                    raise InputError(f"{file} has {count} called {name}, for the {role}. {has}")
        unused = (
            {"episode", "step", "terminated", "truncated", "next_state"} if self.one_step else set()
        )
        if "episode" in found or {"terminated", "truncated"} & set(found):
            unused |= {"next_state"}
        return {role: names for role, names in found.items() if role not in unused}

    def _state(self, free: list[str], header: list[str]) -> list[str]:
        shared = [
            name if name in free else name.removeprefix("state_")
            for name in self.policy_columns
            if name not in BOOKKEEPING and (name in free or name.removeprefix("state_") in free)
        ]
        numbered = [name for n in range(len(free)) if (name := f"state_{n}") in free]
        as_recorded = (header[:2], header[-5:]) == _RECORDED
        for names in (shared, ["state"], list(blackjack.STATES.columns), numbered):
            if names and set(names) <= set(free):
                return names
        return free if as_recorded else []
