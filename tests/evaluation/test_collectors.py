"""The architecture page's collector, once it is listed, runs wherever a policy is played."""

import re
from pathlib import Path

import pytest
from toys import draw_nothing

import playout
from playout.evaluation import prediction

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"


@pytest.fixture(autouse=True)
def listed(monkeypatch):
    example = {}
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)[1], example)
    collectors = (*prediction.COLLECTORS, example["LongestEpisode"])
    monkeypatch.setattr(prediction, "COLLECTORS", collectors)


LAKE = {"set": {"is_slippery": False}, "horizon": None, "seed": 0}


def test_it_reports_in_evaluate_and_its_result_is_saved(tmp_path, monkeypatch):
    draw_nothing(monkeypatch)
    playout.evaluate("FrozenLake-v1", "always:1", episodes=50, out=tmp_path, **LAKE)
    assert playout.load(tmp_path).diagnostics["longest"] == {"always:1": 3}


def test_it_reports_each_policy_of_a_comparison():
    policies = {
        "down": "always:1",
        "best": playout.solve("FrozenLake-v1", set=LAKE["set"], discount=0.9),
    }
    found = playout.compare("FrozenLake-v1", policies, episodes=50, **LAKE)
    assert found.diagnostics["longest"] == {"down": 3, "best": 6}


def test_it_reports_the_scoring_of_a_learned_policy():
    found = playout.learn("FrozenLake-v1", episodes="20k", discount=0.9, **LAKE)
    assert found.diagnostics["longest"] == {"learned": 6}
