import copy
import sys
import types

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import blackjack

from playout.user_code.digests import differing, snapshot

CODE = """
import collections, functools
import gymnasium as gym
import numpy as np
import tariffs
from gymnasium.envs.toy_text.blackjack import draw_card

RATES, LONG, GRID = {"a": [1, 2]}, list(range(500)), np.zeros(3)
QUEUE = collections.deque([1])
UNUSED = DEEP = CACHED = 1

class Part:
    __slots__ = ("size",)
    def __init__(self):
        self.size = DEEP

@functools.cache
def cached():
    return CACHED

class Game(gym.Env):
    FEE = 1
    def __init__(self):
        self.part, self.itself = Part(), self
    def step(self, action):
        from late import TAX
        return RATES, LONG, GRID, QUEUE, Part(), cached(), tariffs.TOLL, np.sqrt(TAX), draw_card

env = gym.wrappers.TransformReward(Game(), (lambda scale: lambda reward: scale * reward)(1))
"""


@pytest.mark.parametrize(
    ("change", "names"),
    [
        ("UNUSED = 2; env.np_random.random(); del env.env._np_random_seed", set()),
        ("RATES['a'][1] = 3", {"game.RATES"}),
        ("LONG[400] = 0", {"game.LONG"}),
        ("GRID[2] = 1e-9", {"game.GRID"}),
        ("QUEUE.append(1)", {"game.QUEUE"}),
        ("DEEP = 2", {"game.DEEP"}),
        ("CACHED = 2", {"game.CACHED"}),
        ("Game.FEE = 2", {"Game.FEE"}),
        ("env.env.FEE = 2", {"Game.FEE"}),
        ("env.env.part.size = 2", {"Game.part"}),
        ("tariffs.TOLL = 2", {"tariffs.TOLL"}),
        ("import late; late.TAX = 2", {"late.TAX"}),
        ("draw_card.__globals__['deck'] = [1]", {"gymnasium.envs.toy_text.blackjack.deck"}),
        ("np.sqrt = lambda x: x", {"np.sqrt", "<lambda>"}),
        ("env.func.__closure__[0].cell_contents = 2", {"scale in <lambda>.<locals>.<lambda>"}),
    ],
)
def test_a_change_is_named(monkeypatch, change, names):
    for name, code in {"tariffs": "TOLL = 1", "late": "TAX = 1", "game": CODE}.items():
        monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
        exec(code, vars(module))
    monkeypatch.setattr(np, "sqrt", np.sqrt)
    monkeypatch.setattr(blackjack, "deck", blackjack.deck)
    before = snapshot(module.env)
    exec(change, vars(module))
    assert differing(before, snapshot(module.env)) == names


def test_a_copy_need_not_share_what_the_original_shares():
    prices = {"ticket": [1, 2]}

    class Booth(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(2)

        def __init__(self):
            self.prices = prices

        def step(self, action):
            return prices

    assert snapshot(env := Booth()) == snapshot(copy.deepcopy(env))
