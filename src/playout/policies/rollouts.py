"""A request for rollouts. It becomes a policy once there is a source to play them on."""

from dataclasses import dataclass
from typing import Any

from playout.core.errors import InputError
from playout.options import readers as read

PREFIX = "rollout:"
MOST_PLAYOUTS = 10**7


@dataclass(frozen=True)
class RolloutRequest:
    playouts: int
    base: Any = "random"

    def __post_init__(self) -> None:
        vars(self)["playouts"] = read.count("The number of playouts", self.playouts, MOST_PLAYOUTS)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise InputError("Rollouts need a source to play on. Call Rollout(...).on(source) first.")

    @classmethod
    def typed(cls, word: str) -> "RolloutRequest":
        playouts, colon, base = word.removeprefix(PREFIX).partition(":")
        if colon and not base.strip():
            raise InputError(f"Write {PREFIX}N or {PREFIX}N:POLICY, not {word!r}.")
        count: Any = playouts
        return cls(count, base or "random")
