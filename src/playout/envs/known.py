"""The environments whose code has been read against a table or a simulator of Playout's."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs import classic_control as theirs
from gymnasium.envs.toy_text import BlackjackEnv, CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from playout.core.reward_bounds import RewardBounds
from playout.core.spaces import Space
from playout.core.table import Table
from playout.envs import blackjack, racetrack
from playout.envs import classic_control as ours
from playout.envs.arrays import ArrayModel
from playout.envs.names import words_for
from playout.envs.racetrack import RacetrackEnv
from playout.simulators.simulator import Simulator

TABLES: dict[type, set[str]] = {
    BlackjackEnv: {"natural", "sab"},
    FrozenLakeEnv: {"desc", "map_name", "is_slippery", "success_rate", "reward_schedule"},
    CliffWalkingEnv: {"is_slippery"},
    TaxiEnv: {"is_rainy", "rainy_probability", "fickle_passenger", "fickle_probability"},
    RacetrackEnv: {"track", "noise", "max_speed"},
    ArrayModel: {"outcomes", "masks"},
}
"""Each class that has a table, with the options that were taken into account."""

TABULATED = (BlackjackEnv, RacetrackEnv, ArrayModel)
"""Those whose tables Playout builds, without reading a `P`."""


class Control(NamedTuple):
    """A classic control task. The arguments of `simulator` are the options that it knows."""

    simulator: Callable[..., Simulator]
    rewards: RewardBounds
    reach: tuple[float, ...]
    """How far from 0 each part of the state is tried, which is enough to meet every limit."""
    reset_options: tuple[str, ...] = ("low", "high")


SIMULATORS: dict[type, Control] = {
    theirs.CartPoleEnv: Control(ours.cart_pole, RewardBounds((1, 1), (1, 1)), (3, 2, 0.25, 3)),
    theirs.MountainCarEnv: Control(
        ours.mountain_car, RewardBounds((-1, -1), (-1, -1)), (1.2, 0.08)
    ),
    theirs.Continuous_MountainCarEnv: Control(
        ours.mountain_car_continuous, RewardBounds((-0.1, 0), (99.9, 100)), (1.2, 0.08)
    ),
    theirs.PendulumEnv: Control(
        ours.pendulum,
        RewardBounds((-(math.pi**2 + 0.1 * 8**2 + 0.001 * 2**2), 0), None),
        (math.pi, 8),
        ("x_init", "y_init"),
    ),
    theirs.AcrobotEnv: Control(
        ours.acrobot, RewardBounds((-1, -1), (0, 0)), (math.pi, math.pi, 12, 28)
    ),
}


def options_of(core: gym.Env[Any, Any]) -> dict[str, Any]:
    """Give the options that one of `SIMULATORS` was made with. It may keep one as private."""
    names = inspect.signature(SIMULATORS[type(core)].simulator).parameters
    return {name: getattr(core, name, getattr(core, f"_{name}", None)) for name in names}


def simulator_of(core: gym.Env[Any, Any]) -> Simulator:
    """Give the simulator for an unwrapped environment that has no `difference`."""
    options = {name: float(value) for name, value in options_of(core).items()}
    simulator, names = SIMULATORS[type(core)].simulator(**options), words_for(core).actions
    return replace(simulator, actions=names.split(", ")) if names else simulator


def tabulate(env: gym.Env[Any, Any]) -> Table | None:
    """Build the table of an environment that is one of `TABULATED`."""
    if isinstance(env, BlackjackEnv) and not hasattr(env, "P"):
        return blackjack.table(sab=bool(env.sab), natural=bool(env.natural))
    return env.table() if isinstance(env, RacetrackEnv | ArrayModel) else None


def named_spaces(env: gym.Env[Any, Any], states: Space, actions: Space) -> tuple[Space, Space]:
    """Give the spaces with the task's own names, where no wrapper has changed them."""
    core, names = env.unwrapped, tuple(words_for(env.unwrapped).actions.split(", "))
    if isinstance(core, BlackjackEnv):
        own = blackjack.STATES
        same_states = (states.low, states.high, states.form) == (own.low, own.high, own.form)
        if same_states and actions.members == blackjack.ACTIONS.members:
            return blackjack.STATES, blackjack.ACTIONS
    if isinstance(core, RacetrackEnv):
        names = racetrack.ACTION_NAMES
        if env.observation_space is core.observation_space:
            states = replace(states, columns=racetrack.COLUMNS)
    if env.action_space is core.action_space and all(names) and actions.size == len(names):
        actions = replace(actions, names=names)
    return states, actions
