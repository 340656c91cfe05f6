import sys

import gymnasium as gym
import numpy as np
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


class Bandit(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, draws="nothing"):
        self.generator = np.random.default_rng()
        self.pay = self.generator.random() if draws == "the problem" else 1.0
        if draws == "a first state":
            self.reset()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.mood = self.np_random.random()
        return 0, {}

    def step(self, action):
        return 0, self.pay, True, False, {}


def says_drawn(result):
    return "drawn_problem" in result.codes


@pytest.mark.parametrize("draws", ["nothing", "a first state", "the problem"])
def test_a_problem_that_is_drawn_as_it_is_made_says_so(draws):
    found = playout.evaluate(Bandit, "random", set={"draws": draws}, episodes=3, seed=1)
    assert says_drawn(found) == (draws == "the problem")


def test_so_does_a_random_map():
    assert says_drawn(playout.solve("FrozenLake-v1", set={"map_name": None}))
    assert not says_drawn(playout.solve("FrozenLake-v1"))


def test_a_policy_sees_the_problem_that_its_file_drew(tmp_path):
    (tmp_path / "arms.py").write_text(
        "import numpy as np, playout\n"
        "BEST = int(np.random.default_rng().integers(1000))\n"
        "arms = playout.Simulator(lambda rng: 0, lambda s, a, rng: (0, a == BEST, True), 1000)\n"
        "best = lambda state: BEST\n"
    )
    names = f"{tmp_path}/arms.py:arms", f"{tmp_path}/arms.py:best"
    found = playout.evaluate(*names, engine="interpreted", episodes=3, seed=1)
    assert (found.value.mean, says_drawn(found)) == (1, True)
