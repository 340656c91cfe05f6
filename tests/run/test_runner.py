import threading
from dataclasses import replace

import pytest
from toys import Tabular

import playout
from playout.results.formats import to_files

RUNS = {
    "evaluate": lambda **k: playout.evaluate("Blackjack-v1", "stick:19", episodes="700k", **k),
    "every visit": lambda **k: playout.evaluate(
        "Taxi-v4", "random", episodes=3000, visits="every", **k
    ),
    "step size": lambda **k: playout.evaluate(
        "Taxi-v4", "random", episodes=3000, step_size=0.01, **k
    ),
    "gymnasium": lambda **k: playout.learn(
        "FrozenLake-v1", engine="gymnasium", episodes=300, score_episodes=600, **k
    ),
    "default rounds": lambda **k: playout.learn("Taxi-v4", episodes="20k", **k),
    **{
        method: lambda method=method, **k: playout.learn(
            "FrozenLake8x8-v1", method, episodes="60k", round="20k", **k
        )
        for method in ("exploring-starts", "epsilon-greedy", "off-policy")
    },
}


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_a_seed_gives_the_same_bytes_on_any_number_of_workers(run):
    one = to_files(run(seed=5, workers=1))
    assert to_files(run(seed=5, workers=2)) == to_files(run(seed=5, workers=7)) == one
    assert to_files(run(seed=6, workers=1))["action_values.csv"] != one["action_values.csv"]


def test_a_drawn_seed_and_a_default_budget_repeat_the_run():
    first = playout.evaluate("FrozenLake-v1", "random")
    again = playout.evaluate("FrozenLake-v1", "random", seed=first.seed, episodes=first.episodes)
    assert to_files(replace(again, budget=None)) == to_files(first)


def test_an_error_in_a_worker_stops_them_all():
    rare = Tabular([[[(1 - 1e-6, 0, 0, True), (1e-6, 1, 0, False)]], [[(1.0, 0, 0, True)]]])
    threads = threading.active_count()
    with pytest.raises(playout.InputError, match="no entry for state 1"):
        playout.evaluate(rare, {0: 0}, engine="table", episodes="1e11", workers=2, seed=0)
    assert threading.active_count() == threads
