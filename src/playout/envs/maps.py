"""The tasks that can be drawn as a map. A result keeps its map as JSON, under `scene`.

In a map's rows, `s` is a start, `g` a goal, `x` a wall or hazard, and `.` any other cell. Where a
state's number packs several parts, `digits` lists each part's values, the slowest to change first.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from playout.core.labels import Label
from playout.envs.racetrack import RacetrackEnv

_MOST_ROUTES, _LONGEST_ROUTE = 6, 500


@dataclass(frozen=True)
class GridMap:
    """A map whose cells are the states, in reading order."""

    rows: list[str]
    arrows: str
    """The direction of each action."""
    slips: bool = False
    """Whether a step may go another way than was meant."""

    hazard = "hole or cliff"


@dataclass(frozen=True)
class RouteMap:
    """A map whose cells hold many states each. A state's first two parts are its row and column."""

    rows: list[str]
    max_speed: int

    other_parts = "speeds"
    route_key = "route, if no push fails"
    stops_key = "where the car stops if no push fails"

    def routes(self, choose: Callable[[Label], int | None]) -> list[list[tuple[int, int]]]:
        """Give the cells that the chosen actions lead through, from a few of the starts."""
        env = RacetrackEnv(self.rows, max_speed=self.max_speed)
        spread = np.unique(np.linspace(0, len(env.starts) - 1, _MOST_ROUTES).round().astype(int))
        return [env.route(env.starts[place], choose, _LONGEST_ROUTE) for place in spread]


def scene_of(env: gym.Env[Any, Any]) -> dict[str, Any]:
    """Give an environment's map as a result keeps it. It is empty if there is none."""
    core = env.unwrapped
    if (
        env.observation_space is not core.observation_space
        or env.action_space is not core.action_space
    ):
        return {}
    if isinstance(core, RacetrackEnv):
        return {"track": core.rows, "max_speed": core.max_speed}
    if isinstance(core, FrozenLakeEnv):
        kinds = str.maketrans("SGHF", "sgx.")
        rows = [b"".join(row).decode().translate(kinds) for row in np.asarray(core.desc)]
        return {"grid": rows, "arrows": "←↓→↑", "slips": _slips(core.P)}
    if isinstance(core, CliffWalkingEnv):
        height, width = core.shape
        rows = ["." * width] * (height - 1) + [f"s{'x' * (width - 2)}g"]
        return {"grid": rows, "arrows": "↑→↓←", "slips": _slips(core.P)}
    if isinstance(core, TaxiEnv):
        places, stands = [1, 2, 3, 4, 5], ["red", "green", "yellow", "blue"]
        parts = {"row": places, "column": places, "passenger": [*stands, "in the taxi"]}
        return {"digits": parts | {"destination": stands}}
    return {}


def _slips(outcomes: Mapping[int, Mapping[int, Any]]) -> bool:
    each = (one for actions in outcomes.values() for one in actions.values())
    return any(sum(p > 0 for p, *_ in one) > 1 for one in each)


def map_of(scene: Mapping[str, Any]) -> GridMap | RouteMap | None:
    if "grid" in scene:
        return GridMap(scene["grid"], scene["arrows"], scene.get("slips", False))
    if "track" in scene:
        return RouteMap(scene["track"], scene["max_speed"])
    return None
