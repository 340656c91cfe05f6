import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import playout


class Doors(gym.Env):
    """Each dimension has one open door, which pays 1. The mask is in one of three places."""

    def __init__(self, place="method", sizes=(3,)):
        self.place, self.sizes = place, sizes
        self.action_space = MultiDiscrete(sizes) if sizes[1:] else Discrete(sizes[0])
        self.observation_space = Dict(doors=MultiDiscrete(sizes))
        if place == "observation":
            self.observation_space["action_mask"] = Box(0, 1, (sum(sizes),), np.int8)
        if place == "method":
            self.action_masks = self.mask

    def mask(self):
        each = zip(self.sizes, self.open, strict=True)
        return np.concatenate([np.arange(size) == door for size, door in each])

    def look(self):
        self.open = self.np_random.integers(self.sizes)
        shown, mask = {"doors": self.open}, {"action_mask": self.mask().astype(np.int8)}
        return shown | mask if self.place == "observation" else shown, (
            mask if self.place == "info" else {}
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 4
        return self.look()

    def step(self, action):
        paid = float(np.array_equal(np.ravel(action), self.open))
        self.left -= 1
        shown, info = self.look()
        return shown, paid, not self.left, False, info


class FirstLegal:
    """It reads masks as sb3-contrib does."""

    def __init__(self, sizes):
        self.sizes = sizes

    def predict(self, observations, deterministic=False, action_masks=None):
        if action_masks is None:
            action_masks = np.ones((len(observations["doors"]), sum(self.sizes)))
        parts = np.split(action_masks, np.cumsum(self.sizes)[:-1], axis=1)
        return np.stack([part.argmax(axis=1) for part in parts], axis=1), None


def value(source, policy, **keywords):
    return playout.evaluate(source, policy, episodes=12, seed=0, workers=1, **keywords).value.mean


@pytest.mark.parametrize("place", ["method", "info", "observation"])
@pytest.mark.parametrize("sizes", [(3,), (3, 4), (10,) * 6])
def test_a_model_that_takes_masks_gets_them_unasked(place, sizes):
    assert value(Doors(place, sizes), FirstLegal(sizes)) == 4
    for mode in AutoresetMode:
        copies = SyncVectorEnv([lambda: Doors(place, sizes)] * 5, autoreset_mode=mode)
        assert value(copies, FirstLegal(sizes)) == 4


@pytest.mark.parametrize("place", ["method", "info", "observation"])
def test_any_policy_keeps_to_them_when_asked(place):
    env = Doors(place, (3, 4))
    assert value(env, "random", action_mask=True) == 4 > value(env, "random")
    assert value(env, "random", action_mask=True, observe=["doors"]) == 4


def test_a_methods_mask_is_by_dimension_where_both_forms_are_as_long():
    assert value(Doors("method", (2, 2)), FirstLegal((2, 2))) == 4
    bits = Doors("method", (2, 2, 2))
    bits.action_space = MultiBinary(3)
    assert value(bits, FirstLegal((2, 2, 2))) == 4


def test_a_policy_is_scored_alike_beside_one_that_takes_masks():
    found = playout.compare(Doors, [FirstLegal((3,)), "random"], episodes=200, seed=0, workers=1)
    assert found.values[0].mean == 4
    assert found.values[1].low < 4 / 3 < found.values[1].high


def test_an_environment_with_no_mask():
    assert value(Doors(None), FirstLegal((3,))) < 4
    with pytest.raises(playout.InputError, match="there is none"):
        value(Doors(None), "random", action_mask=True)


def test_a_mask_must_follow_from_the_observation():
    blind = gym.wrappers.TransformObservation(Doors("info"), lambda _: 0, Discrete(1))
    with pytest.raises(playout.InputError, match="varies from visit to visit"):
        value(blind, "random", action_mask=True)
