"""The problems of these checkpoints, which hold a digest of this file. Do not edit it."""

import gymnasium as gym

import playout

TOP, GRIP = 6, 0.7


def climb(rung, action, rng):
    """Stop, and be paid the rung's number; or climb, and perhaps fall with nothing."""
    if action == 0 or rung == TOP:
        return rung, rung, True
    return rung + 1, 0, rng.random() > GRIP


def climb_in_wind(state, action, rng):
    rung, reward, done = climb(state[0], action, rng)
    return (rung, rng.normal()), reward + 0.1 * state[1], done


def up_to(rung, top):
    return int(rung < top)


def three_rungs(rung):
    return int(rung < 3)


ladder = playout.Simulator(lambda rng: 0, climb, ["stop", "climb"], TOP + 1)
windy = playout.Simulator(
    lambda rng: (0, 0.0), climb_in_wind, 2, TOP + 1, observe=lambda state: state[0]
)


class Ladder(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(TOP + 1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = 0
        return 0, {}

    def step(self, action):
        self.rung, reward, done = climb(self.rung, action, self.np_random)
        return self.rung, reward, done, False, {}


def offer(state, takes, rng):
    """Take a uniform offer, or wait for the next of three."""
    value, left = state
    if takes or not left:
        return state, value, True
    return (rng.random(), left - 1), 0.0, False


def at_least(state, first, second):
    return int(state[0] > (first if state[1] == 2 else second))


def hasty(state):
    return int(state[0] > 0.2)


offers = playout.Simulator(lambda rng: (rng.random(), 2), offer, 2)


def tend(worn, mends, rng):
    """A machine pays 3 until it wears, and then 1. Mending it takes a step, and pays nothing."""
    if mends:
        return 0, 0.0, False
    return int(worn or rng.random() < 0.2), 1.0 if worn else 3.0, False


machine = playout.Simulator(lambda rng: 0, tend, ["run", "mend"], 2)
