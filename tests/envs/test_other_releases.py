"""A release of Gymnasium whose tasks differ from those that Playout was read against."""

import inspect
import sys
import textwrap

import gymnasium as gym
import pytest

import playout

CHANGES = [
    ("CartPole-v1", "step", "reward = 0.0 if self._sutton_barto_reward else 1.0", "reward = 2.0"),
    ("CartPole-v1", "reset", "0.05", "0.1"),
    ("CartPole-v1", "__init__", "x_threshold = 2.4", "x_threshold = 2.5"),
    ("CartPole-v1", "__init__", "12 * 2", "13 * 2"),
    ("MountainCar-v0", "__init__", "max_speed = 0.07", "max_speed = 0.08"),
    ("MountainCarContinuous-v0", "__init__", "0.45", "0.5"),
    ("MountainCar-v0", "step", "math.cos(3 * position)", "math.cos(3.1 * position)"),
    ("MountainCarContinuous-v0", "step", "reward = 100.0", "reward = 10.0"),
    ("Pendulum-v1", "step", "0.001 * (u**2)", "0.01 * (u**2)"),
    ("Acrobot-v1", "step", "else 0.0", "else 1.0"),
    ("Blackjack-v1", "step", "reward = -1.0", "reward = -2.0"),
    ("CliffWalking-v1", "step", "int(s), r,", "int(s), 2 * r,"),
]


@pytest.mark.parametrize(("task", "name", "old", "new"), CHANGES)
def test_the_real_one_is_stepped(task, name, old, new, monkeypatch):
    kind = type(gym.make(task).unwrapped)
    source, scope = textwrap.dedent(inspect.getsource(getattr(kind, name))), {}
    assert old in source
    source = source.replace(old, new).replace("super()", f"super({kind.__name__}, self)")
    exec(source, vars(sys.modules[kind.__module__]), scope)
    monkeypatch.setattr(kind, name, scope[name])
    assert playout.evaluate(task, "random", episodes=2, horizon=3).engine == "gymnasium"
