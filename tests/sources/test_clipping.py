import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box

import playout

OUTSIDE = "action_outside_box"


def pump(most):
    """It pays what it is asked for, up to `most`."""

    def step(state, action, rng):
        return rng.random(), min(float(action[0]), most) + rng.normal(), False

    return playout.Simulator(lambda rng: rng.random(), step, Box(0, 2, (1,)), horizon=3)


def asking(state, amount):
    return amount


def flood(state):
    return 50.0


def rare_flood(state):
    return 50.0 if state < 0.01 else 2.0


SOURCES = {
    "compiled": lambda most: {"source": pump(most)},
    "interpreted": lambda most: {"source": pump(most), "engine": "interpreted"},
    "stepped": lambda most: {"source": pump(most).to_env()},
    "vector": lambda most: {"source": gym.vector.SyncVectorEnv([pump(most).to_env] * 3)},
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_an_action_outside_the_box_is_ok_only_if_the_step_clips_it(source):
    task = {"episodes": 300, "seed": 0, "workers": 1}
    found = playout.evaluate(**source(np.inf), policy=rare_flood, **task)
    assert (found.verdict, found.metrics) == ("weak", {})
    assert "outside the action space, 0.0 to 2.0" in found.cause
    assert playout.evaluate(**source(2.0), policy=rare_flood, **task).verdict == "ok"


def test_every_verb_notices():
    source, task = pump(np.inf), {"episodes": 2000, "seed": 0, "workers": 1}
    both = playout.compare(source, ["always:2", rare_flood], **task)
    assert (both.verdict, "rare_flood took actions outside" in both.cause) == ("weak", True)
    assert playout.tune(source, asking, {"amount": (0.0, 50.0)}, **task).codes[0] == OUTSIDE
    assert playout.tune(source, asking, {"amount": [1.0, 2.0]}, **task).verdict == "ok"
    endless = playout.evaluate(source, rare_flood, average=True, episodes=20, seed=0, workers=1)
    assert endless.codes[0] == OUTSIDE


def test_the_pendulum_clips_and_the_car_pays_for_all_that_it_asks():
    task = {"engine": "gymnasium", "episodes": 12, "horizon": 20, "seed": 0}
    assert playout.evaluate("Pendulum-v1", flood, **task).verdict == "ok"
    assert playout.evaluate("MountainCarContinuous-v0", flood, **task).codes[0] == OUTSIDE
