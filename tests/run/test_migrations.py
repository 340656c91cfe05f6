"""Checkpoints of release 0.2.0 carry on from where they were, to answers that are known."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from toys import assert_agrees, z_bound

import playout
from playout.run.checkpoint import CHECKPOINT
from playout.run.progress import ProgressBar
from playout.run.runner import Runner

FIXTURES = Path(__file__).parent / "format-1"
LADDER, WINDY, STEPPED, SEASON = (
    f"problems.py:{name}" for name in ("ladder", "windy", "Ladder", "season")
)
BEST_CLIMB = 3 * 0.7**3
# A random climber stops on a rung half the time, and reaches the next 35% of the time.
RANDOM_CLIMB = sum(0.35**rung * rung / 2 for rung in range(6)) + 0.35**6 * 6
# Sowing on day d gains 2.5 - d. The best policy sows on the first dry day of the first three.
BEST_SEASON = sum(0.75**day * 0.25 * (2.5 - day) for day in range(3))
RANDOM_SEASON = sum(0.875**day * 0.125 * (2.5 - day) for day in range(6))


@pytest.fixture
def resume(tmp_path, monkeypatch, no_drawings):
    """Give a function that resumes a fixture, and says how many episodes that played."""
    monkeypatch.chdir(FIXTURES)
    played = []

    def run(name, verb, *arguments, **keywords):
        shutil.copy(FIXTURES / f"{name}.npz", tmp_path / CHECKPOINT)
        found = verb(*arguments, **keywords, out=tmp_path, resume=True, workers=1)
        assert found.seed == 77
        return found

    monkeypatch.setattr(ProgressBar, "advance", lambda _, counts: played.append(counts.episodes))
    run.played = played
    return run


def assert_near(estimate, exact):
    assert abs(estimate.mean - exact) <= z_bound() * estimate.stderr


@pytest.mark.parametrize(
    ("name", "source", "keywords", "exact", "kept"),
    [
        ("evaluate-compiled", LADDER, {"episodes": "400k"}, RANDOM_CLIMB, 150_000),
        ("evaluate-precision", STEPPED, {"precision": 0.01}, RANDOM_CLIMB, 1000),
        ("evaluate", "FrozenLake-v1", {"episodes": 500, "engine": "gymnasium"}, None, 102),
        ("behavior", "FrozenLake-v1", {"episodes": 500, "behavior": "random"}, None, 125),
    ],
)
def test_an_evaluation_keeps_its_episodes(resume, name, source, keywords, exact, kept):
    found = resume(name, playout.evaluate, source, "random", **keywords)
    assert resume.played[0] >= kept
    assert found.episodes == (found.budget or found.episodes)
    if exact:
        assert_near(found.value, exact)
    else:
        assert found.value.low < playout.solve(source, "random").value.mean < found.value.high


def test_state_values_that_ran_on_where_the_state_tells_the_time_are_not_kept(resume):
    found = resume("evaluate-clock", playout.evaluate, SEASON, "random", episodes="60k")
    assert_near(found.value, RANDOM_SEASON)
    assert found.states[5, 1, 0].mean == 1


def test_comparisons_keep_their_episodes(resume):
    policies = ["random", [1, 1, 1, 0, 0, 0, 0]]
    found = resume("compare-compiled", playout.compare, LADDER, policies, episodes="200k")
    assert (found.episodes, found.best, resume.played[0] > 49_000) == (200_000, "list", True)
    assert_near(found.differences[0], BEST_CLIMB - RANDOM_CLIMB)
    assert (found.distribution, found.distributions) == (None, [])  # Its returns were not kept.


def test_a_comparison_on_a_table_keeps_its_state_values(resume):
    policies = ["random", [0] * 16]
    found = resume("compare", playout.compare, "FrozenLake-v1", policies, episodes="30k")
    assert (found.episodes, resume.played[0]) == (30_000, 25_180)
    assert_agrees(found.states, playout.solve("FrozenLake-v1", "random").states)


@pytest.mark.parametrize(
    ("name", "source", "keywords", "kept"),
    [
        ("auto-check", LADDER, {"episodes": "1M", "tolerance": 0.02}, 19_343),
        ("auto-scoring", LADDER, {"episodes": "1M", "tolerance": 0.02}, 25_807),
        ("auto-hidden", WINDY, {"episodes": "300k", "tolerance": 0.02}, 10_646),
        ("auto-interpreted", LADDER, {"episodes": "40k", "engine": "interpreted"}, 15_804),
        ("auto-stepped", STEPPED, {"episodes": "60k"}, 25_676),
        ("exploring-starts", LADDER, {"episodes": "60k", "method": "exploring-starts"}, 25_002),
        (
            "off-policy",
            STEPPED,
            {"episodes": "40k", "method": "off-policy", "epsilon": 0.5},
            15_230,
        ),
    ],
)
def test_a_learner_carries_on_to_the_best_policy(resume, name, source, keywords, kept, monkeypatch):
    stages = {}
    monkeypatch.setattr(ProgressBar, "stage", lambda _, name, *n: stages.setdefault(name, n))
    found = resume(name, playout.learn, source, **keywords)
    assert [found.policy(rung) for rung in range(4)] == [1, 1, 1, 0]
    assert_near(found.value, BEST_CLIMB)
    budget, spent, _ = stages["Learning"]
    assert kept == spent <= found.episodes <= budget


def test_a_search_on_a_table_carries_on_to_the_optimum(resume):
    task = {"discount": 0.99, "horizon": None}
    found = resume("auto-search", playout.learn, "FrozenLake-v1", episodes="600k", **task)
    own, best = (playout.solve("FrozenLake-v1", p, **task).value.mean for p in (found, None))
    assert own == pytest.approx(best, rel=0.01)
    assert found.curve[0]["episodes"] < 204_521


def test_a_textbook_learner_no_longer_runs_past_the_horizon(resume, monkeypatch):
    fold, run_ons = Runner.fold, set()

    def spy(runner, job, *rest):
        run_ons.add(job.how.limit.run_on)
        return fold(runner, job, *rest)

    monkeypatch.setattr(Runner, "fold", spy)
    resume("textbook", playout.learn, "FrozenLake-v1", episodes=300, method="epsilon-greedy")
    assert run_ons == {0}


def test_returns_that_ran_past_the_horizon_decide_nothing(resume):
    found = resume("auto-horizon", playout.learn, SEASON, episodes="1M")
    assert [found.policy((day, 0, 1)) for day in range(6)] == [1, 1, 1, 0, 0, 0]
    assert_near(found.value, BEST_SEASON)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [("auto", {"episodes": 900}), ("textbook", {"episodes": 300, "method": "epsilon-greedy"})],
)
def test_a_short_run_is_scored_rightly(resume, name, keywords):
    found = resume(name, playout.learn, "FrozenLake-v1", **keywords)
    assert 0.9 * found.budget < found.episodes <= found.budget
    exact = playout.solve("FrozenLake-v1", found).value.mean
    episodes = found.diagnostics["scoring"]["episodes"]
    assert abs(found.value.mean - exact) <= z_bound() * np.sqrt(exact * (1 - exact) / episodes)
    values = [point["mean"] for point in found.curve] + list(found.action_values.figures[:, 0])
    assert -0.5 < min(values) <= max(values) < 1.5
