"""A request for a planner. It becomes a policy once there is a source to plan on."""

from dataclasses import dataclass
from typing import Any, ClassVar

from playout.core.errors import InputError
from playout.options import readers as read

MOST_PLAYOUTS = 10**7


@dataclass(frozen=True)
class Request:
    playouts: int
    base: Any = "random"

    prefix: ClassVar[str]

    def __post_init__(self) -> None:
        vars(self)["playouts"] = read.count("The number of playouts", self.playouts, MOST_PLAYOUTS)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise InputError("A planner needs a source to play on. Call its .on(source) first.")


class RolloutRequest(Request):
    prefix = "rollout:"


class TreeRequest(Request):
    prefix = "mcts:"


KINDS = {kind.prefix: kind for kind in (RolloutRequest, TreeRequest)}


def typed_request(word: str) -> Request:
    prefix = word[: word.index(":") + 1]
    playouts, colon, base = word.removeprefix(prefix).partition(":")
    if colon and not base.strip():
        raise InputError(f"Write {prefix}N or {prefix}N:POLICY, not {word!r}.")
    count: Any = playouts
    return KINDS[prefix](count, base or "random")
