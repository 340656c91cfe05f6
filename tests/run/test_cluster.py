import random
import shutil
import socket
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from dask import config
from distributed import Client
from gymnasium.envs.registration import EnvSpec
from gymnasium.envs.toy_text import blackjack
from local_cluster import local_cluster

import playout
from playout.core.errors import PlayoutWarning
from playout.results.formats import to_files
from playout.run import cluster

pytestmark = pytest.mark.slow

FILE = Path(__file__).parent / "wanderer.py"
AGENT = FILE.with_name("agent.py")


@pytest.fixture(scope="module")
def dask():
    with local_cluster() as running:
        yield running


class Machine(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        broken = int(self.np_random.random() < 0.3)
        return broken, float(action - broken), False, False, {"broken": broken}


SCORED = {"score_episodes": 1000}
RUNS = {
    "table": lambda **k: playout.evaluate("Blackjack-v1", "stick:19", episodes="1M", **k),
    "compiled": lambda **k: playout.learn(
        f"{FILE}:hopper", "exploring-starts", episodes="150k", round="50k", **k
    ),
    "gymnasium": lambda **k: playout.learn(f"{FILE}:Wanderer", episodes=300, **SCORED, **k),
    "predict": lambda **k: playout.evaluate(
        "CartPole-v1", f"{AGENT}:network", engine="gymnasium", episodes=400, **k
    ),
    "average": lambda **k: playout.evaluate(
        Machine, "random", average=True, metrics=["broken"], horizon=400, **k
    ),
    "search": lambda **k: playout.learn(f"{FILE}:hopper", "search", episodes=600, **k),
    "gradient": lambda **k: playout.learn(
        f"{FILE}:Wanderer", "gradient", episodes=300, **SCORED, **k
    ),
    "tune": lambda **k: playout.tune(
        f"{FILE}:Wanderer", f"{FILE}:rule", {"shift": (0, 2)}, episodes=300, **SCORED, **k
    ),
    "rollouts": lambda **k: playout.evaluate(f"{FILE}:hopper", "rollout:8", episodes=60, **k),
    "model": lambda **k: playout.evaluate(
        playout.Model(lambda policy, rng: policy(rng.normal())), abs, episodes=3000, **k
    ),
}


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_a_cluster_gives_the_same_bytes(dask, run):
    assert to_files(run(seed=3, cluster=dask[0])) == to_files(run(seed=3, workers=1))


def test_the_users_files_travel_with_the_work(dask, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    shutil.copy(FILE, tmp_path / "beside.py")
    (tmp_path / "mine.py").write_text("import beside\nmake = lambda **k: beside.Wanderer(**k)")
    (notes := tmp_path / "notes").mkdir()
    with Client(dask[0], set_as_default=False) as client:
        task = {"set": {"notes": str(notes), "pause": 1e-4}, "episodes": 2000}
        playout.evaluate(f"{tmp_path}/mine.py:make", "random", cluster=client, **task)
        assert client.status == "running"
    del sys.modules["beside"]
    assert {int(path.name) for path in notes.iterdir()} > {worker.pid for worker in dask[1]}


def test_an_entry_point_may_wrap_with_a_lambda(dask, monkeypatch):
    def doubled():
        return gym.wrappers.TransformReward(gym.make("Cards-v0"), lambda reward: 2 * reward)

    cards = EnvSpec("Cards-v0", "gymnasium.envs.toy_text:BlackjackEnv")
    monkeypatch.setitem(gym.registry, "Cards-v0", cards)
    monkeypatch.setitem(gym.registry, "Doubled-v0", EnvSpec("Doubled-v0", doubled))
    task = {"source": "Doubled-v0", "policy": "random", "episodes": 1000, "seed": 0}
    found = playout.evaluate(**task, cluster=dask[0])
    assert to_files(found) == to_files(playout.evaluate(**task, workers=1))


def test_a_worker_with_several_threads_gives_the_same_bytes():
    class Noisy(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(4)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            time.sleep(1e-5)  # Lets other threads run, Dask's own among them.
            reward = np.random.rand() + self.action_space.sample()  # noqa: NPY002
            return random.randrange(3), reward, random.random() < 0.3, False, {}

    task = {"source": Noisy, "policy": "random", "episodes": 1500, "seed": 0}
    with local_cluster(1, threads=4) as (address, _):
        found = playout.evaluate(**task, cluster=address)
    assert to_files(found) == to_files(playout.evaluate(**task, workers=1))


def test_a_changed_deck_is_played_here(dask, monkeypatch):
    monkeypatch.setattr(blackjack, "deck", [10])
    with pytest.warns(PlayoutWarning, match="blackjack.deck"):
        found = playout.evaluate("Blackjack-v1", "stick:17", episodes=1000, cluster=dask[0])
    assert (found.value.mean, len(found.states)) == (0, 1)


@pytest.fixture
def doomed():
    """A cluster of its own, since any test that came later would find no worker."""
    with local_cluster() as running:
        yield running


def test_a_killed_worker_changes_nothing_and_none_left_is_an_error(doomed, monkeypatch):
    (address, workers), result, waits = doomed, cluster.ClusterPool.result, []

    def killing(self, future):
        waits.append(1)
        if len(waits) == 12:
            workers[0].kill()
        return result(self, future)

    task = {
        "source": f"{FILE}:Wanderer",
        "policy": "random",
        "set": {"pause": 2e-4},
        "seed": 0,
        "episodes": 1500,
    }
    monkeypatch.setattr(cluster.ClusterPool, "result", killing)
    assert to_files(playout.evaluate(**task, cluster=address)) == to_files(
        playout.evaluate(**task, workers=1)
    )
    assert workers[0].poll() is not None

    workers[1].kill()
    monkeypatch.setattr(cluster, "EMPTY_SECONDS", 0.5)
    with pytest.raises(playout.InputError, match="no worker"):
        playout.evaluate(**task, cluster=address)


def test_a_scheduler_that_is_not_there():
    with config.set({"distributed.comm.timeouts.connect": 0.3}), socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(playout.InputError, match="Cannot reach a Dask scheduler"):
            playout.evaluate(
                "Blackjack-v1", "random", cluster=f"127.0.0.1:{silent.getsockname()[1]}"
            )


def test_the_manuals_commands_listen_on_loopback_only():
    manual = (Path(__file__).parents[2] / "docs/clusters.md").read_text().splitlines()
    commands = [line for line in manual if line.startswith("dask ")]
    assert commands
    for command in [*commands, cluster._LOOPBACK]:
        assert "--host 127.0.0.1" in command
        assert "--dashboard-address 127.0.0.1:" in command
