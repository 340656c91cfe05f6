"""`Game`: a simulator with several players, each of whose turns is a step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np
from gymnasium import spaces

from playout.core.episodes import SEAT, reward_of
from playout.core.errors import InputError, SimulatorError
from playout.simulators.forms import Forms
from playout.simulators.layout import as_state
from playout.simulators.random_stream import plain_number
from playout.simulators.simulator import BadResult, Paid, Simulator, is_usable, is_whole

MOST_PLAYERS = 64


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Game(Simulator):
    """A `Simulator` for several players, who may act in any order.

    `turn(state)` gives the seat that acts, from 0. `step(state, action, rng)` gives
    `(next_state, rewards, done)`, with a reward for each seat. The seat that acts sees
    `observe(state)`, and `legal` is asked about that. `horizon` counts all the seats' turns.
    """

    players: int = 2
    turn: Any = None

    def __init__(
        self,
        start: Callable[..., Any],
        step: Callable[..., Any],
        actions: int | Sequence[str] | type[Enum] | spaces.MultiDiscrete,
        players: int,
        turn: Callable[..., Any],
        *,
        legal: Callable[..., Any] | None = None,
        observe: Callable[..., Any] | None = None,
        resample: Callable[..., Any] | None = None,
        horizon: int | None = None,
        columns: Sequence[str] | None = None,
        shape: int | Sequence[int | range] | None = None,
    ) -> None:
        if not (is_whole(players) and 2 <= players <= MOST_PLAYERS):
            raise InputError(
                f"`players` must be a number from 2 to {MOST_PLAYERS}, not {players!r:.60}. For "
                "one player, use playout.Simulator."
            )
        if not callable(turn):
            raise InputError(f"A Game's `turn` must be a function, not {turn!r:.60}.")
        rules: Any = {"legal": legal, "observe": observe, "resample": resample}
        super().__init__(start, step, actions, shape, **rules, horizon=horizon, columns=columns)
        vars(self).update(players=int(players), turn=turn)
        if not self.counted:
            raise InputError("A Game needs a count or a list of actions. Have `step` scale them.")

    def __repr__(self) -> str:
        return f"<Game: {self.players} players, {self.action_space.size} actions>"

    def to_env(self) -> Any:
        raise InputError("A Gymnasium environment has one player. Give the Game as the source.")

    def seat(self, state: Any) -> int:
        try:
            seat = plain_number(self.turn(as_state(state)))
        except Exception as error:
            raise SimulatorError.of(f"turn({state})", error) from error
        if not (isinstance(seat, int) and 0 <= seat < self.players):
            raise InputError(
                f"the game's turn({state}) gave {seat!r:.60}. It must give a seat from 0 to "
                f"{self.players - 1}."
            )
        return int(seat)

    def shown(self, state: Any) -> Any:
        self.seat(state)
        return super().shown(state)

    def forms(self, trial: Sequence[tuple[Any, Any, Any]]) -> Forms:
        """Compiled code finds a seat's reward at that seat's place among the measures."""
        forms, own = super().forms(trial), (*map(reward_of, range(self.players)), SEAT)
        return replace(forms, measures=tuple(dict.fromkeys(own + forms.measures)))

    def paid(self, state: Any, given: Any) -> Paid:
        """The reward is the first seat's. Every seat's is a measure, and so is who acted."""
        is_row = isinstance(given, tuple | list) or np.ndim(given) == 1
        rewards = list(map(plain_number, given)) if is_row else []
        if len(rewards) != self.players or not all(map(is_usable, rewards)):
            raise BadResult(f"Give {self.players} rewards, a finite number for each seat.")
        measures = {reward_of(seat): float(reward) for seat, reward in enumerate(rewards)}
        return float(rewards[0]), measures | {SEAT: float(self.seat(state))}
