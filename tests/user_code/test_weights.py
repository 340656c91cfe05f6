import collections
from types import ModuleType

import gymnasium as gym
import numpy as np
import pandas as pd

from playout.user_code.digests import fingerprint, weights_in


class NotInstalled(ModuleType):
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        raise ModuleNotFoundError(name)


def test_weights_are_found_beside_a_lazy_module_that_is_missing():
    optional, layer = NotInstalled("optional"), np.ones(3)

    def policy(observation):
        assert len(observation) == 3
        return optional.default if observation is None else observation @ layer

    [found] = weights_in(policy)
    assert found is layer


def test_a_fingerprint_reads_a_librarys_data_however_deep():
    def policy(value):
        frame = pd.DataFrame({"action": [0, value]})
        nested = [[[[[[[[collections.deque([frame])]]]]]]]]
        return lambda state: nested

    assert fingerprint(policy(1)) == fingerprint(policy(1)) != fingerprint(policy(2))


def test_a_fingerprint_tells_which_function_is_repeated():
    one, other = (lambda: 1), (lambda: 2)
    assert fingerprint(one, other, one) != fingerprint(one, other, other)


def test_a_fingerprint_outlasts_play_on_an_installed_environment():
    env = gym.make("CartPole-v1")
    before = fingerprint(lambda state: env.action_space.sample())
    env.reset()
    assert fingerprint(lambda state: env.action_space.sample()) == before
