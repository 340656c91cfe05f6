"""Checkpoints of release 0.3.0 carry on from where they were, to answers that are known."""

import shutil
from pathlib import Path

import pytest
from toys import z_bound

import playout
from playout.run.checkpoint import CHECKPOINT
from playout.run.progress import ProgressBar

FIXTURES = Path(__file__).parent / "format-2"
LADDER, WINDY, STEPPED, OFFERS, MACHINE, THREE_RUNGS, HASTY, UP_TO, AT_LEAST = (
    f"problems.py:{name}"
    for name in "ladder windy Ladder offers machine three_rungs hasty up_to at_least".split()  # noqa: SIM905
)
BEST_CLIMB, BEST_OFFER = 3 * 0.7**3, 0.6953125
RANDOM_CLIMB = sum(0.35**rung * rung / 2 for rung in range(6)) + 0.35**6 * 6
HASTY_OFFER = 0.8 * 0.6 + 0.2 * (0.8 * 0.6 + 0.2 * 0.5)
# A machine that is mended half the time is worn on one step in six.
RANDOM_TENDING, BEST_TENDING = (5 * 3 + 1) / 12, 5 * 3 / 6


@pytest.fixture
def resume(tmp_path, monkeypatch, no_drawings):
    """Give a function that resumes a fixture. Its `stages` are those of the progress bar."""
    monkeypatch.chdir(FIXTURES)

    def run(name, verb, *arguments, **keywords):
        shutil.copy(FIXTURES / f"{name}.npz", tmp_path / CHECKPOINT)
        found = verb(*arguments, **keywords, out=tmp_path, resume=True, workers=1)
        assert found.seed == 77
        return found

    run.played, run.stages = [], {}
    monkeypatch.setattr(ProgressBar, "advance", lambda _, new: run.played.append(new.episodes))
    monkeypatch.setattr(ProgressBar, "stage", lambda _, name, *n: run.stages.setdefault(name, n))
    return run


def assert_near(estimate, exact, allowed=0.0):
    assert abs(estimate.mean - exact) <= z_bound() * estimate.stderr + allowed


@pytest.mark.parametrize(
    ("name", "arguments", "keywords", "exact", "kept"),
    [
        ("evaluate", (LADDER, "random"), {"episodes": "400k"}, RANDOM_CLIMB, 100_000),
        ("evaluate-acting", (OFFERS, HASTY), {"episodes": "200k"}, HASTY_OFFER, 50_000),
        (
            "evaluate-average",
            (MACHINE, "random"),
            {"average": True, "horizon": 20_000},
            RANDOM_TENDING,
            20,
        ),
        (
            "behavior",
            (LADDER, THREE_RUNGS),
            {"behavior": "random", "episodes": "200k"},
            BEST_CLIMB,
            49_000,
        ),
    ],
)
def test_an_evaluation_keeps_its_episodes(resume, name, arguments, keywords, exact, kept):
    found = resume(name, playout.evaluate, *arguments, **keywords)
    assert resume.played[0] >= kept
    assert abs(found.value.mean - exact) < z_bound() * (found.value.high - found.value.low) / 3.9


def test_a_comparison_keeps_its_episodes(resume):
    found = resume("compare", playout.compare, LADDER, ["random", THREE_RUNGS], episodes="200k")
    assert (found.episodes, resume.played[0] > 49_000) == (200_000, True)
    assert_near(found.differences[0], BEST_CLIMB - RANDOM_CLIMB)


@pytest.mark.parametrize(
    ("name", "source", "keywords", "spent"),
    [
        ("auto", LADDER, {"episodes": "1M"}, 21_169),
        ("auto-hidden", WINDY, {"episodes": "1M", "tolerance": 0.02}, 20_055),
        ("auto-stepped", STEPPED, {"episodes": "60k"}, 6028),
        ("textbook", LADDER, {"episodes": "60k", "method": "exploring-starts"}, 23_558),
        ("search-start", LADDER, {"episodes": "100k", "policy": THREE_RUNGS}, 15_000),
    ],
)
def test_a_learner_keeps_its_spent_budget_and_finds_the_best(resume, name, source, keywords, spent):
    found = resume(name, playout.learn, source, **keywords)
    assert resume.stages["Learning"][1] >= spent
    assert [found.policy(rung) for rung in range(4)] == [1, 1, 1, 0]
    assert_near(found.value, BEST_CLIMB)


@pytest.mark.parametrize(
    ("name", "keywords", "spent"),
    [("auto-table", {}, 63_244), ("auto-late", {"tolerance": 1e-9}, 190_306)],
)
def test_a_learner_on_a_table_ends_near_the_optimum(resume, name, keywords, spent):
    found = resume(name, playout.learn, "FrozenLake-v1", episodes="200k", **keywords)
    own, best = (playout.solve("FrozenLake-v1", policy).value.mean for policy in (found, None))
    assert (resume.stages["Learning"][1], found.episodes <= 200_000) == (spent, True)
    assert own == pytest.approx(best, rel=0.02)


def test_exploring_starts_reach_the_states_that_only_the_checkpoint_knew(resume):
    found = resume("textbook", playout.learn, LADDER, episodes="60k", method="exploring-starts")
    pairs = [(rung, action) for rung in range(7) for action in range(2)]
    assert min(found.action_values[pair].visits for pair in pairs) > 36_000 / len(pairs) / 2


def test_learning_for_the_long_run_carries_on(resume):
    found = resume("average", playout.learn, MACHINE, average=True, episodes=500, horizon=4000)
    assert (resume.stages["Learning"][1], found.policy(0), found.policy(1)) == (8076, 0, 1)
    assert_near(found.value, BEST_TENDING)


def test_a_search_carries_on(resume):
    found = resume("search", playout.learn, OFFERS, episodes="200k")
    assert (resume.stages["Learning"][1], found.episodes <= 200_000) == (120_714, True)
    assert_near(found.value, BEST_OFFER, allowed=0.01)


def test_a_race_carries_on(resume):
    found = resume("tune", playout.tune, LADDER, UP_TO, {"top": (0, 6)}, episodes="200k")
    assert (resume.stages["Learning"][1], found.parameters) == (996, {"top": 3})


@pytest.mark.parametrize(("name", "spent"), [("tune-search", 4258), ("tune-late", 124_804)])
def test_a_search_for_parameters_carries_on(resume, name, spent):
    params = {"first": (0, 1.0), "second": (0, 1.0)}
    found = resume(name, playout.tune, OFFERS, AT_LEAST, params, episodes="500k")
    assert (resume.stages["Learning"][1], found.episodes <= 500_000) == (spent, True)
    assert_near(found.value, BEST_OFFER, allowed=0.002)
