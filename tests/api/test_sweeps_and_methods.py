import numpy as np
import polars as pl
import pytest
from scipy import stats
from toys import FALSE_ALARM
from typer.testing import CliRunner

import playout
from playout.cli.commands import app
from playout.evaluation.training_runs import over_runs
from playout.results.answer import Answer


def gamble(prize=1.0, fee=0.0):
    """Action 1 pays the prize half of the time, and action 0 pays 1."""
    moves = np.tile([[0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]], (2, 1, 1))
    rewards = np.zeros((2, 3, 3))
    rewards[0, 0], rewards[1, 0] = 1, [0, prize - fee, -fee]
    return playout.from_arrays(moves, rewards)


def test_a_sweep_has_a_row_for_each_pair_of_values():
    found = playout.solve(gamble, sweep={"prize": np.array([1, 4]), "fee": [0, 0.5]})
    assert found.to_frame().select("prize", "fee", "mean").rows() == [
        (1, 0, 1),
        (1, 0.5, 1),
        (4, 0, 2),
        (4, 0.5, 1.5),
    ]
    assert len(found.plot().axes[0].lines) == 2


def test_a_sweep_goes_on_with_its_seed_and_keeps_an_edited_table(tmp_path):
    run = {"episodes": 100, "workers": 1, "out": tmp_path}
    first = playout.evaluate(gamble, "always:1", sweep={"prize": [2]}, **run).results[0]
    with pytest.raises(playout.InputError, match="--resume"):
        playout.evaluate(gamble, "always:1", sweep={"prize": [2]}, **run)
    (tmp_path / "sweep.csv").write_text("mine\n")
    with pytest.warns(playout.PlayoutWarning, match="kept as"):
        found = playout.evaluate(gamble, "always:1", sweep={"prize": [4, 2]}, resume=True, **run)
    assert [one.loaded for one in found.results] == [False, True]
    means = pl.read_csv(tmp_path / "sweep.csv")["mean"].to_list()
    assert means == pytest.approx([2 * first.value.mean, first.value.mean])


def test_the_command_sweeps_and_names_an_unknown_keyword():
    words = ["solve", "FrozenLake-v1", "--sweep"]
    done = CliRunner().invoke(app, [*words, "is_slippery=true,false"])
    assert done.exit_code == 0
    assert [line.split()[0] for line in done.stdout.splitlines()[2:]] == ["True", "False"]
    done = CliRunner().invoke(app, [*words, "slippery=true,false"])
    assert done.exit_code == 2
    assert "slippery" in done.stderr


def daring(chance):
    return lambda state: (1 - chance, chance)


def test_one_lucky_run_does_not_make_a_method_better(tmp_path):
    methods = {"lucky": list(map(daring, [0, 0, 0.1, 0.1, 1])), "steady": daring(0.1)}
    methods["good"] = list(map(daring, [0.96, 0.97, 0.98, 0.99, 1]))
    run = {"episodes": "20k", "seed": 0, "workers": 1, "set": {"prize": 4}}
    found = playout.compare(gamble, methods, out=tmp_path, **run)
    assert list(map(len, found.runs)) == [5, 0, 5]
    assert found.differences[0].low < 0 < found.differences[0].high
    assert found.values[2].low < 1.98 < found.values[2].high < 2.1
    assert playout.load(tmp_path).runs == found.runs


def test_a_pattern_names_runs_and_few_of_them_are_weak(tmp_path):
    for name in "ab":
        (tmp_path / f"run_{name}.csv").write_text("state,action\n0,1\n")
    found = playout.compare(
        gamble, [f"risky={tmp_path}/run_*.csv", "always:0"], episodes=100, seed=0
    )
    assert found.settings["policy"] == ["risky", "always:0"]
    assert (found.verdict, found.codes[0]) == ("weak", "few_runs")


def test_a_list_of_actions_is_still_one_policy():
    found = playout.compare(gamble, {"a": [0, 0, 0], "b": [1, 0, 0]}, episodes=100, seed=0)
    assert not found.runs


def test_the_interval_over_five_runs_holds():
    rng, trials, misses = np.random.default_rng(0), 500, 0
    for runs in rng.gamma(4, size=(trials, 6)):
        values = [playout.Estimate(mean, 0.0, mean, mean) for mean in runs]
        answer = Answer(values[0], {}, {}, [], values=values)
        found = over_runs(answer, {"method": 5, "policy": None}, 0.95).value
        misses += not found.low <= 4 <= found.high
    assert misses <= stats.binom.isf(FALSE_ALARM, trials, 0.05)
