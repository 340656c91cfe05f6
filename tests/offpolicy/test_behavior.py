import numpy as np
import polars as pl
import pytest
from log_cells import Cell, tally
from scipy import stats
from toys import FALSE_ALARM, said

import playout

LOG = Cell("Blackjack", 20_000, 0.4)


def player(state):
    return [0.2, 0.8] if state[0] < 20 else [0.8, 0.2]


def test_probabilities_are_logged_given_or_counted():
    log = LOG.log(0)
    bare = log.rename({"probability": "propensity"})
    runs = [
        playout.evaluate(log, "stick:17"),
        playout.evaluate(bare, "stick:17", behavior=player),
        playout.evaluate(bare, "stick:17"),
    ]
    assert [run.diagnostics["probabilities"] for run in runs] == ["logged", "given", "counted"]
    assert [run.verdict for run in runs] == ["ok"] * 3
    assert runs[0].value.mean == pytest.approx(runs[1].value.mean)
    assert "the counted probabilities" in said(runs[2])
    assert "nothing_unlogged" in runs[2].codes
    assert "--column probability=propensity" in runs[2].reasons[-1]
    with pytest.raises(playout.InputError, match="which --behavior never takes"):
        playout.evaluate(log, "stick:17", behavior="stick:20")


def test_the_order_of_the_rows_changes_nothing():
    log = Cell("Blackjack", 3000, 0.4, "counted").log(0)
    shuffled = log.sample(fraction=1, shuffle=True, seed=0)
    assert (
        playout.evaluate(shuffled, "stick:17").to_json()
        == playout.evaluate(log, "stick:17").to_json()
    )
    assert playout.learn(shuffled, seed=0).to_json() == playout.learn(log, seed=0).to_json()


@pytest.mark.parametrize(
    ("cell", "code"),
    [
        (Cell("Blackjack", 20_000, 0.2, "improving"), "behavior_drifts"),
        (Cell("Blackjack", 20_000, 0.2, "pooled"), "behavior_remembers"),
        (Cell("FrozenLake", 3000, 0.1, "pooled"), "behavior_remembers"),
    ],
)
def test_a_player_who_is_not_one_and_unchanging(cell, code):
    ((found, _),) = cell.trials([0])
    assert {code, "model_only"} <= set(found.codes)
    assert (found.verdict, found.value) == ("weak", found.estimates["model"])
    assert [name for name, estimate in found.estimates.items() if estimate.low is not None] == [
        "model"
    ]


@pytest.mark.parametrize("age", [pl.col("age") // 20, pl.col("age") + 0.5 * pl.col("reward")])
def test_rows_are_in_an_order_of_time_only_if_a_step_says_so(age):
    rng = np.random.default_rng(0)
    columns = {"age": rng.integers(60, size=800), "action": rng.integers(2, size=800)}
    trial = pl.DataFrame(columns | {"reward": rng.random(800)}).with_columns(age)
    by_arm, task = trial.sort("action"), {"one_step": True, "columns": {"state": "age"}}
    shuffled, found = (playout.evaluate(log, "always:1", **task) for log in (trial, by_arm))
    assert found.verdict == "ok"
    assert vars(found.value) == pytest.approx(vars(shuffled.value))
    timed = playout.evaluate(by_arm.with_row_index("step"), "always:1", **task)
    assert "behavior_drifts" in timed.codes


def test_logged_probabilities_need_no_steady_player():
    logs = [
        playout.record(
            "Blackjack-v1", "stick:20", epsilon=epsilon, episodes=20_000, seed=0
        ).to_frame()
        for epsilon in (1, 0.3)
    ]
    assert playout.evaluate(pl.concat(logs).drop("episode"), "stick:17").verdict == "ok"


@pytest.mark.parametrize(("stated", "doubted"), [(0.5, True), (0.9, False)])
def test_logged_probabilities_that_the_log_contradicts(stated, doubted):
    found = playout.evaluate(LOG.log(0).with_columns(probability=stated), "stick:17")
    assert ("inflated_weights" if doubted else "contradicted") in found.codes
    assert (found.verdict, found.diagnostics["probabilities_doubted"]) == ("weak", doubted)


@pytest.mark.parametrize(
    "cell",
    [
        Cell("Blackjack", 1000, 0.4, "counted"),
        Cell("clicks", 3000, 0.5),
        Cell("FrozenLake", 1000, 0.1),
        Cell("small MDP", 1000, 0.2, "improving"),
        Cell("small MDP", 1000, 0.5, learns=True),
    ],
    ids=lambda cell: cell.problem,
)
@pytest.mark.study
def test_intervals_hold(cell):
    """A slice of benchmarks/log_intervals.py."""
    repeats = 60
    summary, doubted = tally(cell, range(repeats))
    allowed = stats.binom.isf(FALSE_ALARM / len(summary), repeats, 0.05) / repeats
    assert max(missed for missed, _, _ in summary.values()) <= allowed
    assert max(shown for _, shown, _ in summary.values()) > 0.5
    assert doubted > 0.9 if cell.probabilities == "improving" else doubted < 0.05


@pytest.mark.study
def test_the_value_allows_for_hidden_state_that_a_short_log_cannot_reveal():
    repeats = 150
    missed, shown, _ = tally(Cell("hidden", 100, 0.5, "improving"), range(repeats))[0]["value"]
    assert shown > 0.1
    assert missed * repeats <= stats.binom.isf(FALSE_ALARM, repeats, 0.05)
