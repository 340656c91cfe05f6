"""The classic control environments whose code has been read against Playout's simulators."""

import copy
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs import classic_control as theirs

from playout.core.reward_bounds import RewardBounds
from playout.envs import classic_control as ours
from playout.envs.alterations import TRIAL_STEPS, altered_code
from playout.simulators.simulator import Simulator


class Task(NamedTuple):
    make: Callable[..., Simulator]
    rewards: RewardBounds
    reach: tuple[float, ...]
    """How far from 0 each part of the state can be, before a step."""
    options: Mapping[str, str]
    """Each option of the constructor, with the attribute that keeps it."""
    attributes: Mapping[str, Any]
    """The values that the simulator takes for granted."""
    constants: Mapping[str, Any] = {}
    """The same in the environment's module."""
    reset_options: tuple[str, ...] = ("low", "high")


_HILL = {"min_position": -1.2, "max_position": 0.6, "max_speed": 0.07}

TASKS: dict[type, Task] = {
    theirs.CartPoleEnv: Task(
        ours.cart_pole,
        RewardBounds((1, 1), (1, 1)),
        (2.4, 2, ours.POLE_ANGLE_LIMIT, 3),
        {"sutton_barto_reward": "_sutton_barto_reward"},
        {
            "gravity": 9.8,
            "masscart": 1.0,
            "masspole": 0.1,
            "total_mass": 1.1,
            "length": 0.5,
            "polemass_length": 0.05,
            "force_mag": 10.0,
            "tau": 0.02,
            "kinematics_integrator": "euler",
            "theta_threshold_radians": ours.POLE_ANGLE_LIMIT,
            "x_threshold": 2.4,
        },
    ),
    theirs.MountainCarEnv: Task(
        ours.mountain_car,
        RewardBounds((-1, -1), (-1, -1)),
        (0.6, 0.07),
        {"goal_velocity": "goal_velocity"},
        _HILL | {"goal_position": 0.5, "force": 0.001, "gravity": 0.0025},
    ),
    theirs.Continuous_MountainCarEnv: Task(
        ours.mountain_car_continuous,
        RewardBounds((-0.1, 0), (99.9, 100)),
        (0.6, 0.07),
        {"goal_velocity": "goal_velocity"},
        _HILL | {"goal_position": 0.45, "power": 0.0015, "min_action": -1.0, "max_action": 1.0},
    ),
    theirs.PendulumEnv: Task(
        ours.pendulum,
        RewardBounds((-(math.pi**2 + 0.1 * 8**2 + 0.001 * 2**2), 0), None),
        (math.pi, 8),
        {"g": "g"},
        {"max_speed": 8, "max_torque": 2.0, "dt": 0.05, "m": 1.0, "l": 1.0},
        {"DEFAULT_X": math.pi, "DEFAULT_Y": 1.0},
        ("x_init", "y_init"),
    ),
    theirs.AcrobotEnv: Task(
        ours.acrobot,
        RewardBounds((-1, -1), (0, 0)),
        (math.pi, math.pi, 4, 9),
        {},
        {
            "dt": 0.2,
            "LINK_LENGTH_1": 1.0,
            "LINK_LENGTH_2": 1.0,
            "LINK_MASS_1": 1.0,
            "LINK_MASS_2": 1.0,
            "LINK_COM_POS_1": 0.5,
            "LINK_COM_POS_2": 0.5,
            "LINK_MOI": 1.0,
            "MAX_VEL_1": 4 * math.pi,
            "MAX_VEL_2": 9 * math.pi,
            "AVAIL_TORQUE": [-1.0, 0.0, 1.0],
            "torque_noise_max": 0.0,
            "book_or_nips": "book",
        },
        {"pi": math.pi, "sin": np.sin, "cos": np.cos},
    ),
}


def simulator_of(core: gym.Env[Any, Any]) -> Simulator:
    """Give the simulator for an unwrapped environment that has no `difference`."""
    task = TASKS[type(core)]
    return task.make(**{name: float(getattr(core, kept)) for name, kept in task.options.items()})


def reward_bounds(env: gym.Env[Any, Any]) -> RewardBounds | None:
    """Give the bounds of an environment's rewards, if it is a known task with no wrapper."""
    if type(env) not in TASKS or difference(env):
        return None
    if getattr(env, "_sutton_barto_reward", False):
        return RewardBounds((0, 0), (-1, -1))
    return TASKS[type(env)].rewards


def difference(core: gym.Env[Any, Any]) -> str | None:
    """Say how an unwrapped environment, whose class is one of `TASKS`, is not the known one."""
    if found := next(_changes(core), None):
        return found
    return None if _plays_alike(core) else "its steps are not those that Playout knows"


def _plays_alike(core: Any) -> bool:
    """Hold some real steps against ours, since another release of Gymnasium may differ anywhere."""
    real, simulator, reach = copy.copy(core), simulator_of(core), TASKS[type(core)].reach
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


def _changes(core: gym.Env[Any, Any]) -> Iterator[str]:
    kind = type(core)
    task, module = TASKS[kind], sys.modules[kind.__module__]
    if alteration := altered_code(core, kind, task.options):
        yield alteration
    if core.render_mode == "human":
        yield "it is drawn as it is stepped"
    for name, kept in task.options.items():
        value = getattr(core, kept, None)
        if not (isinstance(value, int | float) and math.isfinite(value)):
            yield f"its option {name} is not a plain number"
    for owner, values in ((core, task.attributes), (module, task.constants)):
        for name, value in values.items():
            if not np.array_equal(getattr(owner, name, np.nan), value):
                yield f"its {name} has been changed"
    fresh = kind()
    if (core.observation_space, core.action_space) != (fresh.observation_space, fresh.action_space):
        yield "its spaces have been changed"
