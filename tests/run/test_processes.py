import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from toys import Script

import playout
from playout.core.errors import PlayoutWarning
from playout.results.formats import to_files
from playout.run import processes

FILE = Path(__file__).parent / "wanderer.py"
AGENT = FILE.with_name("agent.py")
ENV, SIMULATOR = f"{FILE}:Wanderer", f"{FILE}:hopper"


RUNS = {
    "evaluate": lambda **k: playout.evaluate(ENV, lambda s: s % 3, episodes=1500, **k),
    "behavior": lambda **k: playout.evaluate(
        ENV, lambda s: s % 3, behavior="random", episodes=900, **k
    ),
    "compare": lambda **k: playout.compare(ENV, ["random", lambda s: 0], episodes=600, **k),
    "off-policy": lambda **k: playout.learn(
        ENV, "off-policy", episodes=900, round=300, score_episodes=1000, **k
    ),
    "predict": lambda **k: playout.evaluate(
        "CartPole-v1", f"{AGENT}:network", engine="gymnasium", episodes=700, **k
    ),
    "a policy's own generator": lambda **k: playout.evaluate(
        "CartPole-v1", f"{AGENT}:noisy", engine="gymnasium", episodes=700, **k
    ),
    "vector": lambda **k: playout.evaluate(f"{AGENT}:poles", f"{AGENT}:network", episodes=300, **k),
    "auto": lambda **k: playout.learn(
        SIMULATOR, engine="interpreted", episodes=9000, score_episodes=1000, **k
    ),
}


@pytest.fixture(scope="module")
def two_workers():
    """They serve one run after another, since each takes a second to start."""
    executor = processes._launch(2)
    yield executor
    executor.shutdown(kill_workers=True)


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
@pytest.mark.slow
def test_workers_give_the_same_bytes(run, eager, two_workers, monkeypatch):
    monkeypatch.setattr(processes, "_launch", lambda _: two_workers)
    monkeypatch.setattr(processes.ProcessPool, "close", lambda _: None)
    assert to_files(run(seed=3, workers=2)) == to_files(run(seed=3, workers=1))
    assert len(eager) > 3


def test_a_short_job_starts_no_worker(monkeypatch):
    monkeypatch.setattr(processes.ProcessPool, "start", lambda *_: pytest.fail("It started some."))
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    assert playout.evaluate(ENV, "random", episodes=300, workers=2).episodes == 300
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


def test_a_script_with_no_guard_under_spawn(tmp_path):
    (tmp_path / "script.py").write_text(
        FILE.read_text()
        + "import multiprocessing\nmultiprocessing.set_start_method('spawn')\nprint('began')\n"
        "make = lambda: Wanderer(0.001, 'notes')\n"
        "found = playout.evaluate(make, lambda s: 0, episodes=1500, "
        "workers=2)\nprint(found.episodes)"
    )
    (tmp_path / "notes").mkdir()
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert (done.stdout.split(), done.stderr) == (["began", "1500"], "")
    assert len(list((tmp_path / "notes").iterdir())) == 3


def faulty(fault, folder, workers=2):
    options = {"fault": fault, "notes": str(folder), "home": os.getpid()}
    return playout.evaluate(ENV, "random", set=options, episodes=2000, seed=0, workers=workers)


def test_an_error_in_a_worker_brings_its_traceback(eager, one_worker, tmp_path):
    with pytest.raises(playout.InputError, match="RuntimeError: the wheel came off") as caught:
        faulty("raise", tmp_path)
    assert "in fail" in str(caught.value)
    assert "--seed 0 --workers 1" in str(caught.value)


@pytest.mark.slow
def test_a_worker_that_dies_is_replaced_but_not_for_ever(eager, tmp_path):
    assert faulty("once", tmp_path).episodes == 2000
    assert (tmp_path / "died").exists()
    with pytest.raises(playout.InputError, match="died 3 times"):
        faulty("die", tmp_path)


def test_copies_that_would_repeat_one_another_are_not_used(eager, one_worker):
    class Stubborn(Script):
        def step(self, action):
            self.own = getattr(self, "own", None) or np.random.default_rng(0)
            return 0, self.own.random(), True, False, {}

    with pytest.warns(PlayoutWarning, match="ignores the seed"):
        found = playout.evaluate(lambda: Stubborn([0], [0]), "random", episodes=900, workers=2)
    assert found.value.mean == pytest.approx(np.random.default_rng(0).random(900).mean())
    assert not eager


def test_an_environment_that_cannot_be_sent_is_played_here(eager):
    env = Script([0], [1])
    env.lock = threading.Lock()
    with pytest.warns(PlayoutWarning, match="Give a function that makes it"):
        assert playout.evaluate(env, "random", episodes=900, workers=2).value.mean == 1
