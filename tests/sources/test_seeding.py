# ruff: noqa: NPY002
import copy
import multiprocessing
import random
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from toys import Script

import playout
from playout.run import processes

SHARED_LEGACY = np.random.RandomState()
SHARED_SPACE, SHARED_GENERATOR = gym.spaces.Discrete(10**6), np.random.default_rng()

DRAWS = {
    "random": lambda env: random.random(),
    "numpy.random": lambda env: np.random.rand(),
    "a new generator": lambda env: np.random.default_rng().random(),
    "a new Random": lambda env: random.Random().random(),
    "np_random": lambda env: env.np_random.random(),
    "a kept generator": lambda env: env.generator.random(),
    "a module's RandomState": lambda env: SHARED_LEGACY.normal(),
    "its space": lambda env: env.observation_space.sample()[1],
    "a module's space": lambda env: SHARED_SPACE.sample(),
    "a module's generator": lambda env: SHARED_GENERATOR.random(),
}


@pytest.mark.parametrize("early", [True, False], ids=["in the constructor", "in step"])
@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_the_seed_fixes_what_is_drawn(draw, early):
    class Drawing(Script):
        def __init__(self):
            space = gym.spaces.Tuple([gym.spaces.Discrete(1), gym.spaces.Discrete(10**6)])
            super().__init__([(0, 0)], [0], space=space)
            self.generator = np.random.default_rng()
            self.pay = draw(self) if early else None

        def step(self, action):
            return (0, 0), self.pay if early else draw(self), True, False, {}

    first, again, other = (
        playout.evaluate(Drawing, "random", episodes=20, seed=seed).value for seed in (1, 1, 2)
    )
    assert first == again
    assert first.mean != other.mean
    assert early or first.stderr


def test_the_users_generators_are_left_as_they_were():
    env = Script([0], [0], actions=10**4)
    env.action_space.seed(3)
    random.seed(3)
    env.generator = np.random.default_rng()
    twin = copy.deepcopy(env.generator)
    playout.evaluate(lambda: env, lambda _: 0, episodes=5, seed=0)
    assert env.action_space.sample() == gym.spaces.Discrete(10**4, seed=3).sample()
    assert env.generator.random() == twin.random()
    assert random.random() == random.Random(3).random()
    assert np.random.default_rng().random() != np.random.default_rng().random()


def test_a_random_map_follows_the_seed_on_every_engine(tmp_path, no_drawings):
    def lake(**keywords):
        task = {"set": {"map_name": None}, "episodes": 10}
        return playout.evaluate("FrozenLake-v1", "random", **task, **keywords).scene["grid"]

    assert lake(seed=1) == lake(seed=1, engine="gymnasium") != lake(seed=2)
    assert lake(out=tmp_path) == lake(out=tmp_path, resume=True)
    assert playout.solve("FrozenLake-v1", set={"map_name": None}).scene["grid"] == lake(seed=0)


def test_the_environments_own_generator_is_left_as_it_was():
    env, twin = gym.make("Pendulum-v1"), gym.make("Pendulum-v1")
    env.reset(seed=3), twin.reset(seed=3)
    playout.evaluate(env, "random", engine="gymnasium", episodes=2, horizon=2, seed=0)
    assert env.reset()[0].tolist() == twin.reset()[0].tolist()


def test_forked_processes_draw_independently():
    def draw(pipe):
        pipe.send((np.random.default_rng().random(), random.Random().random()))

    class Forking(Script):
        def step(self, action):
            context = multiprocessing.get_context("fork")
            ours, theirs = context.Pipe()
            for _ in range(2):
                child = context.Process(target=draw, args=[theirs])
                child.start()
                child.join()
            return 0, len({*ours.recv(), *ours.recv()}), True, False, {}

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of threads.
        assert playout.evaluate(Forking([0], [0]), "random", episodes=2, workers=1).value.mean == 4


def test_runs_that_overlap_in_threads_leave_the_generators_and_repeat_no_draw():
    both_in, first_out, drawn = threading.Barrier(2, timeout=30), threading.Event(), []

    class Waiting(Script):
        def step(self, action):
            if self.waits:
                both_in.wait()
                assert self.waits == "first" or first_out.wait(30)
                self.waits = None
            drawn.append(np.random.rand())
            return 0, drawn[-1], True, False, {}

    def run(place):
        env = Waiting([0], [0])
        env.waits = place
        playout.evaluate(env, "random", episodes=20, seed=0, workers=1)
        first_out.set()

    random.seed(3), np.random.seed(3)
    fresh_bits = np.random.bit_generator.randbits
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, ["first", "second"]))
    assert random.random() == random.Random(3).random()
    assert np.random.rand() == np.random.RandomState(3).rand()
    assert np.random.bit_generator.randbits is fresh_bits
    assert len(set(drawn)) == len(drawn)


def test_a_run_inside_a_step_leaves_the_outer_runs_draws_alone():
    class Nesting(Script):
        def step(self, action):
            playout.evaluate(Script([0], [0]), "random", episodes=2, seed=0, workers=1)
            drawn.append(np.random.rand())
            return 0, drawn[-1], True, False, {}

    drawn = []
    playout.evaluate(Nesting([0], [0]), "random", episodes=8, seed=0, workers=1)
    assert len(set(drawn)) == len(drawn)


def taxi_value(workers):
    task = {"engine": "gymnasium", "episodes": 30, "seed": 0, "workers": workers}
    return playout.evaluate("Taxi-v4", "random", **task).value


def test_a_run_inside_a_pool(monkeypatch):
    monkeypatch.setattr(processes, "WORTH_STARTING", 0)
    ignoring = warnings.catch_warnings(action="ignore", category=DeprecationWarning)
    with ignoring, multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(taxi_value, [2]) == taxi_value(1)
