import pytest
from toys import Tabular

import playout
from playout.core import catalog
from playout.options.shared import PlayOptions
from playout.problems import online
from playout.run.executors import Executor
from playout.sources.opening import open_source


def roaming(states, actions):
    def step(state, action, rng):
        return rng.integers(states), 0.0, rng.random() < 0.1

    return playout.Simulator(lambda rng: 0, step, actions, states)


VERBS = {
    "record": (lambda *a, **k: playout.record(*a, "random", **k), "100"),
    "learn": (lambda *a, **k: playout.learn(*a, "epsilon-greedy", **k), "30"),
}


@pytest.mark.parametrize("engine", ["compiled", "interpreted"])
@pytest.mark.parametrize(("verb", "limit"), VERBS.values(), ids=VERBS)
def test_too_many_pairs_are_refused(verb, limit, engine, monkeypatch):
    monkeypatch.setattr(catalog, "MOST_PAIRS", 100)
    monkeypatch.setattr(online, "MOST_PAIRS", 100)
    monkeypatch.setattr("playout.problems.learning.MOST_PAIRS", 100)
    with pytest.raises(playout.InputError, match=f"5 actions each. The limit .* is {limit} "):
        verb(roaming(21, 5), episodes=500, horizon=3, engine=engine, seed=0)


@pytest.mark.parametrize("engine", ["compiled", "interpreted"])
def test_values_are_given_without_too_many_states(engine, monkeypatch):
    monkeypatch.setattr(catalog, "MOST_PAIRS", 100)
    monkeypatch.setattr(online, "MOST_PAIRS", 100)
    task = {"episodes": 100, "horizon": 3, "engine": engine, "seed": 0}
    one = playout.evaluate(roaming(21, 5), "random", **task)
    many = playout.compare(roaming(21, 5), ["random"] * 40, **task)
    assert (one.value.mean, one.episodes, len(one.states)) == (0, 100, 0)
    assert "too_many_for_values" in one.codes
    assert "too_many_for_values" in many.codes


def test_a_table_is_refused_before_it_is_read():
    row = [[(1.0, 0, 0.0, True)]] * 2001
    with pytest.raises(playout.InputError, match=r"2,000 states with 2,001 actions.*4,000,000"):
        playout.solve(Tabular([row] * 2000))


def test_large_tallies_are_not_queued():
    with open_source(
        PlayOptions(roaming(1000, 10_000), engine="interpreted", horizon=None)
    ) as opened:
        executor = Executor(opened.source)
        for state in range(150):
            opened.source.labels.add((state,))
        assert executor.most_ahead() == 1
