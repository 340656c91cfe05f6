import importlib
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import pytest
from gymnasium.envs.toy_text import blackjack
from toys import Script

import playout
from playout.core.errors import PlayoutWarning
from playout.results.formats import to_files
from playout.run import processes, worker


@pytest.fixture
def shop(monkeypatch, one_worker):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    yield importlib.import_module("shop")
    del sys.modules["shop"]


def assert_as_in_one_process(source, policy="random", workers=2, **task):
    task = {"episodes": 1500, "seed": 0} | task
    found = playout.evaluate(source, policy, workers=workers, **task)
    assert to_files(found) == to_files(playout.evaluate(source, policy, workers=1, **task))


def test_a_like_copy_is_used_although_the_original_has_been_played(shop, eager):
    env = shop.Shop()
    env.reset(seed=9)
    assert_as_in_one_process(env, shop.policy)
    assert eager


@pytest.mark.parametrize(
    ("name", "run"),
    [
        ("PRIZE", lambda shop: assert_as_in_one_process(shop.Shop)),
        ("PRIZE", lambda shop: assert_as_in_one_process(shop.simulator, engine="interpreted")),
        ("CHOICE", lambda shop: assert_as_in_one_process(shop.Shop, shop.policy)),
    ],
    ids=["environment", "simulator", "policy"],
)
def test_a_changed_global_is_caught_where_play_hardly_shows_it(shop, eager, name, run):
    setattr(shop, name, 1 - getattr(shop, name))
    with pytest.warns(PlayoutWarning, match=f"differ in shop.{name}."):
        run(shop)
    assert not eager


@pytest.fixture
def threads(monkeypatch):
    """Let threads stand in for the workers, as in a Dask worker with several."""

    monkeypatch.setattr(processes, "_launch", lambda _: pool)
    monkeypatch.setattr(worker, "warm_up", lambda _: None)
    monkeypatch.setattr(processes.ProcessPool, "close", lambda _: pool.shutdown())
    monkeypatch.setattr(processes.ProcessPool, "request_seconds", 0)
    with ThreadPoolExecutor(3) as pool:
        yield


def test_an_attribute_that_pickling_drops_is_caught(shop, eager, threads):
    env = shop.Shop()
    env.bonus = 1000.0
    with pytest.warns(PlayoutWarning, match="differ in Shop.bonus."):
        assert_as_in_one_process(env)
    assert not eager


def test_a_worker_that_joins_late_is_checked_too(eager, threads, monkeypatch):
    play, calls = worker.play, []

    def joining(*request):
        with worker.USER_CODE, monkeypatch.context() as patch:
            calls.append(1)
            if len(calls) > 3:
                patch.setattr(worker, "_copies", {})
                patch.setattr(blackjack, "deck", [*blackjack.deck, 10])
            return play(*request)

    monkeypatch.setattr(worker, "play", joining)
    with pytest.warns(PlayoutWarning, match="blackjack.deck"):
        assert_as_in_one_process("Blackjack-v1", engine="gymnasium", episodes=3000)
    assert eager


def test_a_difference_that_only_play_shows_is_caught(eager, threads, tmp_path, monkeypatch):
    class Reader(Script):
        def step(self, action):
            return 0, float(Path(tmp_path, "pay").read_text()), True, False, {}

    play = worker.play

    def elsewhere(*request):
        with worker.USER_CODE:
            (tmp_path / "pay").write_text("1")
            response = play(*request)
            (tmp_path / "pay").write_text("5")
        assert not pickle.loads(response).chunks
        return response

    (tmp_path / "pay").write_text("5")
    monkeypatch.setattr(worker, "play", elsewhere)
    monkeypatch.setattr(processes.ProcessPool, "ready", lambda _: 0.5)  # One request at a time.
    with pytest.warns(PlayoutWarning, match="do not repeat"):
        found = playout.evaluate(Reader([0], [0]), "random", episodes=900, workers=2)
    assert (found.value.mean, found.episodes) == (5, 900)


def test_every_worker_has_the_seeds_map(eager, threads):
    task = {"set": {"map_name": None}, "engine": "gymnasium", "episodes": 300}
    assert_as_in_one_process("FrozenLake-v1", **task)
    assert eager


def test_no_check_steps_past_the_horizon(eager, threads):
    class Short(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.time = 0
            return 0, {}

        def step(self, action):
            self.time += 1
            if self.time > 2:
                raise SystemExit("It was stepped past the horizon.")
            return self.time, 1.0, False, False, {}

    assert playout.evaluate(Short, "random", horizon=2, episodes=900, workers=2).value.mean == 2
    assert eager
