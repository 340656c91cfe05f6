"""What the inputs and actions of known tasks are called, after Gymnasium's documentation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium as gym

from playout.core.spaces import Space


class Words(NamedTuple):
    """Each field is a list of names with commas between them."""

    inputs: str = ""
    actions: str = ""
    amounts: str = ""
    """The parts of a continuous action."""


def _joints(*joints: str) -> str:
    return ", ".join(f"{joint} angle, {joint} speed" for joint in joints)


def _robot(joints: str) -> Words:
    """Name a MuJoCo robot that moves in a plane."""
    angles, speeds = (joints.replace(",", f" {one},") + f" {one}" for one in ("angle", "speed"))
    inputs = f"height, tilt, {angles}, forward speed, upward speed, tilt speed, {speeds}"
    return Words(inputs, amounts=joints)


_WORDS = {
    "FrozenLakeEnv": Words(actions="left, down, right, up"),
    "CliffWalkingEnv": Words(actions="up, right, down, left"),
    "TaxiEnv": Words(actions="south, north, east, west, pickup, dropoff"),
    "CartPoleEnv": Words(
        "cart position, cart speed, pole angle, pole spin", "push left, push right"
    ),
    "MountainCarEnv": Words("position, speed", "push left, coast, push right"),
    "Continuous_MountainCarEnv": Words("position, speed", amounts="push"),
    "PendulumEnv": Words("cosine of angle, sine of angle, spin", amounts="torque"),
    "AcrobotEnv": Words(
        "cosine of shoulder, sine of shoulder, cosine of elbow, sine of elbow, shoulder spin, "
        "elbow spin",
        "negative torque, no torque, positive torque",
    ),
    "LunarLander": Words(
        "sideways position, height, sideways speed, upward speed, angle, spin, leg 1 down, "
        "leg 2 down",
        "do nothing, left engine, main engine, right engine",
        "main engine, side engines",
    ),
    "BipedalWalker": Words(
        f"hull angle, hull spin, forward speed, upward speed, {_joints('hip 1', 'knee 1')}, "
        f"foot 1 down, {_joints('hip 2', 'knee 2')}, foot 2 down, "
        + ", ".join(f"lidar {ray}" for ray in range(10)),
        amounts="hip 1, knee 1, hip 2, knee 2",
    ),
    "HopperEnv": _robot("thigh, leg, foot"),
    "Walker2dEnv": _robot("right thigh, right leg, right foot, left thigh, left leg, left foot"),
    "HalfCheetahEnv": _robot(
        "back thigh, back shin, back foot, front thigh, front shin, front foot"
    ),
}
"""By the name of Gymnasium's class, since some of these cannot be imported without an extra."""


def words_for(core: object) -> Words:
    kinds = type(core).__mro__
    names = (one.__name__ for one in kinds if one.__module__.startswith("gymnasium."))
    return next((_WORDS[name] for name in names if name in _WORDS), Words())


def names_of(env: gym.Env[Any, Any]) -> dict[str, Any]:
    """Give the names that only reports use, for a result's `scene`. Files keep `state_0`."""
    core, words, found = env.unwrapped, words_for(env.unwrapped), {}
    spaces = {
        "inputs": (env.observation_space, core.observation_space, words.inputs),
        "amounts": (env.action_space, core.action_space, words.amounts),
    }
    for key, (outer, inner, names) in spaces.items():
        if names and outer is inner and outer.shape == (names.count(",") + 1,):
            found[key] = names.split(", ")
    return found


def with_input_names(states: Space, scene: Mapping[str, Any]) -> Space:
    """Rename a state's parts for a report. A clock keeps its name."""
    names: Sequence[str] = scene.get("inputs", ())
    if len(names) + states.clock != len(states.columns):
        return states
    return replace(states, columns=(*names, *states.columns[len(names) :]))
