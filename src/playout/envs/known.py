"""The environments whose code has been read against a transition table, and how to know them."""

import copy
import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import BlackjackEnv, CliffWalkingEnv, FrozenLakeEnv, TaxiEnv
from gymnasium.envs.toy_text import blackjack as gym_blackjack

from playout.core.spaces import Space
from playout.core.table import END, Table
from playout.envs import blackjack, racetrack
from playout.envs.alterations import TRIAL_STEPS, altered_code
from playout.envs.arrays import ArrayModel
from playout.envs.racetrack import RacetrackEnv

CLASSES: dict[type, set[str]] = {
    BlackjackEnv: {"natural", "sab"},
    FrozenLakeEnv: {"desc", "map_name", "is_slippery", "success_rate", "reward_schedule"},
    CliffWalkingEnv: {"is_slippery"},
    TaxiEnv: {"is_rainy", "rainy_probability", "fickle_passenger", "fickle_probability"},
    RacetrackEnv: {"track", "noise", "max_speed"},
    ArrayModel: {"outcomes"},
}
"""Each class, with the options that were taken into account."""

TABULATED = (BlackjackEnv, RacetrackEnv, ArrayModel)
"""Those whose tables Playout builds, without reading a `P`."""

_ACTION_NAMES: dict[type, tuple[str, ...]] = {
    FrozenLakeEnv: ("left", "down", "right", "up"),
    CliffWalkingEnv: ("up", "right", "down", "left"),
    TaxiEnv: ("south", "north", "east", "west", "pickup", "dropoff"),
}


def unmodelled(core: gym.Env[Any, Any], kind: type) -> str | None:
    """Say what the table leaves out of an unwrapped environment that is of one of `CLASSES`."""
    if alteration := altered_code(core, kind, CLASSES[kind]):
        return alteration
    if getattr(core, "fickle_passenger", False):
        return "its table leaves out the fickle passenger"
    if kind is BlackjackEnv and tuple(gym_blackjack.deck) != blackjack.DECK:
        return "its deck has been changed"
    if type(core).__module__.startswith("gymnasium.") and not _keeps_to_table(core):
        return "its steps are not those that its table lists"
    return None


def _keeps_to_table(core: Any) -> bool:
    """Hold some real steps against the table, since another release of Gymnasium may differ."""
    real, rng, table = copy.copy(core), random.Random(0), tabulate(core)
    real.render_mode = None
    try:
        state = real.reset(seed=0)[0]
        for _ in range(TRIAL_STEPS):
            action = rng.randrange(real.action_space.n)
            after, reward, over, _, _ = real.step(action)
            listed = _outcomes(table, state, action) if table else core.P[state][action]
            possible = [(None if end else s, r) for _, s, r, end in listed]
            if (None if over else after, reward) not in possible:
                return False
            state = real.reset()[0] if over else after
    except (LookupError, TypeError, ValueError):  # Reading a faulty table will name the fault.
        pass
    return True


def _outcomes(table: Table, label: Any, action: int) -> Iterator[tuple[Any, ...]]:
    """List them as a `P` does, for all the states that show this label."""
    for state in np.flatnonzero(table.shown == table.labels.index(label)):
        pair = state * table.actions + action
        for row in range(table.offsets[pair], table.offsets[pair + 1]):
            after = table.following[row]
            yield None, table.labels[table.shown[after]], table.rewards[row], after == END


def tabulate(env: gym.Env[Any, Any]) -> Table | None:
    """Build the table of an environment that is one of `TABULATED`."""
    if isinstance(env, BlackjackEnv) and not hasattr(env, "P"):
        return blackjack.table(sab=bool(env.sab), natural=bool(env.natural))
    return env.table() if isinstance(env, RacetrackEnv | ArrayModel) else None


def named_spaces(env: gym.Env[Any, Any], states: Space, actions: Space) -> tuple[Space, Space]:
    """Give the spaces with the task's own names, where no wrapper has changed them."""
    core = env.unwrapped
    if isinstance(core, BlackjackEnv):
        own = blackjack.STATES
        same_states = (states.low, states.high, states.form) == (own.low, own.high, own.form)
        if same_states and actions.members == blackjack.ACTIONS.members:
            return blackjack.STATES, blackjack.ACTIONS
    if isinstance(core, RacetrackEnv) and env.observation_space is core.observation_space:
        states = replace(states, columns=racetrack.COLUMNS)
        if env.action_space is core.action_space:
            actions = racetrack.ACTIONS
    for kind, names in _ACTION_NAMES.items():
        if isinstance(core, kind) and env.action_space is core.action_space:
            actions = replace(actions, names=names) if actions.size == len(names) else actions
    return states, actions
