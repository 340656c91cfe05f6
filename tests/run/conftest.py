import pickle

import pytest

from playout.run import processes


@pytest.fixture
def eager(monkeypatch):
    """Start the workers at once and wait for them, and list the responses that they give."""
    ready, result, responses = processes.ProcessPool.ready, processes.ProcessPool.result, []

    def waiting(workers):
        workers._warming[0].exception()
        return ready(workers)

    def noting(workers, future):
        found = result(workers, future)
        if pickle.loads(found).chunks:
            responses.append(found)
        return found

    monkeypatch.setattr(processes.ProcessPool, "wanted", lambda *_: True)
    monkeypatch.setattr(processes.ProcessPool, "ready", waiting)
    monkeypatch.setattr(processes.ProcessPool, "result", noting)
    return responses


@pytest.fixture
def one_worker(monkeypatch):
    """One process stands in for all the workers, since each takes a second to start."""
    launch = processes._launch
    monkeypatch.setattr(processes, "_launch", lambda _: launch(1))
