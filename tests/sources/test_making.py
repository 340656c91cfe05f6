import sys

import gymnasium as gym
import pytest

import playout

MODULE = """
import dataclasses

import gymnasium as gym
from neighbour_of_lakes import MAP

@dataclasses.dataclass
class Settings:
    slippery: "bool" = False

def make(slippery=Settings().slippery):
    return gym.make("FrozenLake-v1", desc=MAP, is_slippery=slippery)

def right(state):
    return 2

made = make()
if "Pond-v0" not in gym.registry:
    gym.register("Pond-v0", lambda: make().unwrapped)
"""


@pytest.fixture
def lakes(tmp_path, monkeypatch):
    (tmp_path / "lakes.py").write_text(MODULE)
    (tmp_path / "neighbour_of_lakes.py").write_text("MAP = ['SFG']")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield tmp_path
    gym.registry.pop("Pond-v0", None)
    sys.modules.pop("lakes", None)


@pytest.mark.parametrize(
    "source", ["lakes.py:make", "lakes.py:made", "lakes:make", "lakes:Pond-v0"]
)
def test_ways_to_name_a_source(lakes, source):
    found = playout.evaluate(source, "lakes.py:right", episodes=3)
    assert (found.value.mean, found.steps, found.source) == (1, 6, source)


def test_keywords_reach_a_factory(lakes):
    found = playout.solve("lakes.py:make", "lakes:right", set={"slippery": True}, horizon=2)
    assert found.value.mean == pytest.approx(1 / 9)


@pytest.mark.parametrize(
    ("source", "keywords", "message"),
    [
        ("Blackjack-v0", None, "Blackjack-v1"),
        ("Taxi-v3", None, "Taxi-v4"),
        ("blackjack-v1", None, "Did you mean: `Blackjack`"),
        ("Zzz-v0", None, "Give a Gymnasium id"),
        ("plays.csv", None, "no file plays.csv"),
        ("lakes.py", None, "lakes.py:make_env"),
        ("lakes.py:mak", None, "It defines .*make"),
        ("ponds.py:make", None, "no file ponds.py"),
        ("ponds:make", None, "No module named 'ponds'"),
        ("lakes.py:MAP", None, "not a Gymnasium environment"),
        ("lakes.py:made", {"slippery": True}, "already made"),
        ("FrozenLake-v1", {"slippery": True}, "unexpected keyword argument 'slippery'"),
        ("FrozenLake-v1", {"is_slippery": "flase"}, "true or false"),
        (lambda: 1 / 0, None, "ZeroDivisionError"),
        (lambda: None, None, "must return a gymnasium.Env"),
    ],
)
def test_a_source_that_cannot_be_made(lakes, source, keywords, message):
    with pytest.raises(playout.InputError, match=message):
        playout.evaluate(source, "random", set=keywords)
