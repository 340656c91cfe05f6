"""Sutton and Barto's racetrack (exercise 5.12), as a Gymnasium environment with a table."""

import itertools
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from playout.core.catalog import check_pairs
from playout.core.errors import InputError
from playout.core.table import END, Table
from playout.envs.tracks import Track, read_track

COLUMNS = ("row", "column", "down", "right")
"""The car's cell, and its speed in cells per step."""

_PUSHES = list(itertools.product((-1, 0, 1), repeat=2))
_COAST = _PUSHES.index((0, 0))
ACTION_NAMES = tuple("up-left up up-right left coast right down-left down down-right".split())  # noqa: SIM905
_CRASH = -2

State = tuple[int, int, int, int]


class RacetrackEnv(gym.Env[Any, Any]):
    """Drive from a start cell across a goal cell in the fewest steps; each step costs 1.

    An action changes each part of the speed by -1, 0 or 1, and fails with probability `noise`.
    A car that leaves the track goes back to a random start cell, at rest. Unlike the book's, it
    may drive in any direction and may stand still, so that tracks can turn back on themselves.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        track: Track = "corner",
        noise: float = 0.1,
        max_speed: int = 4,
        render_mode: str | None = None,
    ) -> None:
        if not (isinstance(noise, int | float) and 0 <= noise < 1):
            raise InputError(f"The racetrack's noise must be in [0, 1), not {noise!r}.")
        if not (isinstance(max_speed, int) and 1 <= max_speed <= 9):
            raise InputError(f"The racetrack's max_speed must be from 1 to 9, not {max_speed!r}.")
        self.rows, self.noise, self.max_speed = read_track(track), noise, max_speed
        self.render_mode = render_mode
        self.starts = [
            (row, column, 0, 0)
            for row, line in enumerate(self.rows)
            for column, cell in enumerate(line)
            if cell == "s"
        ]
        speeds = [spaces.Discrete(2 * max_speed + 1, start=-max_speed) for _ in range(2)]
        places = [spaces.Discrete(len(self.rows)), spaces.Discrete(len(self.rows[0]))]
        self.observation_space = spaces.Tuple([*places, *speeds])
        self.action_space = spaces.Discrete(len(_PUSHES))
        self.state: State = self.starts[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[State, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self._random_start()
        return self.state, {}

    def step(self, action: Any) -> tuple[State, float, bool, bool, dict[str, Any]]:
        push = _COAST if self.np_random.random() < self.noise else int(action)
        after = self._drive(*self._pushed(self.state, push))
        if after != END:
            self.state = self._random_start() if isinstance(after, int) else after
        return self.state, -1.0, after == END, False, {}

    def render(self) -> Any:
        lines = list(map(list, self.rows))
        lines[self.state[0]][self.state[1]] = "o"
        return "\n".join(map("".join, lines)) if self.render_mode else None

    def table(self) -> Table:
        """Tabulate the states that a car can reach."""
        driven: dict[State, State | int] = {}
        reached: dict[State, list[State | int]] = {}
        pending = list(self.starts)
        while pending:
            if (state := pending.pop()) not in reached:
                pushed = [self._pushed(state, push) for push in range(len(_PUSHES))]
                for one in pushed:
                    if one not in driven:
                        driven[one] = after = self._drive(*one)
                        if not isinstance(after, int):
                            pending.append(after)
                reached[state] = [driven[one] for one in pushed]
                check_pairs(len(reached), len(_PUSHES))
        labels = sorted(reached)
        codes: dict[Any, int] = {END: END, _CRASH: _CRASH} | {s: n for n, s in enumerate(labels)}
        targets = np.array([[codes[after] for after in reached[state]] for state in labels])
        starts = np.array([codes[state] for state in self.starts])

        # Each pair has two branches, the push and its failure. A crash fans out over the starts.
        branches = np.stack(
            (targets, np.broadcast_to(targets[:, [_COAST]], targets.shape)), axis=-1
        )
        same = branches[..., :1] == branches[..., 1:]
        probabilities = np.where(same, [1.0, 0.0], [1 - self.noise, self.noise]).ravel()
        sizes = np.where(branches.ravel() == _CRASH, len(starts), 1) * (probabilities > 0)
        following = np.repeat(branches.ravel(), sizes)
        crashes = following == _CRASH
        following[crashes] = np.tile(starts, crashes.sum() // len(starts))
        return Table(
            labels,
            np.arange(len(labels), dtype=np.int32),
            np.bincount(starts, minlength=len(labels)) / len(starts),
            len(_PUSHES),
            np.append(0, sizes.reshape(-1, 2).sum(axis=1).cumsum()),
            np.repeat(probabilities / np.maximum(sizes, 1), sizes),
            following.astype(np.int32),
            np.full(len(following), -1.0),
        )

    def route(
        self, state: State, choose: Callable[[State], int | None], most: int
    ) -> list[tuple[int, int]]:
        """Give the cells where a car stops if no push fails, up to the goal or a crash."""
        cells = [state[:2]]
        while len(cells) < most and (push := choose(state)) is not None:
            pushed = self._pushed(state, push)
            cells += self._line(*pushed)[-1:]
            if isinstance(after := self._drive(*pushed), int):
                break
            state = after
            if not any(state[2:]):  # A car at rest stops in the same cell again.
                cells.append(state[:2])
        return cells

    def _random_start(self) -> State:
        return self.starts[int(self.np_random.random() * len(self.starts))]

    def _pushed(self, state: State, push: int) -> State:
        row, column, down, right = state
        most, (by_down, by_right) = self.max_speed, _PUSHES[push]
        down, right = max(-most, min(most, down + by_down)), max(-most, min(most, right + by_right))
        return row, column, down, right

    def _drive(self, row: int, column: int, down: int, right: int) -> State | int:
        y, x = [(row, column), *self._line(row, column, down, right)][-1]
        return {"x": _CRASH, "g": END}.get(self._cell(y, x), (y, x, down, right))

    def _line(self, row: int, column: int, down: int, right: int) -> list[tuple[int, int]]:
        """Follow the car a cell at a time, as far as the first goal or wall."""
        length, cells = max(abs(down), abs(right)), []
        for along in range(1, length + 1):
            y = row + (2 * down * along + length) // (2 * length)
            x = column + (2 * right * along + length) // (2 * length)
            cells.append((y, x))
            if self._cell(y, x) in "xg":
                break
        return cells

    def _cell(self, row: int, column: int) -> str:
        inside = 0 <= row < len(self.rows) and 0 <= column < len(self.rows[0])
        return self.rows[row][column] if inside else "x"
