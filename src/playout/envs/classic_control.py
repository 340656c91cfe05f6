"""Gymnasium's classic control tasks as simulators, written from their equations.

Each state is a tuple of floats in double precision. Observations and continuous actions are in
single precision, as Gymnasium's are. Where it works out a state in single precision, each result
is rounded here too. Of Playout's own functions only closures are compiled, so these are closures.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from playout.simulators.simulator import Simulator

State = tuple[float, ...]
Step = tuple[State, float, bool]
Rng = np.random.Generator

POLE_ANGLE_LIMIT = 12 * 2 * math.pi / 360


def cart_pole(sutton_barto_reward: bool = False) -> Simulator:
    """Barto, Sutton and Anderson (1983), without friction, by Euler's method."""
    gravity, pole_mass, half_length, push, tick = 9.8, 0.1, 0.5, 10.0, 0.02
    per_mass = 1 / (1.0 + pole_mass)  # The cart's mass is 1. Dividing at each step is slower.
    moment = pole_mass * half_length * per_mass
    upright, fallen = (0.0, -1.0) if sutton_barto_reward else (1.0, 1.0)

    def start(rng: Rng) -> State:
        x, speed = rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05)
        return x, speed, rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05)

    def step(state: State, action: int, rng: Rng) -> Step:
        x, speed, angle, spin = state
        sin = math.sin(angle)
        cos = math.sqrt(1 - sin * sin)  # The pole never leans past 12°, and a root is quicker.
        thrust = (push if action == 1 else -push) * per_mass + moment * (spin * spin) * sin
        inertia = half_length * (4 / 3 - pole_mass * per_mass * (cos * cos))
        spin_up = (gravity * sin - cos * thrust) / inertia
        speed_up = thrust - moment * cos * spin_up
        x, angle = x + tick * speed, angle + tick * spin
        done = abs(x) > 2.4 or abs(angle) > POLE_ANGLE_LIMIT
        state = x, speed + tick * speed_up, angle, spin + tick * spin_up
        return state, fallen if done else upright, done

    def observe(state: State) -> Any:
        return np.array(state, np.float32)

    return Simulator(start, step, 2, observe=observe)


def mountain_car(goal_velocity: float = 0.0) -> Simulator:
    """Moore (1990), as in Sutton and Barto's example 10.1."""

    def start(rng: Rng) -> State:
        return rng.uniform(-0.6, -0.4), 0.0

    def step(state: State, action: int, rng: Rng) -> Step:
        x, speed = state
        speed += (action - 1) * 0.001 - 0.0025 * math.cos(3 * x)
        speed = min(max(speed, -0.07), 0.07)
        x = min(max(x + speed, -1.2), 0.6)
        if x == -1.2 and speed < 0:
            speed = 0.0
        return (x, speed), -1.0, x >= 0.5 and speed >= goal_velocity

    def observe(state: State) -> Any:
        return np.array(state, np.float32)

    return Simulator(start, step, 3, observe=observe)


def mountain_car_continuous(goal_velocity: float = 0.0) -> Simulator:
    """The same hill with a throttle. Gymnasium keeps this state in single precision.

    It does so only after the first step, whose result may therefore differ in the last bit.
    """
    single = _rounding()
    power, fastest, left, right, goal = map(single, (0.0015, 0.07, -1.2, 0.6, 0.45))
    goal_speed = single(goal_velocity)

    def start(rng: Rng) -> State:
        return single(rng.uniform(-0.6, -0.4)), 0.0

    def step(state: State, action: Any, rng: Rng) -> Step:
        x, speed = state
        throttle, slope = single(action[0]), 0.0025 * math.cos(single(3 * x))
        if abs(throttle) > 1:  # Gymnasium's limits are in double precision, and so this sum is.
            gain = math.copysign(0.0015, throttle) - slope
        else:
            gain = single(throttle * power) - single(slope)
        speed = min(max(single(speed + single(gain)), -fastest), fastest)
        x = min(max(single(x + speed), left), right)
        if x == left and speed < 0:
            speed = 0.0
        done = x >= goal and speed >= goal_speed
        return (x, speed), (100.0 if done else 0.0) - 0.1 * (throttle * throttle), done

    def observe(state: State) -> Any:
        return np.array(state, np.float32)

    return Simulator(start, step, Box(-1.0, 1.0, (1,), np.float32), observe=observe)


def pendulum(g: float = 10.0) -> Simulator:
    """A uniform rod of unit mass and length, whose angle is 0 when it is upright."""
    single, tick = _rounding(), 0.05

    def start(rng: Rng) -> State:
        return rng.uniform(-math.pi, math.pi), rng.uniform(-1.0, 1.0)

    def step(state: State, action: Any, rng: Rng) -> Step:
        angle, spin = state
        torque = min(max(single(action[0]), -2.0), 2.0)
        tilt = (angle + math.pi) % math.tau - math.pi
        cost = tilt * tilt + 0.1 * (spin * spin) + 0.001 * (torque * torque)
        spin += (3 * g / 2 * math.sin(angle) + single(3 * torque)) * tick
        spin = min(max(spin, -8.0), 8.0)
        return (angle + spin * tick, spin), -cost, False

    def observe(state: State) -> Any:
        angle, spin = state
        return np.array((math.cos(angle), math.sin(angle), spin), np.float32)

    return Simulator(start, step, Box(-2.0, 2.0, (1,), np.float32), observe=observe)


def acrobot() -> Simulator:
    """Sutton (1996): two links of unit mass, length and inertia, with a torque at the elbow.

    The state is the angles at the shoulder and the elbow, and their rates. A step is one of the
    classical Runge-Kutta method.
    """
    single, gravity, tick = _rounding(), 9.8, 0.2

    def slopes(state: State, torque: float) -> State:
        shoulder, elbow, swing, bend = state
        sin, cos = math.sin(elbow), math.cos(elbow)
        inertia, coupling = 3.5 + cos, 1.25 + cos / 2
        lean = math.sin(shoulder)
        outer = gravity / 2 * (lean * cos + math.cos(shoulder) * sin)  # The sine of their sum.
        inner = 1.5 * gravity * lean + outer - (bend / 2 + swing) * bend * sin
        force = torque + coupling / inertia * inner - swing * swing * sin / 2 - outer
        bend_up = force / (1.25 - coupling * coupling / inertia)
        return swing, bend, -(coupling * bend_up + inner) / inertia, bend_up

    def wrapped(angle: float) -> float:
        return angle if abs(angle) <= math.pi else (angle + math.pi) % math.tau - math.pi

    def moved(state: State, slope: State, time: float) -> State:
        return (
            state[0] + time * slope[0],
            state[1] + time * slope[1],
            state[2] + time * slope[2],
            state[3] + time * slope[3],
        )

    def start(rng: Rng) -> State:
        shoulder, elbow = single(rng.uniform(-0.1, 0.1)), single(rng.uniform(-0.1, 0.1))
        return shoulder, elbow, single(rng.uniform(-0.1, 0.1)), single(rng.uniform(-0.1, 0.1))

    def step(state: State, action: int, rng: Rng) -> Step:
        torque = action - 1.0
        first = slopes(state, torque)
        second = slopes(moved(state, first, tick / 2), torque)
        third = slopes(moved(state, second, tick / 2), torque)
        fourth = slopes(moved(state, third, tick), torque)
        total = moved(moved(moved(first, second, 2.0), third, 2.0), fourth, 1.0)
        shoulder, elbow, swing, bend = moved(state, total, tick / 6)
        shoulder, elbow = wrapped(shoulder), wrapped(elbow)
        swing = min(max(swing, -4 * math.pi), 4 * math.pi)
        bend = min(max(bend, -9 * math.pi), 9 * math.pi)
        height = math.sin(shoulder) * math.sin(elbow) - math.cos(shoulder) * (1 + math.cos(elbow))
        done = height > 1
        return (shoulder, elbow, swing, bend), 0.0 if done else -1.0, done

    def observe(state: State) -> Any:
        shoulder, elbow, swing, bend = state
        cos, sin = math.cos(shoulder), math.sin(shoulder)
        return np.array((cos, sin, math.cos(elbow), math.sin(elbow), swing, bend), np.float32)

    return Simulator(start, step, 3, observe=observe, resample=lambda state, rng: state)


def _rounding() -> Callable[[Any], float]:
    def single(number: Any) -> float:
        return float(np.float32(number))

    return single
