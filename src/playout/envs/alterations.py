"""Noticing that an environment of a known class is not the process that Playout knows."""

import copy
import inspect
import math
import random
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import utils
from gymnasium.envs.toy_text import blackjack as gym_blackjack

from playout.core.reward_bounds import RewardBounds
from playout.core.table import END, Table
from playout.envs import blackjack
from playout.envs.known import SIMULATORS, TABLES, options_of, simulator_of, tabulate
from playout.user_code.bytecode import is_users

TRIAL_STEPS = 100
"""So many real steps are held against what is expected of an environment, or of a copy of it."""
PLAYING_METHODS = ("step", "reset", "_get_obs", "_get_ob", "_terminal", "_dsdt")
"""Those of the known classes that shape their episodes."""


def difference(core: Any) -> str | None:
    """Say how an unwrapped environment differs from the known class that it belongs to, if any.

    Its code and settings are read first. Then some real steps are held against Playout's, since
    another release of Gymnasium may differ anywhere.
    """
    if type(core) in SIMULATORS:
        found = _altered_code(core, type(core), set(options_of(core))) or _altered_physics(core)
        return found or (None if _plays_alike(core) else "its steps are not Playout's")
    if (kind := next((kind for kind in TABLES if isinstance(core, kind)), None)) is None:
        return None
    if found := _altered_code(core, kind, TABLES[kind]):
        return found
    if getattr(core, "fickle_passenger", False):
        return "its table leaves out the fickle passenger"
    if kind is gym_blackjack.BlackjackEnv and tuple(gym_blackjack.deck) != blackjack.DECK:
        return "its deck has been changed"
    if type(core).__module__.startswith("gymnasium.") and not _keeps_to_table(core):
        return "its steps are not those that its table lists"
    return None


def reward_bounds(env: gym.Env[Any, Any]) -> RewardBounds | None:
    """Give the bounds of an environment's rewards, if it is an unaltered one of `SIMULATORS`."""
    if type(env) not in SIMULATORS or difference(env):
        return None
    if options_of(env).get("sutton_barto_reward"):
        return RewardBounds((0, 0), (-1, -1))
    return SIMULATORS[type(env)].rewards


def _altered_code(core: Any, kind: type, options: set[str]) -> str | None:
    if set(inspect.signature(kind).parameters) - {*options, "render_mode"}:
        return "this version of Gymnasium gives it options that Playout does not know"
    called = set[str]()
    for name in (name for name in PLAYING_METHODS if hasattr(kind, name)):
        method = getattr(core, name)
        is_bound = getattr(method, "__self__", None) is core and hasattr(method, "__code__")
        if not is_bound or _is_new(method):
            return f"its method {name} has been replaced"
        called.update(method.__code__.co_names)
    for name, function in (vars(utils) | vars(sys.modules[kind.__module__])).items():
        is_other = callable(function) and getattr(function, "__name__", "") != name
        if (name in called and is_other) or _is_new(function):
            return f"its module's {name} has been replaced"
    return None


def _is_new(function: Any) -> bool:
    """Go by where it was defined, since `functools.wraps` copies a function's module."""
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return False
    return is_users(ModuleType(getattr(function, "__globals__", {}).get("__name__", "")))


def _altered_physics(core: Any) -> str | None:
    """Hold a classic control task against a new one that has the same options."""
    if core.render_mode == "human":
        return "it is drawn as it is stepped"
    if _is_new(core.__init__):
        return "its constructor has been replaced"
    for name, value in (options := options_of(core)).items():
        if not (isinstance(value, int | float) and math.isfinite(value)):
            return f"its option {name} is not a plain number"
    new = type(core)(**options)
    for name, value in (vars(type(core)) | vars(new)).items():
        is_setting = type(value) in (int, float, str, list)
        if is_setting and not np.array_equal(getattr(core, name, np.nan), value):
            return f"its {name} has been changed"
    if (core.observation_space, core.action_space) != (new.observation_space, new.action_space):
        return "its spaces have been changed"
    return None


def _plays_alike(core: Any) -> bool:
    real, simulator, reach = copy.copy(core), simulator_of(core), SIMULATORS[type(core)].reach
    actions, rng = copy.deepcopy(core.action_space), np.random.default_rng(0)
    actions.seed(0)
    for seed in range(TRIAL_STEPS):
        first = real.reset(seed=seed)[0]
        start = simulator.start(np.random.default_rng(seed))
        real.state, action = rng.uniform(-1, 1, len(reach)) * reach, actions.sample()
        state, reward, done = simulator.step(tuple(real.state.tolist()), action, rng)
        seen, *outcome, _ = real.step(action)
        expected = [*simulator.observation(start), *simulator.observation(state), reward, done, 0]
        if not np.allclose([*first, *seen, *outcome], expected, rtol=1e-5, atol=1e-6):
            return False
    return True


def _keeps_to_table(core: Any) -> bool:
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
